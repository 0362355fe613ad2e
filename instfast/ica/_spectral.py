"""The spectral algorithms of Ruitong Huang, "Instance-dependent analysis of learning algorithms", chapter 2.

All rest on H(η) = Q(η, η, ·, ·) = A diag(κᵢ (ηᵀAᵢ)²) Aᵀ. Each draws a random matrix from a few such
contractions, whose eigenvectors are the columns of A.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from .._core import FloatArray
from ._settings import Settings
from ._white_data import Contractions, Separation

_MAX_REDRAWS = 20
_MAX_CONDITION = 1e12


class Draw(NamedTuple):
    """Columns of A, the smallest gap between eigenvalues that parted them, and whether all were real."""

    columns: FloatArray
    gap: float
    real: bool


def _require_regular(matrix: FloatArray) -> FloatArray:
    singular = np.linalg.svd(matrix, compute_uv=False)
    if not singular[-1] * _MAX_CONDITION > singular[0]:
        raise np.linalg.LinAlgError("a singular draw")
    return matrix


def _ratio(first: FloatArray, second: FloatArray) -> FloatArray:
    """first @ second⁻¹, for symmetric matrices."""
    return np.asarray(np.linalg.solve(_require_regular(second), first).T, dtype=np.float64)


def _eigensystem(matrix: FloatArray) -> tuple[FloatArray, FloatArray, bool]:
    """Eigenvalues by real part, and real vectors: a complex pair gives a basis of its plane."""
    values, vectors = np.linalg.eig(matrix)
    order = np.argsort(values.real, kind="stable")
    basis = np.where(values.imag < 0, vectors.imag, vectors.real)
    return values.real[order], basis[:, order], not values.imag.any()


def _all_eigenvectors(matrix: FloatArray) -> Draw:
    values, vectors, real = _eigensystem(matrix)
    return Draw(vectors, float(np.diff(values).min()), real)


def hkica(Q: Contractions, rng: Generator) -> Draw:
    """Algorithm 1, after Daniel Hsu and Sham Kakade: the eigenvectors of H(φ) H(ψ)⁻¹."""
    directions = rng.standard_normal((2, Q.size))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    return _all_eigenvectors(_ratio(*Q.contract(directions)))


ALGORITHMS: dict[str, Callable[[Contractions, Generator], Draw]] = {"hkica": hkica}


def _until_real(attempt: Callable[[], Draw]) -> Draw | None:
    """Redraw while the draw is complex or singular. After the last try, a complex one has to do."""
    draw = None
    for _ in range(_MAX_REDRAWS):
        try:
            candidate = attempt()
            _require_regular(candidate.columns / np.linalg.norm(candidate.columns, axis=0))
        except np.linalg.LinAlgError:
            continue
        draw = candidate
        if draw.real:
            break
    return draw


def _explained(Q: Contractions, columns: FloatArray) -> float:
    """‖Q‖² minus the residual of the least-squares fit of Σ κᵢ aᵢ⊗⁴ to Q, which needs only Q(a, a, a, a)."""
    unit = columns / np.linalg.norm(columns, axis=0)
    marginals = Q.marginals(unit.T)
    return float(marginals @ np.linalg.lstsq((unit.T @ unit) ** 4, marginals, rcond=None)[0])


def best_of_trials(Q: Contractions, settings: Settings) -> Separation:
    """Run the algorithm n_trials times, and keep the draw whose columns best explain the cumulant."""
    if Q.size == 1:
        return Separation(np.eye(1), converged=True, n_iter=1)
    algorithm, rng = ALGORITHMS[settings.method], settings.generator()
    trials = (_until_real(lambda: algorithm(Q, rng)) for _ in range(settings.n_trials))
    draws = [draw for draw in trials if draw is not None]
    if not draws:
        raise ValueError(
            f'every draw of "{settings.method}" was singular: some source has no excess kurtosis. '
            'Use fewer components, or the method "jade", which allows one such source.'
        )
    best = max(draws, key=lambda draw: _explained(Q, draw.columns))
    return Separation(best.columns, best.real, settings.n_trials, best.gap)
