"""Each case runs beside its peers, and the run ends with a table of ratios.

A case is a group of tests that call `race(case, contender, function)`. The contender "instfast" is
ours; any other is a peer. A peer's `target` is the ratio of its time to ours that we aim for.
"""

import time
from collections import defaultdict

import pytest

import instfast

OURS = "instfast"
_seconds = defaultdict(dict)
_targets = {}
_figures = []


@pytest.fixture
def race(benchmark):
    def run(case, contender, function, *, target=None, rounds=None):
        """Time `function` for about a second, or for `rounds` calls, and return its result."""
        time.sleep(0.3)  # lets the last contender's thread pool stop spinning
        if rounds is None:
            start = time.perf_counter()
            function()
            rounds = max(5, min(200, int(1 / (time.perf_counter() - start))))
        benchmark.group = case
        result = benchmark.pedantic(function, rounds=rounds)
        if benchmark.stats is not None:
            _seconds[case][contender] = benchmark.stats.stats.min
            _targets[case, contender] = target
        return result

    return run


@pytest.fixture
def report():
    """Add a line to the summary, for a figure that is not a time."""
    return _figures.append


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(terminalreporter):
    info = instfast.build_info()
    terminalreporter.section(f"best time of the peer / ours ({info['isa']}, {info['n_threads']} threads)")
    for case, seconds in _seconds.items():
        for peer in (name for name in seconds if name != OURS and OURS in seconds):
            ratio, target = seconds[peer] / seconds[OURS], _targets[case, peer]
            verdict = "" if target is None else f"target {target:g}×{'' if ratio >= target else '  MISSED'}"
            terminalreporter.line(
                f"{case:<46}{1e3 * seconds[OURS]:>10.4g} ms  {peer:<26}"
                f"{1e3 * seconds[peer]:>10.4g} ms{ratio:>8.2f}×  {verdict}"
            )
    for line in _figures:
        terminalreporter.line(line)
