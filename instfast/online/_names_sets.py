from ._curved_sets import Ellipsoid, LpBall
from ._custom import CustomSet
from ._flat_sets import Box, L1Ball, Polytope

__all__ = ["Box", "CustomSet", "Ellipsoid", "L1Ball", "LpBall", "Polytope"]
