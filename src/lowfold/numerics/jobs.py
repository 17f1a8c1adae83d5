"""Chains, resamples and folds, on the workers of joblib's backend."""

import multiprocessing
import pickle
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from contextvars import Context
from typing import Any

import joblib
import numpy as np
from joblib.parallel import get_active_backend
from sklearn.utils.parallel import Parallel, delayed

from lowfold.numerics.parallel import Result, Task, available_threads, threads

_INLINE_BYTES = 2**20


def job_map(
    function: Callable[[Task], Result],
    tasks: Sequence[Task],
    n_jobs: int | None = None,
    locally: Callable[..., Iterable[Any]] | None = None,
) -> Iterable[Result]:
    """Map in order, in other processes if ``joblib.parallel_config`` names a backend of them.

    There BLAS has one thread, and a `function` that holds over a megabyte is sent only once. It
    works on copies, so it must return whatever it changes. If neither `n_jobs` nor the
    configuration gives a number, all the workers are used.

    With no such backend, or with one job or one task, the map is `locally`, such as `thread_map`.
    By default that is `n_jobs` of joblib's threads.
    """
    backend, configured = get_active_backend(prefer="threads")
    count = (configured or -1) if n_jobs is None else n_jobs
    if count == 1 or len(tasks) < 2 or getattr(backend, "uses_threads", False):
        if locally is not None:
            return locally(function, tasks)
        run = joblib.Parallel(n_jobs, require="sharedmem", return_as="generator")
        return run(joblib.delayed(function)(task) for task in tasks)
    shared = _packed(function)
    if isinstance(shared, np.ndarray) and hasattr(backend, "client"):
        # Dask would leave it on one worker, which would then get most of the tasks.
        shared = backend.client.scatter(shared, broadcast=True, hash=False)
    # scikit-learn's version also hands its settings and the warning filters to the workers.
    return_as = "generator" if backend.supports_return_generator else "list"
    run = Parallel(count, return_as=return_as, batch_size=1)
    return run(delayed(_run_packed)(shared, _packed(task)) for task in tasks)


def forked(n_tasks: int) -> AbstractContextManager[Any]:
    """A context in which up to `n_tasks` folds, chains or resamples run in forked processes.

    It does nothing unless forking is the platform's own way, and no other thread is running.

    Short fits spend most of their time holding the GIL, and would be over before a process that
    was started afresh had imported its libraries.
    """
    if (count := _forkable(n_tasks)) < 2:
        return nullcontext()
    return joblib.parallel_config("multiprocessing", n_jobs=count)


@contextmanager
def meanwhile(task: Callable[[], Result]) -> Iterator[Callable[[], Result]]:
    """Run a short task in a forked process while the block runs, wherever `forked` would fork.

    The block gets a function to call once for the result. If there was no fork, or the task failed
    in it, that call runs the task, and so raises its error.

    Examples
    --------
    >>> with meanwhile(lambda: 6 * 7) as result:
    ...     result()
    42
    """
    if _forkable(2) < 2:
        yield task
        return
    receiver, sender = multiprocessing.Pipe(duplex=False)

    def work() -> None:
        with suppress(Exception, KeyboardInterrupt):
            sender.send(_run_alone(task))

    def result() -> Result:
        with suppress(EOFError, OSError):
            return receiver.recv()
        return task()

    process = multiprocessing.get_context("fork").Process(target=work, daemon=True)
    with receiver:
        with sender:
            process.start()
        try:
            yield result
        finally:
            process.kill()
            process.join()


def _forkable(n_tasks: int) -> int:
    """How many processes these tasks may be forked into."""
    can_fork = multiprocessing.get_all_start_methods()[0] == "fork"
    is_free = threading.active_count() == 1 and not multiprocessing.current_process().daemon
    return min(n_tasks, available_threads()) if can_fork and is_free else 1


def _packed(item: Any) -> bytes | np.ndarray:
    """Pickled, and if large as an array, which Dask scatters and loky maps from one file.

    Neither looks for large data inside a closure. Plain bytes go with the task, so that Dask can
    run it again if its worker is lost.
    """
    data = pickle.dumps(joblib.wrap_non_picklable_objects([item], keep_wrapper=False))
    return data if len(data) <= _INLINE_BYTES else np.frombuffer(data, np.uint8)


def _run_packed(function: Any, task: Any) -> Any:
    [call], [argument] = pickle.loads(function), pickle.loads(task)
    return _run_alone(call, argument)


def _run_alone(call: Callable[..., Result], *arguments: Any) -> Result:
    # The workers are all busy, so a nested map stays where it is.
    with joblib.parallel_config(backend="sequential"), threads(1):
        # A forked worker must not touch the progress bar that it inherited.
        return Context().run(call, *arguments)
