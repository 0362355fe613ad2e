"""Contractions of the fourth cumulant along given directions, in O(k d²) memory."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._core import FloatArray, finite_array, isa_code, require_size
from .._data import Batch, Columns, Rows, has_labels, is_plain, matched_by_name
from .._native import centring, products, symmetric
from ._plans import cross_plan, directional_plan, power_plan, weighted_plan
from ._shift import Trial, joint_mean, judge, sum_near_mean, translate_triangles
from ._single import projected_sums
from ._tensor import explain_fourth_powers, finite_fourth_powers
from ._underflow import SMALLEST_FACTOR, require_fourth_powers_in_range

_MAX_VALUES = 1 << 27


def check_directions(directions: Any, columns: Columns | None = None) -> FloatArray:
    """Finite directions of shape (d,) or (k, d), few enough for their contractions to fit.

    Labelled ones are put in the order of `columns`.
    """
    if is_plain(directions) and directions.dtype == float and centring.all_finite(directions):
        array: FloatArray = directions.copy()
    elif has_labels(directions):
        array = finite_array(matched_by_name(directions, "directions", columns), "directions")
    else:
        array = finite_array(directions, "directions")
    if array.ndim not in (1, 2) or array.size == 0:
        raise ValueError(f"directions must have shape (d,) or (k, d), got {array.shape}")
    k, d = array.shape if array.ndim == 2 else (1, len(array))
    what = f"A set of {k} contractions"
    require_size(d, int((_MAX_VALUES / k) ** 0.5), what, k * d * d, "Take fewer directions at a time.")
    return array


def require_matching(directions: FloatArray, d: int) -> None:
    if directions.shape[-1] != d:
        raise ValueError(
            f"X has {d} columns, but the directions have {directions.shape[-1]}. "
            "Rows are samples and directions are rows: either array may be transposed."
        )


def projection_onto(directions: FloatArray) -> FloatArray:
    """The matrix that maps z̃ to directions @ z."""
    result = np.empty((len(directions), directions.shape[1] + 1))
    result[:, 0], result[:, 1:] = 0, directions
    return result


def _minus_twice_outer(matrices: FloatArray, divisor: float, vectors: FloatArray) -> FloatArray:
    result = centring.minus_twice_outer(matrices, divisor, vectors)
    return explain_fourth_powers() if result is None else result


class DirectionalMoments(NamedTuple):
    """Σ w z̃ z̃ᵀ with z̃ = (1, x − origin), for w = 1, each u = ηᵀz, and each u²: shape (2k + 1, d + 1, d + 1).

    The middle k are what moving the origin needs. A row's own weight multiplies each w.
    """

    n_samples: int
    origin: FloatArray
    directions: FloatArray
    sums: FloatArray

    @property
    def weight(self) -> float:
        return float(self.sums[0, 0, 0])

    @property
    def offset(self) -> FloatArray:
        return self.sums[0, 0, 1:] / self.weight

    @property
    def mean(self) -> FloatArray:
        return self.origin + self.offset

    @property
    def covariance(self) -> FloatArray:
        return centring.covariance(self.sums[0])

    def translated(self, step: FloatArray) -> FloatArray:
        """The sums for z + step, under which u becomes u + a."""
        k = len(self.directions)
        a = (self.directions @ step)[:, None, None]
        plain, linear, square = self.sums[:1], self.sums[1 : k + 1], self.sums[k + 1 :]
        moved = linear + a * plain
        return translate_triangles(np.concatenate([plain, moved, square + a * (linear + moved)]), step)

    def merged(self, other: "DirectionalMoments") -> "DirectionalMoments":
        n_samples = self.n_samples + other.n_samples
        with np.errstate(all="ignore"):
            origin = joint_mean(self.mean, self.weight, other.mean, other.weight)
            sums = self.translated(self.origin - origin) + other.translated(other.origin - origin)
        return DirectionalMoments(n_samples, origin, self.directions, finite_fourth_powers(sums))

    def faded(self, root: float) -> "DirectionalMoments":
        return self._replace(sums=self.sums * root * root)

    def contractions(self) -> FloatArray:
        """H(η) = E[u² z zᵀ] − (ηᵀCη) C − 2 (Cη)(Cη)ᵀ about the mean, for each direction."""
        k = len(self.directions)
        with np.errstate(all="ignore"):
            central = self.translated(-self.offset) / self.weight
            covariance, fourth = central[0, 1:, 1:], central[k + 1 :]
            return _minus_twice_outer(
                fourth[:, 1:, 1:] - fourth[:, :1, :1] * covariance, 1.0, self.directions @ covariance
            )


def batch_directional(batch: Batch, n_threads: int, directions: FloatArray) -> DirectionalMoments:
    k, d = directions.shape
    projection = projection_onto(directions)

    def sum_about(shift: FloatArray) -> Trial:
        triangles = directional_plan(d, k).run((batch.X,), shift, projection, isa_code(), n_threads)
        sums = symmetric.square(finite_fourth_powers(triangles, batch), d + 1)
        return judge(sums, sums[0, 0, 0], sums[0, 0, 1:], sums[0].diagonal()[1:])

    origin, trial = sum_near_mean(products.guess_mean(batch.X), sum_about)
    return DirectionalMoments(len(batch.X), origin, directions, trial.sums)


def _sum_over(
    source: Rows,
    plan: Callable[[], products.Plan],
    shift: FloatArray,
    projection: FloatArray,
    n_threads: int,
    single: bool = False,
    variances: FloatArray | None = None,
) -> FloatArray:
    """A plan does not pickle, so it is looked up where the rows are."""

    def of_batch(batch: Batch, threads: int) -> FloatArray:
        if single:
            sums = projected_sums(plan(), batch.X, shift, projection, threads, variances)
        else:
            sums = plan().run((batch.X,), shift, projection, isa_code(), threads, None, variances)
        return finite_fourth_powers(sums, batch)

    sums: FloatArray | None = source.summarise(of_batch, operator.add, n_threads)
    assert sums is not None
    return sums


def _variances(
    source: Rows, guess: FloatArray, directions: FloatArray, n_threads: int, single: bool
) -> tuple[FloatArray, Trial]:
    """A shift near the mean, and about it E[z̃] and each E[u z̃], as the rows of the trial's sums."""
    k, d = directions.shape
    projection = projection_onto(directions)

    def sum_about(shift: FloatArray) -> Trial:
        sums = _sum_over(source, partial(cross_plan, d, k), shift, projection, n_threads, single)
        return Trial(*centring.judge_projections(sums, directions))

    return sum_near_mean(guess, sum_about)


