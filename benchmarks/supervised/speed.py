"""The time and memory of gradient learning."""

from functools import partial

import numpy as np
import pandas as pd

from benchmarks.harness import benchmark, compare, cost, row
from benchmarks.supervised.peers import mave, xrfm
from benchmarks.supervised.problems import subspace_error, unseen_problem
from lowfold import GradientLearning
from lowfold.datasets import make_swiss_roll


def directions(X, y, d):
    return GradientLearning(d).fit(X, y).components_.T


@benchmark("gradient-speed")
def against_peers():
    """Default fits with the dimension given. The error is one minus the subspace accuracy."""
    for n in (400, 2000):
        cases = {"Swiss roll": make_swiss_roll(n), "norm": unseen_problem("norm", n, 0)}
        for name, (X, y, truth) in cases.items():
            ours, peers = partial(directions, X, y, 3), {"MAVE": partial(mave, X, y, 3)}
            error = partial(subspace_error, truth=truth)
            compare(f"{name}, {n:,} × 10", ours, peers, error, "5× MAVE, with lower error")
    X, y, truth = make_swiss_roll(100_000, 50)
    compare(
        "Swiss roll, 100,000 × 50; xRFM gets 5,000 of the rows",
        partial(directions, X, y, 3),
        {"xRFM": partial(xrfm, X[:5000], y[:5000], 3)},
        partial(subspace_error, truth=truth),
        "faster than xRFM",
    )


@benchmark("gradient-speed-scaling")
def scaling():
    """Seconds and peak memory on all threads. Goal: 10× the rows costs at most 12×."""
    row("rows × columns", "input", "d", "seconds", "peak MB", "input MB")
    for n, p, form, d in [
        (200, 10, np.asarray, "auto"),
        (200, 10, pd.DataFrame, "auto"),
        (10_000, 50, np.asarray, 3),
        (100_000, 50, np.asarray, 3),
        (1_000_000, 50, np.asarray, 3),
        (100_000, 50, pd.DataFrame, "auto"),
        (2000, 1000, np.asarray, "auto"),
        (40, 20_000, np.asarray, "auto"),
        (40, 20_000, pd.DataFrame, "auto"),
    ]:
        X, y, _ = make_swiss_roll(n, p)
        seconds, peak = cost(partial(directions, form(X), y, d))
        row(f"{n:,} × {p:,}", form.__name__, d, seconds, peak, X.nbytes / 1e6)
