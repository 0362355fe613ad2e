"""The spectral algorithms of Ruitong Huang, "Instance-dependent analysis of learning algorithms", chapter 2.

All rest on H(η) = Q(η, η, ·, ·) = A diag(κᵢ (ηᵀAᵢ)²) Aᵀ. Each draws a random matrix from a few such
contractions, whose eigenvectors are the columns of A. The κᵢ are signed, so where the thesis takes a
square root of H, this takes H = B S Bᵀ with a diagonal S of signs.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from .._core import FloatArray
from ._settings import Settings
from ._white_data import Contractions, Mapped, Separation
from ._whitening import leading_signs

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


def _quasi_whiten(Q: Contractions, rng: Generator) -> tuple[FloatArray, FloatArray]:
    """B and S with H(ψ) = B S Bᵀ, for a Gaussian ψ. The columns of B⁻¹A are orthogonal under S."""
    (H,) = Q.contract(rng.standard_normal((1, Q.size)))
    values, vectors = np.linalg.eigh(_require_regular(H))
    return vectors * leading_signs(vectors) * np.sqrt(np.abs(values)), np.sign(values)


def hkica(Q: Contractions, rng: Generator) -> FloatArray:
    """Algorithm 1, after Daniel Hsu and Sham Kakade: H(φ) H(ψ)⁻¹, with φ and ψ on the unit sphere."""
    directions = rng.standard_normal((2, Q.size))
    return _ratio(*Q.contract(directions / np.linalg.norm(directions, axis=1, keepdims=True)))


def dica(Q: Contractions, rng: Generator) -> FloatArray:
    """Algorithm 2: H(B⁻ᵀφ₁) H(B⁻ᵀφ₂)⁻¹, whose eigenvalues do not depend on how coherent A is."""
    B, _ = _quasi_whiten(Q, rng)
    return _ratio(*Q.contract(rng.standard_normal((2, Q.size)) @ np.linalg.inv(B)))


def mdica(Q: Contractions, rng: Generator) -> FloatArray:
    """Algorithm 3: B M B⁻¹ for M = B⁻¹ H(B⁻ᵀφ) B⁻ᵀ S. Without S it fails on kurtoses of both signs."""
    B, signs = _quasi_whiten(Q, rng)
    (T,) = Q.contract(rng.standard_normal((1, Q.size)) @ np.linalg.inv(B))
    return _ratio(T, B * signs @ B.T)


Algorithm = Callable[[Contractions, Generator], FloatArray]
ALGORITHMS: dict[str, Algorithm] = {"hkica": hkica, "dica": dica, "mdica": mdica}


def _until_real(attempt: Callable[[], Draw]) -> Draw:
    """Redraw while the draw is complex or singular. After the last try, a complex one has to do."""
    draw = None
    for _ in range(_MAX_REDRAWS):
        with suppress(np.linalg.LinAlgError):
            candidate = attempt()
            _require_regular(candidate.columns / np.linalg.norm(candidate.columns, axis=0))
            draw = candidate
            if draw.real:
                break
    if draw is None:
        raise np.linalg.LinAlgError("every draw was singular")
    return draw


def _direct(algorithm: Algorithm, Q: Contractions, rng: Generator) -> Draw:
    """All the eigenvectors of one matrix."""

    def attempt() -> Draw:
        values, vectors, real = _eigensystem(algorithm(Q, rng))
        return Draw(vectors, float(np.diff(values).min()), real)

    return _until_real(attempt)


def _recursive(algorithm: Algorithm, Q: Contractions, rng: Generator) -> Draw:
    """Algorithms 4 and 5: quasi-whiten, then split each subspace at the widest gap of a new matrix."""
    B, signs = _quasi_whiten(Q, rng)
    whitened = Mapped(Q, np.linalg.inv(B).astype(np.float64))

    def decompose(P: FloatArray) -> Draw:
        if P.shape[1] == 1:
            return Draw(P, np.inf, real=True)
        dual = np.linalg.solve(P.T * signs @ P, P.T * signs)  # Pᵀ, if all the signs agree
        for _ in range(_MAX_REDRAWS):
            with suppress(np.linalg.LinAlgError):
                values, vectors, _ = _eigensystem(dual @ algorithm(whitened, rng) @ P)
                if (gaps := np.diff(values)).any():  # a complex pair has no gap, and stays in one half
                    break
        else:
            return Draw(P, 0.0, real=False)
        # On a sample the matrix is not symmetric, so each half needs a new orthonormal basis.
        halves = np.split(P @ vectors, [int(np.argmax(gaps)) + 1], axis=1)
        low, high = (decompose(np.linalg.qr(half)[0]) for half in halves)
        return Draw(
            np.hstack([low.columns, high.columns]), min(gaps.max(), low.gap, high.gap), low.real and high.real
        )

    R = decompose(np.eye(Q.size))
    return Draw(B @ R.columns, float(R.gap), R.real)


def _explained(Q: Contractions, columns: FloatArray) -> float:
    """‖Q‖² minus the residual of the least-squares fit of Σ κᵢ aᵢ⊗⁴ to Q, which needs only Q(a, a, a, a)."""
    unit = columns / np.linalg.norm(columns, axis=0)
    marginals = Q.marginals(unit.T)
    return float(marginals @ np.linalg.lstsq((unit.T @ unit) ** 4, marginals, rcond=None)[0])


def expected_contractions(settings: Settings, size: int) -> int:
    """Roughly how many contractions `best_of_trials` takes, redraws included."""
    return 3 * settings.n_trials * (size if settings.method.endswith("-r") else 4)


def best_of_trials(Q: Contractions, settings: Settings) -> Separation:
    """Run the algorithm n_trials times, and keep the draw whose columns best explain the cumulant."""
    if Q.size == 1:
        return Separation(np.eye(1), converged=True, n_iter=1)
    algorithm, rng = ALGORITHMS[settings.method.removesuffix("-r")], settings.generator()
    draws = []
    for _ in range(settings.n_trials):
        with suppress(np.linalg.LinAlgError):
            draws.append((_recursive if settings.method.endswith("-r") else _direct)(algorithm, Q, rng))
    if not draws:
        raise ValueError(
            f'every draw of "{settings.method}" was singular: some source has no excess kurtosis. '
            'Use fewer components, or the method "jade", which allows one such source.'
        )
    best = max(draws, key=lambda draw: _explained(Q, draw.columns))
    return Separation(best.columns, best.real, settings.n_trials, best.gap)
