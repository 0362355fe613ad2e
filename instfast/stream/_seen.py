"""The sums over some rows, with the columns that they belong to."""

from typing import Any, Generic, NamedTuple, Protocol, Self, TypeVar

from .._core import FloatArray
from .._data import Columns


class Moments(Protocol):
    """Immutable sums over at least one row."""

    @property
    def n_samples(self) -> int: ...
    @property
    def weight(self) -> float: ...
    @property
    def origin(self) -> FloatArray: ...
    @property
    def mean(self) -> FloatArray: ...
    @property
    def covariance(self) -> FloatArray: ...
    def merged(self, other: Self) -> Self: ...
    def faded(self, root: float) -> Self:
        """With every weight times root². The square itself may underflow where the products do not."""

    def _asdict(self) -> dict[str, Any]: ...
    def _replace(self, *, n_samples: int) -> Self: ...


Sums = TypeVar("Sums", bound=Moments)


class Seen(NamedTuple, Generic[Sums]):
    columns: Columns
    sums: Sums

    @property
    def has_response(self) -> bool:
        return len(self.sums.origin) > self.columns.size

    def joined_columns(self, other: "Seen[Sums]") -> Columns:
        if self.columns is other.columns and len(self.sums.origin) == len(other.sums.origin):
            return self.columns
        if self.has_response != other.has_response:
            raise ValueError("some rows have a response y and others have none; give y with all or with none")
        return self.columns.joined(other.columns)

    def merged(self, other: "Seen[Sums]") -> "Seen[Sums]":
        return Seen(self.joined_columns(other), self.sums.merged(other.sums))
