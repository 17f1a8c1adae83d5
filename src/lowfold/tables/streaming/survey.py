"""A sample of a table's parts from which its columns can be judged as if from all its rows."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from lowfold.tables.cells import (
    MISSING,
    MISSING_NUMBER,
    ambiguous_labels,
    tidy_cells,
    without_missing_numbers,
)
from lowfold.tables.columns import extremes
from lowfold.tables.io.parts import Part
from lowfold.tables.names import known_columns, names_a_clock, role_by_name
from lowfold.tables.numbers import looks_numeric
from lowfold.tables.schema.codes import CODES, code_limits, limits_beyond
from lowfold.tables.schema.counters import Spacing, is_measured
from lowfold.tables.schema.kinds import MAX_LABELS
from lowfold.tables.schema.serials import holds_dates
from lowfold.tables.table import Table, worded_columns

SAMPLE_ROWS = 20_000
# A wide table's sample is shorter, so as to stay near 64 MB.
SAMPLE_CELLS = 2**23
FEWEST_ROWS = 1_000
# Rows of a rare value: one for each fold.
WITNESSES = 5
# Room for other spellings of `MAX_LABELS` labels.
FEW_SPELLINGS = 4 * MAX_LABELS
# A column with this share of gaps in the sample may be mostly empty in the table.
PATCHY = 0.4
GAPS = sorted(
    {form(word) for word in (*MISSING, *MISSING_NUMBER) for form in (str, str.upper, str.title)}
)

SPELT_CODES = ["-99", "-999", "-9999", "999", "9999"]

# Like `map` over one or more lists, on whichever workers there are.
Map = Callable[..., list[Any]]


def draw_sample(
    parts: list[Part],
    table: Table,
    each: Map,
    labels: Iterable[str],
    target: str | None,
    ignore: Iterable[str] = (),
    most: int | None = None,
) -> Table:
    """Draw rows at random from all the parts, and add a few of every kind that the draw missed.

    Those kinds are a rare label, a second value of a column that seems constant, a gap, a code
    such as -999 or a value near one, and a cell that outweighs the rest of its column. Each
    changes how a column is read or what is found, however few its rows.

    Parameters
    ----------
    parts, table
        As `read_parts` returns them.
    each : callable
    labels : iterable of str
        Columns that will be read as labels, however many and whatever they look like.
    target : str or None
        A column that will be read as classes if it has few values.
    ignore : iterable of str
        Columns that will not be used, so that their gaps cost no row.
    most : int, optional
        The most rows to draw at random.
    """
    header = list(table.frame)
    bounds = np.cumsum([0, *(part.n_rows for part in parts)])
    n_rows = int(bounds[-1])
    size = min(n_rows, most or SAMPLE_ROWS, max(FEWEST_ROWS, SAMPLE_CELLS // len(header)))
    chosen = np.sort(np.random.default_rng(0).choice(n_rows, size, replace=False))
    spans = pairwise(np.searchsorted(chosen, bounds))
    places = [chosen[slice(*span)] for span in spans]
    drawn = pd.concat(each(_take, parts, bounds[:-1], places))

    labels, targets = (
        known_columns(labels, header),
        known_columns([target] if target else [], header),
    )
    search = _Search.of(drawn, n_rows, labels, targets, known_columns(ignore, header))
    found, spacings, gaps = zip(*each(partial(_inspect, search), parts, bounds[:-1]), strict=True)
    rare = pd.concat(found)
    rare = rare[_witnesses(rare, search)]
    frame = pd.concat([drawn, rare[~rare.index.isin(drawn.index)]]).sort_index()

    pairs = zip(search.counts, np.sum(spacings, axis=0), strict=True)
    roles = table.roles | {
        name: "row number" for name, total in pairs if Spacing(*total).lacks_ties
    }
    *n_gaps, n_known = np.sum(gaps, axis=0).tolist()
    patchy = {name: (count, n_known) for name, count in zip(search.patchy, n_gaps, strict=True)}
    frame, is_sample = frame.droplevel(0), len(frame) < n_rows
    return replace(table, frame=frame, roles=roles, patchy=patchy, is_sample=is_sample)


@dataclass(frozen=True)
class _Search:
    """What the random rows say to look for in all the others.

    Attributes
    ----------
    usual : dict
        See `_usual_values`.
    reach : dict
        Each numeric column's median, and the distance from it beyond which one cell has a greater
        sum of squares than the rest of the column.
    spans : DataFrame
        The least and the greatest of each numeric column's values that are not codes.
    counts, patchy, targets : list of str
        The columns that may count the rows, those that may be mostly empty, and the target.
    spared : set of str
        Those whose gaps will cost no row.
    spelt : set of str
        Those that hold numbers as text.
    words : dict
        For each column of text, the words such as NA that are labels in it.
    """

    usual: dict[str, tuple[Any, bool, int]]
    reach: dict[str, tuple[float, float]]
    spans: pd.DataFrame
    counts: list[str]
    patchy: list[str]
    targets: list[str]
    spared: set[str]
    spelt: set[str]
    words: dict[str, list[str]]

    @classmethod
    def of(
        cls, drawn: pd.DataFrame, n_rows: int, labels: set[str], targets: set[str], ignore: set[str]
    ) -> "_Search":
        worded = worded_columns(drawn)
        spelt = {
            name
            for name in set(worded) - labels
            if looks_numeric(without_missing_numbers(tidy_cells(drawn[name])))
        }
        words = {name: ambiguous_labels(drawn, name) for name in worded}
        empty = _gaps_beside(drawn, list(drawn), list(targets), spelt, words).mean()
        unused = ignore.union(filter(role_by_name, drawn)) - labels - targets
        numbers = drawn.drop(columns=list(unused.union(worded, labels))).astype(float)
        reach = {}
        for name, column in numbers.items():
            if len(values := column[np.isfinite(column)]) > 1:
                with np.errstate(over="ignore"):
                    reach[name] = (values.median(), values.std() * n_rows**0.5)
        return cls(
            usual=_usual_values(drawn, labels, targets),
            reach=reach,
            spans=pd.DataFrame(_plain_extremes(numbers[list(reach)]), columns=list(reach)),
            counts=[n for n in drawn if not role_by_name(n) and _may_count_rows(drawn[n], n_rows)],
            patchy=list(empty.index[empty > PATCHY]),
            targets=list(targets),
            spared=unused.union(empty.index[empty > 1 / 2]),
            spelt=spelt,
            words=words,
        )


def _gaps_beside(
    frame: pd.DataFrame,
    names: list[str],
    targets: list[str],
    spelt: set[str],
    words: dict[str, list[str]],
) -> pd.DataFrame:
    """Mark the gaps of some columns, however they are written, in the rows that have a target."""
    cells = frame[list(dict.fromkeys([*names, *targets]))]
    gaps = cells.isna()
    for name in worded_columns(cells):
        text = tidy_cells(cells[name], words.get(name, ()))
        gaps[name] = (without_missing_numbers(text) if name in spelt else text).isna()
    return gaps.loc[~gaps[targets].any(axis=1), names]


def _plain_extremes(numbers: pd.DataFrame) -> np.ndarray:
    """The `extremes` of the values that are not codes."""
    ends = np.array(extremes(numbers))
    for j in np.flatnonzero(np.isin(ends, CODES).any(axis=0)):
        column = numbers.iloc[:, [j]]
        ends[:, [j]] = extremes(column.mask(column.isin(CODES)))
    return ends


def _placed(frame: pd.DataFrame, positions: np.ndarray) -> pd.DataFrame:
    """Index rows by their position in the table as well, since ``file:line`` does not sort."""
    return frame.set_axis(pd.MultiIndex.from_arrays([positions, frame.index]))


def _take(part: Part, start: int, positions: np.ndarray) -> pd.DataFrame:
    return _placed(part.frame().take(positions - start), positions)


def _usual_values(
    drawn: pd.DataFrame, labels: Collection[str], targets: Collection[str]
) -> dict[str, tuple[Any, bool, int]]:
    """For each column: some values, whether the rare ones are those, and how many to look for."""
    worded, usual = set(worded_columns(drawn)), {}
    for name, column in drawn.items():
        counts = column.value_counts(dropna=False)
        common = counts.index[counts >= WITNESSES].to_series()
        n_values = column.nunique()
        few = FEW_SPELLINGS if name in worded else MAX_LABELS if name in targets else 0
        if name in labels:
            usual[name] = (common, False, SAMPLE_ROWS // WITNESSES)
        elif n_values <= min(few, len(drawn) // WITNESSES):
            usual[name] = (common, False, FEW_SPELLINGS)
        # The few rows that differ may all be incomplete.
        elif column.count() - max(counts[counts.index.notna()], default=0) < WITNESSES:
            usual[name] = (common, False, 2)
        else:
            odd = pd.Series(
                [np.nan, *([*GAPS, *SPELT_CODES] if name in worded else _codes_beside(column))]
            )
            usual[name] = (odd[~odd.isin(counts.index)], True, len(odd))
    return usual


def _codes_beside(column: pd.Series) -> np.ndarray:
    """The codes that would mean a missing value among these numbers."""
    numbers = column.to_frame().astype(float)
    ((below, above),) = code_limits(numbers, *extremes(numbers)).values()
    return CODES[(below >= CODES) | (above <= CODES)]


def _witnesses(frame: pd.DataFrame, search: _Search) -> np.ndarray:
    """Mark a few rows of each rare value, those with the fewest gaps, and the wildest cells."""
    gaps, chosen = frame.isna(), np.zeros(len(frame), bool)
    n_gaps = gaps.drop(columns=list(search.spared)).to_numpy().sum(axis=1)
    for name, (centre, reach) in search.reach.items():
        distances = np.abs(_floats(frame[name]) - centre)
        if (rows := np.flatnonzero(distances > reach)).size:
            chosen[rows[np.lexsort((-distances[rows], n_gaps[rows]))[0]]] = True
    chosen[_code_witnesses(frame, search.spans)] = True
    for name, (values, are_rare, limit) in search.usual.items():
        is_listed = gaps[name].to_numpy() & values.hasnans
        written = values.dropna().to_numpy()
        if len(written):
            is_listed = is_listed | frame[name].isin(written).to_numpy(dtype=bool)
        if (rows := np.flatnonzero(is_listed == are_rare)).size:
            rows = rows[np.argsort(n_gaps[rows], kind="stable")]
            codes = pd.Series(pd.factorize(frame[name].take(rows), use_na_sentinel=False)[0])
            chosen[rows[(codes < limit) & (codes.groupby(codes).cumcount() < WITNESSES)]] = True
    return chosen


def _code_witnesses(frame: pd.DataFrame, spans: pd.DataFrame) -> list[int]:
    """Place the extremes that bring a code, such as 99, nearer the values than the `spans` do."""
    numbers = frame[spans.columns]
    (low, high), (least, most) = spans.to_numpy(), _plain_extremes(numbers)
    limits = limits_beyond(low, high)
    places = []
    for ends, span in ((least, (np.fmin(low, least), high)), (most, (low, np.fmax(high, most)))):
        for j in np.flatnonzero(np.not_equal(limits_beyond(*span), limits).any(axis=0)):
            places.append(int(np.argmax(numbers.iloc[:, j].to_numpy() == ends[j])))
    return places


def _may_count_rows(column: pd.Series, n_rows: int) -> bool:
    """A sample of a long table is too sparse to show that, but can show that it is not so."""
    values = pd.Series(_floats(column), name=column.name).dropna()
    if len(values) < len(column) / 2 or not values.is_unique or (values % 1).any():
        return False
    lowest, highest = values.min(), values.max()
    is_step = names_a_clock(column.name) and lowest >= 0 and highest <= n_rows
    is_quantity = is_measured(column.name, lowest, highest) and not is_step
    return not is_quantity and not holds_dates(values, lowest, highest)


def _floats(column: pd.Series) -> np.ndarray:
    """A footer makes text even of a count of the rows."""
    return pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)


def _inspect(
    search: _Search, part: Part, start: int
) -> tuple[pd.DataFrame, list[Spacing], list[int]]:
    """A part's witnesses, the spacing of columns that may count the rows, and counts of gaps."""
    frame = part.frame()
    positions = np.arange(start, start + len(frame))
    spacings = [Spacing.of(_floats(frame[name])) for name in search.counts]
    chosen = _witnesses(frame, search)
    gaps = _gaps_beside(frame, search.patchy, search.targets, search.spelt, search.words)
    return _placed(frame[chosen], positions[chosen]), spacings, [*gaps.sum(), len(gaps)]
