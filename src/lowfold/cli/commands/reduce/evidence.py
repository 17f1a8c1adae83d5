"""What ``lowfold reduce`` learns of a fit: its effects, tests, baselines and ranking."""

from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd

from lowfold.cli.commands.reduce.fit import N_FOLDS, Fit, beside, side_by_side
from lowfold.cli.commands.reduce.scoring import gain_over, score_of
from lowfold.cli.commands.reduce.variables import as_variables
from lowfold.cli.inputs import Summary
from lowfold.inference import VariableTests, variable_tests
from lowfold.supervised import ColumnEffect, baseline_predictions, column_effects, fold_ranks
from lowfold.tables import Design

# Effects are traced for this many variables, of those with this share of the greatest importance.
_TRACED, _LEAST_SHARE = 6, 0.02
RANKED = 10
_AFFIRMATIVE = ("1", "1.0", "true", "yes", "y")


@dataclass(frozen=True)
class Evidence:
    """`X` holds the file's own columns, and `predictor` takes it. `why` explains absent `tests`."""

    X: pd.DataFrame
    predictor: Any
    effects: list[ColumnEffect]
    ranks: pd.DataFrame
    baselines: dict[str, Summary]
    tests: VariableTests | None
    why: str

    def summary(self, importances: dict[str, float]) -> Summary:
        """The entries for ``--json``."""
        effects = [
            {key: value for key, value in vars(effect).items() if key != "curve"}
            | {"values": list(map(_plain, effect.values))}
            for effect in self.effects
        ]
        ranks = self.ranks.loc[list(importances)[:RANKED]]
        return {
            "effects": effects,
            "discoveries": self.tests and self.tests.discoveries,
            "baselines": self.baselines,
            "fold_ranks": dict(zip(ranks.index, ranks.to_numpy().tolist(), strict=True)),
        }

    def variables_table(self) -> pd.DataFrame:
        """The tests, the discoveries first. It has no rows if there were none."""
        if self.tests is None:
            return pd.DataFrame(
                columns=["variable", "importance", "low", "high", "pvalue", "qvalue"]
            )
        table = self.tests.to_frame().rename_axis("variable").reset_index()
        return table.sort_values(["selected", "importance"], ascending=False, kind="stable")

    def effects_table(self) -> pd.DataFrame:
        """The curves, with numbers apart from labels and dates."""
        columns = ["variable", "value", "label", "outcome", "prediction", "low", "high"]
        tables = [
            split_values(effect.curve.assign(variable=effect.variable)) for effect in self.effects
        ]
        return pd.concat(tables)[columns] if tables else pd.DataFrame(columns=columns)


def gather(fit: Fit, design: Design, tasks: Any, summary: Summary) -> Evidence:
    """Trace the leading variables, if there is a relationship, and fit the baselines."""
    X, predictor = as_variables(design, fit.model, tasks)
    # Units that drift together have 25 overlapping folds, of which five stand for them all.
    some = np.unique(np.linspace(0, len(fit.refits) - 1, N_FOLDS).astype(int))
    refits = [fit.refits[k][0] for k in some]

    def of_variables() -> tuple[list[ColumnEffect], VariableTests | None, str]:
        tests, why = _tests(fit, X)
        effects = column_effects(
            predictor,
            X,
            _leading(summary, tests),
            refits=refits if fit.folds else [],
            outcome=class_of_interest(fit.y) if fit.task == "classes" else None,
            fixed=fit.adjusters,
        )
        return [_with_hazard_interval(fit, each) for each in effects], tests, why

    with beside(X, of_variables) as result:
        baselines = _baselines(fit, X)
        import_module("matplotlib.figure")  # which would otherwise load with nothing beside it
        effects, tests, why = result()
    ranks = fold_ranks(refits, design.features["variable"])
    return Evidence(X, predictor, effects, ranks, baselines, tests, why)


