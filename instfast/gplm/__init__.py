"""Generalized partially linear models: coefficients with standard errors beside flexible controls."""

from ._estimators import GPLMClassifier, GPLMRegressor
from ._theory import gramian_sample_size
from .inference._diagnostics import BasisWarning, DesignWarning, InferenceWarning, SeparationWarning
from .inference._effects import Effect
from .terms._public import Factor, Interaction, Kernel, Random, Spline, TensorSpline

__all__ = [
    "BasisWarning",
    "DesignWarning",
    "Effect",
    "Factor",
    "GPLMClassifier",
    "GPLMRegressor",
    "InferenceWarning",
    "Interaction",
    "Kernel",
    "Random",
    "SeparationWarning",
    "Spline",
    "TensorSpline",
    "gramian_sample_size",
]
