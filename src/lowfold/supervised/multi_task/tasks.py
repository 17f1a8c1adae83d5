"""Which task each row belongs to, and every task's response on a common footing."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from lowfold.numerics.coordinates import column_scales
from lowfold.numerics.moments import moments
from lowfold.numerics.parallel import row_chunks
from lowfold.preprocessing.shuffle import Shuffle
from lowfold.preprocessing.target import Response, read_response
from lowfold.supervised.multi_task.pooling import (
    CHANCE_ROWS,
    SMALL_ROWS,
    pooled_scales,
    robust_weights,
)
from lowfold.validation import check_numbers, column_names, require_same_length

MAX_TASKS = 500
# The logs of the tasks' scales clearly differ once their standard deviation is this much.
_UNEVEN = 0.3


def split_tasks(X: Any, tasks: Any) -> tuple[Any, Any, Hashable | None]:
    """X, the tasks' labels, and the name of the column that they were taken out of, if any."""
    if tasks is None or np.ndim(tasks) > 0:
        return X, tasks, None
    if tasks not in (column_names(X) or []):
        raise ValueError(
            f"tasks={tasks!r} is not a column of X. Name a column of a frame, or give one label "
            "for each row."
        )
    return without_column(X, tasks), X[tasks], tasks


def without_column(X: Any, name: Hashable | None) -> Any:
    """A frame less the column `name`, if it has one."""
    names = column_names(X) or []
    return X[[other for other in names if other != name]] if name in names else X


def check_tasks(tasks: Any, n_rows: int) -> tuple[list[Any], np.ndarray]:
    """The sorted distinct labels, and each row's position among them. None is one task, 0."""
    labels: np.ndarray = np.zeros(n_rows, int) if tasks is None else np.asarray(tasks)
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    if labels.ndim != 1:
        raise ValueError(f"tasks has shape {labels.shape}. Give one label for each row of X.")
    require_same_length(n_rows, len(labels), "tasks")
    if (missing := pd.isna(labels)).any():
        raise ValueError(f"tasks has no label at row {missing.argmax()}. Give it one, or drop it.")
    codes, distinct = pd.factorize(pd.Series(labels), sort=True)
    if len(distinct) > MAX_TASKS:
        raise ValueError(
            f"tasks has {len(distinct):,} distinct labels, but at most {MAX_TASKS} can be fitted. "
            "Merge similar tasks, or fit a sample of them."
        )
    return distinct.tolist(), codes


def without_task_traits(X: np.ndarray, tasks: np.ndarray) -> np.ndarray:
    """`X`, or a copy in which the columns that vary only between tasks are constant.

    No gradient along them can be seen within a task, whose own function covers what they do.
    """
    firsts = np.unique(tasks, return_index=True)[1]
    is_trait = np.any(X[firsts] != X[0], axis=0)
    for rows in row_chunks(*X.shape):
        is_trait &= np.all(X[rows] == X[firsts[tasks[rows]]], axis=0)
    if not is_trait.any() or len(firsts) == len(X):
        return X
    return np.where(is_trait, X.mean(axis=0), X)


@dataclass(frozen=True)
class TaskResponse:
    """A response of which task t sees ``offsets[t] + scales[t] * common``.

    A task whose y never `varies` is not fitted, and has a scale of zero if that is no accident.
    `classes` holds each task's labels, in the order of the results.
    """

    common: Response
    offsets: np.ndarray
    scales: np.ndarray
    varies: np.ndarray
    classes: list[np.ndarray] | None

    def in_units(self, scale: np.ndarray) -> Response:
        return replace(self.common, to_user=self.common.to_user * scale)

    def on_one_scale(
        self, residuals: np.ndarray, rows: np.ndarray, tasks: np.ndarray
    ) -> Self | None:
        """The response on one scale, if y's spread differs between tasks but its noise does not.

        Then the tasks have the same units, and differ in where their rows lie or in their signal.
        Standardised one by one, they would seem to differ even where their functions agree.
        """
        counts, common = np.bincount(tasks[rows], minlength=len(self.scales)), self.common
        large = np.flatnonzero((counts >= SMALL_ROWS) & self.scales.all(axis=1))
        if self.classes is not None or len(large) < 2:
            return None
        sizes = np.abs(residuals @ common.to_user)
        noise = np.array([np.quantile(sizes[tasks[rows] == t], 0.8, axis=0) for t in large])
        spreads = np.log(self.scales[large])
        unevenness = np.log(noise * self.scales[large] + 1e-300).std(axis=0)
        if np.any(spreads.std(axis=0) < np.maximum(_UNEVEN, 2 * unevenness)):
            return None
        scales = np.where(self.scales > 0, np.exp(spreads.mean(axis=0)), 0)
        table = common.outputs @ common.to_user * (self.scales / np.where(scales, scales, 1))[tasks]
        common = read_response(table[:, 0] if common.is_single else table, len(table), "continuous")
        return replace(
            self, common=common, offsets=self.offsets + scales * common.mean, scales=scales
        )