def adjustment(fit: Fit) -> Summary | None:
    """The held-out score of any adjusters alone, and what the whole model gains over them."""
    if (alone := fit.alone) is None:
        return None
    return {
        "columns": fit.adjusters,
        "alone": score_of(fit.task, fit.y, alone.predictions, fit.groups, alone.probabilities),
        "gain": gain_over(fit.task, fit.y, _values(fit.folds), _values(alone), fit.groups),
    }


def class_of_interest(y: np.ndarray) -> Any:
    """Of two classes, the one that says yes, or else the rarer. None if there are more."""
    labels, counts = np.unique(y, return_counts=True)
    if len(labels) > 2:
        return None
    says_yes = str(labels[1]).lower() in _AFFIRMATIVE
    return labels.tolist()[int(says_yes or counts[1] <= counts[0])]


def split_values(curves: pd.DataFrame) -> pd.DataFrame:
    """Leave numbers in ``value``, and move labels, dates and gaps to ``label``."""
    is_number = curves["value"].map(type).isin([float, int])
    # Text first: pandas 2 warns when filling gaps leaves it objects that are all dates.
    labels = curves["value"].astype(str).mask(curves["value"].isna(), "(missing)")
    labels = labels.mask(is_number, "")
    table = curves.assign(value=curves["value"].where(is_number).astype(float))
    table.insert(list(table).index("value") + 1, "label", labels.str.removesuffix(" 00:00:00"))
    return table


def _leading(summary: Summary, tests: VariableTests | None) -> list[str]:
    """The variables to trace: the first, then those that pass their test, then any others."""
    shares = pd.Series(summary["importances"])
    names = shares.index[shares >= _LEAST_SHARE * shares.max()]
    passes = (names == names[0]) | names.isin(tests.selected if tests else [])
    chosen = np.sort(np.argsort(~passes, kind="stable")[:_TRACED])
    return list(names[chosen]) if summary["structure_found"] else []


def _with_hazard_interval(fit: Fit, effect: ColumnEffect) -> ColumnEffect:
    """Under a straight link the model's own interval holds, and is the one that Cox's gives."""
    is_plain = effect.shape in ("rises", "falls", "labels") and None not in effect.values
    if not (fit.event and fit.model.link_ == "straight" and is_plain) or effect.copies:
        return effect
    ends = fit.model.hazard_ratios({effect.variable: effect.values})[["low", "high"]].iloc[-1]
    return replace(effect, interval=np.log(ends).tolist())


def _values(folds: Any) -> np.ndarray:
    return folds.predictions if folds.probabilities is None else folds.probabilities


def _tests(fit: Fit, X: pd.DataFrame) -> tuple[VariableTests | None, str]:
    if fit.folds is None:
        return None, "Only the default method tests them."
    groups = None if fit.groups is None else np.asarray(fit.groups)
    model = fit.folds.model
    try:
        return variable_tests(
            model, X, fit.y, groups, held_out=fit.folds, random_state=fit.seed
        ), ""
    except ValueError as error:  # too few rows or groups
        return None, str(error)


def _baselines(fit: Fit, X: pd.DataFrame) -> dict[str, Summary]:
    with side_by_side(X, N_FOLDS):
        found = baseline_predictions(X, fit.y, fit.splits, task=fit.task)
    entries, y, ours = {}, fit.y, _values(fit.folds) if fit.folds else fit.held_out
    for name, baseline in found.items():
        theirs = predicted = baseline.predictions
        if fit.task == "classes":
            predicted = np.unique(y)[theirs.argmax(axis=1)]
            theirs = predicted if fit.probabilities is None else theirs
        entry = score_of(fit.task, y, predicted, fit.groups, theirs if theirs.ndim > 1 else None)
        entry["gain"] = gain_over(fit.task, y, ours, theirs, fit.groups)
        if fit.alone is not None:
            entry["over_adjusters"] = gain_over(fit.task, y, theirs, _values(fit.alone), fit.groups)
        entries[name] = entry | {"max_rows": baseline.max_rows, "max_columns": baseline.max_columns}
    return entries


def _plain(value: Any) -> Any:
    return str(value).removesuffix(" 00:00:00") if isinstance(value, pd.Timestamp) else value
