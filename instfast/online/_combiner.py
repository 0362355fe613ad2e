"""Combining forecasts online."""

import math
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .._core import FloatArray, finite_array, isa_code, public, warn
from .._data import Batch, Columns, Output, RowSource, has_one_axis, labels_of
from .._native.experts import Combining, combine_round
from ._forecasts import checked_loss, cost, errors_of, require_usable, warn_if_outcome_is_expert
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
from ._watch import OutlierWarning, describe_outlier, warn_if_out_of_span
from .experts._ledger import (
    RULES,
    migrated_ledger,
    new_record,
    record_fields,
    record_of_ledger,
    uniform_record,
)

_RULES = ("mlpoly", "boa", "adahedge", "flipflop", "ftl", "fixed_share")
_RECORDABLE = ("predictions", "weights", "guarded")
_READING = {
    "name": "forecasts",
    "on_new_columns": ". A combiner's experts are fixed by its first rows. To add one, run a new combiner on "
    "the history with a column that is NaN until the expert starts, or keep such a column from the start.",
}


@public("instfast.online")
@dataclass(frozen=True, eq=False, kw_only=True)
class CombinerResult:
    """What `ForecastCombiner.run` returns. What was not recorded is None.

    A data frame of forecasts gives a series and a frame of its own library, with its index and labels.

    Attributes
    ----------
    predictions : array or series of shape (n,)
        NaN where no expert is present.
    weights : array or data frame of shape (n, n_experts)
        Those behind each prediction: zero for an absent expert, and NaN where none is present.
    guarded : array or series of shape (n,)
        True where the guard took the row for a gross outlier, so that it taught nothing.
    """

    predictions: Any = None
    weights: Any = None
    guarded: Any = None


def _checked_prior(prior: Any) -> tuple[Columns, FloatArray]:
    names = None
    if isinstance(prior, Mapping):
        names, prior = tuple(prior), list(prior.values())
    values = finite_array(prior, "prior")
    if values.ndim != 1 or not values.size:
        raise ValueError(f"prior must have one weight per expert, got shape {values.shape}")
    if not (values.min() > 0 and values.min() >= 1e-100 * values.max()):
        raise ValueError(
            "prior must be positive, and nowhere below 1e-100 of its largest weight; to exclude an "
            f"expert, leave out its forecasts. Got {values.min():g} at index {values.argmin()}"
        )
    if labels_of(prior) is not None:
        names = RowSource([prior], name="prior").columns.names  # type: ignore[union-attr]
    return Columns(len(values), names), values


def _is_one_row(forecasts: Any) -> bool:
    if isinstance(forecasts, Mapping) and "X" not in forecasts:
        raise ValueError(
            f"forecasts is a dict with the keys {list(forecasts)}. Pass one row by name as a pandas Series, "
            "many as a data frame, or a chunk as {'X': forecasts, 'y': y}"
        )
    if isinstance(forecasts, list | tuple):
        return bool(forecasts) and (forecasts[0] is np.ma.masked or not isinstance(forecasts[0], Iterable))
    return has_one_axis(forecasts)


def _as_rows(row: Any) -> Any:
    """A labelled vector stays one, so that it is matched by name."""
    if isinstance(row, np.ndarray):
        return row[None]
    return [np.array(list(row), dtype=object) if labels_of(row) is None else row]


