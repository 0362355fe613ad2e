"""Conjugate gradients with a diagonal preconditioner, for several right sides at once."""

from collections.abc import Callable

import numpy as np

from ..._core import FloatArray


def _dots(first: FloatArray, second: FloatArray) -> FloatArray:
    result: FloatArray = np.einsum("ij,ij->j", first, second)
    return result


def conjugate_gradients(
    times: Callable[[FloatArray], FloatArray],
    diagonal: FloatArray,
    right: FloatArray,
    bounds: FloatArray,
    most_steps: int,
) -> tuple[FloatArray, bool]:
    """The solution, and whether Σ residual² / diagonal fell below the `bounds`.

    The matrix may be singular, if the right sides lie in its range.
    """
    inverse = np.divide(1, diagonal, out=np.zeros(len(diagonal)), where=diagonal > 0)[:, None]
    solution, residual = np.zeros_like(right), right.copy()
    direction = inverse * residual
    sizes, active = _dots(residual, direction), np.arange(right.shape[1])
    for _ in range(most_steps):
        if not (going := sizes > bounds[active]).all():
            active, sizes = active[going], sizes[going]
            residual, direction = (np.ascontiguousarray(own[:, going]) for own in (residual, direction))
            if not len(active):
                return solution, True
        image = times(direction)
        if not (
            (curvatures := _dots(direction, image)) > 0
        ).all():  # what is left of the residual is rounding
            sizes = sizes * (curvatures > 0)
            continue
        steps = sizes / curvatures
        solution[:, slice(None) if len(active) == right.shape[1] else active] += steps * direction
        residual -= steps * image
        before, sizes = sizes, _dots(residual, preconditioned := inverse * residual)
        direction = preconditioned + sizes / before * direction
    return solution, False
