"""Each case runs beside its peers, and the run ends with a table of ratios.

A case is a group of tests that call `race(case, contender, function)`. The contender "instfast" is
ours; any other is a peer. A peer's `target` is the ratio of its time to ours that we aim for. Where
the peer is ourselves on other input, `limit` is the most that this ratio should be.

The whole suite runs `--laps` times and each contender keeps its best time, so that a busy spell on
the machine does not decide a ratio.
"""

import math
from collections import defaultdict

import numpy as np
import pytest

from benchmarks import roof
from benchmarks.timing import OURS, best_time, heading, verdict

_seconds = defaultdict(dict)
_targets = {}
_limits = {}
_shares = {}
_roofs = {}  # by lap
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


@pytest.fixture(scope="session", autouse=True)
def _settled_allocator():
    """Until glibc has freed a large block, it maps each of a peer's temporaries afresh, at half the speed."""
    np.empty(31 << 20, np.uint8)


@pytest.fixture
def race(benchmark, lap):
    def run(case, contender, function, *, target=None, limit=None, rounds=None):
        """Time `function` for about half a second, or for `rounds` calls, and return its result."""
        result, seconds = best_time(benchmark, case, function, rounds)
        if seconds is not None:
            _record(case, contender, seconds, target=target)
            _limits[case, contender] = limit
        return result

    return run


@pytest.fixture
def share(lap):
    """Report our rate in a case that takes `amount` bytes or flops, as a share of one of the roofs."""
    if lap not in _roofs:
        _roofs[lap] = roof.measure()
    return lambda case, name, amount, target=None: _shares.update({case: (name, amount, target)})


@pytest.fixture
def timed_elsewhere():
    """Enter a peer that timed itself in another process."""
    return _record


@pytest.fixture
def report():
    """Add a line to the summary, for a figure that is not a time."""
    return _figures.append


def _report_shares(terminalreporter):
    best = {name: max(rates[name] for rates in _roofs.values()) for name in roof.UNITS}
    terminalreporter.section(
        ", ".join(f"{name} {best[name]:.1f} {unit}" for name, unit in roof.UNITS.items())
    )
    for case, (name, amount, target) in _shares.items():
        if OURS in _seconds[case]:
            rate = amount / _seconds[case][OURS] / 1e9
            terminalreporter.line(
                f"{case:<52}{rate:>8.1f} {roof.UNITS[name]:<8}{rate / best[name]:>5.0%} of {name:<11}"
                + verdict(rate / best[name], target, spec=".0%")
            )


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(terminalreporter):
    if _seconds:
        heading(terminalreporter, "best time of the peer / ours")
    for case, seconds in _seconds.items():
        for peer in (name for name in seconds if name != OURS and OURS in seconds):
            ratio = seconds[peer] / seconds[OURS]
            aim = verdict(ratio, _targets[case, peer], _limits.get((case, peer)), ".3g")
            terminalreporter.line(
                f"{case:<52}{1e3 * seconds[OURS]:>10.4g} ms  {peer:<26}"
                f"{1e3 * seconds[peer]:>10.4g} ms{ratio:>8.2f}×  {aim}"
            )
    if _roofs:
        _report_shares(terminalreporter)
    for line in dict.fromkeys(_figures):
        terminalreporter.line(line)
