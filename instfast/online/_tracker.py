"""Quantiles around a point forecast, learned online."""

import sys
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .._core import FloatArray, finite_array, public
from .._data import Batch, Output, RowSource, has_index
from .._native.experts import Tracking
from ._series import (
    AT_ONCE,
    BySeries,
    Fields,
    Schedule,
    State,
    Walk,
    as_one_label,
    as_one_value,
    checked_schedule,
    issued_rows,
)

# A record, as src_c/online/experts/quantiles.h lays it out.
_HEADER: Fields = {"n_errors": 0, "centre": 1, "peak": 2, "roots": slice(3, 7), "successor": slice(7, 14)}
_NUMBERS = ("evidence", "old_centre", "old_scale", "last_outcome", "n_still", "n_steps", "n_rounds")
_HEADER |= {name: place for place, name in enumerate(_NUMBERS, 14)}
_HEADER_SIZE = 14 + len(_NUMBERS)
_VECTORS = ("shapes", "surplus", "drift", "covered", "pinball")
_USUAL_WAIT = 24  # up to so many rounds, a lesson may be late without the steps having to shrink


@public("instfast.online")
@dataclass(frozen=True, eq=False, kw_only=True)
class QuantileResult:
    """What `QuantileTracker.run` returns.

    Attributes
    ----------
    quantiles : array or data frame of shape (n, n_levels)
        Of each row's outcome. NaN where the prediction is missing, and until five errors of the series are
        known. Predictions from pandas or Polars give a frame of that library, with a column for each level.
    """

    quantiles: Any


def _checked_levels(levels: Any) -> FloatArray:
    values = np.array(finite_array(levels, "levels"), ndmin=1)
    if values.ndim != 1 or not values.size:
        raise ValueError(f"levels must be one or more numbers, got shape {values.shape}")
    if not (values.min() >= 1e-9 and values.max() <= 1 - 1e-9):
        raise ValueError(
            f"levels must lie between 0 and 1, at least 1e-9 from either, such as [0.05, 0.95]; got {levels}"
        )
    if (np.diff(values) <= 0).any():
        raise ValueError(f"levels must be in rising order, with none repeated, got {values.tolist()}")
    return values


def _require_usable(batch: Batch, issued: FloatArray | None) -> None:
    for name, values in (("predictions", np.asarray(batch.X)), ("y", batch.y), ("quantiles", issued)):
        if values is not None and (infinite := np.isinf(values)).any():
            row = batch.row(np.argwhere(infinite)[0, 0])
            raise ValueError(f"{name} has infinity at row {row}; a missing value is marked by NaN")


def _require_rising(issued: FloatArray | None) -> None:
    """Scored against the wrong level, a quantile would be pushed outward without end."""
    if issued is not None and (falls := issued[:, 1:] < issued[:, :-1]).any():
        row = int(falls.any(axis=1).argmax())
        raise ValueError(
            f"quantiles must be in the rising order of their levels, but row {row} has {issued[row].tolist()}"
        )


def _is_one_number(value: Any) -> bool:
    return isinstance(value, int | float | np.number) or getattr(value, "shape", None) == ()


