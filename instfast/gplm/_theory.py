"""The guarantee of the thesis for the smallest eigenvalue of a sample Gramian."""

from .._core import check_count, check_number
from ..bounds import matrix_chernoff_sample_size


def gramian_sample_size(min_eigenvalue: float, delta: float, *, rank: int, radius: float = 1.0) -> int:
    """Rows that bring the sample Gramian's smallest positive eigenvalue above half the population's.

    This is lemma 3.5.1(ii) of the thesis, corrected. For independent rows φ with ‖φ‖ ≤ R, the matrix
    Chernoff bound gives λ̂ ≥ λ/2, at full rank ρ, with probability at least 1 − δ once

        n ≥ 2 R² log(ρ/δ) / (λ log(e/2)).

    Parameters
    ----------
    min_eigenvalue : float
        λ, the smallest positive eigenvalue of E[φ φᵀ].
    delta : float
        The probability of failure, in (0, 1).
    rank : int
        ρ, the rank of E[φ φᵀ].
    radius : float
        R.
    """
    eigenvalue = check_number(min_eigenvalue, "min_eigenvalue", above=0)
    square, rho = check_number(radius, "radius", above=0) ** 2, check_count(rank, "rank")
    if check_number(delta, "delta", above=0) >= 1:
        raise ValueError(f"delta must be below 1, got {delta}")
    if rho * eigenvalue > square * (1 + 1e-12):
        raise ValueError(
            f"no rows of norm at most {radius} have {rank} eigenvalues of {min_eigenvalue} or more"
        )
    size = matrix_chernoff_sample_size(
        0.5, float(delta), min_eigenvalue=eigenvalue, rank=rho, bound=square, side="lower"
    )
    return int(size)
