"""Register benchmarks, time lowfold beside its peers, and print the comparison.

A benchmark is a function under ``@benchmark("name")`` in any module of this package. A contender
is a function of no arguments that returns its answer, or a `SelfTimed` answer if it runs in
another process. It raises `Unavailable` if it is not installed.
"""

import importlib
import os
import statistics
import sys
import time
import tracemalloc
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits

BENCHMARKS = {}
SHARED = Path(os.environ.get("LOWFOLD_SHARED", Path(__file__).parents[2] / "shared"))
THREAD_COUNTS = sorted({1, os.cpu_count()})


class Unavailable(Exception):
    """A peer or a data set is not installed."""


@dataclass
class SelfTimed:
    answer: Any
    seconds: float


def benchmark(name):
    def register(function):
        BENCHMARKS[name] = function
        return function

    return register


def optional(module):
    """Import a peer or a data package."""
    try:
        return importlib.import_module(module)
    except ImportError:
        raise Unavailable(f"{module} is not installed") from None


def shared_file(name):
    if not (SHARED / name).exists():
        raise Unavailable(f"{name} is not in {SHARED}; set LOWFOLD_SHARED")
    return SHARED / name


def measure(contender, threads, budget=2.0):
    """The answer and the median seconds of as many runs as fit in `budget`, after a warm-up."""
    previous = dict(os.environ)
    os.environ.update(OMP_NUM_THREADS=str(threads), OPENBLAS_NUM_THREADS=str(threads))
    try:
        with threadpool_limits(threads):
            if "torch" in sys.modules:
                sys.modules["torch"].set_num_threads(threads)
            answer, times = contender(), []
            if isinstance(answer, SelfTimed):
                return answer.answer, answer.seconds
            while not times or (sum(times) < budget and len(times) < 25):
                start = time.perf_counter()
                contender()
                times.append(time.perf_counter() - start)
            return answer, statistics.median(times)
    finally:
        os.environ.clear()
        os.environ.update(previous)


def cost(work):
    """The seconds that `work` takes on all threads, and the megabytes of arrays at its peak."""
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    start = time.perf_counter()
    work()
    return time.perf_counter() - start, round(peak / 1e6)


def compare(work, ours, peers, error, goal):
    """Print the time and the `error` of lowfold and each peer, on one thread and on all."""
    print(f"\n{work}. Goal: {goal}")
    for threads in THREAD_COUNTS:
        answer, seconds = measure(ours, threads)
        row(f"{threads} thread(s)", "lowfold", f"{seconds:.3g} s", "", f"error {error(answer):.2g}")
        for name, peer in peers.items():
            try:
                answer, theirs = measure(peer, threads)
            except Unavailable as reason:
                row("", name, f"skipped: {reason}")
            else:
                ratio = f"{theirs / seconds:.1f}× ours"
                row("", name, f"{theirs:.3g} s", ratio, f"error {error(answer):.2g}")


def row(*cells):
    texts = (f"{cell:.4g}" if isinstance(cell, float) else str(cell) for cell in cells)
    print("  " + " ".join(text.ljust(15) for text in texts).rstrip(), flush=True)


def simulate(function, cases):
    """``function(*case)`` for each case, on every core. For accuracy, never for timing."""
    return Parallel(-1)(delayed(function)(*case) for case in cases)
