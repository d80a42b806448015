"""Holds BLAS to one thread, for results that do not depend on how many there are."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from threading import Lock
from typing import Any

_blas_lock, _blas_users, _blas_limit = Lock(), [0], ExitStack()


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """LAPACK's last bits depend on its threads. The limit is the whole process's, so the last to leave lifts it."""
    with _blas_lock:
        if not _blas_users[0]:
            _blas_limit.enter_context(_blas().limit(limits=1))
        _blas_users[0] += 1
    try:
        yield
    finally:
        with _blas_lock:
            _blas_users[0] -= 1
            if not _blas_users[0]:
                _blas_limit.close()
