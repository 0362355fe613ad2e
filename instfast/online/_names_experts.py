from ._combiner import CombinerResult, ForecastCombiner
from ._experts import AdaHedge, FlipFlop, Hedge
from ._oracles import Oracle, best_convex_combination, best_expert

__all__ = [
    "AdaHedge",
    "CombinerResult",
    "FlipFlop",
    "ForecastCombiner",
    "Hedge",
    "Oracle",
    "best_convex_combination",
    "best_expert",
]
