"""What a fit says about its own reliability."""

from dataclasses import dataclass

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._core import FloatArray, public, warn


@public("instfast.ica")
class IdentifiabilityWarning(UserWarning):
    """The data cannot determine all the components that were asked for."""


@public("instfast.ica")
@dataclass(frozen=True)
class Diagnostics:
    """How a fit went.

    Attributes
    ----------
    converged : bool
        For the spectral methods, whether the chosen draw had real eigenvalues.
    n_iter : int
        Iterations, sweeps or trials.
    n_samples : int
    rank : int
        The rank of the centred data.
    eigenvalue_gap : float or None
        For the spectral methods, the smallest gap between eigenvalues that the chosen draw relied on.
    kurtosis : array of shape (n_components,)
        The excess kurtosis of each component.
    unidentifiable : tuple of int
        Components that cannot be told from Gaussian noise, and so are arbitrary mixtures.
    """

    converged: bool
    n_iter: int
    n_samples: int
    rank: int
    eigenvalue_gap: float | None
    kurtosis: FloatArray
    unidentifiable: tuple[int, ...]

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Diagnostics):
            return NotImplemented
        return all(np.array_equal(value, getattr(other, name)) for name, value in vars(self).items())


def near_gaussian(scores: FloatArray, tolerated: int) -> tuple[int, ...]:
    """The largest group of components, if more than `tolerated`, that could all be Gaussian.

    Each score is standard normal for a fixed Gaussian direction. A method searches the group's m
    dimensions for the least Gaussian ones, and finds scores up to about 1.8 √m in pure noise.
    """
    order = np.argsort(np.abs(scores))
    sizes = np.arange(1, len(scores) + 1)
    plausible = sizes[np.abs(scores[order]) < 2 + 1.8 * np.sqrt(sizes)]
    size = int(plausible.max(initial=0))
    return tuple(sorted(order[:size].tolist())) if size > tolerated else ()


def warn_about(diagnostics: Diagnostics, method: str, n_channels: int, n_asked: int | float | None) -> None:
    k, n = len(diagnostics.kurtosis), diagnostics.n_samples
    if isinstance(n_asked, int) and n_asked > k:
        warn(
            f"n_components is {n_asked}, but the data have rank {k}; fitted {k} components",
            IdentifiabilityWarning,
        )
    if n < (needed := max(k * k, 50 * k)):
        hint = " Rows are samples: the array may be transposed." if n <= n_channels else ""
        warn(
            f"{n} samples are too few for {k} components, which need at least {needed}.{hint}",
            IdentifiabilityWarning,
        )
    elif diagnostics.unidentifiable:
        warn(
            f"components {list(diagnostics.unidentifiable)} cannot be told from Gaussian noise by "
            f'"{method}" in {n} samples, so they are not identifiable. Use more samples or fewer components.',
            IdentifiabilityWarning,
        )
    if not diagnostics.converged:
        if diagnostics.eigenvalue_gap is None:
            cause = f"did not converge in {diagnostics.n_iter} iterations; raise max_iter or tol"
        else:
            cause = 'found no good draw with real eigenvalues, so some components are still mixed; try "jade"'
        warn(f'"{method}" {cause}', ConvergenceWarning)
