"""Keeping BLAS's idle threads from spinning against ours.

Most libraries have one limit for the process, which the last user gives back. MKL, and OpenBLAS built on
OpenMP, have one for each thread, which only that thread can set and give back.
"""

import functools
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_lock = threading.Lock()
_users: list[int] = []  # the thread of each open `single_threaded_blas`
_limiters: dict[int | None, Any] = {}  # by thread, and under None that of the process


def _is_per_thread(library: dict[str, Any]) -> bool:
    on_openmp = library["internal_api"] == "openblas" and library["threading_layer"] == "openmp"
    return library["internal_api"] == "mkl" or (on_openmp and sys.platform != "win32")


@functools.cache
def _controllers() -> dict[bool, Any]:
    """By whether their limit is per thread. Those without a library are left out."""
    import scipy.linalg  # noqa: F401  (SciPy has a BLAS of its own, which must be loaded to be found)
    from threadpoolctl import ThreadpoolController

    blas = ThreadpoolController().select(user_api="blas")
    paths: dict[bool, list[str]] = {}
    for library in blas.info():
        paths.setdefault(_is_per_thread(library), []).append(library["filepath"])
    return {per_thread: blas.select(filepath=found) for per_thread, found in paths.items()}


def _give_up_control(per_thread: bool) -> None:
    """threadpoolctl 3.8 ignores other threads' limits on OpenBLAS until the setter leaves a `with`."""
    with _controllers()[per_thread].limit(limits=None):
        pass


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """For loops that mix kernels with small algebra. It may lower OpenMP's limit too, so read that before."""
    user = threading.get_ident()
    try:
        with _lock:
            _users.append(user)
            for per_thread, controller in _controllers().items():
                if (owner := user if per_thread else None) not in _limiters:
                    _limiters[owner] = controller.limit(limits=1, user_api="blas")
                    _give_up_control(per_thread)
        yield
    finally:
        with _lock:
            if user in _users:  # not after an interrupt at the start, or a fork by another thread
                _users.remove(user)
            _restore_if_unused(user)


def _restore_if_unused(user: int) -> None:
    for owner, in_use in (user, user in _users), (None, bool(_users)):
        if owner in _limiters and not in_use:
            _limiters.pop(owner).restore_original_limits()
            _give_up_control(owner is not None)


def _forget_other_threads() -> None:
    """They do not exist in a forked child, so they would never give back the lock or the limit."""
    global _lock
    _lock, survivor = threading.Lock(), threading.get_ident()
    _users[:] = [user for user in _users if user == survivor]
    for owner in _limiters.keys() - {None, survivor}:
        del _limiters[owner]
    _restore_if_unused(survivor)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_other_threads)
