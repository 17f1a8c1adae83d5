"""The summary, tables and figures of ``lowfold reduce``."""

from typing import Any

import numpy as np
import pandas as pd

from lowfold.cli.commands.reduce import additive, events, lead, report, suspects, verdict, words
from lowfold.cli.commands.reduce.evidence import adjustment, gather
from lowfold.cli.commands.reduce.fit import Fit, held_out_columns
from lowfold.cli.commands.reduce.scoring import score_of
from lowfold.cli.commands.reduce.stream import AllRows
from lowfold.cli.commands.reduce.variables import numeric_columns
from lowfold.cli.inputs import Summary, beside_input, numbered
from lowfold.cli.lines import ranges_of
from lowfold.cli.outcome import Chart, Outcome
from lowfold.cli.saved import ReduceRecord
from lowfold.model_selection import (
    score_of_groups_alone,
    widened_to_baseline,
)
from lowfold.plot import chain_distances
from lowfold.report import Excerpt, Section
from lowfold.supervised import column_importances
from lowfold.tables import Design

_SHOWN_DIRECTIONS = 3


def fit_outcome(
    fit: Fit,
    method: str,
    design: Design,
    tasks: pd.Series | None,
    account: Summary,
    dependence: Summary | None,
    all_rows: AllRows | None = None,
) -> Outcome:
    """Gather all that a fit has to show. With `all_rows`, `design` is only a sample of them."""
    assert design.y is not None
    reducer, y = fit.reducer, design.y
    scores = reducer.transform(design.X)
    curves = reducer.curves() if method == "additive" else None
    if curves is None:
        directions = _directions_table(design, reducer)
    else:
        directions = additive.directions_table(reducer, design.X, curves)
    summary = _summarise(fit, method, y, directions)
    summary["dependence"] = dependence
    summary["giveaways"] = suspects.giveaways(design, summary, fit)
    summary["slips"] = (
        suspects.slips(y, fit.held_out, fit.groups) if fit.task == "continuous" else None
    )
    summary["clipped"] = _clipped(design, reducer)
    results = {**numbered("direction", scores.T), **held_out_columns(fit)}
    if fit.held_out_scores is not None:
        results |= numbered("held_out_direction", fit.held_out_scores.T)
    tables = {
        "scores.csv": beside_input(pd.concat([design.carried, tasks, y], axis=1), results),
        "directions.csv": directions,
    }
    score_range = [scores.min(axis=0), scores.max(axis=0)]
    if all_rows is not None:
        tables["scores.csv"], score_range = all_rows.scores, all_rows.score_range
        summary["classes"] = all_rows.classes
    extras = []
    if tasks is not None:
        tables["tasks.csv"] = _tasks_table(design, reducer, tasks)
        summary |= {"task_column": tasks.name, "task_shares": reducer.task_shares_}
        summary["held_out"]["tasks_alone"] = score_of_groups_alone(
            y.to_numpy(), tasks.to_numpy(), classes=summary["task"] == "classes"
        )
        shown = tables["tasks.csv"].round(2).rename(columns=lambda name: name.replace("_", " "))
        extras.append(Section("The tasks", [Excerpt(shown, words.TASKS_CAPTION)]))
    if curves is not None:
        tables["curves.csv"] = additive.curves_table(curves)
        summary |= additive.summarise(fit, design.X)
        account = account | {"notes": [*account["notes"], *additive.gaps_note(design.X)]}
    if method == "mixture":
        summary |= {"credible_radius": reducer.credible_radius(), "r_hat": reducer.r_hat_}
        chains = Chart(chain_distances(reducer.distances_), words.CHAINS_CAPTION, name="chains")
        extras.append(Section("The chains", [chains]))
    evidence = gather(fit, design, tasks, summary)
    summary |= evidence.summary(summary["importances"])
    tables["effects.csv"] = evidence.effects_table()
    if method == "additive":
        tables["variables.csv"] = evidence.variables_table()
    chart = report.directions_chart(fit, evidence, scores, summary)
    sections = report.sections(fit, evidence, summary, chart, _loadings(directions))
    certainty = words.certainty(summary, is_sampled=all_rows is not None)
    return Outcome(
        title=f"What predicts {f'survival ({y.name}, {fit.event})' if fit.event else y.name}",
        headline=lead.headline(summary),
        summary=summary,
        account=account,
        findings=words.findings(summary),
        certainty=[*certainty, *verdict.cautions(summary)],
        lead=lead.lead(summary),
        sections=[*sections, *extras, Section("How sure it is", certainty)],
        method=words.reading(summary),
        tables=tables,
        images={} if summary["structure_found"] else {"directions.png": chart.figure},
        model=fit.model,
        record=ReduceRecord(
            recipe=all_rows.recipe if all_rows else design.recipe,
            ranges=all_rows.ranges if all_rows else ranges_of(numeric_columns(design)),
            target=summary["target"],
            task=fit.task,
            event=fit.event,
            has_intervals=hasattr(fit.model, "predict_interval"),
            horizons=events.horizons(fit.y) if fit.event else None,
            classes=summary["classes"] and list(map(str, summary["classes"])),
            task_column=summary.get("task_column"),
            method=method,
            dimension=summary["dimension"],
            structure_found=summary["structure_found"],
            held_out=summary["held_out"],
            score_range=score_range,
        ),
    )


