"""``lowfold pca`` on a long file, beside the script that a user would write instead."""

import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.harness import benchmark, optional, row

SCRIPT = """
import sys
import pandas as pd
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler

table = pd.read_csv(sys.argv[1])
scores = PCA(int(sys.argv[3])).fit_transform(StandardScaler().fit_transform(table))
names = [f"component_{k + 1}" for k in range(scores.shape[1])]
pd.DataFrame(scores, columns=names).to_csv(sys.argv[2], index_label="line")
"""


def write_table(path, n_rows, n_columns=50, n_factors=5):
    """Five factors and noise, in columns of different units, to six decimals."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_factors)) @ rng.normal(size=(n_factors, n_columns))
    X += rng.normal(size=X.shape)
    X *= rng.uniform(0.5, 20, n_columns)
    frame = optional("polars").from_numpy(X, [f"x{j}" for j in range(n_columns)])
    frame.write_csv(path, float_precision=6)


def seconds(*arguments):
    """The seconds that a Python process takes on the clock, and on all processors."""
    start, before = time.perf_counter(), os.times()
    subprocess.run([sys.executable, *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)
    elapsed, after = time.perf_counter() - start, os.times()
    system = after.children_system - before.children_system
    return elapsed, after.children_user - before.children_user + system


def typical(*arguments):
    return np.median([seconds(*arguments) for _ in range(3)], axis=0)


def read_scores(path):
    """Scores at unit variance, since the two sides divide by n and by n − 1."""
    scores = pd.read_csv(path).filter(like="component_").to_numpy()
    return scores / scores.std(axis=0)


@benchmark("cli-speed-pca")
def pca_of_a_long_file(n_rows=1_000_000):
    """Whole processes that read a CSV file of 50 columns and write its principal components."""
    with TemporaryDirectory() as name:
        folder = Path(name)
        source, theirs = folder / "table.csv", folder / "theirs.csv"
        write_table(source, n_rows)
        size = source.stat().st_size / 1e6
        print(f"\n{n_rows:,} × 50, {size:.0f} MB, the median of three runs. Goal: at least 2× ours")
        ours, our_work = typical("-m", "lowfold", "pca", source, "--out", folder)
        scores = read_scores(folder / "scores.csv")
        # The script is told the count, which the command has to find.
        script, its_work = typical("-c", SCRIPT, source, theirs, scores.shape[1])
        reference = read_scores(theirs)
    error = np.abs(scores * np.sign(np.sum(scores * reference, axis=0)) - reference).max()
    row("", "clock", "processor")
    row("lowfold pca", f"{ours:.3g} s", f"{our_work:.3g} s", f"error {error:.2g}")
    row("script", f"{script:.3g} s", f"{its_work:.3g} s", f"{script / ours:.1f}× ours")
