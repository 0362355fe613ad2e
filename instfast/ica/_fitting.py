"""Which passes a method needs, and the state that a fit leaves."""

from typing import Any, NoReturn

import numpy as np

from .._core import Columns, RowSource, single_threaded_blas
from ..stream._comoments import source_comoments
from ._diagnostics import warn_about
from ._jade import jade
from ._moments import StreamMoments, add_rows
from ._settings import Settings
from ._solution import Solution, standardise
from ._spectral import best_of_trials
from ._white_data import StoredCumulants, WhiteRows
from ._whitening import Whitening, whiten


class Fit:
    """A solution, or the moments from which it is computed when first read, or both."""

    def __init__(
        self,
        columns: Columns,
        settings: Settings,
        moments: StreamMoments | None,
        solution: Solution | None = None,
    ) -> None:
        self.columns = columns
        self.settings = settings
        self.moments = moments
        self._solution = solution

    def solution(self) -> Solution:
        if self._solution is None:
            assert self.moments is not None
            with single_threaded_blas():
                solution = _solve_moments(self.moments, self.settings)
            self._solution = _reported(solution, self.settings)
        return self._solution

    def save(self) -> dict[str, Any]:
        return {
            "columns": tuple(self.columns),
            "settings": self.settings._asdict(),
            "moments": None if self.moments is None else self.moments.save(),
            "solution": None if self._solution is None else self._solution.save(),
        }

    @classmethod
    def load(cls, saved: dict[str, Any]) -> "Fit":
        return cls(
            Columns(*saved["columns"]),
            Settings(**saved["settings"]),
            None if saved["moments"] is None else StreamMoments.load(saved["moments"]),
            None if saved["solution"] is None else Solution.load(saved["solution"]),
        )


def _reported(solution: Solution, settings: Settings) -> Solution:
    warn_about(solution.diagnostics, settings.method, len(solution.mean), settings.n_components)
    return solution


def _reduced(whitening: Whitening, n_components: int | float | None) -> Whitening:
    """The leading principal components, by count or by share of the variance."""
    if n_components is None or n_components >= whitening.size:
        return whitening
    principal, variances = whitening.principal()
    if isinstance(n_components, float):
        n_components = 1 + int(np.searchsorted(np.cumsum(variances), n_components * variances.sum()))
    return principal.leading(n_components)


def _separate_stored(
    Q: StoredCumulants, whitening: Whitening, settings: Settings, n_samples: int, rank: int
) -> Solution:
    if settings.method == "jade":
        separation, gaussians = jade(Q.tensor, settings), 1
    else:
        separation, gaussians = best_of_trials(Q, settings), int(Q.size == 1)
    return standardise(separation, whitening, Q, n_samples=n_samples, rank=rank, gaussians=gaussians)


def _solve_moments(moments: StreamMoments, settings: Settings) -> Solution:
    full = whiten(moments.second)
    whitening = _reduced(full, settings.n_components)
    Q = StoredCumulants(moments.cumulants(whitening))
    return _separate_stored(Q, whitening, settings, moments.second.n_samples, full.size)


def _solve_rows(source: RowSource, settings: Settings, n_threads: int) -> Solution:
    second = source_comoments(source, n_threads) or _no_rows()
    full = whiten(second)
    rows = WhiteRows(source, _reduced(full, settings.n_components), n_threads)
    return _separate_stored(rows.stored(), rows.whitening, settings, second.n_samples, full.size)


def _no_rows() -> NoReturn:
    raise ValueError("X has 0 sample(s), so there is nothing to fit")


def _check_width(source: RowSource, settings: Settings) -> None:
    if source.columns is not None and (settings.n_components or 0) > source.columns.size:
        raise ValueError(
            f"n_components is {settings.n_components}, but X has only {source.columns.size} feature(s)"
        )


def continue_fit(before: Fit | None, source: RowSource, settings: Settings, n_threads: int) -> Fit | None:
    """Add the source's rows to the moments, and leave the solution for later."""
    _check_width(source, settings)
    earlier = None if before is None else before.moments
    with single_threaded_blas():
        moments = add_rows(earlier, source, n_threads)
    if moments is earlier:
        return before
    assert source.columns is not None
    settings = settings._replace(
        method="jade" if settings.method == "auto" else settings.method,
        seed=(settings if before is None else before.settings).seed,
    )
    return Fit(source.columns, settings, moments)


def new_fit(source: RowSource, settings: Settings, n_threads: int) -> Fit:
    _check_width(source, settings)
    columns = source.columns or _no_rows()
    if settings.method == "auto":
        settings = settings._replace(method="jade")
    if not source.rereadable or settings.n_components in (None, columns.size):
        fit = continue_fit(None, source, settings, n_threads) or _no_rows()
        fit.solution()
        return fit
    with single_threaded_blas():
        solution = _solve_rows(source, settings, n_threads)
    return Fit(source.columns or columns, settings, None, _reported(solution, settings))
