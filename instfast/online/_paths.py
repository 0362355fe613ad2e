"""What a run returns."""

from collections.abc import Iterable
from dataclasses import dataclass

from .._core import FloatArray, public
from ._certificate import Certificate

_RECORDABLE = ("weights", "regret_path")


@public("instfast.online")
@dataclass(frozen=True, eq=False, kw_only=True)
class RunResult:
    """What a learner's `run` returns. A path that was not recorded is None.

    Attributes
    ----------
    regret : float
        The regret over all rounds so far, those of earlier calls included.
    certificate : Certificate
        The bounds on that regret whose assumptions these rounds meet.
    weights : array of shape (n, dim)
        The decision in each round of this call, taken before that round's loss was seen.
    regret_path : array of shape (n,)
        The regret after each round of this call.
    n_dropped : int
        The incomplete rows that this call left out. Their entries in the paths are NaN.
    """

    regret: float
    certificate: Certificate
    weights: FloatArray | None = None
    regret_path: FloatArray | None = None
    n_dropped: int = 0


def recorded_names(record: str | Iterable[str]) -> tuple[str, ...]:
    if not isinstance(record, Iterable):
        raise TypeError(f"record must be a name or names out of {_RECORDABLE}, got {record!r}")
    names = (record,) if isinstance(record, str) else tuple(record)
    for name in names:
        if name not in _RECORDABLE:
            raise ValueError(f"cannot record {name!r}; choose from {_RECORDABLE}")
    return names
