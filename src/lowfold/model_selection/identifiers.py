"""Choose, among a table's identifiers, the one whose units must be held out."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np
import pandas as pd

from lowfold.model_selection.clusters import crossed
from lowfold.model_selection.drift import differ
from lowfold.model_selection.effective_size import intercept_gain
from lowfold.model_selection.serial import N_PERIODS, runs
from lowfold.model_selection.sketch import MIN_CLUSTERS, Sketch, normal_scores

# Holding out this many units costs next to nothing, so needs no evidence.
MANY_UNITS = 20
_MAX_ROWS, _RUN_ROWS, _MAX_CROSSED = 5000, 100, 4

# An identifier's name, and each row's unit, numbered from 0.
Units = tuple[str, np.ndarray]


def telling_units(sketch: Sketch, identifiers: list[Units]) -> Units | None:
    """The units that best explain y, or coarser ones that hold them whole and differ as well."""
    telling = [each for each in identifiers if _could_leak(sketch, each[1])]
    if not telling:
        return None
    # Patients may be numbered afresh at each site.
    pairs = [each for each in _crossings(identifiers) if _could_leak(sketch, each[1])]
    name, groups = max(telling + pairs, key=lambda each: intercept_gain(sketch.outputs, each[1]))
    for coarse in sorted(telling, key=lambda each: -each[1].max()):
        if _holds_whole_and_differs(sketch, coarse[1], groups):
            name, groups = coarse
    return name, groups


def _could_leak(sketch: Sketch, groups: np.ndarray) -> bool:
    count = groups.max() + 1
    if not differ(sketch.outputs, groups).any():
        return False
    if sketch.classes and _are_alike(groups, pd.factorize(np.asarray(sketch.y))[0]):
        return False
    if count >= MIN_CLUSTERS:
        return True
    # A few labels are the levels of a factor, unless the predictors could stand in for them.
    labels = (sketch.values[:, j] for j in sketch.encoder.labels)
    if count == 2 or (count < N_PERIODS and any(_are_alike(groups, each) for each in labels)):
        return False
    rows = runs(len(groups), _MAX_ROWS, _RUN_ROWS)
    present = pd.factorize(groups[rows])[0]
    return bool(differ(normal_scores(sketch.features(rows)), present).any())


def _are_alike(groups: np.ndarray, values: np.ndarray) -> bool:
    codes = pd.factorize(values, use_na_sentinel=False)[0]
    return bool(groups.max() == codes.max() == crossed(groups, codes).max())


def _crossings(identifiers: list[Units]) -> Iterator[Units]:
    for (name, first), (other, second) in combinations(identifiers[:_MAX_CROSSED], 2):
        if (groups := crossed(first, second)).max() > max(first.max(), second.max()):
            yield f"{name} and {other}", groups


def _holds_whole_and_differs(sketch: Sketch, coarse: np.ndarray, fine: np.ndarray) -> bool:
    if not N_PERIODS <= coarse.max() + 1 <= fine.max() == crossed(coarse, fine).max():
        return False
    means = pd.DataFrame(sketch.outputs).groupby(fine).mean().to_numpy()
    return bool(differ(means, coarse[np.unique(fine, return_index=True)[1]]).any())
