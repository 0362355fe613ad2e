"""Two fits of squared loss as the fit of all their rows."""

from dataclasses import replace
from typing import Any

from .._core import single_threaded_blas
from ._fitting import Fit, require_one_pass
from ._settings import Settings
from .terms._kernels import KernelTerm
from .terms._layout import require_design_fits
from .terms._smooth import Smooth
from .terms._splines import SplineTerm
from .terms._structure import Structure


def require_same_terms(first: Structure, second: Structure) -> None:
    def of_kind(structure: Structure, kind: type) -> list[Any]:
        terms = (term for term in structure.smooths if isinstance(term, kind))
        return [replace(term, label="") for term in terms]

    differences: dict[str, list[Any]] = {
        "splines, or their bounds, knots or penalties": [of_kind(s, SplineTerm) for s in (first, second)],
        "kernels, or their centers, length scales or penalties": [
            of_kind(s, KernelTerm) for s in (first, second)
        ],
        "smooth terms, or their penalties": [of_kind(s, Smooth) for s in (first, second)],
        "linear columns": [[term.columns for term in s.parametric] for s in (first, second)],
        "factors, or their baselines": [first.baselines, second.baselines],
        "absorbed effects": [[term[1:] for term in s.absorbed] for s in (first, second)],
        "offsets": [first.offset, second.offset],
    }
    for what, (one, other) in differences.items():
        if one != other:
            raise ValueError(f"cannot merge models that differ in their {what}")


def merged_fits(first: Fit | None, second: Fit, settings: Settings) -> Fit:
    """The solution is left for later."""
    fits = [second] if first is None else [first, second]
    for fit in fits:
        if not fit.is_one_pass:
            raise ValueError(f'cannot merge a fit with the "{fit.settings.loss}" loss')
        require_one_pass(fit.given, fit.structure)
    structure, levels, moments = second.structure, second.levels, second.moments
    if first is not None:
        structure = first.structure.with_columns(first.columns.joined(second.columns))
        require_same_terms(first.structure, second.structure)
        levels = {
            column: known.copy().absorb(second.levels[column]) for column, known in first.levels.items()
        }
        codes = {column: levels[column].lookup(list(own.codes))[:-1] for column, own in second.levels.items()}
        layout = first.moments.layout.with_levels(
            {column: len(levels[column].codes) for column in structure.baselines}
        )
        require_design_fits(layout.size)
        with single_threaded_blas():
            later = second.moments.carried(layout, codes)
            if (sums := later.by_level) is not None:
                sums = sums.about(layout, sums.shift, codes).renumbered(
                    [codes[t.column] for t in structure.absorbed]
                )
            moments = first.moments.merged(later._replace(by_level=sums))
    standing = dict.fromkeys(message for fit in fits for message in fit.lasting_warnings())
    return Fit(structure, settings, levels, moments, given=fits[0].given, standing=list(standing))
