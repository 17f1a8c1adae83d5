"""Check the columns that `adjust` names, and find the rows that can be adjusted for them."""

from collections.abc import Sequence
from dataclasses import replace
from difflib import get_close_matches
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from scipy.stats import rankdata

from lowfold.messages import THE_X, column_of_x, slot
from lowfold.preprocessing.table_encoder import OTHER, TableEncoder
from lowfold.supervised.base import MIN_ROWS
from lowfold.supervised.index_model.training import AllRows, RowSum, Training

# A column that puts more values of y than this in their exact order is a copy of it.
_MANY_VALUES = 10
_ADJUST = slot("adjust", "adjust")
_NOT_THE_TARGET = ", which would leave the directions nothing to explain. Take it out of " + _ADJUST


def adjuster_positions(
    adjust: Any, names: list[Any] | None, n_columns: int, targets: Sequence[Any] = ()
) -> np.ndarray:
    """The sorted positions of these columns. A frame's names come first, even if they are numbers.

    `targets` are the names of y.
    """
    if adjust is None:
        return np.empty(0, int)
    places = {name: j for j, name in enumerate(names or [])}
    is_one = isinstance(adjust, str) or not np.iterable(adjust)
    is_one |= isinstance(adjust, tuple) and adjust in places
    positions = set()
    for column in [adjust] if is_one else adjust:
        is_position = isinstance(column, Integral) and not isinstance(column, bool)
        if isinstance(column, bool | np.bool_ | list | np.ndarray):
            raise ValueError(_ADJUST + f" takes names or positions of columns, not {column!r}.")
        if isinstance(column, str) and column in targets:
            raise ValueError(_ADJUST + f" names {column!r}, the target" + _NOT_THE_TARGET + ".")
        if column in places:
            positions.add(places[column])
        elif is_position and -n_columns <= column < n_columns:
            positions.add(int(column) % n_columns)
        else:
            close = get_close_matches(str(column), map(str, places), n=1)
            remedy = f"Give {'a name or ' * bool(places)}a position from 0 to {n_columns - 1}."
            raise ValueError(
                _ADJUST
                + f" names {column!r}, which is not a column of "
                + THE_X
                + (f". Did you mean {close[0]!r}?" if close else f". {remedy}")
            )
    if len(positions) == n_columns:
        raise ValueError(
            _ADJUST + " names every column of " + THE_X + ", so none is left for the directions. "
            "Name only covariates, such as age, sex or batch."
        )
    return np.array(sorted(positions), int)


def refuse_targets(
    adjust: Any,
    encoder: TableEncoder,
    values: np.ndarray,
    targets: Sequence[np.ndarray],
    *,
    are_classes: bool = False,
) -> None:
    """Raise an error if an adjuster among these encoded rows is a recoding of some target."""
    for j in adjuster_positions(adjust, encoder.names, encoder.n_columns).tolist():
        cells, is_label = values[:, j], j in encoder.labels
        known = ~np.isnan(cells) & ~(is_label & (cells == OTHER))
        if known.mean() > 0.5 and any(
            _is_recoding(cells[known], target[known], is_label, are_classes) for target in targets
        ):
            problem = " is the target or a recoding of it" + _NOT_THE_TARGET + "."
            raise ValueError(column_of_x(encoder.name(j)) + problem)


def adjustable(training: Training, encoder: TableEncoder, adjusters: np.ndarray) -> Training:
    """The rows less those alone with their label of an adjuster, whose effect would absorb them."""
    labels: dict[int, np.ndarray] = {}
    for j in sorted(set(adjusters.tolist()) & set(encoder.labels)):
        labels[j] = np.setdiff1d(training.values[:, j], [OTHER])
        kept = _have_known(labels, training.values)
        classes = training.classes
        is_class_lost = classes is not None and len(np.unique(training.y[kept])) < 2
        if kept.sum() < min(MIN_ROWS, len(kept)) or is_class_lost:
            raise ValueError(
                column_of_x(encoder.name(j)) + f" has a label of its own in {np.sum(~kept):,} of "
                f"{len(kept):,} rows, so too few can be compared within its labels. Merge them, or "
                "take it out of " + _ADJUST + "."
            )
    if not labels:
        return training
    if (all_rows := training.all_rows) is not None:
        total = all_rows.total
        size = all_rows.effective_size * kept.mean()
        training = replace(
            training, all_rows=AllRows(lambda f: total(partial(_of_known, labels, f)), size)
        )
    if kept.all():
        return training
    return replace(
        training,
        values=training.values[kept],
        y=training.y[kept],
        weights=training.weights[kept],
        groups=None if training.groups is None else training.groups[kept],
    )


def _is_recoding(cells: np.ndarray, target: np.ndarray, is_label: bool, are_classes: bool) -> bool:
    """Whether they are one to one, as labels or classes, or else rise or fall together."""
    ranks, own = rankdata(cells, "dense"), rankdata(target, "dense")
    count = own.max()
    if is_label or are_classes:
        return 1 < count == ranks.max() == len(np.unique(own * (count + 1) + ranks))
    # Survival times are merged on a grid, so the cells may be the finer of the two.
    is_fine = 1 < count == ranks.max() or _MANY_VALUES < count < ranks.max()
    steps = np.diff(own[np.lexsort([own, ranks])]), np.diff(own[np.lexsort([-own, ranks])])
    return bool(is_fine and (steps[0].min() >= 0 or steps[1].max() <= 0))


def _have_known(labels: dict[int, np.ndarray], values: np.ndarray) -> np.ndarray:
    known = [np.isin(values[:, j], codes) | np.isnan(values[:, j]) for j, codes in labels.items()]
    return np.all(known, axis=0)


def _of_known(
    labels: dict[int, np.ndarray],
    function: RowSum,
    values: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
) -> np.ndarray:
    return function(values, y, weights * _have_known(labels, values))
