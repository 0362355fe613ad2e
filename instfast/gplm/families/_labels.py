"""The classes of a response."""

from typing import Any

import numpy as np

from ..._data import Levels

MOST_CLASSES = 128


class Labels(Levels):
    def _admit(self, level: Any, code: float) -> None:
        if code == MOST_CLASSES:
            raise ValueError(
                f"y has more than {MOST_CLASSES} classes; if it holds amounts, use GPLMRegressor"
            )

    def _code(self, level: Any) -> float:
        if isinstance(level, float) and np.isfinite(level) and not level.is_integer():
            raise ValueError(
                f"Unknown label type: y is continuous (it holds {level}); use GPLMRegressor, and for shares "
                'give it loss="binomial" and the numbers of trials as sample_weight'
            )
        code = super()._code(level)
        self._admit(level, code)
        return code


class ScoredLabels(Labels):
    """The classes of a fit, and any others of their kind that the rows to score hold."""

    def _admit(self, level: Any, code: float) -> None:
        classes = list(self.codes)[:-1]
        if classes and isinstance(level, str) != isinstance(classes[0], str) and code == len(classes):
            raise ValueError(
                f"y mixes strings and numbers: it holds {level!r}, and the classes are {classes}"
            )
