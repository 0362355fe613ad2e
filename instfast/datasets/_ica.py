"""The sources, mixing matrices and noise of the thesis's chapter 2."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from .._core import FloatArray, check_count, check_number, finite_array
from ._random import generator

_BPSK_PRIMES = (2, 5, 7, 11, 13, 19)
_SPREADS = {"A2": 0.3, "A3": 0.05, "A4": 0.005}
_MIXING_KINDS = ("A1", *_SPREADS, "R")


def _primes(start: int) -> Iterator[int]:
    return (n for n in itertools.count(start) if all(n % k for k in range(2, math.isqrt(n) + 1)))


def _times(n_samples: int) -> FloatArray:
    return np.arange(1, check_count(n_samples, "n_samples") + 1, dtype=np.float64)


def _uniform_laplace(rng: np.random.Generator, n_samples: int, n_sources: int) -> FloatArray:
    n, d = check_count(n_samples, "n_samples"), check_count(n_sources, "n_sources")
    sources = np.empty((n, d))
    sources[:, 0::2] = rng.uniform(-math.sqrt(3), math.sqrt(3), size=(n, d - d // 2))
    sources[:, 1::2] = rng.laplace(scale=math.sqrt(0.5), size=(n, d // 2))
    return sources


def make_waveform_sources(n_samples: int = 2500, *, random_state: Any = None) -> FloatArray:
    """Two periodic signals and a pseudo-random one, after figure 2.1 of the thesis.

    The thesis gives no formulas. With u = t / 50 for t = 1, 2, …, ours are the square wave
    sign(sin(√2 u)), the sine sin(3u), and uniform noise on [−1, 1].

    Parameters
    ----------
    n_samples : int
    random_state : int, numpy.random.Generator or RandomState, optional

    Returns
    -------
    array of shape (n_samples, 3)
    """
    u = _times(n_samples) / 50
    noise = generator(random_state, "waveform").uniform(-1, 1, size=len(u))
    return np.column_stack([np.sign(np.sin(math.sqrt(2) * u)), np.sin(3 * u), noise])


def make_periodic_sources(n_samples: int, n_sources: int = 2) -> FloatArray:
    """Deterministic sources whose periods have irrational ratios (example 2.2.4 of the thesis).

    The first two are those of remark 2.2.5, 0.5 (−1)ᵗ and cos(t), for t = 1, 2, …. We continue with
    cos(√p t) for the primes p = 2, 3, 5, ….

    Parameters
    ----------
    n_samples, n_sources : int

    Returns
    -------
    array of shape (n_samples, n_sources)
    """
    t, d = _times(n_samples), check_count(n_sources, "n_sources")
    squares = np.fromiter(itertools.chain([1], _primes(2)), np.float64, count=d - 1)
    return np.column_stack([0.5 - t % 2, np.cos(np.outer(t, np.sqrt(squares)))])


def make_markov_sources(
    n_samples: int, n_sources: int, *, persistence: float = 0.9, random_state: Any = None
) -> FloatArray:
    """Independent, stationary and ergodic Markov chains (example 2.2.6 of the thesis).

    The thesis names no chain. Ours keep their value or else draw a new one, so each column has the
    distribution that it has in `make_uniform_laplace_sources`.

    Parameters
    ----------
    n_samples, n_sources : int
    persistence : float in [0, 1)
        The chance of keeping the value. The autocorrelation at lag k is its k-th power.
    random_state : int, numpy.random.Generator or RandomState, optional

    Returns
    -------
    array of shape (n_samples, n_sources)
    """
    if not 0 <= check_number(persistence, "persistence") < 1:
        raise ValueError(f"persistence must be in [0, 1), got {persistence}")
    rng = generator(random_state, "markov")
    sources = _uniform_laplace(rng, n_samples, n_sources)
    for column in sources.T:
        renewals = np.where(rng.random(n_samples) < persistence, 0, np.arange(n_samples))
        column[:] = column[np.maximum.accumulate(renewals)]
    return sources


def make_bpsk_sources(n_samples: int = 20_000, n_sources: int = 6, *, random_state: Any = None) -> FloatArray:
    """The signals q(t) sin(√pᵢ t) of section 2.5 of the thesis, for t = 1, 2, …. Their variance is 1/2.

    All share one random sign q(t), so their even moments do not depend on the draw. The thesis has
    p = 2, 5, 7, 11, 13, 19; we continue with the primes from 23.

    Parameters
    ----------
    n_samples, n_sources : int
    random_state : int, numpy.random.Generator or RandomState, optional

    Returns
    -------
    array of shape (n_samples, n_sources)
    """
    t, d = _times(n_samples), check_count(n_sources, "n_sources")
    squares = np.fromiter(itertools.chain(_BPSK_PRIMES, _primes(23)), np.float64, count=d)
    sources: FloatArray = np.sin(np.outer(t, np.sqrt(squares)))
    sources *= generator(random_state, "bpsk").choice([-1.0, 1.0], size=(len(t), 1))
    return sources


def make_uniform_laplace_sources(n_samples: int, n_sources: int, *, random_state: Any = None) -> FloatArray:
    """Independent samples of mean 0 and variance 1, with kurtoses of both signs.

    Columns 0, 2, … are uniform (excess kurtosis −1.2), and columns 1, 3, … are Laplace (3).

    Parameters
    ----------
    n_samples, n_sources : int
    random_state : int, numpy.random.Generator or RandomState, optional

    Returns
    -------
    array of shape (n_samples, n_sources)
    """
    return _uniform_laplace(generator(random_state, "uniform-laplace"), n_samples, n_sources)


def make_mixing(
    n_sources: int, *, kind: str = "A1", n_channels: int | None = None, random_state: Any = None
) -> FloatArray:
    """A mixing matrix of section 2.4.2 of the thesis.

    Parameters
    ----------
    n_sources : int
    kind : str
        With a standard normal matrix P and vector v, "A1" is P. "A2", "A3" and "A4" are v 1ᵀ + c P for
        c = 0.3, 0.05 and 0.005: their columns are ever more alike. "R" has the left singular vectors
        of P as its orthonormal columns. One seed gives the same P and v for every kind.
    n_channels : int, optional
        At least `n_sources`, which is the default.
    random_state : int, numpy.random.Generator or RandomState, optional

    Returns
    -------
    array of shape (n_channels, n_sources)
    """
    if kind not in _MIXING_KINDS:
        raise ValueError(f"kind must be one of {', '.join(_MIXING_KINDS)}; got {kind!r}")
    k = check_count(n_sources, "n_sources")
    d = k if n_channels is None else check_count(n_channels, "n_channels", minimum=k)
    rng = generator(random_state, "mixing")
    P = rng.normal(size=(d, k))
    if kind == "R":
        return np.asarray(np.linalg.svd(P, full_matrices=False)[0], dtype=np.float64)
    return P if kind == "A1" else rng.normal(size=(d, 1)) + _SPREADS[kind] * P


def make_observations(
    sources: Any, mixing: Any, *, noise: float = 0.0, random_state: Any = None
) -> FloatArray:
    """The rows x = A s + c ε of section 2.5 of the thesis, with Gaussian noise of a random covariance.

    The thesis does not say how it drew the covariance. Here a row of noise is N(0, I) G / √d for one
    standard normal d × d matrix G, so that a channel's noise has variance c² on average.

    Parameters
    ----------
    sources : array of shape (n_samples, n_sources)
    mixing : array of shape (n_channels, n_sources)
    noise : float
        The noise ratio c.
    random_state : int, numpy.random.Generator or RandomState, optional

    Returns
    -------
    array of shape (n_samples, n_channels)
    """
    S, A = finite_array(sources, "sources"), finite_array(mixing, "mixing")
    if S.ndim != 2 or A.ndim != 2 or A.size == 0 or S.shape[1] != A.shape[1]:
        raise ValueError(
            f"sources must be (n_samples, k) and mixing (n_channels, k), got {S.shape} and {A.shape}"
        )
    if check_number(noise, "noise") < 0:
        raise ValueError(f"noise must be at least 0, got {noise}")
    rng, d = generator(random_state, "observations"), len(A)
    X = S @ A.T
    if noise:
        colouring = rng.normal(size=(d, d)) * (noise / math.sqrt(d))
        X += rng.normal(size=X.shape) @ colouring
    return X
