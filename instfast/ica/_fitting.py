"""Which passes a method needs, and the state that a fit leaves."""

from typing import Any, NoReturn

import numpy as np

from .._core import single_threaded_blas
from .._data import Columns, RowSource
from .._moments import (
    MAX_TENSOR_COLUMNS,
    SMALLEST_FACTOR,
    CoMoments,
    require_comoments_in_range,
    require_tensor_fits,
    source_comoments,
)
from ._diagnostics import warn_about
from ._jade import jade
from ._likelihood import likelihood
from ._moments import StreamMoments, add_rows, merged_moments
from ._noisy import noisy
from ._settings import SPECTRAL, Settings
from ._solution import Solution, standardise
from ._spectral import best_of_trials, expected_contractions
from ._white_data import StoredCumulants, WhiteRows
from ._whitening import NoVariationError, Whitening, whiten

_ALWAYS_STORED = 32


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
                solution = _solve_moments(self.moments, self.columns, self.settings)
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


def _subspace(full: Whitening, settings: Settings) -> tuple[Whitening, int]:
    """The coordinates that the method works in, and the number of components."""
    count = settings.n_components
    if count is None or count >= full.size:
        return full, full.size
    principal, variances = full.principal()
    if isinstance(count, float):
        count = 1 + int(np.searchsorted(np.cumsum(variances), count * variances.sum()))
    # Noise tilts the principal subspace away from the sources', so "noisy" keeps every direction.
    return full if settings.method == "noisy" else principal.leading(count), count


def _tensor_pays(settings: Settings, size: int) -> bool:
    """Whether to store the whole tensor, which costs as much as size² / 12 contractions."""
    if settings.method == "likelihood":
        return False
    if settings.method not in SPECTRAL or size <= _ALWAYS_STORED:
        return True
    return size <= MAX_TENSOR_COLUMNS and size**2 / 12 <= expected_contractions(settings, size)


def _solve(
    Q: StoredCumulants | WhiteRows,
    whitening: Whitening,
    count: int,
    settings: Settings,
    n_samples: int,
    rank: int,
) -> Solution:
    # Second-order statistics place one Gaussian source; the fourth cumulant alone places none.
    gaussians = int(settings.method in ("likelihood", "jade") or Q.size == 1)
    if settings.method in SPECTRAL:
        separation = best_of_trials(Q, settings)
    elif isinstance(Q, WhiteRows):
        separation = likelihood(Q, settings)
    elif settings.method == "noisy":
        separation = noisy(Q, count, n_samples, settings)
    else:
        separation = jade(Q.tensor, settings)
    return standardise(separation, whitening, Q, n_samples=n_samples, rank=rank, gaussians=gaussians)


def _whitened(second: CoMoments, columns: Columns) -> Whitening:
    try:
        require_comoments_in_range(second, columns)
    except ValueError as error:  # larger rows may yet come
        raise NoVariationError(str(error).removesuffix(".")) from None
    return whiten(second)


def _solve_moments(moments: StreamMoments, columns: Columns, settings: Settings) -> Solution:
    full = _whitened(moments.second, columns)
    whitening, count = _subspace(full, settings)
    Q = StoredCumulants(moments.cumulants(whitening))
    return _solve(Q, whitening, count, settings, moments.second.n_samples, full.size)


def _solve_rows(source: RowSource, settings: Settings, n_threads: int) -> Solution:
    full = _whitened(
        source_comoments(source, n_threads) or _no_rows(source), source.columns or _no_rows(source)
    )
    whitening, count = _subspace(full, settings)
    rows = WhiteRows(source, whitening, n_threads)
    Q = rows.stored() if _tensor_pays(settings, rows.size) else rows
    return _solve(Q, whitening, count, settings, rows.n_samples, full.size)


def _no_rows(source: RowSource) -> NoReturn:
    raise ValueError(f"X has 0 sample(s), so there is nothing to fit{source.why_empty}")


def _check_width(columns: Columns | None, settings: Settings) -> None:
    if columns is not None and (settings.n_components or 0) > columns.size:
        raise ValueError(f"n_components is {settings.n_components}, but X has only {columns.size} feature(s)")


def continue_fit(before: Fit | None, source: RowSource, settings: Settings, n_threads: int) -> Fit | None:
    """Add the source's rows to the moments, and leave the solution for later."""
    _check_width(source.columns, settings)
    earlier = None if before is None else before.moments
    with single_threaded_blas():
        moments = add_rows(earlier, source, n_threads)
    if moments is earlier:
        return before
    assert source.columns is not None
    assert moments is not None
    # One tiny channel may grow later, and is judged when the solution is read.
    if max(moments.second.covariance.max(), 0) ** 0.5 + np.abs(moments.second.mean).max() < SMALLEST_FACTOR:
        require_comoments_in_range(moments.second, source.columns)
    return _unsolved(source.columns, settings, moments)


def _unsolved(columns: Columns, settings: Settings, moments: StreamMoments) -> Fit:
    return Fit(columns, settings._replace(method="jade") if settings.method == "auto" else settings, moments)


def merged_fits(first: Fit | None, second: Fit, settings: Settings) -> Fit:
    if second.moments is None:
        raise ValueError(
            f'cannot merge the other "{second.settings.method}" fit, which kept no moments; give it its rows '
            "by partial_fit"
        )
    _check_width(second.columns, settings)
    if first is None:
        return _unsolved(second.columns, settings, second.moments)
    assert first.moments is not None
    columns = first.columns.joined(second.columns)
    with single_threaded_blas():
        return _unsolved(columns, settings, merged_moments(first.moments, second.moments))


def new_fit(source: RowSource, settings: Settings, n_threads: int, cache_bytes: float) -> Fit:
    _check_width(source.columns, settings)
    columns = source.columns or _no_rows(source)
    if settings.method == "auto":
        settings = settings._replace(method="likelihood" if source.rereadable else "jade")
    if settings.method == "likelihood":
        source.require_another_pass()
    if settings.method == "jade" and isinstance(count := settings.n_components, int):
        require_tensor_fits(count, 'Lower n_components, or use method="likelihood".')
    every_direction = settings.n_components in (None, columns.size) or settings.method == "noisy"
    if (every_direction and _tensor_pays(settings, columns.size)) or not source.rereadable:
        fit = continue_fit(None, source, settings, n_threads) or _no_rows(source)
        fit.solution()
        return fit
    source.keep(cache_bytes, n_threads)
    with single_threaded_blas():
        solution = _solve_rows(source, settings, n_threads)
    return Fit(source.columns or columns, settings, None, _reported(solution, settings))
