"""Generalized partially linear models: coefficients with standard errors beside flexible controls."""

from ._diagnostics import DesignWarning, SeparationWarning
from ._estimators import GPLMClassifier, GPLMRegressor
from ._reporting import Effect
from ._terms import Factor, Kernel, Spline
from ._theory import gramian_sample_size

__all__ = [
    "DesignWarning",
    "Effect",
    "Factor",
    "GPLMClassifier",
    "GPLMRegressor",
    "Kernel",
    "SeparationWarning",
    "Spline",
    "gramian_sample_size",
]
