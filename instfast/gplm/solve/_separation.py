"""Directions in which the loss falls for ever, so that some coefficients have no finite estimate.

Newton's method stops there with almost no curvature left. One far row, or a tiny mean, also leaves little of
it beside the prior weights. What tells them apart is the number of events that a direction a = xᵀd rests on,
(Σ c a²)² / Σ c a⁴ for the curvatures c. It ignores units, and it vanishes only under separation.
"""

import operator
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from ..._core import FloatArray
from ..._moments import clearly_above, triangular
from .._rows import ModelRows
from ..families._family import Family
from ..families._loss import Loss
from ..families._shares import Binomial
from ..terms._design import Design
from ._basis import Basis
from ._newton import TRACE, Estimate
from ._passes import GramianPasses, projected_blocks
from ._smoothing import estimated_terms

_FLAT = 1e-3  # of the mean curvature
_FEWEST_EVENTS = 1e-3


class Separation(NamedTuple):
    runaway: FloatArray  # that part of the coefficients
    directions: FloatArray | None  # in columns, of length one in the Hessian; None if every row is predicted


def _powers(design: Design, raw: FloatArray, loss: Loss, rows: ModelRows, n_threads: int) -> FloatArray:
    """Σ c a², Σ c a⁴, Σ s a² for the scores s, and Σ c a² over shares strictly between 0 and 1."""
    sums = np.zeros((4, len(raw) - 1))
    for part in projected_blocks(design, raw, loss, rows, n_threads):
        variances, squares = part.variances(), np.sum(part.products**2, axis=0)
        sums[:3] += variances.sum(axis=0), np.einsum("ij,ij->j", variances, squares), part.score[0] @ squares
        if isinstance(rows.family, Binomial) and (y := part.block.y) is not None:
            sums[3] += ((y > 0) & (y < 1)) @ variances
    return sums


def _misclassifies(design: Design, raw: FloatArray, family: Family, rows: ModelRows, n_threads: int) -> bool:
    wrong = False
    for block in (block for batch in rows for block in batch.parts()):
        assert block.y is not None
        right = family.predicts(design.multiply(block, raw.reshape(-1, design.size), n_threads).T, block.y)
        wrong |= bool(np.any(~right & (block.weight is None or block.weight > 0)))
    return wrong


def _event(passes: GramianPasses, estimate: Estimate, unit: float) -> float:
    """The curvature of one event. Where the scale is estimated, it has the unit of y."""
    if estimate.family.known_scale:
        return unit
    count = passes.rows.noted.n_with_events
    return estimate.curvature / count if count else np.inf


def predicts_every_row(passes: GramianPasses, estimate: Estimate, unit: float) -> bool:
    """Once a smooth parts the classes, the criterion takes its penalty to zero, however slowly."""
    basis, family = passes.basis, estimate.family
    if family.separates and estimate.curvature < _FEWEST_EVENTS * _event(passes, estimate, unit):
        return True
    if family.separates != "classes" or not estimated_terms(basis) or len(basis.safeguard):
        return False
    of_rows = partial(_misclassifies, basis.design, basis.to_raw @ estimate.beta, family)
    return estimate.curvature < 0.02 * basis.weight and not passes.rows.reduce(
        of_rows, operator.or_, passes.n_threads
    )


def _free_coordinates(basis: Basis) -> list[int]:
    """Those without a penalty, and the smooths whose penalty is given as zero."""
    held = np.array([penalty.given != 0 for penalty in basis.penalties], dtype=bool)
    return np.flatnonzero(~basis.diagonals[held].any(axis=0)).tolist()


def find_separation(passes: GramianPasses, estimate: Estimate, unit: float) -> Separation | None:
    """`unit` is the weight of one event."""
    basis, free = passes.basis, _free_coordinates(passes.basis)
    if not estimate.family.separates:
        return None
    if predicts_every_row(passes, estimate, unit):
        return Separation(estimate.beta, None)
    if not free:
        return None
    prior = triangular(basis.R[:, free], basis.penalty_rows(estimate.lambdas)[:, free])
    relative = solve_triangular(prior, estimate.root[:, free].T, trans="T").T
    if clearly_above(relative, _FLAT * estimate.curvature / basis.weight):
        return None
    _, roots, turn = np.linalg.svd(relative, full_matrices=False)
    shares = roots**2 * basis.weight / estimate.curvature
    if not (flat := shares < _FLAT).any():
        return None
    directions = np.zeros((len(estimate.beta), np.count_nonzero(flat)))
    directions[free] = solve_triangular(prior, turn[flat].T / roots[flat])

    raw = np.vstack([estimate.beta, directions.T]) @ basis.to_raw.T
    with np.errstate(all="ignore"):
        second, fourth, pull, inside = passes.rows.reduce(
            partial(_powers, basis.design, raw, estimate.family.loss), operator.add, passes.n_threads
        )
        few = ~(second**2 > _FEWEST_EVENTS * _event(passes, estimate, unit) * fourth)
        if (
            estimate.family.separates == "zeros"
        ):  # s + c is w y, so positive responses, however tiny, hold the direction
            few &= ~(pull > -0.5 * second)
        few &= ~(inside > 0.5 * second)  # and so do those shares
    # What the solver's trace alone holds is rounding, and what a safeguard holds is finite.
    lost = (second < 0.01) | (shares[flat] < 100 * TRACE**2)
    held = np.sum((basis.safeguard @ directions) ** 2, axis=0) > 0.01
    if not (found := (few | lost) & ~held).any():
        return None
    amounts = roots[flat][found] * (turn[flat][found] @ prior @ estimate.beta[free])
    return Separation(directions[:, found] @ amounts, directions[:, found])
