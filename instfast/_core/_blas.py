"""Keeping BLAS's idle threads from spinning against OpenMP's."""

import functools
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_lock = threading.Lock()
_users: list[int] = []  # the thread of each open `single_threaded_blas`
_limiter: Any = None


@functools.cache
def _controller() -> Any:
    import scipy.linalg  # noqa: F401  (SciPy has a BLAS of its own, which must be loaded to be found)
    from threadpoolctl import ThreadpoolController

    # BLAS alone: OpenMP's limit is per thread, and the thread that restores may not be the one that saved.
    return ThreadpoolController().select(user_api="blas")


def _give_up_control() -> None:
    """threadpoolctl 3.8 ignores other threads' limits on OpenBLAS until the setter leaves a `with`."""
    with _controller().limit(limits=None):
        pass


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """For loops that mix kernels with small algebra. The limit is process-wide, so count its users."""
    global _limiter
    user = threading.get_ident()
    try:
        with _lock:
            _users.append(user)
            if _limiter is None:
                _limiter = _controller().limit(limits=1, user_api="blas")
                _give_up_control()
        yield
    finally:
        with _lock:
            if user in _users:  # not after an interrupt at the start, or a fork by another thread
                _users.remove(user)
            _restore_if_unused()


def _restore_if_unused() -> None:
    global _limiter
    if _limiter is not None and not _users:
        limiter, _limiter = _limiter, None
        limiter.restore_original_limits()
        _give_up_control()


def _forget_other_threads() -> None:
    """They do not exist in a forked child, so they would never give back the lock or the limit."""
    global _lock
    _lock = threading.Lock()
    _users[:] = [user for user in _users if user == threading.get_ident()]
    _restore_if_unused()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_other_threads)
