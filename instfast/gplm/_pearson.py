"""Pearson's residuals of given rows: √w (y − μ) over the root of the variance function."""

import numpy as np

from .._core import FloatArray
from .._data import Batch
from ._predicting import Predictor
from .families._classes import Classes
from .families._family import Family
from .families._loss import SQUARED


def _of_classes(family: Classes, eta: FloatArray, block: Batch) -> FloatArray:
    """The codes are the places of the classes. With two, the result is for the second."""
    assert block.y is not None
    p = family.probabilities(eta)
    if (unknown := block.y >= p.shape[1]).any():
        raise ValueError(f"y has a class that the fit did not see at row {block.row(np.argmax(unknown))}")
    odds = p / (p @ (1 - np.eye(p.shape[1])))
    result = np.where(block.y[:, None] == np.arange(p.shape[1]), odds**-0.5, -(odds**0.5))
    result *= 1 if block.weight is None else np.sqrt(block.weight)[:, None]
    return result[:, 1] if p.shape[1] == 2 else result


def _of_numbers(family: Family, eta: FloatArray, block: Batch) -> FloatArray:
    family.require_domain(block)
    loss = SQUARED if family.link.name == "identity" else family.loss._replace(expected=True)
    (score,), (information,), _ = loss.evaluate(eta.T, block)
    result: FloatArray = np.where(score == 0, 0, score / np.sqrt(information))
    return result


def fill_residuals(predict: Predictor, family: Family, batch: Batch, out: FloatArray, n_threads: int) -> None:
    for block in batch.parts():
        if block.y is None:
            raise ValueError("residuals needs y: pass one value per row, or chunks {'X': X, 'y': y}")
        eta = predict(block._replace(y=None, weight=None), n_threads)
        block._replace(X=block.X[:, :0]).require_finite()
        with np.errstate(all="ignore"):
            found = (
                _of_classes(family, eta, block)
                if isinstance(family, Classes)
                else _of_numbers(family, eta, block)
            )
        out[block.first_row - batch.first_row :][: len(eta)] = found
