"""The features in which each column's curve is linear, and their groups under the prior.

A numeric column gives its standardised value and cosines of its rank, so that its curve is
indifferent to skew and to outlying cells. A date also gives harmonics of the year, the week and
the day. Labels give indicators. A cell that is missing or unknown has the average of every feature,
and a column that had missing cells has an indicator of them.

What an adjuster's features miss is left to the other columns, so it has more: a square and a cube
for its tails and, if it holds whole numbers, which may be codes, an indicator of each. Others may
gain `steps`.
"""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from lowfold.arrays import beside, is_on_device, namespace, take
from lowfold.messages import THE_X
from lowfold.numerics.coordinates import column_scales
from lowfold.numerics.moments import moments
from lowfold.numerics.parallel import row_chunks, thread_map
from lowfold.preprocessing.table_encoder import OTHER, TableEncoder
from lowfold.state import saved

# The forms of features. The features of one form and one column are a group under the prior.
# Of two labels, only the second has a feature, which is binary.
STRAIGHT, BINARY, COSINE, HARMONIC, LABEL, MISSING, POWER, LEVEL, STEP = range(9)
# Groups of one kind share a hyperprior.
LINES, CURVES, INDICATORS = range(3)
KIND_OF_FORM = np.array(
    [LINES, LINES, CURVES, CURVES, INDICATORS, INDICATORS, CURVES, INDICATORS, CURVES]
)

_N_KNOTS = 64
# Cosines for each column, within a budget for the whole table.
_MOST_COSINES, _FEWEST_COSINES, _COSINE_BUDGET = 16, 4, 420
VERY_WIDE = 1000
# A straight feature's values span no more than this.
_MAX_RANGE = 8
# The k-th cosine's prior variance falls as this power of k, between a Brownian path's 2 and a
# cubic spline's 4.
_DECAY = 2.3
# Adjusters have a cosine for so many rows. Their whole numbers have an indicator for so many rows,
# and so many in all.
_ROWS_PER_COSINE, _ROWS_PER_LEVEL, _MOST_LEVELS = 20, 3, 500
# Periods in days, and the harmonics of each.
_CYCLES = {365.25: 6, 7.0: 3, 1.0: 4}


