"""Versioned pickles, and state that a failed call leaves as it was."""

import os
import threading
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, Generic, Self, TypeVar

State = TypeVar("State")
Named = TypeVar("Named", bound=Callable[..., Any])


def public(module: str) -> Callable[[Named], Named]:
    """Name the public home of a class, so that its pickles outlive the private module it is in."""

    def rename(definition: Named) -> Named:
        definition.__module__ = module
        return definition

    return rename


class Versioned(ABC):
    """Pickles as a dict with a "format_version".

    `_save` may return only built-in values, NumPy arrays and instances of public classes. To change
    what it returns, raise `_format_version` and teach `_migrate` the step from the version before.
    """

    _format_version: ClassVar[int] = 1

    @abstractmethod
    def _save(self) -> dict[str, Any]: ...

    @abstractmethod
    def _load(self, saved: dict[str, Any]) -> None:
        """Set up an instance whose `__init__` has not run."""

    @classmethod
    def _migrate(cls, version: int, saved: dict[str, Any]) -> dict[str, Any]:
        """Rewrite what was saved in `version` for `version + 1`."""
        raise ValueError(f"{cls.__name__} cannot read format version {version}")

    def __getstate__(self) -> dict[str, Any]:
        return {"format_version": self._format_version, **self._save()}

    def __setstate__(self, pickled: dict[str, Any]) -> None:
        saved = dict(pickled)
        version = saved.pop("format_version", None)
        if not isinstance(version, int):
            raise ValueError(f"this saved {type(self).__name__} has no format version")
        if version > self._format_version:
            raise ValueError(
                f"this {type(self).__name__} was saved in format version {version} by a newer instfast; "
                f"this one reads up to version {self._format_version}. Upgrade instfast."
            )
        for older in range(version, self._format_version):
            saved = self._migrate(older, saved)
        self._load(saved)


class Stateful(Versioned, Generic[State]):
    """Holds one immutable value, which only a finished step replaces.

    That one assignment is the whole of rollback: an error or an interrupt leaves the old value in
    place, and a reader on another thread sees the old value or the new one.
    """

    _state: State
    _lock: threading.RLock

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        instance = object.__new__(cls)
        instance._lock = threading.RLock()  # here, so that unpickled and copied instances have their own
        _instances.add(weakref.ref(instance, _instances.discard))
        return instance

    def _advance(self, step: Callable[[State], State]) -> None:
        """Replace the state by step(state). Steps from several threads take turns."""
        with self._lock:
            before = self._state
            after = step(before)
            if self._state is not before:
                raise RuntimeError(f"this {type(self).__name__} was changed by the source it was reading")
            self._state = after


class Counting(Stateful[State]):
    """Also counts the incomplete rows that were left out, even before any row has made a state."""

    _n_dropped = 0

    def _advance_counting(self, step: Callable[[State], tuple[State, int]], *, anew: bool = False) -> None:
        """As `_advance`, for a step that also says how many rows it dropped."""
        with self._lock:
            before = self._state
            after, n_dropped = step(before)
            if self._state is not before:
                raise RuntimeError(f"this {type(self).__name__} was changed by the source it was reading")
            # One call, which no signal can split.
            vars(self).update(_state=after, _n_dropped=n_dropped + (0 if anew else self._n_dropped))


_instances: set[weakref.ref[Stateful[Any]]] = set()  # a WeakSet would cost several times as much


def _renew_locks() -> None:
    """A thread that was in a step at the fork does not exist in the child, which keeps the state before."""
    for reference in _instances.copy():
        if (instance := reference()) is not None:
            instance._lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_locks)
