"""The loop that owns stopping, history, progress bars and convergence warnings."""

import multiprocessing
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np
from scipy.optimize import OptimizeResult, minimize
from sklearn.exceptions import ConvergenceWarning

from lowfold.messages import RAISE_LIMITS
from lowfold.validation import warn_caller

State = TypeVar("State")

_SECONDS_BEFORE_BAR = 2
_bar: ContextVar[Any] = ContextVar("bar", default=None)


@dataclass(frozen=True)
class Run(Generic[State]):
    """Where an iteration ended, and the figure that it watched at each step."""

    state: State
    history: list[float]
    converged: bool

    @property
    def n_iter(self) -> int:
        return len(self.history)


def iterate(
    step: Callable[[State], tuple[State, float]],
    state: State,
    *,
    tol: float,
    max_iter: int,
    name: str | None = None,
    remedy: str = RAISE_LIMITS,
) -> Run[State]:
    """Repeat ``state, error = step(state)`` until the error is at most `tol`.

    A loop with a `name` shows it on the progress bar and warns if it runs out of steps. A loop
    without one is an inner one, whose caller judges the outcome.
    """
    history: list[float] = []
    with progress(name) as tick:
        for _ in range(max_iter):
            state, error = step(state)
            history.append(error)
            tick()
            if error <= tol:
                return Run(state, history, converged=True)
    if name is not None:
        warn_unconverged(name, max_iter, remedy)
    return Run(state, history, converged=False)


def warn_unconverged(name: str, n_iter: int, remedy: str) -> None:
    """Tell the user that an iteration ran out of steps."""
    message = f"{name} had not converged after {n_iter} steps. " + remedy
    warn_caller(message, ConvergenceWarning)


def minimise(
    objective: Callable[[np.ndarray], tuple[float, np.ndarray]],
    start: np.ndarray,
    *,
    tol: float,
    max_iter: int,
) -> Run[np.ndarray]:
    """Run L-BFGS on a function's value and gradient until two steps gain less than `tol`.

    The tolerance is absolute, which suits a log-likelihood: a hundredth of a nat is as
    negligible for a million rows as for ten.
    """
    history: list[float] = []

    def watch(intermediate_result: OptimizeResult) -> None:
        history.append(intermediate_result.fun)
        tick()
        if len(history) > 2 and history[-3] - history[-1] < tol:
            raise StopIteration

    options = {"maxiter": max_iter, "maxcor": 20, "maxls": 8, "ftol": 0}
    with progress() as tick:
        result = minimize(
            objective, start, jac=True, method="L-BFGS-B", callback=watch, options=options
        )
    return Run(result.x, history, converged=len(history) < max_iter)


@contextmanager
def progress(label: str | None = None) -> Iterator[Callable[[], object]]:
    """Yield a function that counts one step on the progress bar.

    The outermost labelled block opens the bar, on a terminal only and only once the work has
    proved long. Inner blocks relabel it.
    """
    bar = _bar.get()
    if bar is not None:
        outer_label = bar.desc
        bar.set_description_str(label or outer_label, refresh=False)
        yield bar.update
        bar.set_description_str(outer_label, refresh=False)
    elif label is not None and _is_watched():
        from tqdm import tqdm

        with tqdm(desc=label, unit=" steps", delay=_SECONDS_BEFORE_BAR, leave=False) as bar:
            token = _bar.set(bar)
            try:
                yield bar.update
            finally:
                _bar.reset(token)
    else:
        yield lambda: None


def _is_watched() -> bool:
    on_terminal = sys.stderr is not None and sys.stderr.isatty()
    is_main = threading.current_thread() is threading.main_thread()
    return on_terminal and is_main and multiprocessing.parent_process() is None
