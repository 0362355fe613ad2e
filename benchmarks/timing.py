"""How a call is timed, and how a summary states its conditions and targets."""

import time

from threadpoolctl import threadpool_info

import instfast

OURS = "instfast"


def best_time(benchmark, group, function, rounds=None):
    """The result and least time of `rounds` calls, or of half a second. The time is None if disabled."""
    time.sleep(0.3)  # lets the last contender's thread pool stop spinning
    if rounds is None:
        start = time.perf_counter()
        function()
        rounds = max(2, min(200, int(0.5 / (time.perf_counter() - start))))
    benchmark.group = group
    result = benchmark.pedantic(function, rounds=rounds)
    return result, None if benchmark.stats is None else benchmark.stats.stats.min


def verdict(value, target, limit=None, spec="g"):
    if target is not None:
        return f"target {target:{spec}}" + "  MISSED" * bool(value < target)
    return "" if limit is None else f"at most {limit:{spec}}" + "  MISSED" * (value > limit)


def _blas_kernels():
    """A BLAS held to an older CPU's kernels, as by OPENBLAS_CORETYPE, would flatter every ratio and share."""
    pools = (pool for pool in threadpool_info() if pool["user_api"] == "blas")
    return ", ".join(sorted({f"{pool['internal_api']} {pool.get('architecture', '')}" for pool in pools}))


def heading(terminalreporter, title):
    info = instfast.build_info()
    terminalreporter.section(f"{title} ({info['isa']}, {info['n_threads']} threads)")
    terminalreporter.line(f"The peers' BLAS: {_blas_kernels()}")
