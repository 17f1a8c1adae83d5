"""Which rows depend on each other: those of one group, neighbours in time, and copies."""

from typing import Any

import numpy as np

from lowfold.inference.resampling import Units
from lowfold.model_selection.serial import time_blocks, time_steps
from lowfold.preprocessing.duplicates import groups_of_copies


def independent_units(design: np.ndarray, points: np.ndarray, groups: Any, time: Any) -> Units:
    """The `groups`, or else blocks of `time`, or else each row with its copies."""
    if groups is not None and time is not None:
        raise ValueError(
            "Give groups or time, not both. The rows of a group may depend on each other in any "
            "way, so time is for one series, or for units that drift together."
        )
    if time is not None:
        groups = time_blocks(time_steps(time, len(points)))
    elif groups is None:
        groups = groups_of_copies(design, points)
    return Units.of(groups, points, design)
