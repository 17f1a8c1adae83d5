"""A sample of a table's parts from which its columns can be judged as if from all its rows."""

from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from lowfold.tables.body import worded_columns
from lowfold.tables.cells import MISSING, MISSING_NUMBER, tidy_cells, without_missing_numbers
from lowfold.tables.columns import MAX_LABELS, MISSING_CODES
from lowfold.tables.messages import TableError
from lowfold.tables.names import find_column, role_by_name
from lowfold.tables.numbers import looks_numeric
from lowfold.tables.parts import Part
from lowfold.tables.table import Table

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

# Like `map` over one or more lists, on whichever workers there are.
Map = Callable[..., list[Any]]


def draw_sample(
    parts: list[Part],
    table: Table,
    each: Map,
    labels: Iterable[str],
    target: str | None,
    ignore: Iterable[str] = (),
) -> Table:
    """Draw rows at random from all the parts, and add a few of every kind that the draw missed.

    Those kinds are a rare label, a second value of a column that seems constant, a gap, a code
    such as -999, and a cell that outweighs the rest of its column. Each of them changes how a
    column is read or what is found, however few its rows.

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
    """
    header = list(table.frame)
    bounds = np.cumsum([0, *(part.n_rows for part in parts)])
    n_rows = int(bounds[-1])
    size = min(n_rows, SAMPLE_ROWS, max(FEWEST_ROWS, SAMPLE_CELLS // len(header)))
    chosen = np.sort(np.random.default_rng(0).choice(n_rows, size, replace=False))
    spans = pairwise(np.searchsorted(chosen, bounds))
    places = [chosen[slice(*span)] for span in spans]
    drawn = pd.concat(each(_take, parts, bounds[:-1], places))

    labels, targets = _known(labels, header), _known([target] if target else [], header)
    search = _Search.of(drawn, n_rows, labels, targets, _known(ignore, header))
    found, digests, gaps = zip(*each(partial(_inspect, search), parts, bounds[:-1]), strict=True)
    rare = pd.concat(found)
    rare = rare[_witnesses(rare, search)]
    frame = pd.concat([drawn, rare[~rare.index.isin(drawn.index)]]).sort_index()

    *sums, from_zero, from_one = np.array(digests, np.uint64).sum(axis=0).tolist()
    pairs = zip(search.counts, sums, strict=True)
    roles = {name: "row number" for name, digest in pairs if digest in (from_zero, from_one)}
    *n_gaps, n_known = np.sum(gaps, axis=0).tolist()
    patchy = {name: (count, n_known) for name, count in zip(search.patchy, n_gaps, strict=True)}
    return replace(table, frame=frame.droplevel(0), roles=roles, patchy=patchy)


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
    counts, patchy, targets : list of str
        The columns that may count the rows, those that may be mostly empty, and the target.
    spared : set of str
        Those whose gaps will cost no row.
    spelt : set of str
        Those that hold numbers as text.
    """

    usual: dict[str, tuple[Any, bool, int]]
    reach: dict[str, tuple[float, float]]
    counts: list[str]
    patchy: list[str]
    targets: list[str]
    spared: set[str]
    spelt: set[str]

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
        empty = _gaps_beside(drawn, list(drawn), list(targets), spelt).mean()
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
            counts=[n for n in drawn if not role_by_name(n) and _may_count_rows(drawn[n], n_rows)],
            patchy=list(empty.index[empty > PATCHY]),
            targets=list(targets),
            spared=unused.union(empty.index[empty > 1 / 2]),
            spelt=spelt,
        )


def _gaps_beside(
    frame: pd.DataFrame, names: list[str], targets: list[str], spelt: set[str]
) -> pd.DataFrame:
    """Mark the gaps of some columns, however they are written, in the rows that have a target."""
    cells = frame[list(dict.fromkeys([*names, *targets]))]
    gaps = cells.isna()
    for name in worded_columns(cells):
        text = tidy_cells(cells[name])
        gaps[name] = (without_missing_numbers(text) if name in spelt else text).isna()
    return gaps.loc[~gaps[targets].any(axis=1), names]


def _known(wanted: Iterable[str], header: list[str]) -> set[str]:
    """The command itself reports a misspelt name."""
    names = set()
    for name in wanted:
        with suppress(TableError):
            names.add(find_column(name, header))
    return names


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
            odd = pd.Series([np.nan, *(GAPS if name in worded else MISSING_CODES)])
            usual[name] = (odd[~odd.isin(counts.index)], True, len(odd))
    return usual


def _witnesses(frame: pd.DataFrame, search: _Search) -> np.ndarray:
    """Mark a few rows of each rare value, those with the fewest gaps, and the wildest cells."""
    gaps, chosen = frame.isna(), np.zeros(len(frame), bool)
    n_gaps = gaps.drop(columns=list(search.spared)).to_numpy().sum(axis=1)
    for name, (centre, reach) in search.reach.items():
        distances = np.abs(_floats(frame[name]) - centre)
        if (rows := np.flatnonzero(distances > reach)).size:
            chosen[rows[np.lexsort((-distances[rows], n_gaps[rows]))[0]]] = True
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


def _may_count_rows(column: pd.Series, n_rows: int) -> bool:
    values = pd.Series(_floats(column))
    return bool(values.between(0, n_rows).all() and values.is_unique and not (values % 1).any())


def _floats(column: pd.Series) -> np.ndarray:
    """A footer makes text even of a count of the rows."""
    return pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)


def _inspect(
    search: _Search, part: Part, start: int
) -> tuple[pd.DataFrame, list[np.uint64], list[int]]:
    """A part's witnesses, sums that show whether columns count the rows, and counts of gaps."""
    frame = part.frame()
    positions = np.arange(start, start + len(frame))
    columns = [*(_floats(frame[name]) for name in search.counts), positions + 0.0, positions + 1.0]
    digests = [pd.util.hash_array(column).sum() for column in columns]
    chosen = _witnesses(frame, search)
    gaps = _gaps_beside(frame, search.patchy, search.targets, search.spelt)
    return _placed(frame[chosen], positions[chosen]), digests, [*gaps.sum(), len(gaps)]
