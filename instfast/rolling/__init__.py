"""Statistics of the window that ends at each row. No row is ever subtracted, so none leaves a trace."""

from .._moments import WindowState
from ._results import CovariancePath, DistancePath, RegressionPath
from ._statistics import covariance, mahalanobis, regression

__all__ = [
    "CovariancePath",
    "DistancePath",
    "RegressionPath",
    "WindowState",
    "covariance",
    "mahalanobis",
    "regression",
]
