"""Sums of squared scores, when the residuals of each independent unit take a random sign."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from lowfold.inference.resampling import Units, resample
from lowfold.numerics.parallel import thread_map

# Blocks of independent units are independent too, and this many lose next to no power. With them
# a resample costs the same however many rows there are.
_MAX_BLOCKS = 256
_WORKSPACE = 2**21


@dataclass(frozen=True)
class Flips:
    """Random `signs` for `blocks` of rows, and the `tested` columns that the residuals meet.

    With signs S the statistic is ‖Tᵀ S E‖² for tested columns T and residuals E. Residuals are
    orthogonal to the given columns, so all but the first, unflipped, statistic would be too small.
    `gains` undo that, as in the standardised score of De Santis, Goeman, Hemerik, Davenport and
    Finos: they are ‖T‖² over what is left of ‖S T‖² once the given columns are taken out.
    """

    blocks: Units
    tested: np.ndarray
    signs: np.ndarray
    gains: np.ndarray

    @classmethod
    def draw(
        cls,
        units: Units,
        given: np.ndarray,
        tested: np.ndarray,
        n_resamples: int,
        random_state: Any,
    ) -> "Flips":
        blocks = Units(units.codes % _MAX_BLOCKS, min(units.count, _MAX_BLOCKS))
        drawn = resample(blocks.signs, n_resamples, random_state, n_jobs=1)
        signs = np.vstack([np.ones(blocks.count), drawn])
        total = np.vdot(tested, tested)
        lost = cls(blocks, tested, signs, np.ones(len(signs))).squares(given)
        return cls(blocks, tested, signs, total / np.maximum(total - lost, 1e-9 * total))

    def squares(self, residuals: np.ndarray) -> np.ndarray:
        """The statistic for each row of signs, as a quadratic form in them."""
        tested, totals = self.tested, self.blocks.totals

        def inner_products(scores: np.ndarray) -> np.ndarray:
            flat = scores.reshape(len(scores), -1)
            return flat @ flat.T

        if len(residuals) <= 2 * _MAX_BLOCKS:
            form = totals(totals((tested @ tested.T) * (residuals @ residuals.T)).T)
        else:
            form = np.asarray(sum(self._map_scores(inner_products, residuals)))
        return np.vecdot(self.signs @ form, self.signs) * self.gains

    def column_squares(self, residuals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each column's statistic over its variance, and their largest for each row of signs."""

        def studentised(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            sizes = np.sqrt(np.sum(scores**2, axis=(0, 1)))
            scores = scores / np.where(sizes > 0, sizes, np.inf)
            flat, largest = scores.reshape(len(scores), -1), []
            for signs in np.array_split(self.signs, -(-len(self.signs) // 128)):
                sums = (signs @ flat).reshape(len(signs), *scores.shape[1:])
                largest.append(np.einsum("bkq,bkq->bq", sums, sums).max(axis=1))
            return np.sum(scores.sum(axis=0) ** 2, axis=0), np.concatenate(largest)

        observed, largest = zip(*self._map_scores(studentised, residuals), strict=True)
        return np.concatenate(observed), np.max(largest, axis=0) * self.gains

    def _map_scores(self, function: Callable[[np.ndarray], Any], table: np.ndarray) -> Iterator:
        """Apply `function` to the blocks' Tᵀ E (blocks × tested × columns), in chunks."""
        members = np.split(np.argsort(self.blocks.codes), np.cumsum(self.blocks.sizes)[:-1])
        width = max(1, _WORKSPACE // (max(self.blocks.count, 128) * self.tested.shape[1]))

        def apply(start: int) -> Any:
            chunk = table[:, start : start + width]
            return function(np.stack([self.tested[rows].T @ chunk[rows] for rows in members]))

        return thread_map(apply, range(0, table.shape[1], width))


def decorrelator(units: Units, residuals: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """A map of tables that undoes the correlation which a random effect for each unit causes.

    It takes from each row a share of its unit's mean, as generalised least squares does. Units stay
    independent, so a poor guess at the correlation costs a test power but not its validity.
    """
    n, sizes = len(residuals), units.sizes
    squares = np.sum(units.totals(residuals) ** 2, axis=1) / sizes
    within = (np.vdot(residuals, residuals) - squares.sum()) / (n - units.count)
    between = np.mean((squares - within) / sizes)
    # Rows that merely repeat must leave something of their unit's mean.
    ratio = between / max(within, 1e-3 * between) if between > 0 else 0.0
    shares = ((1 - (1 + sizes * ratio) ** -0.5) / sizes)[:, None]
    return lambda table: table - (shares * units.totals(table))[units.codes]
