"""The excess risk of the constrained lasso, after E. Greenshtein and Y. Ritov, "Persistence in
high-dimensional linear predictor selection and the virtue of overparametrization".

docs/lasso-numerics.md derives the constants.
"""

import math

from .._core import check_count, check_number
from ..bounds import hoeffding_radius, nemirovski_bound
from ._settings import check_flag, check_non_negative


def persistence_bound(
    n: int,
    n_features: int,
    radius: float,
    *,
    x_bound: float,
    y_bound: float,
    delta: float | None = None,
    fit_intercept: bool = True,
) -> float:
    """How far the mean squared error of `ConstrainedLasso` may exceed the least of any ‖w‖₁ ≤ radius.

    It assumes independent rows from one distribution, and neither a linear model nor anything about
    correlations. No error can exceed ``(y_bound + radius * x_bound)**2``, or four times that with an
    intercept, so a bound that reaches that is returned as infinity.

    Parameters
    ----------
    n, n_features : int
        The numbers of rows and columns.
    radius : float
    x_bound, y_bound : float
        Every |x_j|, and |y|, is at most this with probability 1.
    delta : float, optional
        The probability that the bound fails, by Hoeffding's inequality and a union bound. None bounds the
        expected excess risk, by Nemirovski's inequality.
    fit_intercept : bool
        Whether the fit, and the best predictor, have an unconstrained intercept.
    """
    check_number(n, "n")  # one number; the inequalities require a whole one, which 1e6 is
    size = check_count(n_features, "n_features") + 1
    reach = check_non_negative(radius, "radius") * check_non_negative(x_bound, "x_bound")
    reach += check_non_negative(y_bound, "y_bound")
    centred = check_flag(fit_intercept, "fit_intercept")
    # `deviation` is the largest error among the sample means of variables whose range has width 1.
    if delta is None:
        deviation = math.sqrt(nemirovski_bound(n, size**2, second_moment=1))
    else:
        if check_number(delta, "delta", above=0) >= 1:
            raise ValueError(f"delta must be below 1, got {delta}")
        n_means = size * (size + 1) // 2 + (size if centred else 0)
        deviation = float(hoeffding_radius(n, delta / n_means))
    # Scaled to [−1, 1], variables and their products have width 2, and centred products width 4.
    error = 4 * deviation + (2 * deviation) ** 2 if centred else 2 * deviation
    return 2 * reach * reach * error if 2 * error < (4 if centred else 1) else math.inf
