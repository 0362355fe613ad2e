"""The absorbed effects of new rows."""

from typing import NoReturn

import numpy as np
from scipy.sparse import csr_array

from ..._core import FloatArray
from ..._data import Batch
from ._outcome import Outcome
from ._stack import Stack


class Effects:
    """`skips` makes NaN of a row whose effects the fit does not determine."""

    def __init__(self, stack: Stack, outcome: Outcome, *, skips: bool) -> None:
        self.stack, self.outcome, self._skips = stack, outcome._replace(inverse=None), skips

    def _refuse(self, block: Batch, row: int, cause: str) -> NoReturn:
        raise ValueError(
            f'row {block.row(row)} {cause}. After set_params(unseen="nan"), numbers are predicted as NaN for '
            "such rows."
        )

    def add(self, block: Batch, eta: FloatArray, n_threads: int) -> None:
        terms = self.stack.terms
        self.stack.add_rows(block, self.outcome.effects[:, None], eta, n_threads)
        if len(self.outcome.ranks):  # of several infinite effects, the first to be found wins
            self.stack.add_rows(block, self.outcome.ranks[:, None], ranks := np.zeros_like(eta), n_threads)
            eta[ranks != 0] = np.copysign(np.inf, ranks[ranks != 0])
        if not self._skips and np.isnan(eta).any():
            row = int(np.argmax(np.isnan(eta)))
            places = self.stack.places(block.between(row, row + 1))[0]
            label = terms[int(np.argmax(np.isnan(self.outcome.effects[places[:, 0]])))].label
            self._refuse(block, row, f"has an absorbed level that had no row in the fit, in {label}")
        for (main, index), (first, own) in self.outcome.sets.items():
            apart = first[block.codes(terms[main].column)] != own[block.codes(terms[index].column)]
            if (apart := apart & np.isfinite(eta[:, 0])).any() and not self._skips:
                pair = f"{terms[main].label} and {terms[index].label}"
                cause = f"joins levels of {pair} that no rows of the fit connect"
                self._refuse(block, int(np.argmax(apart)), cause)
            eta[apart] = np.nan

    def indicators(self, block: Batch) -> csr_array:
        places, multipliers = self.stack.places(block)
        values = np.ones(places.size) if multipliers is None else multipliers.T.ravel()
        starts = np.arange(0, places.size + 1, len(places))
        return csr_array((values, places.T.ravel(), starts), shape=(len(block.X), self.stack.size))
