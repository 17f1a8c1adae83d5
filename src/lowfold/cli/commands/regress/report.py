"""The report of ``lowfold regress``: its opening sentences, and its sections."""

import math
from typing import Any

import numpy as np
import pandas as pd

from lowfold import spaces
from lowfold.cli.commands.regress import words
from lowfold.cli.commands.regress.data import Observations
from lowfold.cli.commands.regress.figures import furthest_pair, profile_figure, step_words
from lowfold.cli.inputs import Summary
from lowfold.cli.objects.points import LEVELS, columns_of_points
from lowfold.cli.outcome import Chart
from lowfold.cli.phrases import change, in_prose
from lowfold.cli.wording import p_value
from lowfold.inference import HeldOutErrors
from lowfold.messages import listing
from lowfold.plot import held_out_distances
from lowfold.report import Excerpt, Section, number

N_PROFILES = 2
N_CONTRASTS = 3
N_ENTRIES = 3


def headline(summary: Summary) -> str:
    """State the result in one line."""
    subject, r2 = words.subject(summary), summary["held_out"]["score"]
    if math.isnan(summary["pvalue"]):
        return f"No test could be made; the held-out R² is {r2:.3f}"
    if not summary["relationship_found"]:
        return f"No clear relationship was found with {subject}"
    names = (
        in_prose(row["predictor"] for row in clear_effects(summary)) or "the predictors together"
    )
    return f"A relationship links {subject} to {names}"


def lead(model: Any, data: Observations, held_out: HeldOutErrors, summary: Summary) -> list[str]:
    """Say how well it predicts, and how the response moves with each clear predictor."""
    held, p = summary["held_out"], summary["pvalue"]
    score = f"held-out R² {number(held['score'])}, standard error {held['standard_error']:.2g}"
    lines = [
        f"The predictors account for {held['score']:.0%} of the variation among responses that "
        f"the model had not seen ({score})."
        if held["score"] >= 0.005
        else f"New responses are predicted no better than by the overall mean ({score})."
    ]
    if not math.isnan(p):
        verdict = "is unlikely to" if summary["relationship_found"] else "could"
        lines[0] += f" Chance {verdict} explain the fit ({p_value(p)})."
    lines += words.slips(summary)
    if not summary["relationship_found"]:
        return lines
    if not (clear := clear_effects(summary)):
        return [*lines, "No one predictor was shown to add to the others."]
    held_equal = ", with the other predictors at typical values" * (data.X.shape[1] > 1)
    lines.append(f"How the predictions change{held_equal}:")
    spread = float(np.sqrt(np.mean(held_out.spreads**2)))
    for row in clear[:N_CONTRASTS]:
        contrast = _contrast(model, data, row["predictor"], spread)
        lines.append(f"  {contrast} ({p_value(row['pvalue'])}).")
    if rest := [row["predictor"] for row in clear[N_CONTRASTS:]]:
        lines.append(f"Also clear: {listing(rest, 12)}.")
    return lines + words.unclear(summary)


def sections(
    model: Any, data: Observations, held_out: HeldOutErrors, summary: Summary, sizes: list[Any]
) -> list[Section]:
    """Predictions along the leading predictors, effects' `sizes`, tests and held-out errors."""
    assert data.y is not None
    effects = pd.DataFrame(summary["effects"])
    profiles = [
        Chart(
            *profile_figure(model, data.X, data.y, name, data.record.layout), name=f"predictor-{k}"
        )
        for k, name in enumerate(effects["predictor"][:N_PROFILES], start=1)
    ]
    doubt = "No relationship was shown, so the changes drawn here may be noise."
    doubts = [doubt] * (not summary["relationship_found"])
    shown = effects.drop(columns="share_explained").rename(
        columns={"adjusted_share": "share explained", "pvalue": "p"}
    )
    table = Excerpt(
        shown.round(3),
        "The share that each predictor explains of what the others leave, beyond chance.",
    )
    errors = Chart(
        held_out_distances(held_out.spreads, held_out.distances),
        "Each point is a response. Below the line, the model beats the overall mean.",
        name="held-out",
    )
    return [
        Section("How the response changes", doubts + profiles),
        Section("How large the effects are", doubts * bool(sizes) + sizes),
        Section("What each predictor adds", [table] * (len(effects) > 1)),
        Section("How sure it is", [errors, *words.certainty(summary)]),
    ]


def clear_effects(summary: Summary) -> list[Summary]:
    """The rows of the predictors that add to the others, if there is a relationship at all."""
    if not summary["relationship_found"]:
        return []
    return [row for row in summary["effects"] if row["pvalue"] <= words.LEVEL]


def _contrast(model: Any, data: Observations, name: str, spread: float) -> str:
    """Compare the two values of a predictor whose predictions lie furthest apart."""
    space, column = model.space_, data.X[name]
    values, points, distance = furthest_pair(model, data.X, name)
    opening = f"As {step_words(name, values)}"
    if distance == 0:
        return f"{name} changes nothing at these values of the others"
    if isinstance(space, spaces.KendallShape | spaces.Grassmann):  # whose entries are arbitrary
        return (
            f"{opening}, the response moves by {number(distance)}, where responses "
            f"typically lie {number(spread)} from their mean"
        )
    if space.point_ndim == 0:  # an angle, which neither rises nor falls
        ends = columns_of_points(space, points, data.record.layout).iloc[:, 0]
        return f"{opening}, the response turns by {number(distance)}, {change(*ends)}"
    if isinstance(space, spaces.Wasserstein):
        laws = space.distributions(points)
        entries = pd.DataFrame({"the mean": laws.mean(), "the standard deviation": laws.std()})
        # A change of shape can leave both of those as they were.
        level = max(LEVELS, key=lambda level: np.ptp(laws.quantile(level)))
        entries[f"the {100 * level:.0f}th percentile"] = laws.quantile(level)
    else:
        entries = columns_of_points(space, points, data.record.layout)
        entries.columns = entries.columns.str.removeprefix("predicted_")
        sizes = entries.diff().iloc[1].abs()
        if isinstance(space, spaces.Euclidean):  # whose columns need not share a unit
            sizes /= np.reshape(np.asarray(data.y), (len(column), -1)).std(axis=0)
        if isinstance(space, spaces.Sphere):
            opening += f", the direction turns by {number(np.degrees(distance))}°"
            sizes[:] = 1 if len(sizes) <= N_ENTRIES else sizes  # a place needs all its coordinates
        elif space.point_ndim == 2 and data.record.layout["form"] != "triangle":
            sizes = sizes[np.tri(points.shape[1], dtype=bool).ravel()]  # a symmetric entry, once
        # The test is of the whole response, so a small change in one entry may well be noise.
        entries = entries[sizes[sizes >= sizes.max() / 2].nlargest(N_ENTRIES).index]
    moves = [f"{entry} {change(*values, verb=True)}" for entry, values in entries.items()]
    return f"{opening}, {in_prose(moves)}"
