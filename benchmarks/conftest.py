"""Each case runs beside its peers, and the run ends with a table of ratios.

A case is a group of tests that call `race(case, contender, function)`. The contender "instfast" is
ours; any other is a peer. A peer's `target` is the ratio of its time to ours that we aim for.

The whole suite runs `--laps` times and each contender keeps its best time, so that a busy spell on
the machine does not decide a ratio.
"""

import math
import time
from collections import defaultdict

import pytest

import instfast

OURS = "instfast"
_seconds = defaultdict(dict)
_targets = {}
_figures = []


def _record(case, contender, seconds, *, target=None):
    _seconds[case][contender] = min(seconds, _seconds[case].get(contender, math.inf))
    _targets[case, contender] = target


def pytest_addoption(parser):
    parser.addoption("--laps", type=int, default=3, help="how many times to run every timed case")


def pytest_generate_tests(metafunc):
    if "lap" in metafunc.fixturenames:
        metafunc.parametrize("lap", range(metafunc.config.getoption("laps")), ids="lap{}".format)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.callspec.params.get("lap", 0) if hasattr(item, "callspec") else 0)


@pytest.fixture
def race(benchmark, lap):
    def run(case, contender, function, *, target=None, rounds=None):
        """Time `function` for about half a second, or for `rounds` calls, and return its result."""
        time.sleep(0.3)  # lets the last contender's thread pool stop spinning
        if rounds is None:
            start = time.perf_counter()
            function()
            rounds = max(2, min(200, int(0.5 / (time.perf_counter() - start))))
        benchmark.group = case
        result = benchmark.pedantic(function, rounds=rounds)
        if benchmark.stats is not None:
            _record(case, contender, benchmark.stats.stats.min, target=target)
        return result

    return run


@pytest.fixture
def timed_elsewhere():
    """Enter a peer that timed itself in another process."""
    return _record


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
    for line in dict.fromkeys(_figures):
        terminalreporter.line(line)
