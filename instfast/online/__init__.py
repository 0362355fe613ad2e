"""Online linear prediction: decision sets, and learners that play on them."""

from ._ftl import FTL
from ._paths import RunResult
from ._sets import Ball, Simplex

__all__ = ["FTL", "Ball", "RunResult", "Simplex"]