@public("instfast.online")
class ForecastCombiner(BySeries):
    """Combine the forecasts of several experts, with weights that follow their past performance.

    A forecast that is NaN, missing or masked is an absent expert: it gets no weight, and its regret stays
    as it was. A NaN target, or a row with no expert, teaches nothing. Columns of data frames are matched
    by name, and targets to rows by position.

    Parameters
    ----------
    rule : {"mlpoly", "boa", "adahedge", "flipflop", "ftl", "fixed_share"}
        None has a rate to tune. ML-Poly and BOA are the variants of the R package opera 1.2.2. Fixed share
        forgets, and so follows a change of the best expert soonest.
    loss : {"squared", "absolute", "percentage", "pinball"}
        The percentage loss is |prediction − y| / |y|.
    quantile : float
        The level of the pinball loss.
    linearize : bool
        The gradient trick: judge experts by the tangent of the loss at the prediction. The combination
        then competes with the best fixed mixture, and without it with the best expert. FTL is erratic
        with it.
    prior : array, pandas Series or dict, optional
        Positive weights to start from, which go on multiplying the rule's own. None is uniform.
    guard : bool
        Learn nothing from a row in which an expert's error is a gross outlier: more than three times its
        largest so far, or up to six times early on, or a record that comes with the series' first zero. Such
        errors do teach once they persist. The first draws an `OutlierWarning`, and `n_guarded` counts all.
        False is the rule as published.

    References
    ----------
    Gaillard, Stoltz and van Erven, *A second-order bound with excess losses* (ML-Poly). Wintenberger,
    *Optimal learning with Bernstein online aggregation* (BOA). de Rooij, van Erven, Grünwald and Koolen,
    *Follow the leader if you can, hedge if you must*. Herbster and Warmuth, *Tracking the best expert*
    (fixed share).
    """

    _format_version = 5

    def __init__(
        self,
        rule: str = "mlpoly",
        *,
        loss: str = "squared",
        quantile: float = 0.5,
        linearize: bool = True,
        prior: Any = None,
        guard: bool = True,
    ) -> None:
        if not isinstance(rule, str) or rule not in _RULES:
            raise ValueError(f"rule must be one of {_RULES}, got {rule!r}")
        for name, flag in (("linearize", linearize), ("guard", guard)):
            if not isinstance(flag, bool | np.bool_):
                raise TypeError(f"{name} must be True or False, got {flag!r}")
        self._rule, self._linearize, self._guard = str(rule), bool(linearize), bool(guard)
        self._loss, self._quantile = checked_loss(loss, quantile)
        self._code, self._state = RULES.index(rule), State()
        if prior is not None:
            columns, weights = _checked_prior(prior)
            self._state = State(columns, self._fresh(columns.size, weights)[None])

    def _without_state(self) -> Self:
        return type(self)(**self._settings())

    def _fresh(self, d: int, prior: FloatArray | None = None) -> FloatArray:
        settings = {"cost": self._loss, "quantile": self._quantile, "linearize": self._linearize}
        if prior is None:
            return uniform_record(self._rule, d, self._guard, **settings)
        return new_record(self._rule, prior, self._guard, **settings)

    def _fields(self, state: State) -> Fields:
        assert state.columns is not None
        return record_fields(self._rule, state.columns.size)

    @property
    def weights(self) -> FloatArray | None:
        """The weights for the next row if all are present. None until the number of experts is known.

        With `by` they are a matrix, with a row for each of `series`.
        """
        if (state := self._state).records is None:
            return None
        fields = self._fields(state)
        weights: FloatArray = state.records[:, fields["weights"]] / state.records[:, fields["total"], None]
        return weights[0] if state.labels is None else weights

    @property
    def names(self) -> tuple[Hashable, ...] | None:
        """The experts' names in the order of `weights`, if a frame or the prior gave any."""
        columns = self._state.columns
        return None if columns is None else columns.names

    @property
    def n_rounds(self) -> int:
        """The rows so far, of all series, that had a target and an expert."""
        return int(self._total(self._state, "n_rounds"))

    @property
    def n_guarded(self) -> int:
        """Those of them that the guard took for gross outliers."""
        return int(self._total(self._state, "n_guarded"))

    @property
    def mean_loss(self) -> float:
        """The mean loss of the predictions for all those rows, or NaN if there are none."""
        n = self._total(state := self._state, "n_rounds")
        return float(self._total(state, "loss") / n) if n else math.nan

    def predict(self, forecasts: Any, *, by: Any = None) -> Any:
        """Combine forecasts with the present weights. Changes nothing.

        Parameters
        ----------
        forecasts : array of shape (n_experts,), or array or data frame of shape (n, n_experts)
        by : optional
            As for `run`. With one row, the label of its series. A new series has the weights of the prior.

        Returns
        -------
        float, or array or series of shape (n,)
            NaN where no expert is present.
        """
        state = self._state
        if by is None and (prediction := self._plain_round(state, state.records, forecasts)) is not None:
            return prediction
        if one_row := _is_one_row(forecasts):
            forecasts, by = _as_rows(forecasts), as_one_label(by)
        source = self._open(state, forecasts, None, by, roles=(), **_READING)
        predictions = Output(source)
        if source.columns is not None:
            walk = self._walk(state, source, None, None)
            for batch in walk.parts():
                walk.play(batch, None, self._require_usable, predictions.room(batch))
        return predictions.whole().item() if one_row else source.labelled(predictions.whole(), "prediction")

    def update(self, forecasts: Any, y: Any = None, prediction: Any = None, *, by: Any = None) -> Self:
        """Learn from outcomes, in place, and return self.

        Parameters
        ----------
        forecasts : array of shape (n_experts,), or rows as for `run`
            Rows are taken one after another.
        y : float, or array of shape (n,)
        prediction : float, or array of shape (n,), optional
            What was issued for these forecasts. Pass it when the outcome comes late, so that the weights
            have moved since. None scores the prediction of the present weights.
        by : optional
            As for `run`. With one row, the label of its series.
        """
        if by is None and isinstance(y, float):
            with self._lock:  # the checks below cost more than the round, so they run only on failure
                state = self._state
                records = None if state.records is None or state.labels is not None else state.records.copy()
                if self._plain_round(state, records, forecasts, y, prediction) is not None:
                    after = State(state.columns, records, None, None, state.warned, state.latest)
                    self._state = self._checked_span(after)
                    return self
        if _is_one_row(forecasts):
            forecasts, y, by = _as_rows(forecasts), as_one_value(y, "y"), as_one_label(by)
            prediction = as_one_value(prediction, "prediction")
        self._run(forecasts, y, by, prediction, AT_ONCE, (), None, False)
        return self

    def run(
        self,
        forecasts: Any,
        y: Any = None,
        *,
        delay: int = 0,
        block_size: int = 1,
        by: Any = None,
        record: str | Iterable[str] = ("predictions", "weights"),
        n_threads: int | None = None,
        progress: bool = False,
    ) -> CombinerResult:
        """Predict each row and then learn from it, in place, continuing from the rows so far.

        Afterwards `weights`, `predict` and `update` know every outcome that was given. Only a further `run`
        with the same `delay` and `block_size` still waits for those that are not due, so that a backtest
        in pieces equals one in a single call. With other values, or after an `update`, it starts a new
        block with all earlier outcomes known.

        Parameters
        ----------
        forecasts : array or data frame of shape (n, n_experts), or chunks {"X": forecasts, "y": y}
        y : array of shape (n,) or column name
        delay : int
            Row t is predicted from the outcomes up to row t − 1 − delay. Forecasts made h steps ahead
            have the delay h − 1.
        block_size : int
            This many rows are predicted together, from the outcomes that the first of them may see.
        by : array of shape (n,), column name, or list of a frame's column names, optional
            Labels that divide the rows into series, each with its own weights. Their rows may be
            interleaved, and a new label starts a new series. `delay` and `block_size` count a series' rows.
        record : str or sequence of str
            What to return, out of "predictions", "weights" and "guarded".
        n_threads : int, optional
            Among which the series are shared. None takes OpenMP's limit. The result does not depend on it.
        progress : bool
            Show a progress bar.

        Returns
        -------
        CombinerResult
        """
        schedule = checked_schedule(delay, block_size)
        names = tuple(record) if isinstance(record, Iterable) and not isinstance(record, str) else (record,)
        for name in names:
            if name not in _RECORDABLE:
                raise ValueError(f"cannot record {name!r}; choose from {_RECORDABLE}")
        return self._run(forecasts, y, by, None, schedule, names, n_threads, progress)

    def _plain_round(
        self, state: State, records: FloatArray | None, row: Any, y: float | None = None, issued: Any = None
    ) -> float | None:
        """The prediction for one plain row, whose target changes `records`. None for anything unusual."""
        if type(row) is not np.ndarray or row.ndim != 1 or records is None or state.labels is not None:
            return None
        if issued is not None and not (isinstance(issued, float) and math.isfinite(issued)):
            return None
        try:
            return combine_round(records, self._code, row, y, issued, isa_code())
        except (TypeError, ValueError):
            return None

    def _walk(
        self, state: State, source: RowSource, schedule: Schedule | None, n_threads: int | None
    ) -> Walk:
        assert source.columns is not None
        d = source.columns.size
        prior = None
        if state.records is not None and source.clusters is not None:  # for the series that are new
            prior = state.records[0, self._fields(state)["prior"]]
        return Walk(
            state, source, Combining(self._code, d, isa_code()), self._fresh(d, prior), schedule, n_threads
        )

    def _run(
        self,
        forecasts: Any,
        y: Any,
        by: Any,
        prediction: Any,
        schedule: Schedule,
        record: tuple[str, ...],
        n_threads: int | None,
        progress: bool,
        listener: Callable[[Batch, Any], None] | None = None,
    ) -> CombinerResult:
        """The `listener` sees each batch with its predictions."""
        results = []

        def step(state: State) -> State:
            source = self._open(state, forecasts, y, by, **_READING)
            predictions = Output(source) if "predictions" in record else None
            size = source.columns.size if source.columns else 0
            weights = Output(source, size) if "weights" in record else None
            guarded = Output(source, dtype=bool) if "guarded" in record else None
            with source.showing(progress):
                issued = issued_rows(prediction, "prediction", forecasts, source)
                if source.columns is not None:
                    walk = self._walk(state, source, schedule, n_threads)
                    state = self._played(state, source, walk, issued, predictions, weights, guarded, listener)
            results.append(
                CombinerResult(
                    predictions=source.labelled(predictions.whole(), "prediction") if predictions else None,
                    weights=source.labelled(weights.whole()) if weights else None,
                    guarded=source.labelled(guarded.whole(), "guarded") if guarded else None,
                )
            )
            return state

        self._advance(step)
        return results[0]

    def _played(
        self,
        state: State,
        source: RowSource,
        walk: Walk,
        issued: FloatArray | None,
        predictions: Output | None,
        weights: Output | None,
        guarded: Output | None,
        listener: Callable[[Batch, Any], None] | None,
    ) -> State:
        may_warn, complaint = not self._total(state, "n_guarded"), None
        for batch in walk.parts(issued):
            if not self._has_rows(state):
                warn_if_outcome_is_expert(batch)
            rooms = [path.room(batch) if path else None for path in (predictions, weights)]
            flags = np.zeros(len(batch.X), np.uint8)
            walk.play(batch, issued, self._require_usable, *rooms, flags)
            if guarded:
                guarded.room(batch)[:] = flags
            if may_warn and complaint is None and np.count_nonzero(flags):
                complaint = describe_outlier(batch, int(flags.argmax()), source.clusters)
            if listener:
                listener(batch, rooms[0])
        after = walk.finished()
        if complaint is not None:
            warn(complaint, OutlierWarning)
        return self._checked_span(after)

    def _checked_span(self, state: State) -> State:
        if self._loss != "pinball" or state.warned or state.records is None:
            return state
        fields = self._fields(state)
        n, below, above = (state.records[:, fields[name]] for name in ("n_rounds", "n_below", "n_above"))
        if len(n) == 1 and below[0] <= self._quantile * n[0] <= n[0] - above[0]:
            return state
        return state._replace(warned=warn_if_out_of_span(self._quantile, n, below, above, state.labels))

    def _require_usable(self, batch: Batch, issued: FloatArray | None) -> None:
        require_usable(batch, self._loss)
        if issued is not None and batch.y is not None:
            bad = ~np.isfinite(issued[:, 0]) & ~np.isnan(batch.y) & ~np.isnan(np.asarray(batch.X)).all(axis=1)
            if bad.any():
                raise ValueError(
                    f"prediction is {issued[bad][0, 0]} at row {batch.first_row + bad.argmax()}, "
                    "which has a forecast and a target"
                )

    def _regret_path(self, forecasts: Any, y: Any, delay: int, block_size: int) -> FloatArray:
        """Run, and give the largest regret to any expert after each row, summed over the rows that it has."""
        paths, sums, has_played = [np.empty(0)], np.zeros(1), np.zeros(1, bool)

        def add(batch: Batch, predictions: FloatArray) -> None:
            nonlocal sums, has_played
            for block in batch.blocks():
                both = np.c_[predictions[block.first_row - batch.first_row :][: len(block.X)], block.X]
                losses = cost(errors_of(both, block.y, self._loss), self._loss, self._quantile)
                regrets = sums + np.nancumsum(losses[:, :1] - losses[:, 1:], axis=0)
                played = has_played | np.logical_or.accumulate(~np.isnan(losses[:, 1:]))
                paths.append(
                    np.where(played.any(axis=1), regrets.max(axis=1, where=played, initial=-np.inf), 0)
                )
                sums, has_played = regrets[-1], played[-1]

        self._run(
            forecasts, y, None, None, checked_schedule(delay, block_size), ("predictions",), 1, False, add
        )
        return np.concatenate(paths)

    def _settings(self) -> dict[str, Any]:
        return {
            "rule": self._rule,
            "loss": self._loss,
            "quantile": self._quantile,
            "linearize": self._linearize,
            "guard": self._guard,
        }

    def _save(self) -> dict[str, Any]:
        return {"settings": self._settings(), **self._saved_state(), "warned": self._state.warned}

    @classmethod
    def _migrate(cls, version: int, saved: dict[str, Any]) -> dict[str, Any]:
        if version == 4:
            return saved | {"latest": None}
        if version == 2:  # which knew no column that holds y
            return saved
        rounds, backlog = saved["rounds"], saved["backlog"] and dict(saved["backlog"])
        if version == 1:
            if backlog is not None:
                backlog["ledger"] = migrated_ledger(backlog.pop("book"))
            return {**saved, "rounds": rounds and migrated_ledger(rounds), "backlog": backlog}
        if backlog is not None:  # version 3 had one series, and no guard
            backlog |= {
                "rounds": record_of_ledger(backlog["ledger"]),
                "n_issued": np.array([backlog["n_issued"]]),
            }
        return saved | {
            "rounds": rounds and record_of_ledger(rounds),
            "backlog": backlog,
            "series": None,
            "warned": False,
        }

    def _load(self, saved: dict[str, Any]) -> None:
        ForecastCombiner.__init__(self, **saved["settings"])
        if saved["columns"] is not None:
            fresh = self._fresh(saved["columns"][0])
            self._state = self._restored_state(saved, fresh)._replace(warned=saved["warned"])

    def __repr__(self) -> str:
        return f"<ForecastCombiner, {self._rule}, {self._loss} loss: {self._count_in_words()}>"