def _summarise(fit: Fit, method: str, y: pd.Series, directions: pd.DataFrame) -> Summary:
    reducer = fit.reducer
    classes = fit.task == "classes"
    score = score_of(fit.task, fit.y, fit.held_out, fit.groups, fit.probabilities)
    if fit.pvalue is not None:
        score["pvalue"] = fit.pvalue
        score = score if reducer.structure_found_ else widened_to_baseline(score)
    is_found, adjusted = bool(reducer.structure_found_), adjustment(fit)
    if adjusted:
        adjusted["test_found"] = is_found
        is_found &= bool(adjusted["gain"]["interval"][0] > 0)
    return {
        "target": y.name,
        "event": fit.event,
        "events": getattr(reducer, "n_events_", None),
        "adjustment": adjusted,
        "method": method,
        "task": fit.task,
        "classes": y.value_counts().sort_index().to_dict() if classes else None,
        "structure_found": is_found,
        "dimension": int(reducer.n_components_),
        "dimension_given": reducer.n_components != "auto",
        "converged": bool(getattr(reducer, "converged_", True)),
        "held_out": score,
        "plotted_scores": "fitted" if fit.held_out_scores is None else "held_out",
        "importances": directions.groupby("variable", sort=False)["importance"].first().to_dict(),
    }


def _clipped(design: Design, reducer: Any) -> dict[str, int]:
    """How many of each variable's cells the reducer winsorized."""
    if (counts := getattr(reducer, "n_clipped_", None)) is None:
        return {}
    totals = pd.Series(counts).groupby(design.features["variable"], sort=False).sum()
    return totals[totals > 0].to_dict()


def _directions_table(design: Design, reducer: Any) -> pd.DataFrame:
    shares = pd.Series(column_importances(reducer))
    numbers = {
        "importance": shares.groupby(design.features["variable"]).transform("sum"),
        **numbered("coefficient", reducer.components_),
        **numbered("loading", reducer.loadings_),
        "mean": reducer.mean_,
    }
    table = design.features.join(pd.DataFrame(numbers))
    return table.sort_values("importance", ascending=False, kind="stable")


def _loadings(directions: pd.DataFrame) -> Excerpt:
    if "shape" in directions:  # whose labels share their variable's loadings
        directions = directions.drop_duplicates("variable").assign(label="")
        directions = directions[~directions["shape"].isin(["unused", "adjusted"])]
    leading = directions.head(words.LEADING_VARIABLES)
    names = leading["variable"] + (": " + leading["label"]).where(leading["label"] != "", "")
    # Adding zero turns −0 into 0.
    loadings = leading.filter(like="loading_").iloc[:, :_SHOWN_DIRECTIONS].round(2) + 0.0
    loadings.columns = loadings.columns.str.replace("loading_", "direction ")
    return Excerpt(pd.concat([names.rename("variable"), loadings], axis=1), words.LOADINGS_CAPTION)


def _tasks_table(design: Design, reducer: Any, tasks: pd.Series) -> pd.DataFrame:
    counts = tasks.value_counts()
    shares = pd.DataFrame(reducer.task_importances_).groupby(design.features["variable"]).sum()
    sizes = np.array([len(reducer.task_components_[task]) for task in reducer.tasks_])
    return pd.DataFrame(
        {
            "task": reducer.tasks_,
            "rows": counts[reducer.tasks_].to_numpy(),
            "own_share": [reducer.task_shares_[task] for task in reducer.tasks_],
            "own_directions": sizes,
            # Without a direction of its own, a task's importances are noise.
            "own_leading_variable": np.where(sizes > 0, shares.idxmax()[reducer.tasks_], ""),
        }
    )
