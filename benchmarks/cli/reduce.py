"""The time of the README's first command, and how often the report's sentences are right."""

import statistics
import subprocess
import sys
import time
from collections import Counter
from contextlib import ExitStack
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.harness import benchmark, row
from lowfold.cli.arguments import Options, build_parser
from lowfold.cli.commands.reduce import command, drivers, lead
from lowfold.cli.source import Source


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


CURVES = {"x0": lambda x: x, "x1": lambda x: -np.tanh(x), "x2": lambda x: np.exp(x / 2) / 2}


def summary_of(frame, *options):
    with TemporaryDirectory() as out, ExitStack() as cleanup:
        frame.to_csv(path := Path(out) / "rows.csv", index=False)
        words = ["reduce", str(path), "--target", "y", "--out", out, *options]
        parsed = Options(build_parser().parse_args(words))
        return command.run(parsed, Source(parsed, cleanup)).summary


@benchmark("cli-reduce-effects")
def effects():
    """In 60 tables of 300 rows and 10 columns that correlate by 0.5, of which three matter."""
    counts = dict.fromkeys(["true", "wrong way", "false", "intervals", "covered"], 0)
    for seed in range(60):
        rng = np.random.default_rng(seed)
        X = pd.DataFrame(rng.normal(size=(300, 10)) + rng.normal(size=(300, 1))) / np.sqrt(2)
        X = X.add_prefix("x")
        y = sum(curve(X[name]) for name, curve in CURVES.items()) + rng.normal(size=300)
        summary = summary_of(X.assign(y=y))
        for effect in summary["effects"]:
            curve, is_told = CURVES.get(effect["variable"]), effect in drivers.sure_effects(summary)
            if curve is None:
                counts["false"] += is_told
            elif effect["shape"] in ("rises", "falls"):
                truth = curve(effect["values"][1]) - curve(effect["values"][0])
                counts["true" if truth * effect["change"] > 0 else "wrong way"] += is_told
                counts["intervals"] += 1
                counts["covered"] += effect["interval"][0] < truth < effect["interval"][1]
            else:
                counts["wrong way"] += is_told
    for name, count in counts.items():
        row(name, count)


@benchmark("cli-reduce-noise")
def noise():
    """The headlines of 20 tables of each kind, with 150 rows and 8 columns of pure noise."""
    for kind in "number", "classes", "survival", "adjusted":
        headlines = Counter()
        for seed in range(20):
            rng = np.random.default_rng(seed)
            frame = pd.DataFrame(rng.normal(size=(150, 8))).add_prefix("x")
            y, options, batch = rng.normal(size=150), [], rng.integers(3, size=150)
            if kind == "survival":
                frame, y, options = frame.assign(died=batch > 0), np.exp(y), ["--event", "died"]
            if kind == "adjusted":
                frame = frame.add(batch, axis=0).assign(batch=batch)
                y, options = y + 2 * batch, ["--adjust", "batch"]
            summary = summary_of(frame.assign(y=y > 0.5 if kind == "classes" else y), *options)
            headlines[lead.headline(summary)] += 1
        for headline, count in headlines.items():
            row(f"{kind}: {headline}", count)
