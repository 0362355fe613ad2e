"""The passes of a fit, and the state that it leaves."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from .._core import single_threaded_blas
from .._data import Columns, Levels, RowSource
from ._rows import ModelRows, kind_of_levels, no_rows
from ._settings import Settings
from ._solution import Solution
from ._solving import solve
from .absorbed._exact import drop_exact_levels
from .absorbed._stack import Stack
from .families._classes import Classes
from .families._family import Family
from .families._table import family_of
from .solve._moments import Moments, add_rows
from .terms._random import RandomTerm
from .terms._saving import load_structure, save_structure
from .terms._structure import Structure
from .terms._survey import survey, unknown_in_advance


class Fit:
    """The moments of the rows so far, and the solution, which a stream computes when it is first read."""

    def __init__(
        self,
        structure: Structure,
        settings: Settings,
        levels: dict[int, Levels],
        moments: Moments,
        solution: Solution | None = None,
        classes: list[Any] | None = None,
        given: Structure | None = None,
        standing: Sequence[str] = (),
    ) -> None:
        self.structure, self.settings, self.levels, self.moments = structure, settings, levels, moments
        self.classes, self._solution = classes, solution
        self.given = given or structure  # before the survey filled it in
        self.standing = list(standing)

    @property
    def columns(self) -> Columns:
        return self.structure.columns

    @property
    def is_one_pass(self) -> bool:
        return family_of(self.settings).method == "least squares"

    @property
    def family(self) -> Family:
        """With what the fit estimated of it."""
        family, fields = family_of(self.settings), self.solution().family
        if isinstance(family, Classes) and self.classes:
            family = family.with_classes(fields["codes"], self.classes)
        return replace(family, **fields)

    @property
    def stack(self) -> Stack:
        return Stack(
            self.structure.absorbed, {column: len(known.codes) for column, known in self.levels.items()}
        )

    def solution(self) -> Solution:
        if self._solution is None:
            self._solution = solve(
                self.structure,
                self.moments,
                self.levels,
                family_of(self.settings),
                self.settings,
                self.standing,
            )
        return self._solution

    def lasting_warnings(self) -> list[str]:
        """A `fit` keeps no bins, so rows that are added to it cannot revise what it found about the bases."""
        if self.moments.tallies.bins is not None or self._solution is None:
            return self.standing
        return [message for message, name in self._solution.notes.items() if name == "BasisWarning"]

    def save(self) -> dict[str, Any]:
        return {
            "structure": save_structure(self.structure),
            "given": save_structure(self.given),
            "settings": self.settings._asdict(),
            "levels": {column: levels.save() for column, levels in self.levels.items()},
            "moments": self.moments.save(),
            "solution": None if self._solution is None else self._solution.save(),
            "classes": self.classes,
            "standing": self.standing,
        }

    @classmethod
    def load(cls, saved: dict[str, Any]) -> "Fit":
        return cls(
            structure := load_structure(saved["structure"]),
            Settings(**saved["settings"]),
            {
                column: kind_of_levels(structure, column)(**levels)
                for column, levels in saved["levels"].items()
            },
            Moments.load(saved["moments"], structure),
            None if saved["solution"] is None else Solution.load(saved["solution"]),
            saved["classes"],
            load_structure(saved["given"]),
            saved["standing"],
        )


def require_one_pass(given: Structure, fitted: Structure) -> None:
    if len(fitted.absorbed) > 1 or any(term.is_random for term in fitted.absorbed):
        raise ValueError(
            "one pass can absorb the fixed effects of one factor, but not "
            f"{[t.label for t in fitted.absorbed]}. Call fit with an array, a file or Chunks."
        )
    if needed := unknown_in_advance(given):
        raise ValueError(
            f"a one-pass stream cannot look ahead, so it needs {' and '.join(needed)}. Give them in "
            "the terms, or call fit with an array or Chunks."
        )


def _find_classes(rows: ModelRows) -> list[Any]:
    """Those with a row of positive weight, in sort order. The rows' family learns their codes."""
    assert rows.source.labels is not None
    assert isinstance(rows.family, Classes)
    codes = rows.source.labels.codes
    if len(codes) < 2:
        raise ValueError(f"y has only one class, {next(iter(codes))!r}; a classifier needs two")
    classes = Levels("y").ordered([label for label, code in codes.items() if code in rows.noted.classes])
    if len(classes) < 2:
        raise ValueError(f"y has only one class of positive weight, {classes[0]!r}; a classifier needs two")
    if len(classes) > 2 and rows.structure.offset is not None:
        raise ValueError(f"an offset needs a single linear predictor, but y has {len(classes)} classes")
    rows.family = rows.family.with_classes(tuple(codes[label] for label in classes), classes)
    return classes


def continue_fit(before: Fit | None, rows: ModelRows, settings: Settings, n_threads: int) -> Fit | None:
    """Add rows to the moments, and leave the solution for later."""
    if before is not None and not before.is_one_pass:
        raise ValueError(f'partial_fit cannot continue a fit with the "{before.settings.loss}" loss')
    given = rows.structure if before is None else before.given
    require_one_pass(given, rows.structure)
    structure, earlier = (
        (survey(given, rows, n_threads), None) if before is None else (before.structure, before.moments)
    )
    with single_threaded_blas():
        moments = add_rows(
            earlier,
            rows,
            structure,
            n_threads,
            binned=not structure.absorbed and (earlier is None or earlier.tallies.bins is not None),
        )
    return (
        before
        if moments is None or moments is earlier
        else Fit(
            structure.with_columns(rows.source.columns or structure.columns),
            settings,
            rows.source.levels,
            moments,
            given=given,
            standing=before.lasting_warnings() if before else (),
        )
    )


def _read_through(rows: ModelRows, _: int) -> None:
    deque(rows, maxlen=0)


def _absorb_large_random_effects(rows: ModelRows) -> None:
    """Their sizes take a pass to learn."""
    has_reml = rows.family.laplace or rows.family.method == "least squares"
    if has_reml and any(isinstance(term, RandomTerm) for term in rows.structure.smooths):
        rows.reduce(_read_through, lambda *_: None, 1)
        if rows.source.labels is None or len(rows.source.labels.codes) <= 2:
            rows.structure = rows.structure.absorbing(rows.count_levels())


def new_fit(
    source: RowSource,
    given: Structure,
    settings: Settings,
    n_threads: int,
    cache_bytes: float,
    review: Callable[[], None],
) -> Fit:
    """`review` is called once the levels are known, before the time goes into solving."""
    rows = ModelRows(source, given, family_of(settings))
    if source.rereadable:
        source.keep(cache_bytes, n_threads)
    else:
        if rows.family.method != "least squares" or source.clusters is not None:
            source.require_another_pass()
        require_one_pass(given, given)
    if source.rereadable:
        _absorb_large_random_effects(rows)
        drop_exact_levels(rows)
    with single_threaded_blas():
        structure = survey(rows.structure, rows, n_threads)
        moments = add_rows(
            None, rows, structure, n_threads, binned=not (source.rereadable or structure.absorbed)
        )
    if moments is None and rows.exact:
        raise ValueError("the absorbed effects predict every response exactly, so no row is left to fit")
    if moments is None:
        raise no_rows(source)
    review()
    classes = None if source.labels is None else _find_classes(rows)
    solution = solve(
        structure,
        moments,
        source.levels,
        rows.family,
        settings,
        (),
        rows if source.rereadable else None,
        n_threads,
        classes,
    )
    return Fit(structure, settings, source.levels, moments, solution, classes, given)
