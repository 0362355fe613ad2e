"""The base of the estimators."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, Protocol, Self, TypeVar

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from .._core import Counting
from .._data import Columns, check_missing


class FittedState(Protocol):
    @property
    def columns(self) -> Columns: ...
    def save(self) -> dict[str, Any]: ...


Fitted = TypeVar("Fitted", bound=FittedState)


class Estimator(Counting[Fitted | None], BaseEstimator):  # type: ignore[misc]
    """Everything that fitting learns is in `_state`, and the fitted attributes are views of it."""

    _state: Fitted | None = None
    missing: str

    @abstractmethod
    def _load_state(self, saved: dict[str, Any]) -> Fitted: ...

    def __sklearn_is_fitted__(self) -> bool:
        return self._state is not None

    def _fitted(self) -> Fitted:
        state = self._state
        if state is None:
            raise NotFittedError(f"This {type(self).__name__} instance is not fitted yet; call fit first.")
        return state

    def _reading(self) -> dict[str, Any]:
        """The options of every `RowSource` that this estimator opens."""
        return {"estimator": type(self).__name__, "missing": check_missing(self.missing)}

    def _merge(self, other: object, merged: Callable[[Fitted | None, Fitted], Fitted]) -> Self:
        if not isinstance(other, type(self)):
            raise TypeError(
                f"{type(self).__name__} merges with its own kind, not with a {type(other).__name__}"
            )
        theirs = vars(other).copy()  # at one moment
        later, n_dropped = theirs.get("_state"), theirs.get("_n_dropped", 0)
        self._advance_counting(lambda fit: (fit if later is None else merged(fit, later), n_dropped))
        return self

    @property
    def n_dropped_(self) -> int:
        """The number of incomplete rows that `missing="drop"` left out of the fit."""
        self._fitted()
        return self._n_dropped

    @property
    def n_features_in_(self) -> int:
        """The number of columns of the fitted X."""
        return self._fitted().columns.n_real

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        """The names of the fitted columns, if all are strings."""
        names = self._fitted().columns.real_names
        if names is None or not all(isinstance(name, str) for name in names):
            raise AttributeError("feature_names_in_ is defined only after a fit on columns named by strings")
        return np.array(names, dtype=object)

    @classmethod
    def _migrate(cls, version: int, saved: dict[str, Any]) -> dict[str, Any]:
        """What the present formats added has defaults: the count of dropped rows, and more of the columns."""
        return saved if 1 <= version < cls._format_version else super()._migrate(version, saved)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.missing == "drop"
        return tags

    def _save(self) -> dict[str, Any]:
        state = self._state
        attributes = {name: value for name, value in vars(self).items() if name not in ("_state", "_lock")}
        return {"attributes": attributes, "state": None if state is None else state.save()}

    def _load(self, saved: dict[str, Any]) -> None:
        # Parameters added since the pickle was made take their defaults.
        self.__dict__.update({**(type(self).__init__.__kwdefaults__ or {}), **saved["attributes"]})
        self._state = None if saved["state"] is None else self._load_state(saved["state"])
