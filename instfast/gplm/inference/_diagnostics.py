"""Watching the parametric Gramian, and the words for each way in which the data fall short."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import entr
from sklearn.exceptions import ConvergenceWarning

from ..._core import FloatArray, public
from ..._moments import clearly_above, triangular
from .._settings import Settings
from ..solve._basis import Basis, Placed
from ..solve._newton import Estimate
from ..terms._coefficients import INTERCEPT
from ..terms._margins import Indicators, columns_of
from ..terms._splines import SplineTerm
from ._adequacy import Shortfall
from ._covariances import listed


@public("instfast.gplm")
class DesignWarning(UserWarning):
    """Some columns are aliased, or so nearly dependent that this many rows do not determine them."""


@public("instfast.gplm")
class SeparationWarning(UserWarning):
    """Some columns predict part of the response perfectly, so their coefficients have no finite estimate."""


@public("instfast.gplm")
class BasisWarning(UserWarning):
    """A smooth cannot follow its column, so the coefficients may have taken up what it misses."""


@public("instfast.gplm")
class InferenceWarning(UserWarning):
    """The data do not support some standard errors: they are NaN, or too small."""


class Finding(NamedTuple):
    message: str
    category: type[Warning]


def _named(owners: list[str], shares: FloatArray) -> list[str]:
    """The columns that carry a fair part of a direction. The intercept is named only on its own."""
    shares = np.where(np.array(owners) == INTERCEPT, 1e-6, 1) * shares
    large = (owner for owner, share in zip(owners, shares, strict=True) if share >= 0.2 * shares.max())
    return list(dict.fromkeys(large))


def _weak_gramian(basis: Basis, n_samples: int, fit_intercept: bool) -> Iterator[Finding]:
    """Scaled to unit columns, and centred if there is an intercept, the Gramian must stay above 1/n."""
    if not basis.watched:
        return
    first = int(fit_intercept)
    columns = basis.R[:, [0] * first + basis.watched]
    is_centred = not columns[1:, :first].any()  # below the first row, if that alone has the intercept
    rest = columns[first:, first:]
    if is_centred and clearly_above(rest / np.linalg.norm(rest, axis=0), 1 / n_samples):
        return
    columns = triangular(columns)[first:, first:]
    _, singular, directions = np.linalg.svd(columns / np.linalg.norm(columns, axis=0))
    if (weak := n_samples * singular**2 < 1 - 1e-9).any():
        names = _named([basis.owners[i] for i in basis.watched], np.linalg.norm(directions[weak], axis=0))
        yield Finding(
            f"the columns {names} are too nearly dependent for {n_samples} rows: their standardised "
            f"Gramian has the eigenvalue {singular[-1] ** 2:.2g}, below 1/n. Predictions away from these "
            'rows may be wild. Drop a column, add rows, or set safeguard="clip".',
            DesignWarning,
        )


def _is_alone(basis: Basis, part: Placed) -> bool:
    """Whether no other term is of its columns. Otherwise the user meant that term to take the line."""
    structure = basis.design.structure
    own = {
        real
        for margin in part.term.inputs
        if not isinstance(margin, Indicators)
        for c in columns_of(margin)
        for real in structure.columns.reads(c)
    }
    others = [term.numbers for term in structure.parametric] + [
        t.columns for t in structure.smooths if t is not part.term
    ]
    return own.isdisjoint(
        real for columns in others for column in columns for real in structure.columns.reads(column)
    )


def about_the_design(basis: Basis, settings: Settings, n_samples: int) -> Iterator[Finding]:
    if aliased := [name for name in basis.aliased if name in basis.names]:
        others = "the absorbed effects or " * basis.has_fixed_effects + "those before them"
        hint = " Rows are samples: the array may be transposed." if n_samples < len(basis.names) - 1 else ""
        yield Finding(
            f"the columns {aliased} depend on {others}; their coefficients are set to 0.{hint}",
            DesignWarning,
        )
    if spanned := [part.label for part in basis.parts if part.is_aliased]:
        yield Finding(
            f"other terms or absorbed effects can fit all that {listed(spanned)} could, so the data say "
            "nothing about it. It is set to 0, and has no test.",
            DesignWarning,
        )
    if lost := [
        part.label
        for part in basis.parts
        if f"the line in {part.label}" in basis.aliased and not part.is_aliased and _is_alone(basis, part)
    ]:
        yield Finding(
            f"the straight line in {listed(lost)} depends on other terms or on absorbed effects, so the data "
            "do not say how the trend is shared. The curve has been given none of it; only its bends are "
            "estimated.",
            DesignWarning,
        )
    if settings.safeguard is None:
        yield from _weak_gramian(basis, n_samples, settings.fit_intercept)


def separating_terms(basis: Basis, direction: FloatArray) -> list[str]:
    owners = list(dict.fromkeys(basis.owners))
    parts = direction[:, None] * (np.array(basis.owners)[:, None] == owners)
    return _named(owners, np.linalg.norm(basis.R @ parts, axis=0))


def separation(basis: Basis, names: list[str]) -> Finding:
    smooths = {part.label for part in basis.parts}
    remedy = (
        "The response never varies, so there is nothing to fit"
        if names == [INTERCEPT]
        else 'Give the smooth a larger penalty of your own, and set safeguard="ridge"'
        if smooths & set(names)
        else 'Drop the column, or set safeguard="ridge"'
    )
    return Finding(
        f"perfect separation by {listed(names)}: some responses are predicted exactly, so these coefficients "
        f"have no finite estimate and no standard errors. {remedy}.",
        SeparationWarning,
    )


def no_convergence(estimate: Estimate, settings: Settings) -> Finding:
    advice = "raise max_iter" if estimate.n_iter >= settings.max_iter else "no step lowers the loss further"
    return Finding(f"the fit did not converge in {estimate.n_iter} iterations; {advice}", ConvergenceWarning)


def few_rows_for_effects(rows_each: float) -> Finding:
    return Finding(
        f"the fixed effects have only {rows_each:.1f} trials each. With this loss the coefficients are then "
        f"biased away from zero, by a share of roughly 1 / {rows_each:.0f}, and the intervals do not allow "
        'for that. Use Random effects, or loss="squared" on 0 and 1.',
        InferenceWarning,
    )


def tied_responses(share_off: float) -> Finding:
    return Finding(
        f"{1 - share_off:.0%} of the responses are tied or fitted exactly, so Huber's scale is zero and the "
        'fit ignores all the other rows. Use loss="squared", or "poisson" for a response with many zeros, '
        "with sandwich errors.",
        InferenceWarning,
    )


def overdispersed(ratio: float, has_open_penalties: bool, *, are_shares: bool, has_groups: bool) -> Finding:
    smooths = ", and the smooths follow noise" * has_open_penalties
    what, law, remedy = (
        ("shares", "the binomial one", f"divide the trials in sample_weight by {ratio:.3g}")
        if are_shares
        else ("counts", "their mean", 'loss="quasipoisson" or "negative_binomial"')
    )
    return Finding(
        f"the {what} are overdispersed: their variance is {ratio:.3g} times {law}. So the default "
        f"standard errors are up to {np.sqrt(ratio):.2g} times too small{smooths}. Use "
        f'kind="{"clustered" if has_groups else "sandwich"}" for the errors, or {remedy}.',
        InferenceWarning,
    )


def too_light(ratio: float) -> Finding:
    return Finding(
        f"the responses vary only {ratio:.2g} times as much as the loss and the weights assume, so the data "
        "seem to say little: the smooths are too flat and the default errors too large. A weight of 1 should "
        f"stand for one observation; multiply sample_weight (which is 1 by default) by {1 / ratio:.2g}.",
        InferenceWarning,
    )


def inadequate_basis(basis: Basis, shortfall: Shortfall, in_stream: bool) -> Finding:
    part, column, evidence, penalty = shortfall
    term, structure = part.term, basis.design.structure
    name = structure.columns.label(column)
    if not isinstance(term, SplineTerm):
        cause = f"Give it a shorter length_scale and more centers, or give that column a Spline({name})"
        return Finding(f"{term.label} may not follow column {name}: {evidence}. {cause}.", BasisWarning)
    margin = term.splines[axis := term.columns.index(column)]
    masses = np.moveaxis(np.asarray(term.masses(basis.seen)), axis, 0).reshape(margin.size, -1).sum(axis=1)
    if not basis.to_reported[0].any() and not structure.baselines:
        cause = "A spline sums to zero, so it cannot stand in for an intercept; try fit_intercept=True first"
    elif masses.min() < 0:  # as B-splines are, beyond their ends
        cause = "Many rows lie beyond its bounds or knots, where it is only a line; widen them"
    elif np.exp(entr(masses / masses.sum()).sum()) < margin.n_basis / 2:
        remedy = "an array of knots at its quantiles" if in_stream else 'knots="quantile"'
        cause = f"Its rows crowd between a few knots, as under skew, far values or wide bounds; use {remedy}"
    elif penalty is not None:
        cause = f"Its basis would do, but the chosen penalty is too strong; try penalty={penalty:.1g}"
    else:
        more = f"n_basis={4 * margin.n_basis}" + ", or as many knots" * (not isinstance(margin.knots, str))
        cause = f"Its Spline has too few functions; try {more}"
        cause += ", and check that its bounds are one whole period" * margin.cyclic
        cause += ". If rows that are close in this column share their noise, pass groups instead" * (
            not in_stream
        )
    return Finding(f"{term.label} may not follow column {name}: {evidence}. {cause}.", BasisWarning)
