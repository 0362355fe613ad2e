"""Online linear prediction and forecast combination: decision sets, learners and their regret."""

from ._certificate import AssumptionWarning, Certificate
from ._combiner import CombinerResult, ForecastCombiner
from ._curved_sets import Ellipsoid, LpBall
from ._custom import CustomSet
from ._experts import AdaHedge, FlipFlop, Hedge
from ._flat_sets import Box, L1Ball, Polytope
from ._ftl import FTL
from ._leader_bounds import expected_regret_bound, regret_lower_rate
from ._oracles import Oracle, best_convex_combination, best_expert
from ._paths import RunResult
from ._prod import ABProd
from ._regularised import FTRL, FTSL
from ._sets import Ball, Simplex

__all__ = [
    "FTL",
    "FTRL",
    "FTSL",
    "ABProd",
    "AdaHedge",
    "AssumptionWarning",
    "Ball",
    "Box",
    "Certificate",
    "CombinerResult",
    "CustomSet",
    "Ellipsoid",
    "FlipFlop",
    "ForecastCombiner",
    "Hedge",
    "L1Ball",
    "LpBall",
    "Oracle",
    "Polytope",
    "RunResult",
    "Simplex",
    "best_convex_combination",
    "best_expert",
    "expected_regret_bound",
    "regret_lower_rate",
]
