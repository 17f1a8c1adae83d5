"""Tell a table that was merely sorted from one whose columns rise with time.

Sorting a table by one column makes all that correlate with it drift, yet harms nothing.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtr

from lowfold.model_selection.sketch import LEVEL, Sketch, normal_scores

# A column with one value in more of the rows than this is too far from Gaussian to be tested.
_MOST_TIED = 0.9
# A column sorts the rows if at most this share of its changes go the other way, as typos make them.
_REVERSALS = 0.05
# Successive steps that differ by less than this share of their sum come from a formula.
_FORMULA_CONTRAST = 0.04


@dataclass(frozen=True)
class Listing:
    """What explains the order of some rows.

    The `keys` are the features, and y, by which they could have been sorted, and the `sections` are
    indicators of labels that come in one run. The `is_free` features are left to drift.
    """

    features: np.ndarray
    is_free: np.ndarray
    keys: np.ndarray
    sections: np.ndarray
    is_by_y: bool
    has_running_totals: bool

    @classmethod
    def of(cls, sketch: Sketch, rows: np.ndarray) -> "Listing":
        features, y = sketch.features(rows), sketch.targets[rows]
        totals = _accumulate(np.hstack([each[:, _is_monotone(each)] for each in (features, y)]))
        is_key = _is_monotone(features, _REVERSALS, np.floor)
        is_key[is_key] = ~_is_steady(features[:, is_key])
        is_by_y = bool(_is_monotone(y, _REVERSALS).all() and not _is_steady(y).any())
        keys = np.hstack([features[:, is_key], y]) if is_by_y else features[:, is_key]
        sections = features[:, np.count_nonzero(np.diff(features, axis=0), axis=0) == 2]
        is_free = ~is_key & ~is_mostly_tied(features)
        return cls(features, is_free, keys, sections, is_by_y, totals)


def beyond(values: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """The residuals of normal scores about a cubic in those of each key, or 0 if it fits them."""
    scores = normal_scores(keys)
    basis = np.column_stack([np.ones(len(values)), scores, scores**2, scores**3])
    left = values - basis @ np.linalg.lstsq(basis, values)[0]
    return left * (left.var(axis=0) > 1e-6)


def tied_runs(numbers: np.ndarray) -> np.ndarray:
    """Number the runs of rows that agree in every measurement that sorts the table.

    A column that steps evenly or by a formula may be a count of time, so is no such measurement.
    """
    # Sorting puts a column's gaps at one end.
    numbers = pd.DataFrame(numbers).ffill().bfill().fillna(0).to_numpy()
    is_new = np.zeros(len(numbers), bool)
    for column in numbers.T[_is_monotone(numbers)]:
        if _is_sample(column[:, None]):
            is_new[1:] |= np.diff(column) != 0
    return is_new.cumsum()


def within(values: np.ndarray, runs: np.ndarray) -> np.ndarray:
    """The residuals about the mean of each of the `tied_runs`."""
    sizes = np.bincount(runs)
    return values - (np.add.reduceat(values, sizes.cumsum() - sizes) / sizes[:, None])[runs]


def _is_sample(column: np.ndarray) -> bool:
    """Whether a rising or falling column has the uneven steps, or ties, of a sorted sample."""
    sizes = np.unique_counts(column).counts
    # A year that comes four times over, beside its quarters, is no sample.
    is_regular = np.median(sizes) > 1 and _tied_shares(sizes[:, None])[0] > 1 / 2
    is_formula = np.abs(_contrasts(column)).mean() <= _FORMULA_CONTRAST
    return not (is_regular or is_formula or _is_steady(column)[0])


def is_gridded(values: np.ndarray) -> np.ndarray:
    """Mark the columns that mostly take one step, as those of a designed grid do."""
    return _tied_shares(np.diff(values, axis=0).round(9)) >= 1 / 2


def is_mostly_tied(values: np.ndarray) -> np.ndarray:
    """Mark the columns that have one value in nearly all the rows."""
    return _tied_shares(values) > _MOST_TIED


def _is_monotone(values: np.ndarray, reversals: float = 0, whole: np.ufunc = np.ceil) -> np.ndarray:
    changes = np.diff(values, axis=0)
    rises, falls = (changes > 0).sum(axis=0), (changes < 0).sum(axis=0)
    return np.minimum(rises, falls) <= whole(reversals * (rises + falls))


def _is_steady(values: np.ndarray) -> np.ndarray:
    """Mark the rising or falling columns whose steps are random, yet too even for a sorted sample.

    A sample's spacings are locally exponential (Pyke, 1965), so their contrasts are uniform.
    """
    contrasts = np.abs(_contrasts(values))
    mean = contrasts.sum(axis=0) / max(len(contrasts), 1)
    is_even = ndtr((mean - 1 / 2) * np.sqrt(12 * len(contrasts))) < LEVEL
    return is_even & (mean > _FORMULA_CONTRAST) & ~is_gridded(values)


def _accumulate(monotone: np.ndarray) -> bool:
    """Whether two of these columns take unrelated steps, as running totals do."""
    contrasts = _contrasts(monotone[:, ~is_gridded(monotone)])
    contrasts = contrasts[:, np.abs(contrasts).sum(axis=0) > _FORMULA_CONTRAST * len(contrasts)]
    scores = normal_scores(contrasts)
    return bool((np.abs(scores.T @ scores) < len(scores) / 2).any() and scores.shape[1] > 1)


def _contrasts(values: np.ndarray) -> np.ndarray:
    """(a − b) / (a + b) for each pair of successive steps, which is 1 if both are 0."""
    steps = np.abs(np.diff(values, axis=0))
    first, second = steps[:-1:2], steps[1::2]
    return np.divide(first - second, first + second, np.ones(first.shape), where=first + second > 0)


def _tied_shares(values: np.ndarray) -> np.ndarray:
    """The share of the rows that have each column's commonest value."""
    return np.array([np.bincount(pd.factorize(each)[0]).max() / len(each) for each in values.T])
