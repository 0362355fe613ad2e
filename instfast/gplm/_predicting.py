"""The linear predictors of new rows, and their standard errors."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from .._core import FloatArray, warn
from .._data import Batch, Identifiers, Levels
from ._fitting import Fit
from .absorbed._predicting import Effects
from .inference._diagnostics import BasisWarning
from .inference._errors import absorbed_inverse, lost_columns, spread
from .terms._design import Design
from .terms._margins import BSplines, Indicators

_STEP = 1 << 17
_FAR = 0.02  # of a spline's range
_SAMPLE = np.arange(64) * (5**0.5 - 1) / 2 % 1  # shares of the rows, which follow no period in them

Finish = Callable[[FloatArray], NDArray[Any]]  # of rows × predictors, which it may change
Slopes = Callable[[FloatArray], FloatArray]  # of its results: rows × results × predictors


class _WithSpare(Levels):
    """Every level that the fit did not see has one more code."""

    spare: int

    def _refuse_unseen(self, level: Any) -> float:
        return self.spare


class _IdentifiersWithSpare(_WithSpare, Identifiers):
    pass


def fitted_levels(fit: Fit, unseen: str) -> dict[int, Levels]:
    found, in_design = {}, fit.solution().levels
    for column, known in fit.levels.items():
        codes = in_design.get(column, known.codes)
        if column in fit.structure.only_random:
            own = (_WithSpare if column in in_design else _IdentifiersWithSpare)(
                known.label, codes, closed=True
            )
            found[column], own.spare = cast(Levels, own), len(known.codes)
        else:
            found[column] = (Levels if column in in_design else Identifiers)(
                known.label, codes, closed=True, unseen=unseen
            )
    return found


def _new_effects(fit: Fit, design: Design) -> FloatArray:
    """Raw directions for the effect of a new level, which is a fresh draw from its law."""
    solution, found = fit.solution(), []
    for curve in solution.curves.values():
        product = fit.structure.all_smooths[curve.term].margins
        if (
            isinstance(product[0], Indicators)
            and product[0].column in fit.structure.only_random
            and len(curve.coordinates)
        ):
            found.append(direction := np.zeros((fit.family.n_predictors, design.size)))
            place = curve.span.start // fit.moments.layout.size, design.layout.spans[product].stop - 1
            direction[place] = np.sqrt(solution.scale / curve.penalties[0])
    return np.reshape(found, (-1, design.size))


def _is_extrapolated(batch: Batch, spline: BSplines) -> bool:
    """Whether most of a sample of the rows lie well beyond the knots. A few always do, if rows are new."""
    assert spline.bounds is not None
    (low, high), n_rows = spline.bounds, len(batch.X)
    rows = slice(None) if n_rows <= len(_SAMPLE) else (_SAMPLE * n_rows).astype(np.intp)
    values = batch.X[rows, spline.column]
    distances = np.abs(values.astype(np.float64) - (low / 2 + high / 2))
    is_far = (distances > (0.5 + _FAR) * (high - low)) & (distances < np.inf)
    return bool(2 * np.count_nonzero(is_far) > len(values))


class Predictor:
    """With a `kind` of covariance, it gives standard errors too. `skips` makes NaN of an empty cell."""

    def __init__(self, fit: Fit, kind: str | None = None, *, skips: bool = False) -> None:
        solution, fitted, self._skips = fit.solution(), fit.moments.layout, skips
        layout = fitted.with_levels(
            {
                column: fitted.n_levels[column] + 1
                for column in fit.structure.only_random
                if column in fitted.n_levels
            }
        )
        self._design = Design(fit.structure, layout, solution.shift)

        def widened(raw: FloatArray) -> FloatArray:
            rows = raw.reshape(-1, fitted.size)
            return rows if layout.is_like(fitted) else rows @ fitted.carrier(layout)[:-1, :-1]

        self._raw = widened(solution.raw)
        self._splines = [m for m in fit.structure.margins if isinstance(m, BSplines) and not m.cyclic]
        self._empty = {
            label: widened(np.isin(np.arange(fitted.size), cells).astype(float))
            for label, cells in solution.empty_cells.items()
        }
        self._effects = solution.absorbed and Effects(fit.stack, solution.absorbed, skips=skips)
        self._inverse, self._scale = (
            kind and solution.absorbed and absorbed_inverse(fit, kind),
            solution.scale,
        )
        if kind is not None:
            self._directions = np.vstack(
                [widened(spread(fit, kind, raw=True).T), _new_effects(fit, self._design)]
            )
            self._lost = widened(lost_columns(fit, kind))
            if self._inverse:
                self._explained = -widened(self._inverse.explained) @ np.nan_to_num(self._directions.T)

    def _warn_of_extrapolation(self, batch: Batch) -> None:
        if far := next((spline for spline in self._splines if _is_extrapolated(batch, spline)), None):
            self._splines = []  # once is enough
            warn(
                f"most of the rows from row {batch.row(0)} on lie beyond the range of the spline of "
                f"column {batch.columns.label(far.column)}. The curve goes on there as a straight line with "
                "its last slope, so the predictions may be far off. Use a cyclic spline for a season or a "
                "linear term for a trend, or clip the column to that range.",
                BasisWarning,
            )

    def __call__(self, batch: Batch, n_threads: int, out: FloatArray | None = None) -> FloatArray:
        eta = self._design.multiply(batch, self._raw, n_threads, out=out)
        self._warn_of_extrapolation(batch)
        for block in batch.parts() if self._effects else ():
            assert self._effects
            self._effects.add(block, eta[block.first_row - batch.first_row :][: len(block.X)], n_threads)
        for label, cells in self._empty.items():
            for block in batch.parts():
                rows = np.flatnonzero(self._design.multiply(block, cells, n_threads, with_offset=False))
                if len(rows) and not self._skips:
                    raise ValueError(
                        f"row {block.row(rows[0])} has a combination of the levels of {label} that the fit "
                        'did not see. After set_params(unseen="nan"), numbers are predicted as NaN for such '
                        "rows."
                    )
                eta[block.first_row - batch.first_row + rows] = np.nan
        return eta

    def fill(self, finish: Finish, batch: Batch, out: NDArray[Any], n_threads: int) -> None:
        if out.ndim == 1 and out.dtype == np.float64 and len(self._raw) == 1:
            eta = self(batch, n_threads, out[:, None])
            for first in range(0, len(out), _STEP):
                out[first : first + _STEP] = finish(eta[first : first + _STEP])
            return
        for block in batch.parts():
            out[block.first_row - batch.first_row :][: len(block.X)] = finish(self(block, n_threads))

    def fill_with_errors(
        self, finish: Finish, slopes: Slopes, batch: Batch, out: FloatArray, n_threads: int
    ) -> None:
        """The results, and beside them their errors by the delta method."""
        is_known = np.isfinite(self._directions).all()
        directions = np.nan_to_num(self._directions)
        for block in batch.parts((1 << 19) * batch.columns.size // max(len(directions), 8)):
            eta, count = self(block, n_threads), len(block.X)
            parts = self._design.multiply(block, directions, n_threads, with_offset=False)
            own_variances = np.zeros(count)
            if self._effects and self._inverse:
                self._effects.stack.add_rows(block, self._explained, parts, n_threads)
                own_variances = (
                    self._inverse.variances(self._effects.indicators(block)) - self._inverse.constant
                )
            parts = parts.reshape(count, -1, eta.shape[1])
            with np.errstate(all="ignore"):
                own, covariances = slopes(eta), np.einsum("nka,nkb->nab", parts, parts)
                covariances[:, 0, 0] += self._scale * own_variances
                errors = np.sqrt(np.maximum(np.einsum("nra,nab,nrb->nr", own, covariances, own), 0))
            if len(self._lost):
                errors[self._design.multiply(block, self._lost, n_threads, with_offset=False).any(axis=1)] = (
                    np.nan
                )
            errors[~np.isfinite(eta).all(axis=1)] = np.nan
            results = np.column_stack([finish(eta), errors if is_known else np.nan * errors])
            out[block.first_row - batch.first_row :][:count] = results
