"""How often `lowfold reduce`, with default options, claims a relationship among dependent rows."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.cli.regress_dependence import DESIGNS, N_NULL
from benchmarks.harness import benchmark, row, simulate
from lowfold import AdditiveIndexRegressor
from lowfold.cli.arguments import build_parser
from lowfold.cli.commands.reduce.fit import fit_design
from lowfold.cli.dependence import settle, with_units_marked
from lowfold.model_selection import cross_fit, prediction_score
from lowfold.tables import build_design, read_table

N_TRUE = 10


def read(design, slope, seed):
    values, extra, units = DESIGNS[design](np.random.default_rng(seed))
    frame = pd.DataFrame(values[:, :5], columns=[*"abcd", "y"]).assign(**extra)
    frame["y"] += slope * (frame["a"] + frame["d"])
    with TemporaryDirectory() as folder:
        path = Path(folder) / "rows.csv"
        frame.to_csv(path, index=False, float_format="%.3f")
        options = build_parser().parse_args(["reduce", str(path), "--target", "y", "--out", folder])
        table = with_units_marked(read_table(path), options, ["y"])
    design = build_design(table, "y", raw=True)
    return design, settle(options, table, design, design.X, design.y.to_numpy()), units


def fitted(design, dependence):
    return fit_design(design, None, dependence, "additive", "continuous", "auto", 0)


def false_claim(name, seed):
    design, dependence, _ = read(name, 0, seed)
    if dependence is not None and dependence.time is not None:
        return fitted(design, dependence).reducer.structure_found_
    # Only the verdict on a series needs the folds.
    model = AdditiveIndexRegressor().fit(
        design.X, design.y, groups=dependence and dependence.groups
    )
    return model.structure_found_


def true_claim(name, seed):
    """The verdict and the score, beside the score when the true units are given."""
    design, dependence, units = read(name, 1, seed)
    fit, y = fitted(design, dependence), design.y.to_numpy()
    fair = cross_fit(AdditiveIndexRegressor(), design.X, y, groups=units).predictions
    scores = [prediction_score(y, each, classes=False)["score"] for each in (fit.held_out, fair)]
    return fit.reducer.structure_found_, *scores


@benchmark("cli-reduce-dependence")
def dependence():
    """False claims, and what guarding against them costs a true relationship."""
    print(f"\nGoals: at most 0.05 of {N_NULL} false; in {N_TRUE} true, the R² of the true units")
    row("", "false claims", "true claims", "mean R²", "by true units")
    for name in DESIGNS:
        false = simulate(false_claim, [(name, seed) for seed in range(N_NULL)])
        true = simulate(true_claim, [(name, seed) for seed in range(N_TRUE)])
        row(name, float(np.mean(false)), *np.mean(true, axis=0).tolist())
