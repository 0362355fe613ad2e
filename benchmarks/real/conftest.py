"""Runs one side of a job for one seed, and enters it in the summary."""

import math
import warnings

import pytest

from benchmarks.real.scoreboard import Scoreboard
from benchmarks.timing import best_time, heading

_board = Scoreboard()


@pytest.fixture
def compete(request, lap):
    def run(job, side, seed):
        try:
            version = side.version()
        except LookupError as reason:
            _board.miss(job, side, reason)
            pytest.skip(str(reason))

        def stopwatch(function, rounds):
            return best_time(request.getfixturevalue("benchmark"), f"{job.key}, {seed}", function, rounds)

        problem = job.load(seed)
        problems = {"held-out ": job.hold_out(problem)} if job.hold_out else {}
        problems[""] = problem
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            answers, seconds = side.run(list(problems.values()), job.rounds, stopwatch)
        quality = {
            prefix + measure: value
            for (prefix, posed), answer in reversed(list(zip(problems.items(), answers, strict=True)))
            for measure, value in job.quality(posed, answer).items()
        }
        assert all(map(math.isfinite, quality.values())), quality
        if seconds is not None:
            _board.enter(job, side, seed, version, seconds, quality, {w.category.__name__ for w in caught})
        for name, reference in job.references.items():
            if not _board.has_reference(job, name, seed):
                _board.refer(job, name, seed, job.quality(problem, reference(problem)))

    return run


def pytest_itemcollected(item):
    """A peer may warn even as it is imported."""
    item.add_marker(pytest.mark.filterwarnings("ignore"))


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(terminalreporter):
    heading(terminalreporter, "real jobs: time, time / ours, quality")
    for line in _board.lines():
        terminalreporter.line(line)
