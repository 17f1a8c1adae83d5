"""Check the y of an additive index model."""

from typing import Any

import numpy as np
from sklearn.utils.validation import column_or_1d

from lowfold.preprocessing.table_encoder import LARGEST
from lowfold.validation import (
    check_labels,
    check_numbers,
    require_whole_labels,
)

MAX_CLASSES = 200


def read_target(
    y: Any, n_rows: int, kept: np.ndarray, has_classes: bool
) -> tuple[np.ndarray | None, np.ndarray]:
    if np.ndim(np.asarray(y)) != 1:
        y = column_or_1d(y, warn=True)
    if not has_classes:
        values = check_numbers(y, n_rows)
        if not (largest := np.abs(values).max()) < LARGEST or 0 < largest < 1 / LARGEST:
            raise ValueError(f"y reaches {largest:.3g}, which cannot be squared. Change its unit.")
        return None, values
    require_whole_labels(y)
    labels, codes = check_labels(y, n_rows)
    present = np.unique(codes[kept])
    if len(present) < 2:
        raise ValueError(
            f"y has one class, {str(labels[present[0]])!r}, so there is nothing to tell apart. "
            "Give rows of at least two classes."
        )
    if len(present) > MAX_CLASSES:
        raise ValueError(
            f"y has {len(present):,} classes, but at most {MAX_CLASSES} can be fitted. Merge the "
            "rarer ones or, if y is a number, fit a regression."
        )
    return labels[present], np.searchsorted(present, codes).clip(max=len(present) - 1)
