"""Holding BLAS to one thread, from any number of threads at once."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from joblib import cpu_count
from threadpoolctl import ThreadpoolController

# What limits Apple's Accelerate, which threadpoolctl cannot see. joblib sets both in its workers.
_LIMIT_VARIABLES = ("VECLIB_MAXIMUM_THREADS", "OMP_NUM_THREADS")


@contextmanager
def serial_blas() -> Iterator[int]:
    """Give BLAS one thread until the block ends, and yield the number that it had."""
    with _process_limit as available, limit_own_thread():
        yield available


def limit_own_thread() -> Any:
    """Limit the libraries that have a count for each calling thread. A ``with`` restores them."""
    return _libraries()[1].limit(limits=1)


@cache
def _libraries() -> tuple[ThreadpoolController, ThreadpoolController]:
    """Those that have one thread count for the process, and those with one for each thread."""
    import scipy.linalg  # noqa: F401  (SciPy brings its own BLAS, which must be loaded to be seen)

    blas = ThreadpoolController().select(user_api="blas")
    paths: tuple[list[str], list[str]] = [], []
    for library in blas.info():
        is_local = library["internal_api"] == "mkl" or library.get("threading_layer") == "openmp"
        paths[is_local].append(library["filepath"])
    return blas.select(filepath=paths[0]), blas.select(filepath=paths[1])


def _thread_count() -> int:
    if counts := [library["num_threads"] for group in _libraries() for library in group.info()]:
        return min(counts)
    limits = (os.environ.get(name, "") for name in _LIMIT_VARIABLES)
    return min([cpu_count(), *(int(text) for text in limits if text.isdecimal() and int(text))])


class _ProcessLimit:
    """The first of several overlapping fits sets the shared count, and the last restores it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0

    def __enter__(self) -> int:
        with self._lock:
            if self._users == 0:
                self._available = _thread_count()
                self._limit = _libraries()[0].limit(limits=1)
                self._disown()
            self._users += 1
            return self._available

    def __exit__(self, *error: Any) -> None:
        with self._lock:
            self._users -= 1
            if self._users == 0:
                self._limit.restore_original_limits()
                self._disown()

    @staticmethod
    def _disown() -> None:
        """Let any thread set the count. threadpoolctl allows one, until that ends a ``with``."""
        with _libraries()[0].limit(limits=None):
            pass


_process_limit = _ProcessLimit()
