"""The lasso from one pass over the rows, for many more rows than columns."""

from ._constrained import ConstrainedLasso
from ._cross_validation import LassoCV
from ._estimator import Lasso
from ._path import LassoPath, lasso_path
from ._persistence import persistence_bound
from ._shrinkage import hard_threshold, ridge_shrink, soft_threshold

__all__ = [
    "ConstrainedLasso",
    "Lasso",
    "LassoCV",
    "LassoPath",
    "hard_threshold",
    "lasso_path",
    "persistence_bound",
    "ridge_shrink",
    "soft_threshold",
]
