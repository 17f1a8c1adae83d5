"""How often `lowfold regress`, with default options, claims a relationship among dependent rows."""

from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from benchmarks.harness import benchmark, row, simulate
from lowfold import GlobalFrechetRegression
from lowfold.cli.arguments import build_parser
from lowfold.cli.commands.regress.data import read_training
from lowfold.cli.commands.regress.evidence import effect_table, held_out_score
from lowfold.cli.source import Source
from lowfold.inference import relationship_found
from lowfold.inference.held_out import held_out_errors
from lowfold.model_selection import time_blocks
from lowfold.spaces import Euclidean

N_NULL, N_TRUE = 200, 40
# Four predictors, then the noise of two responses.
COLUMNS = ["a", "b", "c", "d", "y1", "y2"]


def visits(rng, has_id=True):
    """30 patients × 8 visits. Three predictors are the patient's own, and the fourth varies."""
    patients = np.arange(30).repeat(8)
    values = rng.normal(size=(30, 6))[patients]
    values[:, 3:] += 0.5 * rng.normal(size=(240, 3))
    return values, {"patient_id": patients} if has_id else {}, patients


def scans(rng):
    """60 subjects scanned three times, in no order and with no identifier."""
    subjects = rng.permutation(np.arange(60).repeat(3))
    return rng.normal(size=(60, 6))[subjects] + 0.1 * rng.normal(size=(180, 6)), {}, subjects


def series(rng, memory, n=200):
    values = lfilter([1], [1, -memory], rng.normal(size=(n + 50, 6)), axis=0)[50:]
    dates = pd.date_range("2020-01-01", periods=n)
    return values, {"date": dates}, time_blocks(dates, 5) if memory else None


def labelled(rng):
    """Independent rows, with an identifier that repeats."""
    return rng.normal(size=(200, 6)), {"patient_id": np.arange(200) // 4}, None


DESIGNS = {
    "visits": visits,
    "visits, no id": lambda rng: visits(rng, has_id=False),
    "repeat scans": scans,
    "AR 0.5": lambda rng: series(rng, 0.5),
    "AR 0.5, 60 rows": lambda rng: series(rng, 0.5, 60),
    "AR 0.8": lambda rng: series(rng, 0.8),
    "AR 0.95": lambda rng: series(rng, 0.95),
    "random walks": lambda rng: series(rng, 1),
    "only a date": lambda rng: series(rng, 0),
    "only an id": labelled,
}


def outcome(design, slope, seed):
    """Whether a relationship is claimed, p ≤ 0.05, the score, and that with the true units."""
    values, extra, units = DESIGNS[design](np.random.default_rng(seed))
    values[:, 4:] += slope * values[:, [0, 3]]
    with TemporaryDirectory() as folder:
        path = Path(folder) / "rows.csv"
        pd.DataFrame(values, columns=COLUMNS).round(3).assign(**extra).to_csv(path, index=False)
        words = ["--response", "y1", "y2", "--space", "euclidean", "--out", folder]
        options = build_parser().parse_args(["regress", str(path), *words])
        data = read_training(options, Source(options, ExitStack()), Euclidean())
    model = GlobalFrechetRegression()
    held_out = held_out_score(model, data)
    pvalue = effect_table(model, data, options)[0]
    fair = held_out_errors(model, data.X, data.y, units).r2 if slope else np.nan
    return relationship_found(pvalue, held_out, data.dependence), pvalue <= 0.05, held_out.r2, fair


def means(design, slope, count):
    return np.mean(simulate(outcome, [(design, slope, seed) for seed in range(count)]), 0).tolist()


@benchmark("cli-regress-dependence")
def dependence():
    """False claims, and what guarding against them costs a true relationship."""
    print(f"\nNo relationship, in {N_NULL} tables of each. Goal: claimed in at most 0.05")
    row("", "claimed", "p ≤ 0.05", "mean R²")
    for design in DESIGNS:
        row(design, *means(design, 0, N_NULL)[:3])
    print(f"A true relationship, in {N_TRUE} tables of each. Goal: the R² of the true units")
    row("", "claimed", "p ≤ 0.05", "mean R²", "by true units")
    for design in DESIGNS:
        row(design, *means(design, 1, N_TRUE))
