"""Online linear prediction: decision sets, learners and their regret."""

from . import _names_experts, _names_leaders, _names_sets
from ._certificate import AssumptionWarning, Certificate
from ._ftl import FTL
from ._names_experts import *  # noqa: F403
from ._names_leaders import *  # noqa: F403
from ._names_sets import *  # noqa: F403
from ._paths import RunResult
from ._sets import Ball, Simplex

__all__ = ["FTL", "AssumptionWarning", "Ball", "Certificate", "RunResult", "Simplex"]
__all__ += _names_experts.__all__
__all__ += _names_leaders.__all__
__all__ += _names_sets.__all__
