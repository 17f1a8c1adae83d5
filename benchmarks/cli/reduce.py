"""The README's first command, beside the same command with straight directions."""

import statistics
import subprocess
import sys
import time
from importlib.resources import files
from tempfile import TemporaryDirectory

from benchmarks.harness import benchmark, row


def seconds(method):
    table = files("lowfold.datasets") / "concrete.csv"
    with TemporaryDirectory() as out:
        words = ["reduce", table, "--target", "compressive_strength", "--method", method]
        start = time.perf_counter()
        subprocess.check_output([sys.executable, "-m", "lowfold", *words, "--out", out])
        return time.perf_counter() - start


@benchmark("cli-reduce")
def reduce():
    """The median seconds of five runs, from the start of the process to its end."""
    for method in "additive", "gradient":
        row(method, statistics.median(seconds(method) for _ in range(5)))