def read_task_response(X: np.ndarray, y: Any, tasks: np.ndarray, target: str) -> TaskResponse:
    """Standardise numbers within each task, or line up the tasks' classes."""
    response = read_response(y, len(X), target)
    members = [np.flatnonzero(tasks == t) for t in range(tasks.max() + 1)]
    if response.classes is None:
        return _standardised(check_numbers(y, len(X)), members)
    labels, codes = response.classes, response.values
    present = [np.unique(codes[rows]) for rows in members]
    classes, may_be_chance = [labels] * len(members), np.bincount(tasks) < CHANCE_ROWS
    if len(labels) > 2 and max(map(len, present)) == 2:
        present = _oriented(X, codes, members, present)
        is_positive = codes == np.array([pair[-1] for pair in present])[tasks]
        response = read_response(is_positive, len(X), "classes")
        classes = [labels[pair] for pair in present]
        may_be_chance[:] = False  # a lone label has no other to be compared with
    fitted = response.outputs @ response.to_user + response.mean
    offsets = np.array([fitted[rows].mean(axis=0) for rows in members])
    varies = np.array([len(pair) > 1 for pair in present])
    scales = (varies | may_be_chance).astype(float)[:, None]
    outputs = response.outputs.copy()
    for rows in members:
        outputs[rows] -= outputs[rows].mean(axis=0)
    return TaskResponse(replace(response, outputs=outputs), offsets, scales, varies, classes)


def _standardised(y: np.ndarray, members: list[np.ndarray]) -> TaskResponse:
    table = y.reshape(len(y), -1).copy()
    offsets, scales = np.empty((2, len(members), table.shape[1]))
    for t, rows in enumerate(members):
        # One outlier would otherwise shrink the whole of its task.
        total = moments(table[rows], robust_weights(table[rows]), diagonal=True)
        offsets[t], scales[t] = total.mean, column_scales(total, table.dtype, standardise=True)[0]
    varies, counts = scales.max(axis=1) > 0, np.array([len(rows) for rows in members])
    scales = np.column_stack([pooled_scales(column, counts) for column in scales.T])
    for rows, offset, scale in zip(members, offsets, scales, strict=True):
        table[rows] = (table[rows] - offset) / np.where(scale > 0, scale, np.inf)
    common = read_response(table.reshape(y.shape), len(y), "continuous")
    return TaskResponse(common, offsets + scales * common.mean, scales, varies, None)


def _oriented(
    X: np.ndarray, codes: np.ndarray, members: list[np.ndarray], pairs: list[np.ndarray]
) -> list[np.ndarray]:
    """Put each task's two classes in the order (negative, positive), whatever their names.

    The label in most tasks is positive, and a label keeps its side from task to task. Where that
    does not decide, the gap between the two classes' means must point as the others' do.
    """
    scale = column_scales(moments(X, diagonal=True), X.dtype, standardise=True)[1]
    sides, trend, pairs = np.zeros(codes.max() + 1), np.zeros(X.shape[1]), list(pairs)
    sides[np.lexsort([np.bincount(codes), np.bincount(np.concatenate(pairs))])[-1]] = 1
    waiting = [t for t, pair in enumerate(pairs) if len(pair) == 2]
    while waiting:
        t = max(waiting, key=lambda t: (abs(np.diff(sides[pairs[t]])[0]), len(members[t])))
        waiting.remove(t)
        low, high = (
            moments(X[members[t][codes[members[t]] == k]], diagonal=True) for k in pairs[t]
        )
        gap = (high.mean - low.mean) / scale
        if (np.diff(sides[pairs[t]])[0] or gap @ trend) < 0:
            pairs[t], gap = pairs[t][::-1], -gap
        sides[pairs[t]] += [-1, 1]
        trend += gap
    return pairs


def dealt_rows(
    X: np.ndarray, response: TaskResponse, tasks: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """The distinct rows of the tasks whose y varies: one of each task's in turn, at random.

    So the first rows represent every task. The order depends on no task's name.
    """
    seed, shuffled = rng.integers(2**31), []
    for t in np.flatnonzero(response.varies) if response.varies.any() else [0]:
        rows = np.flatnonzero(tasks == t)
        shuffle = Shuffle.of(X[rows], response.common.values[rows], np.random.default_rng(seed))
        shuffled.append(rows[shuffle.distinct])
    total = moments(X, diagonal=True)
    scale = column_scales(total, X.dtype, standardise=True)[1]
    shuffled.sort(key=lambda rows: np.sum(((X[rows[:10]] - total.mean) / scale) ** 2))
    turns = np.concatenate([np.arange(len(rows)) for rows in shuffled])
    return np.concatenate(shuffled)[np.argsort(turns, kind="stable")]