@public("instfast.online")
class QuantileTracker(BySeries):
    """Turn point forecasts into quantiles, by learning online how their errors are spread.

    Each quantile moves until the outcomes fall below it as often as its level says, and all widen and narrow
    with the recent errors. They never cross, and there is no step size to tune. A row with a missing
    prediction or outcome teaches nothing.

    Parameters
    ----------
    levels : float, or array of shape (n_levels,)
        Between 0 and 1, in rising order. [0.05, 0.95] gives a 90% interval.

    References
    ----------
    Gibbs and Candès, *Adaptive conformal inference under distribution shift*. Angelopoulos, Candès and
    Tibshirani, *Conformal PID control for time series prediction*.
    """

    _format_version = 2

    def __init__(self, levels: Any) -> None:
        self._levels, self._state = _checked_levels(levels), State()

    def _without_state(self) -> Self:
        return type(self)(self._levels)

    def _fields(self, state: State) -> Fields:
        n = len(self._levels)
        return _HEADER | {
            name: slice(_HEADER_SIZE + i * n, _HEADER_SIZE + (i + 1) * n) for i, name in enumerate(_VECTORS)
        }

    def _has_rows(self, state: State) -> bool:
        return state.backlog is not None or bool(self._total(state, "n_errors"))

    def _first_shapes(self) -> FloatArray:
        """Those of the logistic distribution, in units of its mean absolute value."""
        return np.asarray(np.log(self._levels / (1 - self._levels)) / np.log(4))

    def _fresh(self) -> FloatArray:
        record = np.zeros(_HEADER_SIZE + len(_VECTORS) * len(self._levels))
        record[self._fields(State())["shapes"]] = self._first_shapes()
        return record

    @property
    def levels(self) -> FloatArray:
        """A copy of the levels."""
        return self._levels.copy()

    @property
    def n_rounds(self) -> int:
        """The rows so far, of all series, that had quantiles and an outcome."""
        return int(self._total(self._state, "n_rounds"))

    @property
    def coverage(self) -> FloatArray:
        """For each level, the share of those rows with the outcome at or below the quantile, or NaN.

        The coverage of an interval is the difference of two.
        """
        return self._mean("covered")

    @property
    def mean_loss(self) -> FloatArray:
        """For each level, the mean pinball loss of those rows, or NaN if there are none."""
        return self._mean("pinball")

    def _mean(self, name: str) -> FloatArray:
        n = self._total(state := self._state, "n_rounds")
        return np.asarray(self._total(state, name) / n if n else np.full(len(self._levels), np.nan))

    def predict(self, predictions: Any, *, by: Any = None) -> Any:
        """The quantiles around point forecasts, from the errors so far. Changes nothing.

        Parameters
        ----------
        predictions : float, or rows as for `run`
        by : optional
            As for `run`. With one prediction, the label of its series.

        Returns
        -------
        array of shape (n_levels,), or array or data frame of shape (n, n_levels)
        """
        if _is_one_number(predictions):
            return self.predict(as_one_value(predictions, "predictions"), by=as_one_label(by))[0]
        state = self._state
        source = self._source(state, predictions, None, by)
        quantiles = Output(source, len(self._levels))
        self._played(state, source, None, None, 1, quantiles, None)
        return self._labelled(quantiles.whole(), predictions)

    def update(
        self, predictions: Any, y: Any = None, quantiles: Any = None, *, delay: int = 0, by: Any = None
    ) -> Self:
        """Learn from outcomes, in place, and return self.

        Parameters
        ----------
        predictions : float, or rows as for `run`
            Rows are taken one after another.
        y : float, or array of shape (n,) or column name
        quantiles : array of shape (n_levels,) or (n, n_levels), optional
            What was issued for these rows. Pass it when outcomes come late or several at a time, so that
            the intervals that were in use are the ones calibrated. None scores the present quantiles.
        delay : int
            The most outcomes of a series that were still unknown when one of these rows was issued. From 24
            on it shortens the steps, which would otherwise overshoot.
        by : optional
            As for `run`. With one prediction, the label of its series.
        """
        if _is_one_number(predictions):
            predictions, y, by = (
                as_one_value(predictions, "predictions"),
                as_one_value(y, "y"),
                as_one_label(by),
            )
            quantiles = None if quantiles is None else np.ma.atleast_2d(quantiles)
        wait = sum(checked_schedule(delay, 1))

        def step(state: State) -> State:
            source = self._source(state, predictions, y, by)
            issued = issued_rows(
                self._in_order(quantiles), "quantiles", predictions, source, len(self._levels)
            )
            _require_rising(issued)
            return self._played(state, source, issued, AT_ONCE, wait, None, None)

        self._advance(step)
        return self

    def run(
        self,
        predictions: Any,
        y: Any = None,
        *,
        delay: int = 0,
        block_size: int = 1,
        by: Any = None,
        n_threads: int | None = None,
        progress: bool = False,
    ) -> QuantileResult:
        """Give each row its quantiles and then learn from it, in place, continuing from the rows so far.

        As with `ForecastCombiner.run`, only a further `run` with the same `delay` and `block_size` still
        waits for the outcomes that are not due.

        Parameters
        ----------
        predictions : array or series of shape (n,), a table, or chunks {"X": predictions, "y": y}
            A table has one column beside those that `y` and `by` name.
        y : array of shape (n,) or column name
        delay : int
            Row t of a series gets its quantiles from the outcomes up to its row t − 1 − delay.
        block_size : int
            This many rows of a series get theirs together, from the outcomes that the first of them may see.
        by : array of shape (n,), column name, or list of a frame's column names, optional
            Labels that divide the rows into series, each with its own quantiles. Their rows may be
            interleaved, and a new label starts a new series.
        n_threads : int, optional
            Among which the series are shared. None takes OpenMP's limit. The result does not depend on it.
        progress : bool
            Show a progress bar.

        Returns
        -------
        QuantileResult
        """
        schedule, results = checked_schedule(delay, block_size), []

        def step(state: State) -> State:
            source = self._source(state, predictions, y, by)
            quantiles = Output(source, len(self._levels))
            with source.showing(progress):
                after = self._played(state, source, None, schedule, sum(schedule), quantiles, n_threads)
            results.append(QuantileResult(quantiles=self._labelled(quantiles.whole(), predictions)))
            return after

        self._advance(step)
        return results[0]

    def _source(self, state: State, predictions: Any, y: Any, by: Any) -> RowSource:
        source = self._open(state, predictions, y, by, name="predictions", vectors=True)
        if source.columns is not None and source.columns.size != 1:
            found = list(source.columns.names) if source.columns.names else source.columns.size
            raise ValueError(
                f"predictions must be one column, beside any that y and by name, got {found}. "
                "ForecastCombiner makes one forecast of several."
            )
        return source

    def _played(
        self,
        state: State,
        source: RowSource,
        issued: FloatArray | None,
        schedule: Schedule | None,
        wait: int,
        quantiles: Output | None,
        n_threads: int | None,
    ) -> State:
        if source.columns is None:
            return state
        spreads = (self._levels * (1 - self._levels)) ** -0.5
        player = Tracking(self._levels, spreads, self._first_shapes(), 2 / max(wait, _USUAL_WAIT))
        walk = Walk(state, source, player, self._fresh(), schedule, n_threads)
        for batch in walk.parts(issued):
            walk.play(batch, issued, _require_usable, None, quantiles.room(batch) if quantiles else None)
        return walk.finished()

    def _in_order(self, quantiles: Any) -> Any:
        """A frame that `run` or `predict` gave may have had its columns reordered since."""
        names = list(getattr(quantiles, "columns", ()))
        for own in self._levels.tolist(), [*map(str, self._levels.tolist())]:
            if len(names) == len(own) and set(names) == set(own):
                return quantiles[own]
        if names and all(isinstance(name, float) for name in names):
            raise ValueError(f"quantiles has the levels {names}, but the tracker has {self._levels.tolist()}")
        return quantiles

    def _labelled(self, quantiles: FloatArray, predictions: Any) -> Any:
        if has_index(predictions):
            return sys.modules["pandas"].DataFrame(quantiles, predictions.index, self._levels, copy=False)
        if (polars := sys.modules.get("polars")) and isinstance(
            predictions, polars.Series | polars.DataFrame
        ):
            return polars.DataFrame(dict(zip(map(str, self._levels.tolist()), quantiles.T, strict=True)))
        return quantiles

    def _save(self) -> dict[str, Any]:
        return {"levels": self.levels, **self._saved_state()}

    @classmethod
    def _migrate(cls, version: int, saved: dict[str, Any]) -> dict[str, Any]:
        return saved | {"latest": None}

    def _load(self, saved: dict[str, Any]) -> None:
        QuantileTracker.__init__(self, saved["levels"])
        if saved["columns"] is not None:
            self._state = self._restored_state(saved, self._fresh())

    def __repr__(self) -> str:
        return f"<QuantileTracker of {len(self._levels)} levels: {self._count_in_words()}>"
