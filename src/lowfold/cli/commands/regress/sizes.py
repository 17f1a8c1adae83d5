"""How large the effects of ``lowfold regress`` are, for its files, its summary and its report."""

from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from lowfold import spaces
from lowfold.cli.commands.regress.data import Observations
from lowfold.cli.objects.points import columns_of_points
from lowfold.frechet import GlobalFrechetRegression
from lowfold.report import Excerpt


@dataclass(frozen=True)
class Sizes:
    """Files by name, lines of the summary, and blocks of the report. ``a + b`` joins two."""

    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    findings: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    blocks: list[Any] = field(default_factory=list)

    def __add__(self, other: "Sizes") -> "Sizes":
        return Sizes(
            self.tables | other.tables,
            self.findings + other.findings,
            self.doubts + other.doubts,
            self.blocks + other.blocks,
        )


def unit_effects(model: Any, data: Observations, order: list[str]) -> Sizes:
    """A global fit's effect of one unit or label of each predictor, in this `order`."""
    if not isinstance(model, GlobalFrechetRegression):
        return Sizes()
    space, effects, layout = model.space_, model.effects(), data.record.layout
    table = pd.DataFrame(
        {
            "predictor": effects.predictors,
            "effect": effects.names,
            "distance": effects.distances,
            "distance_per_sd": effects.distances_per_sd,
        }
    )
    # A direction's longitude wraps around, so a curved space's vectors are left to the figures.
    is_flat_vector = space.point_ndim == 1 and isinstance(space, spaces.EmbeddedSpace)
    if effects.names and (is_flat_vector or space.point_ndim == 0):
        names = columns_of_points(space, effects.baseline[None], layout).columns
        if isinstance(space, spaces.Euclidean) or space.point_ndim == 0:
            changes = effects.changes.reshape(len(table), -1)
        else:
            changes = effects.change_in(lambda points: columns_of_points(space, points, layout))
        names = "change_" + names.str.removeprefix("predicted_")
        table = table.join(pd.DataFrame(changes, columns=names))
    places = {name: place for place, name in enumerate(order)}
    table = table.sort_values("predictor", key=lambda names: names.map(places), kind="stable")
    shown = table.drop(columns="predictor").iloc[:, :6].dropna(axis=1, how="all")
    caption = (
        "How far one unit, one standard deviation (sd) or one label moves the prediction, with the "
        "other predictors at their means."
    )
    return Sizes({"effect_sizes.csv": table}, blocks=[Excerpt(shown, caption)])
