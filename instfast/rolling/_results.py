"""What the rolling statistics return."""

import inspect
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from .._core import FloatArray, cached_property, public
from .._data import ZONED_DATES
from .._moments import VALUE_NOISE, Followed, WindowState

_SHARED = """
    n_samples : array of int64
        The rows in each window whose weight is not zero.
    rows : range, or array of int64
        The row of X that each result belongs to.
    index : pandas Index, array or None
        The `times` of those rows, or else their labels if X is pandas'.
    by : array or None
        Their series.
    names : tuple or None
        Those of the columns of X.
    state : WindowState
        To go on from."""


@dataclass(frozen=True, eq=False, kw_only=True)
class _Path:
    n_samples: NDArray[np.int64]
    rows: range | NDArray[np.int64]
    index: Any = field(repr=False)
    by: NDArray[Any] | None = field(repr=False)
    names: tuple[Hashable, ...] | None
    state: WindowState
    _main: ClassVar[str]

    def __init_subclass__(cls) -> None:
        cls.__doc__ = cls.__doc__ and f"{inspect.cleandoc(cls.__doc__)}\n{inspect.cleandoc(_SHARED)}"

    @classmethod
    def _of(cls, followed: Followed) -> Self:
        arrays, rows, index, by, state = followed
        fields: dict[str, Any] = arrays
        return cls(
            **fields,
            rows=rows,
            index=index,
            by=by,
            names=state._columns and state._columns.names,
            state=state,
        )

    def to_frame(self, name: str | None = None) -> Any:
        """One of the results as a pandas DataFrame, whose index has `by` in front if that was given.

        Parameters
        ----------
        name : str, optional
            By default "covariance", "coef" or "distance". A matrix has a column for each pair of names.
        """
        import pandas as pd

        name = name or self._main
        if not isinstance(values := getattr(self, name, None), np.ndarray):
            known = [
                key for key, value in vars(self).items() if isinstance(value, np.ndarray) and key[0] != "_"
            ]
            advice = "; ask for it with record=" if hasattr(self, name) else ""
            raise ValueError(f"{name!r} is not among the results {known}{advice}")
        index = pd.Index(self.rows if self.index is None else self.index)
        if self.state._time_kind == ZONED_DATES and isinstance(self.index, np.ndarray):
            index = index.tz_localize("UTC")
        if self.by is not None:
            index = pd.MultiIndex.from_arrays([self.by, *map(index.get_level_values, range(index.nlevels))])
        if values.ndim == 1:
            return pd.DataFrame({name: values}, index)
        names = list(self.names or range(values.shape[1]))
        columns = names if values.ndim == 2 else pd.MultiIndex.from_product([names, names])
        return pd.DataFrame(values.reshape(len(values), len(columns)), index, columns, copy=False)


@public("instfast.rolling")
@dataclass(frozen=True, eq=False, kw_only=True)
class CovariancePath(_Path):
    """What `covariance` returns.

    Attributes
    ----------
    mean : array of shape (n, d)
    covariance : array of shape (n, d, d)
    """

    mean: FloatArray
    covariance: FloatArray
    _main = "covariance"

    @property
    def correlation(self) -> FloatArray:
        """Shape (n, d, d), made on first use. It is NaN for a column that does not vary in a window."""
        return self._correlation

    @cached_property
    def _correlation(self) -> FloatArray:
        deviations = np.sqrt(np.diagonal(self.covariance, axis1=1, axis2=2))
        scales = np.where(deviations > VALUE_NOISE * np.abs(self.mean), deviations, np.nan)
        result: FloatArray = np.divide(self.covariance, scales[:, :, None], subok=False)
        result /= scales[:, None, :]
        return np.clip(result, -1, 1, out=result)


@public("instfast.rolling")
@dataclass(frozen=True, eq=False, kw_only=True)
class RegressionPath(_Path):
    """What `regression` returns. What was not recorded is None.

    Attributes
    ----------
    coef : array of shape (n, d)
    intercept : array of shape (n,)
    rank : array of int64
        That of the columns in each window, not counting the intercept. Below d, `coef` has the least norm.
    stderr : array of shape (n, d), or None
        NaN for a coefficient that the window does not determine.
    intercept_stderr : array of shape (n,), or None
    r2 : array of shape (n,), or None
    prediction : array of shape (n,), or None
        Of each row's y, by the window that ends at the row before.
    """

    coef: FloatArray
    intercept: FloatArray
    rank: NDArray[np.int64]
    stderr: FloatArray | None = None
    intercept_stderr: FloatArray | None = None
    r2: FloatArray | None = None
    prediction: FloatArray | None = None
    _main = "coef"


@public("instfast.rolling")
@dataclass(frozen=True, eq=False, kw_only=True)
class DistancePath(_Path):
    """What `mahalanobis` returns. Each row is judged by the window that ends at the row before.

    Attributes
    ----------
    distance : array of shape (n,)
        Squared.
    rank : array of int64
        That of the window's covariance. Below d, the distance ignores the directions that did not vary.
    """

    distance: FloatArray
    rank: NDArray[np.int64]
    _main = "distance"