@saved("additive_basis")
@dataclass(frozen=True)
class Basis:
    """A table's features, in order of form and then of column.

    Attributes
    ----------
    form, column : ndarray of shape (n_features,)
    parameter : ndarray of shape (n_features,)
        A cosine's frequency, a label's code, a power, a level or threshold, or a harmonic's cycles
        per day (negative for a sine).
    variance : ndarray of shape (n_features,)
        The prior variance, relative to the group's.
    mean : ndarray of shape (n_features,)
    knots, ranks : ndarray
        Each column's quantiles and their ranks, between consecutive `offsets`.
    scale : ndarray of shape (n_columns,)
        The unit of each straight feature.
    """

    form: np.ndarray
    column: np.ndarray
    parameter: np.ndarray
    variance: np.ndarray
    mean: np.ndarray
    knots: np.ndarray
    ranks: np.ndarray
    offsets: np.ndarray
    scale: np.ndarray

    @classmethod
    def of(
        cls, values: np.ndarray, encoder: TableEncoder, weights: np.ndarray, without: Any = ()
    ) -> "Basis":
        """The basis for an encoded table, `without` some columns, whose rows have these weights."""
        chosen = np.setdiff1d(np.arange(values.shape[1]), without)
        if (basis := cls._of(values, encoder, weights, chosen, are_adjusters=False)) is None:
            raise ValueError(
                "No column of "
                + THE_X
                + (" but the adjusters" if len(without) else "")
                + " can predict anything: each is nearly constant, or text that "
                "differs in every row. Give a column of numbers, or of labels that repeat."
            )
        return basis

    @classmethod
    def of_adjusters(
        cls, values: np.ndarray, encoder: TableEncoder, weights: np.ndarray, chosen: np.ndarray
    ) -> "Basis | None":
        """The basis for the `chosen` columns as adjusters, if any of them varies."""
        return cls._of(values, encoder, weights, chosen, are_adjusters=True)

    @classmethod
    def _of(
        cls,
        values: np.ndarray,
        encoder: TableEncoder,
        weights: np.ndarray,
        chosen: np.ndarray,
        *,
        are_adjusters: bool,
    ) -> "Basis | None":
        """What happens in one row only gets no feature, which could only fit that row's noise."""
        columns = values.T[chosen]
        columns.sort(axis=1)
        varies = np.fmax.reduce(columns, axis=1) > columns[:, 0]
        n_numeric = int(np.sum(varies & ~np.isin(chosen, list(encoder.labels))))
        n_cosines = _cosines_for(n_numeric)
        if are_adjusters:
            n_cosines = min(n_cosines, len(values) // (_ROWS_PER_COSINE * max(n_numeric, 1)) + 1)
        levels: dict[int, np.ndarray] = {}
        features: dict[int, list[tuple[int, float, float]]] = defaultdict(list)
        knots, ranks, scale = [], [], np.ones(values.shape[1])
        n_knots = np.zeros(values.shape[1], int)
        for j, cells in zip(chosen.tolist(), columns, strict=True):
            present = cells[: np.searchsorted(cells, np.nan)]
            bounds = np.flatnonzero(np.concatenate([[True], present[1:] != present[:-1], [True]]))
            distinct, counts = present[bounds[:-1][: len(present)]], np.diff(bounds)
            if 1 < len(present) < len(cells) - 1:
                features[MISSING].append((j, 0, 1))
            if j in encoder.labels:
                labels = [(j, code, 1.0) for code in distinct if code != OTHER]
                features[LABEL if len(labels) > 2 else BINARY] += labels[len(labels) < 3 :]
                distinct = distinct[:0]
            elif len(distinct) > 2 or (len(distinct) == 2 and counts.min() > 1):
                features[STRAIGHT].append((j, 0, 1))
                # The range counts too, so that the prior shrinks what only a few rows vary in.
                reach = (distinct[-1] - distinct[0]) / (2 if len(distinct) == 2 else _MAX_RANGE)
                scale[j] = max(present.std(), reach)
            if len(distinct) > 2:
                frequencies = range(1, min(n_cosines + 1, len(distinct)))
                features[COSINE] += [(j, k, k**-_DECAY) for k in frequencies]
                if j in encoder.dates:
                    features[HARMONIC] += [(j, *harmonic) for harmonic in _harmonics(distinct)]
            if are_adjusters and len(distinct) > 3:
                features[POWER] += [(j, 2, 1), (j, 3, 0.3)]
                if not np.any(distinct % 1):
                    levels[j] = distinct
            found = _rank_knots(distinct, counts)
            n_knots[j] = len(found[0])
            knots.append(found[0])
            ranks.append(found[1])
        room = min(len(values) // _ROWS_PER_LEVEL, _MOST_LEVELS)
        for j in sorted(levels, key=lambda j: len(levels[j])):
            if (room := room - len(levels[j])) >= 0:
                features[LEVEL] = sorted([*features[LEVEL], *((j, code, 1) for code in levels[j])])
        rows = [(form, *feature) for form in sorted(features) for feature in features[form]]
        if not rows:
            return None
        form, column, parameter, variance = np.array(rows, dtype=float).T.copy()
        basis = cls(
            form.astype(np.int8),
            column.astype(np.int64),
            parameter,
            variance,
            np.zeros(len(rows)),
            np.concatenate(knots),
            np.concatenate(ranks),
            np.append(0, np.cumsum(n_knots)),
            scale,
        )
        return replace(basis, mean=basis._means(values, weights))

    @classmethod
    def straight(cls, values: np.ndarray, weights: np.ndarray) -> "Basis":
        """A line in each column of numbers that varies, which makes a linear multi-index model."""
        low, high = values.min(axis=0), values.max(axis=0)
        total = moments(values, weights, diagonal=True)
        deviations = column_scales(total, values.dtype, standardise=True)[0]
        columns, mean = np.flatnonzero(deviations), total.mean
        knots = np.column_stack([low, mean, high]).ravel()
        scale = np.maximum(deviations, (high - low) / _MAX_RANGE)
        zeros, offsets = np.zeros(len(columns)), np.arange(0, len(knots) + 1, 3)
        form = np.full(len(columns), STRAIGHT, np.int8)
        return cls(form, columns, zeros, zeros + 1, zeros, knots, 0 * knots, offsets, scale)

    def __call__(self, values: np.ndarray, dtype: Any = np.float64) -> np.ndarray:
        """The centred features of encoded rows, of shape (n_features, n_rows)."""
        if is_on_device(values):  # which only a straight basis meets
            return self._standardised(take(values, self.column, axis=1).T, self.column)
        features = np.empty((len(self.form), len(values)), dtype)

        def fill(rows: slice) -> None:
            part = self._raw(values[rows], dtype)
            part -= self.mean[:, None].astype(dtype)
            features[:, rows] = np.where(np.isnan(part), 0, part)

        list(thread_map(fill, self.chunks(len(values))))
        return features

    def take(self, features: np.ndarray) -> "Basis":
        """The basis of only these features, given in increasing order."""
        fields = ("form", "column", "parameter", "variance", "mean")
        return replace(self, **{name: getattr(self, name)[features] for name in fields})

    def chunks(self, n_rows: int, like: Any = None) -> list[slice]:
        """Chunks of rows, long enough to outweigh the cost of a call for each column."""
        return row_chunks(n_rows, len(self.form), min(4096, 2**23 // len(self.form) + 1), like)

    def knots_of(self, column: int) -> np.ndarray:
        return self.knots[self.offsets[column] : self.offsets[column + 1]]

    @cached_property
    def group_starts(self) -> np.ndarray:
        """The first feature of each group."""
        return np.flatnonzero(np.diff(self.column, prepend=-1) | np.diff(self.form, prepend=-1))

    @cached_property
    def group(self) -> np.ndarray:
        """The group of each feature."""
        return np.searchsorted(self.group_starts, np.arange(len(self.form)), "right") - 1

    @cached_property
    def kind(self) -> np.ndarray:
        """The kind of each group."""
        return KIND_OF_FORM[self.form[self.group_starts]]

    @property
    def is_straight(self) -> bool:
        return bool(self.form[-1] == STRAIGHT)

    @cached_property
    def n_columns_used(self) -> int:
        return len(np.unique(self.column))

    def _means(self, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        def sums(rows: slice) -> np.ndarray:
            part = self._raw(values[rows], np.float64 if values.size < 2**14 else np.float32)
            is_known = ~np.isnan(part)
            return np.array([np.where(is_known, part, 0) @ weights[rows], is_known @ weights[rows]])

        totals, counts = np.sum(list(thread_map(sums, self.chunks(len(values)))), axis=0)
        return totals / counts

    def _raw(self, values: np.ndarray, dtype: Any) -> np.ndarray:
        """Uncentred features, with NaN where a cell is missing or unknown."""
        features = np.empty((len(self.form), len(values)), dtype)
        for form in np.unique(self.form):
            rows = slice(*np.searchsorted(self.form, [form, form + 1]))
            columns, source = np.unique(self.column[rows], return_inverse=True)
            cells, parameter = values.T[columns], self.parameter[rows, None]
            if form == STRAIGHT:
                features[rows] = self._standardised(cells, columns)
            elif form == COSINE:
                angles = self._ranked(cells, columns).astype(dtype)[source]
                angles *= (np.pi * parameter).astype(dtype)
                np.multiply(np.cos(angles, out=angles), 2**0.5, out=features[rows])
            elif form == HARMONIC:
                turns = cells[source] * np.abs(parameter) - 0.25 * (parameter < 0)
                features[rows] = 2**0.5 * np.cos(2 * np.pi * turns)
            elif form in (BINARY, LABEL):
                known = np.where(cells >= 0, 2, np.nan).astype(dtype)
                features[rows] = (cells[source] == parameter) * known[source]
            elif form in (LEVEL, STEP):
                known = np.where(np.isnan(cells), np.nan, 2).astype(dtype)
                compare = np.equal if form == LEVEL else np.greater
                features[rows] = compare(cells[source], parameter) * known[source]
            elif form == POWER:
                ends = self.knots[
                    [self.offsets[columns, None], self.offsets[columns + 1, None] - 1]
                ]
                lines = self._standardised(np.clip(cells, *ends), columns)
                features[rows] = (lines[source] / 2) ** parameter
            else:
                features[rows] = 2 * np.isnan(cells)
        return features

    def _standardised(self, cells: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """A line extends half a range beyond the data, so that a wild cell has a bounded effect."""
        first, last = self.offsets[columns, None], self.offsets[columns + 1, None] - 1
        low, middle, high = self.knots[first], self.knots[(first + last) // 2], self.knots[last]
        terms = (1.5 * low - high / 2, 1.5 * high - low / 2, middle, self.scale[columns, None])
        low, high, middle, scale = (beside(term, cells) for term in terms)
        xp = namespace(cells)
        return (xp.minimum(xp.maximum(cells, low), high) - middle) / scale

    def _ranked(self, cells: np.ndarray, columns: np.ndarray) -> np.ndarray:
        spans = map(slice, self.offsets[columns], self.offsets[columns + 1])
        pairs = zip(cells, spans, strict=True)
        return np.array([np.interp(row, self.knots[span], self.ranks[span]) for row, span in pairs])


def _cosines_for(n_columns: int) -> int:
    if n_columns > VERY_WIDE:
        return 2
    return int(np.clip(_COSINE_BUDGET // max(n_columns, 1), _FEWEST_COSINES, _MOST_COSINES))


def _rank_knots(distinct: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Some of the distinct values, both ends among them, and their mid-ranks between 0 and 1.

    Ties weigh by their square root, or a heap of zeros would leave no room for the other values.
    """
    mass = np.sqrt(counts[: len(distinct)])
    ranks = (np.cumsum(mass) - mass / 2) / mass.sum()
    if len(distinct) <= _N_KNOTS:
        return distinct, ranks
    levels = np.arange(_N_KNOTS) * (ranks[-1] / (_N_KNOTS - 1)) - 1e-12
    kept = np.unique(np.searchsorted(ranks, levels))
    return distinct[kept], ranks[kept]


def _harmonics(days: np.ndarray) -> list[tuple[float, float]]:
    """The frequency and prior variance of each harmonic that these dates can show."""
    span, step = np.ptp(days), np.median(np.diff(days))
    return [
        (sign * k / period, k**-_DECAY)
        for period, count in _CYCLES.items()
        for k in range(1, count + 1)
        for sign in (1, -1)
        if span > 1.5 * period and step < period / (2 * k)
    ]
