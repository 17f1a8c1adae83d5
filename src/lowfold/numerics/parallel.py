"""Rows in chunks of bounded memory, and tasks on threads."""

import math
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import chain
from typing import Any, TypeVar

import numpy as np
from joblib import cpu_count, effective_n_jobs

from lowfold.arrays import is_on_device, namespace
from lowfold.numerics.blas import limit_own_thread, serial_blas

Task = TypeVar("Task")
Result = TypeVar("Result")

# Entries in one chunk's largest array: 1 MB of float64, which stays in a core's own cache.
CHUNK_ENTRIES = 2**17

# A device pays for each call and has no such cache, so its chunks hold 256 MB.
DEVICE_ENTRIES = 2**25

_WORKER_NAME = "lowfold"
_pool: ContextVar[ThreadPoolExecutor | None] = ContextVar("pool", default=None)


def row_chunks(n_rows: int, row_size: int, min_rows: int = 1, like: Any = None) -> list[slice]:
    """Cut `n_rows` rows of `row_size` entries each into even chunks that fit in the cache.

    If the array `like` is on a device, they are as long as suits one.
    """
    entries = DEVICE_ENTRIES if like is not None and is_on_device(like) else CHUNK_ENTRIES
    n_chunks = -(-n_rows // max(min_rows, entries // max(row_size, 1)))
    return [slice(n_rows * i // n_chunks, n_rows * (i + 1) // n_chunks) for i in range(n_chunks)]


def thread_map(
    function: Callable[[Task], Result], tasks: Sequence[Task], like: Any = None
) -> Iterator[Result]:
    """Map in order, on the threads of the enclosing `threads` block if there is one.

    Worker threads see no pool, so a nested call runs serially and cannot deadlock. So do tasks on
    the device of an array `like`, which one chunk fills.
    """
    pool = _pool.get()
    if pool is None or len(tasks) < 2 or is_on_device(like):
        return map(function, tasks)
    return pool.map(function, tasks)


def stack_chunks(stack: Any) -> list[slice]:
    """The `row_chunks` of a stack of arrays, wherever it is."""
    return row_chunks(stack.shape[0], math.prod(stack.shape[1:]), like=stack)


def map_rows(function: Callable[[Any], Any], stack: Any) -> Any:
    """Apply a function of stacks one chunk at a time, so that its temporaries stay small."""
    chunks = stack_chunks(stack)
    parts = thread_map(lambda rows: function(stack[rows, ...]), chunks, like=stack)
    first = next(parts)
    if len(chunks) == 1:
        return first
    if is_on_device(first):
        return namespace(first).concat([first, *parts])
    result = np.empty((stack.shape[0], *first.shape[1:]), first.dtype)
    for rows, part in zip(chunks, chain([first], parts), strict=True):
        result[rows] = part
    return result


@contextmanager
def threads(n_jobs: int | None = None) -> Iterator[None]:
    """Give `thread_map` `n_jobs` threads, and BLAS one, until the block ends.

    On cache-sized chunks our threads beat BLAS's, since they also share the elementwise work, and
    the result does not depend on their number. None takes as many as BLAS had, which respects
    ``OMP_NUM_THREADS`` and the limit that joblib sets in its workers.
    """
    with serial_blas() as available:
        count = available if n_jobs is None else effective_n_jobs(n_jobs)
        if n_jobs is not None and count > 1:  # under Dask, joblib counts the whole cluster's cores
            count = min(count, n_jobs if n_jobs > 0 else cpu_count())
        is_worker = threading.current_thread().name.startswith(_WORKER_NAME)
        has_pool = count > 1 and not is_worker
        pool = ThreadPoolExecutor(count, _WORKER_NAME, limit_own_thread) if has_pool else None
        token = _pool.set(pool)
        try:
            yield
        finally:
            _pool.reset(token)
            if pool is not None:
                pool.shutdown(cancel_futures=True)


def available_threads() -> int:
    """As many as `threads` takes by default."""
    with serial_blas() as available:
        return available
