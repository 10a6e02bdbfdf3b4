"""Single-threaded numerics, so that results do not depend on the number of threads."""

import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import copy_context
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

_MAX_THREADS = 8  # each holds a chunk, and more would only wait for the interpreter
_lock = threading.Lock()
_shared_limits = ExitStack()
_users = 0


def _pools(api: str) -> ThreadpoolController:
    return _loaded_pools(api, "torch" in sys.modules)


@cache
def _loaded_pools(api: str, with_torch: bool) -> ThreadpoolController:
    return ThreadpoolController().select(user_api=api)


@contextmanager
def one_thread() -> Iterator[None]:
    """Run BLAS, OpenMP and torch code on one thread; safe to enter from several threads at once.

    A parallel sum adds in an order that depends on the thread count, and training amplifies
    that rounding. The BLAS limit is process-wide, so the last user out lifts it; the OpenMP
    limit belongs to the calling thread. Torch keeps a count of each kind.
    """
    global _users
    torch = sys.modules.get("torch")
    with _lock:
        n_threads = torch.get_num_threads() if torch else 1
        if _users == 0:
            _shared_limits.enter_context(_pools("blas").limit(limits=1))
            if torch:
                _shared_limits.callback(torch.set_num_threads, n_threads)
        _users += 1
    try:
        with _pools("openmp").limit(limits=1):
            if torch:
                torch.set_num_threads(1)
            yield
    finally:
        with _lock:
            _users -= 1
            if torch:
                torch.set_num_threads(n_threads)
            if _users == 0:
                _shared_limits.close()


def map_in_threads(function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    """Share whole items among as many threads as BLAS may use, so its limits hold here too."""
    if len(items) == 1:
        return [function(items[0])]
    n_threads = min((pool["num_threads"] for pool in _pools("blas").info()), default=1)
    if n_threads == 1:
        return list(map(function, items))

    context = copy_context()  # so that findings reach the caller

    def call(item: Any) -> Any:
        with one_thread():
            return context.copy().run(function, item)

    with one_thread(), ThreadPoolExecutor(min(n_threads, _MAX_THREADS)) as executor:
        return list(executor.map(call, items))
