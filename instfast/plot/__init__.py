"""Plots of the library's results. Each draws on a given or new matplotlib Axes, and returns it.

matplotlib is imported by the first call: ``pip install "instfast[plot]"``.
"""

from ._fits import lasso_path, smooth
from ._paths import path
from ._regret import regret
from ._series import min_eigenvalue, sources, weights

__all__ = ["lasso_path", "min_eigenvalue", "path", "regret", "smooth", "sources", "weights"]
