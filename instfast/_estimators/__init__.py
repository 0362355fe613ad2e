"""What scikit-learn estimators share. Only they import this package, since it imports scikit-learn."""

from ._base import Estimator
from ._scores import accuracy, r_squared

__all__ = ["Estimator", "accuracy", "r_squared"]
