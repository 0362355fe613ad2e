"""Generalized partially linear models: coefficients with standard errors beside flexible controls."""

from ._diagnostics import BasisWarning, DesignWarning, InferenceWarning, SeparationWarning
from ._estimators import GPLMClassifier, GPLMRegressor
from ._reporting import Effect
from ._terms import Factor, Kernel, Spline
from ._theory import gramian_sample_size

__all__ = [
    "BasisWarning",
    "DesignWarning",
    "Effect",
    "Factor",
    "GPLMClassifier",
    "GPLMRegressor",
    "InferenceWarning",
    "Kernel",
    "SeparationWarning",
    "Spline",
    "gramian_sample_size",
]
