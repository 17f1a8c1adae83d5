"""Search a table for summary rows, holding one of its pieces at a time."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache

import numpy as np
import pandas as pd

from lowfold.tables.io.summaries.evidence import FAR, Floats, Moments, Ordinary
from lowfold.tables.io.summaries.subtotals import Run, odd_subtotal_places, subtotal_lines
from lowfold.tables.io.summaries.totals import FEWEST_ROWS, LONGEST_BLOCK, oddity, total_places
from lowfold.tables.names import role_by_name
from lowfold.tables.numbers import NUMBER_LIKE, is_number_like
from lowfold.tables.table import worded_columns

# This many columns give all the evidence that is needed, however wide the table.
MOST_COLUMNS, MOST_TEXT, COLUMNS_TRIED = 8, 3, 64
# Medians are exact up to this many rows. Of more, they come from a sample of each piece.
SAMPLE_ROWS, LEAST_DRAWN = 2**12, 2**7
FIRST_ROWS, FIRST_CELLS = 200, 30
# Subtotals, the totals of those, and the grand total.
LEVELS = 4


def summary_lines(pieces: Sequence[Callable[[], pd.DataFrame]], decimal: str | None) -> list[int]:
    """Find the rows that are the sum, mean, median or spread of others.

    Parameters
    ----------
    pieces : sequence of callable
        Each gives the next rows of one file, indexed by line.
    decimal : {".", ","} or None
    """
    with np.errstate(all="ignore"):
        table = _Numbers(pieces, decimal)
        for _ in range(LEVELS if table.names else 0):
            if not (lines := _one_level(table)):
                break
            table.found = np.union1d(table.found, lines)
    return table.found.tolist()


class _Numbers:
    """A few of a table's numeric columns, less the rows that were `found`."""

    def __init__(self, pieces: Sequence[Callable[[], pd.DataFrame]], decimal: str | None) -> None:
        self.pieces, self.decimal, self.found = pieces, decimal or ".", np.empty(0, int)
        first = pieces[0]().iloc[:FIRST_ROWS]
        worded = worded_columns(first)
        self.text = worded[:MOST_TEXT]
        stride = first.shape[1] // COLUMNS_TRIED + 1
        tried = [name for name in first.columns[::stride] if not role_by_name(name)]
        tried = [name for name in tried if name not in worded or _has_numbers(first[name])]
        self.names = [tried[place] for place in _most_telling(self._floats(first, tried))]
        self.piece = lru_cache(maxsize=2)(self._piece)

    def runs(self, step: int = 1) -> Iterator[Run]:
        """Give the rows from the first on, or with a `step` of -1 from the last."""
        for number in range(len(self.pieces))[::step]:
            lines, values, _ = self.piece(number)
            if len(self.found):
                is_left = ~np.isin(lines, self.found)
                lines, values = lines[is_left], values[is_left]
            yield lines[::step], values[::step]

    def _piece(self, number: int) -> tuple[np.ndarray, Floats, pd.DataFrame]:
        frame = self.pieces[number]()
        return frame.index.to_numpy(), self._floats(frame, self.names), frame[self.text]

    def _floats(self, frame: pd.DataFrame, names: list[str]) -> Floats:
        values = np.empty((len(frame), len(names)), order="F")
        for place, name in enumerate(names):
            column = frame[name]
            if column.dtype.kind not in "iuf":
                column = column.astype("string").str.strip()
                digits = column.where(column.str.fullmatch(NUMBER_LIKE, na=False))
                digits = digits.str.replace("−", "-").str.replace(
                    f"[^-0-9eE{self.decimal}]", "", regex=True
                )
                column = pd.to_numeric(digits.str.replace(",", "."), errors="coerce")
            values[:, place] = column.to_numpy(float, na_value=np.nan)
        values[np.isinf(values)] = np.nan
        return values


def _has_numbers(column: pd.Series) -> bool:
    cells = [cell for cell in column.tolist() if isinstance(cell, str)][:FIRST_CELLS]
    return 2 * sum(is_number_like(cell.strip()) for cell in cells) > len(cells)


def _most_telling(values: Floats) -> np.ndarray:
    """Choose the columns with the most values, in which a row agrees least often by chance."""
    ordered = np.sort(values, axis=0)
    variety = (ordered[1:] > ordered[:-1]).sum(axis=0)
    return np.argsort(-variety, kind="stable")[: min(MOST_COLUMNS, np.count_nonzero(variety))]


def _one_level(table: _Numbers) -> list[int]:
    """Find the subtotals of the rows that are left or, if there are none, their totals."""
    values, lines, looks, moments, n_rows = _survey(table)
    if len(values) <= FEWEST_ROWS:
        return []
    usual = Ordinary.of(values)
    lone: list[int] = []
    # Subtotals lie below or above their groups, and a grand total may come before the first.
    for step, end in ((1, 0), (-1, -1)):
        is_far = np.abs(values[end] - usual.centre) > FAR * usual.scale
        for skipped in range(2 if looks[end] or is_far.any() else 1):
            if len(chain := subtotal_lines(table.runs(step), usual, skipped)) > 1:
                return chain
            lone = lone or chain
    places = total_places(values, looks, moments, usual, n_rows)
    if not places and len(values) + len(table.found) == n_rows:
        places = odd_subtotal_places(values, looks, usual)
    return lines[places].tolist() or lone


def _survey(table: _Numbers) -> tuple[Floats, np.ndarray, Floats, Moments, int]:
    """Some rows with their lines and their oddity, and the moments and the number of them all."""
    centre = np.nan_to_num(Ordinary.of(table.piece(0)[1][:FIRST_ROWS]).centre)
    moments, n_rows = Moments.of(np.empty((0, len(centre))), centre), 0
    n_pieces, samples = len(table.pieces), []
    size = max(SAMPLE_ROWS // n_pieces, LEAST_DRAWN)
    for number, (lines, values) in enumerate(table.runs()):
        moments = moments.plus(Moments.of(values, centre))
        places = _sampled(values, size, is_end=number in (0, n_pieces - 2, n_pieces - 1))
        all_lines, _, text = table.piece(number)
        positions = np.searchsorted(all_lines, lines[places])
        samples.append((values[places], lines[places], positions + n_rows, text.iloc[positions]))
        n_rows += len(all_lines)
    *arrays, texts = zip(*samples, strict=True)
    values, lines, positions = map(np.concatenate, arrays)
    return values, lines, oddity(pd.concat(texts), values, lines - positions), moments, n_rows


def _sampled(values: Floats, size: int, is_end: bool) -> np.ndarray:
    """Choose rows at random, each column's extremes and, of an outer piece, those at its ends."""
    n = len(values)
    if n <= size:
        return np.arange(n)
    ends = np.r_[: min(n, LONGEST_BLOCK), max(0, n - LONGEST_BLOCK) : n] if is_end else []
    extremes = [
        np.flatnonzero(column == extreme(column))[:1]
        for column in values.T
        for extreme in (np.fmin.reduce, np.fmax.reduce)
    ]
    drawn = np.random.default_rng(0).choice(n, size, replace=False)
    return np.unique(np.concatenate([drawn, ends, *extremes])).astype(int)
