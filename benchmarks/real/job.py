"""What a job is, and a side that runs it in this process."""

import importlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import pytest


@dataclass(frozen=True)
class Job:
    key: str  # for -k
    title: str
    load: Callable  # seed -> problem; not timed
    quality: Callable  # problem, a side's answer -> {measure: value}
    sides: Sequence
    seeds: int = 1  # times and qualities are averaged over the seeds
    rounds: int = 1  # a seed's time is the best of these; give a JIT compiler two, or a `hold_out`
    # problem -> one that is scored on rows left out of its fit. It runs first, untimed, and warms a side up.
    hold_out: Callable | None = None
    references: Mapping[str, Callable] = field(default_factory=dict)  # problem -> an untimed answer
    targets: Mapping[str, float] = field(default_factory=dict)  # by peer: its time over ours


@dataclass(frozen=True)
class Python:
    """`fit(problem)` is timed, and `answer(fitted, problem)` is not. A peer imports its package in `fit`."""

    name: str
    fit: Callable
    answer: Callable = lambda fitted, problem: fitted
    package: str = "instfast"
    note: str = ""

    def version(self):
        """Raises LookupError, with the reason, if this side cannot run."""
        try:
            module = importlib.import_module(self.package)
        except ImportError as error:
            raise LookupError(error) from error
        return f"{self.package} {module.__version__}"

    def run(self, problems, rounds, stopwatch):
        """The answer to each problem, and the best time for the last."""
        *untimed, timed = problems
        answers = [self.answer(self.fit(problem), problem) for problem in untimed]
        fitted, seconds = stopwatch(lambda: self.fit(timed), rounds)
        return [*answers, self.answer(fitted, timed)], seconds


def entries(jobs):
    """Parametrize a test by job, side and seed. The sides take turns, so that they share a busy spell."""
    return pytest.mark.parametrize(
        ("job", "side", "seed"),
        [
            pytest.param(job, side, seed, id=f"{job.key}-{side.name}-seed{seed}")
            for job in jobs
            for seed in range(job.seeds)
            for side in job.sides
        ],
    )
