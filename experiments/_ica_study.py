"""The simulation of section 2.5 of the thesis, behind figures 2.4 and 2.5."""

import itertools
import zlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from instfast import datasets
from instfast._core import FloatArray
from instfast.ica import reconstruction_error

from ._command import Options
from ._ica_methods import Recording

KINDS = ("A1", "A2", "A3", "A4")
NOISES = (0.0, 0.03, 0.1, 0.3, 1.0)
REPETITIONS = (20, 2)  # full and quick; the thesis has 150
_QUICK_KINDS, _QUICK_NOISES = ("A1", "A4"), (0.0, 0.1)
_N_SAMPLES, _N_SOURCES = 20_000, 6


class Study(NamedTuple):
    """Each method's errors, of shape (repetitions, kinds, noises)."""

    kinds: tuple[str, ...]
    noises: tuple[float, ...]
    errors: dict[str, FloatArray]

    def at(self, method: str, kind: str, noise: float) -> FloatArray:
        return self.errors[method][:, self.kinds.index(kind), self.noises.index(noise)]


def errors_on_one_recording(methods: Sequence[str], seed: int, kind: str, noise: float) -> list[float]:
    """Each method's least error among its draws, as the sine of the worst angle; 1 if it gave no answer.

    A seed fixes P, v, the signs and the noise for all kinds and levels, and a method's draws whichever
    other methods run. So comparisons are paired, and both figures show the same runs.
    """
    A = datasets.make_mixing(_N_SOURCES, kind=kind, random_state=seed)
    sources = datasets.make_bpsk_sources(_N_SAMPLES, _N_SOURCES, random_state=seed)
    recording = Recording(datasets.make_observations(sources, A, noise=noise, random_state=seed))
    unit = A / np.linalg.norm(A, axis=0)

    def best(method: str) -> float:
        rng = np.random.default_rng([seed, zlib.crc32(method.encode())])
        return min((reconstruction_error(draw, unit) for draw in recording.estimates(method, rng)), default=1)

    return [best(method) for method in methods]


def run_study(methods: Sequence[str], options: Options) -> Study:
    kinds, noises = (_QUICK_KINDS, _QUICK_NOISES) if options.quick else (KINDS, NOISES)
    cases = list(itertools.product(range(options.repetitions), kinds, noises))
    with threadpool_limits(1):  # the matrices are 6 × 6
        rows = [errors_on_one_recording(methods, *case) for case in tqdm(cases, disable=None, leave=False)]
    errors = np.reshape(np.transpose(rows), (len(methods), -1, len(kinds), len(noises)))
    return Study(kinds, noises, dict(zip(methods, errors, strict=True)))