def _half_ranges(source: Rows) -> FloatArray:
    def extremes(batch: Batch, _: int) -> FloatArray:
        ends = np.array([[block.X.max(axis=0), block.X.min(axis=0)] for block in batch.blocks()], np.float64)
        highest: FloatArray = np.max(ends * [[1], [-1]], axis=0)
        return highest

    ends = source.summarise(extremes, lambda first, second: np.maximum(first, second), 1)
    assert ends is not None
    half: FloatArray = np.sum(ends / 2, axis=0)
    return half


def contract_in_two_passes(
    source: Rows, guess: FloatArray, directions: FloatArray, n_threads: int, *, single: bool = False
) -> FloatArray:
    """H(η) = E[(u² − σ²) z zᵀ] − 2 (Cη)(Cη)ᵀ, with σ² = ηᵀCη and Cη from a cheap first pass.

    That is k weighted Gramians, where one pass with the mean unknown needs 2k + 1. `guess` is a
    point near the mean. `single` allows float32 products, which a result that will be whitened cannot bear.
    """
    k, d = directions.shape
    with np.errstate(all="ignore"):
        shift, trial = _variances(source, guess, directions, n_threads, single)
        origin, rest, cross, projection, variances, smallest = centring.aim_second_pass(
            shift, trial.sums, directions
        )
        needs_rest = rest is not None
        # Exact sizes cost a pass, so they are found only if their lower bounds are close to underflow.
        if not smallest >= SMALLEST_FACTOR:
            assert source.columns is not None
            require_fourth_powers_in_range(_half_ranges(source), source.columns, directions)
        plan = partial(weighted_plan, d, k, needs_rest)
        sums = _sum_over(source, plan, origin, projection, n_threads, single, variances)
        fourth = symmetric.square(sums, d + needs_rest)
        if rest is not None:
            fourth = translate_triangles(fourth, -rest)[:, 1:, 1:]
        assert source.n_rows
        return _minus_twice_outer(fourth, source.n_rows, cross)


def marginal_cumulants(source: Rows, mean: FloatArray, directions: FloatArray, n_threads: int) -> FloatArray:
    """Q(η, η, η, η) = E[u⁴] − 3 E[u²]² for each direction, in one pass, given the mean."""
    k, d = directions.shape
    sums = _sum_over(source, partial(power_plan, d, k), mean, projection_onto(directions), n_threads)
    assert source.n_rows
    result: FloatArray = sums[k:] / source.n_rows - 3 * (sums[:k] / source.n_rows) ** 2
    return result
