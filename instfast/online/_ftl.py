"""Follow the leader."""

from typing import Any

from .._core import public
from .._native.rounds import Ledger
from ._learner import Learner
from ._sets import ConvexSet


@public("instfast.online")
class FTL(Learner):
    """Follow the leader: play the point of `W` with the least total loss so far.

    A round with loss vector f costs ⟨w, f⟩. While the summed loss is zero FTL plays the centre of `W`;
    other ties go to the lowest index. Decisions have the same bits however the rounds are split between
    calls, threads and pickles.

    Parameters
    ----------
    W : Ball or Simplex
    n_threads : int, optional
        The default for `run`. None takes OpenMP's limit.

    References
    ----------
    Ruitong Huang, *Instance-dependent analysis of learning algorithms*, chapter 4.
    """

    def __init__(self, W: ConvexSet, *, n_threads: int | None = None) -> None:
        if not isinstance(W, ConvexSet):
            raise TypeError(f"W must be a decision set, such as Ball(4) or Simplex(4), got {W!r}")
        super().__init__(W, Ledger(W._description), n_threads)

    def _load(self, saved: dict[str, Any]) -> None:
        self._resume(saved, Ledger(saved["set"]._description, saved["rounds"]))
