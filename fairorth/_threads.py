"""Single-threaded numerics, so that results do not depend on the number of threads."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
_blas_limit = ExitStack()
_users = 0


@cache
def _pools(api: str) -> ThreadpoolController:
    return ThreadpoolController().select(user_api=api)


@contextmanager
def one_thread() -> Iterator[None]:
    """Run BLAS and OpenMP code on one thread; safe to enter from several threads at once.

    A parallel sum adds in an order that depends on the thread count, and training amplifies
    that rounding. The BLAS limit is process-wide, so the last user out lifts it; the OpenMP
    limit belongs to the calling thread.
    """
    global _users
    with _lock:
        if _users == 0:
            _blas_limit.enter_context(_pools("blas").limit(limits=1))
        _users += 1
    try:
        with _pools("openmp").limit(limits=1):
            yield
    finally:
        with _lock:
            _users -= 1
            if _users == 0:
                _blas_limit.close()
