"""The base of scikit-learn estimators. Only they import this module, since it imports scikit-learn."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from ._batch import Batch
from ._sources import RowSource
from ._state import Stateful
from ._tables import Columns


class FittedState(Protocol):
    @property
    def columns(self) -> Columns: ...
    def save(self) -> dict[str, Any]: ...


Fitted = TypeVar("Fitted", bound=FittedState)


def map_blocks(
    source: RowSource, of_block: Callable[[Batch], NDArray[Any]], dtype: DTypeLike = np.float64
) -> NDArray[Any]:
    """One value for each row, written in place if the number of rows is known."""
    blocks = (block for batch in source for block in batch.blocks())
    if source.n_rows is None:
        return np.concatenate([np.empty(0, dtype), *map(of_block, blocks)])
    result = np.empty(source.n_rows, dtype)
    for block in blocks:
        result[block.first_row :][: len(block.X)] = of_block(block)
    return result


class Estimator(Stateful[Fitted | None], BaseEstimator):  # type: ignore[misc]
    """Everything that fitting learns is in `_state`, and the fitted attributes are views of it."""

    _state: Fitted | None = None

    @abstractmethod
    def _load_state(self, saved: dict[str, Any]) -> Fitted: ...

    def __sklearn_is_fitted__(self) -> bool:
        return self._state is not None

    def _fitted(self) -> Fitted:
        state = self._state
        if state is None:
            raise NotFittedError(f"This {type(self).__name__} instance is not fitted yet; call fit first.")
        return state

    def _rows_like_fitted(self, X: Any, *, integers: bool = False) -> RowSource:
        return RowSource(X, columns=self._fitted().columns, estimator=type(self).__name__, integers=integers)

    @property
    def n_features_in_(self) -> int:
        """The number of columns of the fitted X."""
        return self._fitted().columns.size

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        """The names of the fitted columns, if all are strings."""
        names = self._fitted().columns.names
        if names is None or not all(isinstance(name, str) for name in names):
            raise AttributeError("feature_names_in_ is defined only after a fit on columns named by strings")
        return np.array(names, dtype=object)

    def _save(self) -> dict[str, Any]:
        state = self._state
        attributes = {name: value for name, value in vars(self).items() if name not in ("_state", "_lock")}
        return {"attributes": attributes, "state": None if state is None else state.save()}

    def _load(self, saved: dict[str, Any]) -> None:
        # Parameters added since the pickle was made take their defaults.
        self.__dict__.update({**(type(self).__init__.__kwdefaults__ or {}), **saved["attributes"]})
        self._state = None if saved["state"] is None else self._load_state(saved["state"])
