"""The classes of a response."""

from typing import Any

import numpy as np

from ..._data import Levels


class Labels(Levels):
    """Two of them."""

    def _admit(self, level: Any, code: float) -> None:
        if code == 2:
            raise ValueError(
                f"Only binary classification is supported. y has the classes {list(self.codes)}."
            )

    def _code(self, level: Any) -> float:
        if isinstance(level, float) and np.isfinite(level) and not level.is_integer():
            raise ValueError(f"Unknown label type: y is continuous (it holds {level}); use GPLMRegressor")
        code = super()._code(level)
        self._admit(level, code)
        return code


class ScoredLabels(Labels):
    """The two classes of a fit, and any others of their kind that the rows to score hold."""

    def _admit(self, level: Any, code: float) -> None:
        classes = list(self.codes)[:2]
        if code >= 2 and isinstance(level, str) != isinstance(classes[0], str):
            raise ValueError(
                f"y mixes strings and numbers: it holds {level!r}, and the classes are {classes}"
            )
