"""From what users pass to `fit` to encoded, weighted rows in a fixed order."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from lowfold.model_selection.effective_size import effective_weights, trimmed
from lowfold.model_selection.frequencies import observations
from lowfold.model_selection.groups import read_groups
from lowfold.partitions import Partitions, is_streamed, sample_rows
from lowfold.preprocessing.shuffle import Shuffle
from lowfold.preprocessing.table_encoder import TableEncoder, as_table, filled
from lowfold.supervised.additive.target import read_target
from lowfold.supervised.base import MIN_ROWS
from lowfold.supervised.index_model.targets import engine_y
from lowfold.supervised.index_model.training import (
    MAX_SAMPLE_ROWS,
    SEARCH_ROWS,
    AllRows,
    RowSum,
    Training,
    search_generator,
)
from lowfold.validation import (
    MatrixTable,
    check_sample_weight,
    in_memory,
    require_rows,
    require_target,
)

_MAX_SAMPLE_CELLS = 2**22


def read_table(
    X: Any, y: Any, weights: Any, groups: Any, *, has_classes: bool, random_state: Any
) -> tuple[TableEncoder, Training]:
    """The table's encoder, and its encoded rows."""
    streams = is_streamed(X)
    table = Partitions(X) if streams else as_table(X)
    collected = table.collected if streams else in_memory
    all_y, weights, groups = map(collected, (y, weights, groups))
    n, p = table.shape
    require_target(y)
    weights = check_sample_weight(weights, n)
    kept = np.flatnonzero(weights)
    name = "AdditiveIndex" + ("Classifier" if has_classes else "Regressor")
    if weights.max() <= 1:  # larger ones may yet prove to count rows
        require_rows(len(kept), MIN_ROWS, name)
    classes, target = read_target(all_y, n, kept, has_classes)
    groups = read_groups(groups, n)

    rng = search_generator(len(kept), random_state)
    size = int(np.clip(_MAX_SAMPLE_CELLS // max(p, 1), SEARCH_ROWS, MAX_SAMPLE_ROWS))
    chosen = kept if len(kept) <= size else kept[np.sort(sample_rows(len(kept), size, rng))]
    visit: Callable[..., np.ndarray]
    if streams:
        encoder, values, sample_y = _read_sample(table, X, y, chosen, classes)
        visit = partial(_of_raw_part, encoder, classes)
    else:
        encoder = TableEncoder.of(table if len(kept) == n else _rows(table, kept))
        whole, y, visit = encoder(table), target, _of_part
        values, sample_y, table = _rows(whole, chosen), target[chosen], Partitions(whole)

    groups = None if groups is None else groups[chosen]
    firsts, summed = observations(values, sample_y, weights[chosen], groups, size)
    require_rows(max(len(kept), len(firsts)), MIN_ROWS, name)
    shuffle = Shuffle.of(filled(values)[firsts], sample_y[firsts], rng)
    # A shuffle puts repeated rows last. Here they are separate observations, so they are mixed in.
    is_mixed = shuffle.n_distinct == len(firsts)
    shuffled = shuffle.order if is_mixed else rng.permutation(shuffle.order)
    order = firsts[shuffled]
    all_rows = None
    # A sample that is largely duplicates already holds most of the distinct rows.
    if len(chosen) < len(kept) and len(firsts) > 0.9 * len(chosen):
        final = effective_weights(trimmed(weights))
        all_rows = AllRows(lambda f: table.sum(partial(visit, f), y, final, raw=True), final.sum())
    return encoder, Training(
        values[order],
        sample_y[order],
        classes,
        trimmed(summed)[shuffled],
        None if groups is None else groups[order],
        all_rows,
        X.straight if isinstance(X, MatrixTable) else (),
    )


def _read_sample(
    table: Partitions, X: Any, y: Any, chosen: np.ndarray, classes: np.ndarray | None
) -> tuple[TableEncoder, np.ndarray, np.ndarray]:
    """One pass. y comes from the same tasks as X, which may not give their rows in one order."""
    rows, responses = table.take(chosen, y, raw=True)
    if isinstance(rows, pd.DataFrame) and table.is_lazy:
        # Partitions whose categories differ are joined as plain values.
        rows = rows.astype(
            {name: "category" for name, kind in X.dtypes.items() if kind == "category"}
        )
    try:
        encoder = TableEncoder.of(rows)
        return encoder, encoder(rows), engine_y(responses, classes)
    except ValueError as error:
        if len(chosen) == len(table):
            raise
        raise ValueError("In a random sample of the rows: " + str(error)) from error


def _of_raw_part(
    encoder: TableEncoder, classes: Any, function: RowSum, part: Any, y: Any, weights: np.ndarray
) -> np.ndarray:
    return function(encoder(part), engine_y(y, classes), np.asarray(weights))


def _of_part(function: RowSum, *part: np.ndarray) -> np.ndarray:
    return function(*part)


def _rows(table: Any, rows: np.ndarray) -> Any:
    return table if len(rows) == len(table) else table.take(rows, axis=0)
