"""Held-out errors along a grid of penalties, and whether a better penalty lies beyond its ends."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._core import FloatArray, warn
from .._data import Columns
from .._moments import CoMoments
from .._native.descent import ROUNDING
from ._folds import Split, Unions
from ._problem import Point, Problem
from ._settings import is_open_ended
from ._state import TooFewRowsError

_MATERIAL_SHARE = 0.01
_CHANCE = 10  # a χ² of one degree that noise seldom passes
_HELD_OUT_GAIN = 10  # at most, for each unit that the training error falls
_PROBES = 10  # penalties in a decade below a given grid, and in all above it


class Scores(NamedTuple):
    alphas: FloatArray
    errors: FloatArray  # a row for each penalty, and a column for each split
    points: list[Point]  # without their coefficients
    last: list[FloatArray]  # each split's coefficients at the last penalty
    reach: float  # how far the mean training error can still fall

    @property
    def best(self) -> int:
        return int(np.argmin(self.errors.mean(axis=1)))

    @property
    def least(self) -> float:
        return float(self.errors.mean(axis=1).min())

    def followed_by(self, later: "Scores") -> "Scores":
        return later._replace(
            alphas=np.append(self.alphas, later.alphas),
            errors=np.vstack([self.errors, later.errors]),
            points=self.points + later.points,
        )


class Search:
    def __init__(self, whole: Problem, unions: Unions, splits: list[Split]) -> None:
        self._whole, self._unions, self._splits = whole, unions, splits
        self._resolution = 1e3 * ROUNDING * whole.yy  # of an error

    def run(self, alphas: int | FloatArray, eps: float) -> Scores:
        """Score the grid. If it misses much, make it longer, or warn if its ends are the user's."""
        scores = self._score(self._whole.grid(alphas, eps))
        if len(scores.alphas) == 1:
            return scores
        if is_open_ended(alphas, eps):
            longer = self._continued(scores, eps ** (1 / (len(scores.alphas) - 1)))
            return longer if self._beats(longer, scores) else scores
        wider = self._continued(scores, 0.1 ** (1 / _PROBES))
        if scores.best == 0 and scores.alphas[0] < (top := self._whole.alpha_max):
            above = self._score(np.geomspace(top, scores.alphas[0] or top * eps, _PROBES))
            wider = min(wider, above, key=lambda found: found.least)
        if self._beats(wider, scores):
            remedy = "Leave eps at its default" if isinstance(alphas, int) else "Widen alphas"
            warn(
                f"The grid of penalties, from {scores.alphas[0]:.3g} to {scores.alphas[-1]:.3g}, is too "
                f"short: its least cross-validated error is {scores.least:.4g}, but "
                f"alpha={wider.alphas[wider.best]:.3g} gives {wider.least:.4g}. {remedy}, and standardise "
                "the columns if their units differ.",
                ConvergenceWarning,
            )
        return scores

    def warn_of_lone_columns(self, coef: FloatArray, columns: Columns) -> None:
        """A column that varies in one fold alone is never both fitted and tested."""
        whole = self._whole
        total, gains = whole.sums, whole.gains(coef)
        error = whole.residual(coef)
        if gains.sum() <= self._material(error):
            return
        squares, lone = total.centred.diagonal()[:-1], np.zeros(len(coef), dtype=bool)
        for train, test in self._sides():
            # That excuses a rare value, unless one fold gets all its rows by a chance below about 1e-4.
            apart = total.n_samples * test.weight * (test.mean - total.mean)[:-1] ** 2
            unseen = train.centred.diagonal()[:-1] < 0.01 * squares
            lone |= unseen & (apart > 4 * len(self._splits) * squares)
        by_chance = 2 * error / total.n_samples  # twice the mean gain of a column of noise
        if np.sum(gains[lone] - by_chance) > self._material(error):
            warn(
                f"Column {columns.label(int(np.argmax(gains * lone)))} varies within one fold only, so "
                "cross-validation cannot see its worth, and the chosen penalty holds it back. The folds "
                "follow the order of the rows, which may be sorted or periodic. Shuffle the rows, or for an "
                "array pass cv=KFold(shuffle=True).",
                ConvergenceWarning,
            )

    def _sides(self) -> Iterator[tuple[CoMoments, CoMoments]]:
        for index, split in enumerate(self._splits):
            train, test = (self._unions.of(split.first_cell, side) for side in (split.train, split.test))
            if train is None or test is None:
                side = "training" if train is None else "test"
                raise TooFewRowsError(f"the {side} set of split {index} has no row of positive weight")
            yield train, test

    def _score(self, alphas: FloatArray, starts: list[FloatArray] | None = None) -> Scores:
        errors, points, last, reach = [], [], [], 0.0
        for index, (train, test) in enumerate(self._sides()):
            problem = Problem(train, self._whole.settings)
            path = problem.path(alphas, starts[index] if starts else None)
            errors.append(problem.squared_errors(np.column_stack([point.coef for point in path]), test))
            points += [point._replace(coef=np.empty(0)) for point in path]
            last.append(path[-1].coef)
            reach += problem.reach(path[-1].coef) / len(self._splits)
        return Scores(alphas, np.column_stack(errors), points, last, reach)

    def _material(self, error: float) -> float:
        """The least fall to this error that matters: beyond chance and rounding, and a share of what is
        left or, for a weak signal, of what is explained."""
        whole = self._whole
        share = _MATERIAL_SHARE * min(error, whole.yy - error)
        return max(share, _CHANCE * error / whole.sums.n_samples, self._resolution)

    def _beats(self, found: Scores, scores: Scores) -> bool:
        return scores.least - found.least > self._material(found.least)

    def _continued(self, scores: Scores, ratio: float) -> Scores:
        """Go on in steps of `ratio`, a decade at a time, while the training sets have enough left to learn.

        The held-out error is no guide: it lies flat between columns whose units are far apart.
        """
        whole = self._whole
        steps = ratio ** np.arange(1, max(round(-1 / np.log10(ratio)), 1) + 1)
        negligible = ROUNDING * whole.yy**0.5 * whole.spread.min(initial=np.inf, where=whole.spread > 0)
        while whole.alpha_max and scores.alphas[-1] > negligible:
            hoped = scores.errors[-1].mean() - _HELD_OUT_GAIN * scores.reach
            if scores.least - hoped <= self._material(scores.least):
                break
            later = self._score(scores.alphas[-1] * steps, scores.last)
            if (perfect := np.flatnonzero(later.errors.mean(axis=1) <= self._resolution)).size:
                # Among smaller penalties, rounding would choose.
                return scores.followed_by(self._score(later.alphas[: perfect[0] + 1], scores.last))
            scores = scores.followed_by(later)
        return scores
