"""Exponential weights on the simplex: Hedge, AdaHedge and FlipFlop."""

import math
import sys
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from .._core import FloatArray, check_count, check_number, public
from .._native import experts
from ._book import entry, new_book, restored_book, saved_book, vector
from ._certificate import Certificate
from ._learner import Learner
from ._sets import Simplex


class ExpertLedger:
    """A book that never changes: the kernels play in a copy."""

    __slots__ = ("book",)

    def __init__(self, book: FloatArray) -> None:
        self.book = book

    @property
    def n_rounds(self) -> int:
        return int(entry(self.book, "n_rounds"))

    @property
    def loss(self) -> float:
        return entry(self.book, "loss") + entry(self.book, "open_loss")

    @property
    def best_loss(self) -> float:
        return float((vector(self.book, "sums") + vector(self.book, "extra")).min())

    def decision(self) -> FloatArray:
        return experts.next_weights(self.book)

    def played(
        self,
        rows: NDArray[Any],
        isa: int,
        n_threads: int,
        weights: FloatArray | None = None,
        regrets: FloatArray | None = None,
        losses: FloatArray | None = None,
    ) -> "ExpertLedger | None":
        book = self.book.copy()
        finite = experts.play(book, rows, isa, n_threads, weights, regrets, losses)
        return ExpertLedger(book) if finite else None

    def played_round(self, loss: NDArray[Any], isa: int) -> "ExpertLedger | None":
        book = self.book.copy()
        try:
            return ExpertLedger(book) if loss.ndim == 1 and experts.play(book, loss, isa, 1) else None
        except (TypeError, ValueError):
            return None

    def saved(self) -> dict[str, Any]:
        return saved_book(self.book)


class _ExponentialWeights(Learner):
    _rule: ClassVar[str]

    def _start(self, n_experts: int, eta: float, n_threads: int | None) -> None:
        W = Simplex(check_count(n_experts, "n_experts"))
        Learner.__init__(self, W, ExpertLedger(new_book(self._rule, np.ones(W.dim), eta=eta)), n_threads)

    def _load(self, saved: dict[str, Any]) -> None:
        fresh = new_book(self._rule, np.ones(saved["set"].dim))
        self._resume(saved, ExpertLedger(restored_book(fresh, saved["rounds"])))

    def _bound(self, book: FloatArray) -> float:
        raise NotImplementedError

    def _certify(self, ledger: ExpertLedger) -> Certificate:
        bound = self._bound(ledger.book)
        # A bound can be met with equality, so it allows for the rounding of the sums in the regret.
        rounding = ledger.n_rounds * sys.float_info.epsilon
        bound += sum(rounding * abs(value) for value in (bound, ledger.loss, ledger.best_loss))
        if not math.isfinite(bound):
            return Certificate(reason="the bound overflows float64")
        return Certificate(bounds={"mixability": bound})


@public("instfast.online")
class Hedge(_ExponentialWeights):
    """Exponential weights with a fixed rate: w ∝ exp(−eta · summed loss).

    The certificate is ln(n_experts) / eta + Σ min(eta s² / 8, s), with s the range of a round's losses.
    It holds for losses of any size.

    Parameters
    ----------
    n_experts : int
    eta : float
        The learning rate. For n rounds of losses in [0, 1], √(8 ln(n_experts) / n) minimises the bound.
    n_threads : int, optional
        The default for `run`. None takes OpenMP's limit.

    References
    ----------
    Freund and Schapire, *A decision-theoretic generalization of on-line learning and an application to
    boosting*.
    """

    _rule = "hedge"

    def __init__(self, n_experts: int, eta: float, *, n_threads: int | None = None) -> None:
        self._start(n_experts, check_number(eta, "eta", above=0), n_threads)

    def _bound(self, book: FloatArray) -> float:
        gaps = entry(book, "hedge_gap") + entry(book, "open_gap")
        return math.log(self._set.dim) / entry(book, "eta") + gaps


@public("instfast.online")
class AdaHedge(_ExponentialWeights):
    """Hedge with the rate ln(n_experts) / Δ, where Δ sums the mixability gaps so far.

    There is nothing to tune, and scaling or shifting the losses changes no decision. While Δ is zero the
    leaders share the weight. The certificate is 2Δ.

    Parameters
    ----------
    n_experts : int
    n_threads : int, optional
        Accepted as by every learner. Each round needs the one before, so one thread plays them.

    References
    ----------
    de Rooij, van Erven, Grünwald and Koolen, *Follow the leader if you can, hedge if you must*.
    """

    _rule = "adahedge"

    def __init__(self, n_experts: int, *, n_threads: int | None = None) -> None:
        self._start(n_experts, math.inf, n_threads)

    def _bound(self, book: FloatArray) -> float:
        return 2 * entry(book, "hedge_gap")


@public("instfast.online")
class FlipFlop(_ExponentialWeights):
    """Alternate between following the leader and AdaHedge, within a constant factor of the better.

    There is nothing to tune, and scaling or shifting the losses changes no decision. Leaders that tie
    share the weight. The certificate sums the mixability gaps of both regimes, and AdaHedge's Δ at the
    end of each of its spells.

    Parameters
    ----------
    n_experts : int
    n_threads : int, optional
        Accepted as by every learner. Each round needs the one before, so one thread plays them.

    References
    ----------
    de Rooij, van Erven, Grünwald and Koolen, *Follow the leader if you can, hedge if you must*, with
    φ = 2.37 and α = 1.243.
    """

    _rule = "flipflop"

    def __init__(self, n_experts: int, *, n_threads: int | None = None) -> None:
        self._start(n_experts, math.inf, n_threads)

    def _bound(self, book: FloatArray) -> float:
        # Regret = gaps + (mix loss − best loss). The last term grows only when η rises to ∞, and then by
        # at most ln(d) / η ≤ Δ; a spell that is still open counts as ended.
        spells = entry(book, "returns") + entry(book, "hedging") * entry(book, "hedge_gap")
        return entry(book, "leader_gap") + entry(book, "hedge_gap") + spells
