"""The sign-flip score test, in which the residuals of each independent unit take a random sign."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lowfold.inference.effects.variances import covariance
from lowfold.inference.resampling import Units, resample
from lowfold.numerics.jobs import job_map
from lowfold.numerics.parallel import thread_map

# Blocks of independent units are independent too, and this many lose next to no power. With them
# a resample costs the same however many rows there are.
_MAX_BLOCKS = 256
_WORKSPACE = 2**21


@dataclass(frozen=True)
class SignFlips:
    """Random `signs` for `blocks` of rows, and the `tested` columns whose scores are flipped.

    With signs S the statistic is ‖Tᵀ S E‖² for tested columns T and residuals E. Residuals are
    orthogonal to the given columns, so all but the first, unflipped, statistic would be too small.
    `gains` undo that, as in the standardised score of De Santis, Goeman, Hemerik, Davenport and
    Finos: they are ‖T‖² over what is left of ‖S T‖² once the given columns are taken out. Those
    norms are weighted by the errors' covariance, which matters most for responses of many entries.
    """

    blocks: Units
    tested: np.ndarray
    signs: np.ndarray
    gains: np.ndarray
    n_jobs: int | None

    @classmethod
    def draw(
        cls,
        units: Units,
        given: np.ndarray,
        tested: np.ndarray,
        residuals: np.ndarray,
        n_resamples: int,
        random_state: Any,
        n_jobs: int | None = None,
    ) -> "SignFlips":
        blocks = Units(units.codes % _MAX_BLOCKS, min(units.count, _MAX_BLOCKS))
        drawn = resample(blocks.signs, n_resamples, random_state, n_jobs=1, width=blocks.count)
        signs = np.vstack([np.ones(blocks.count), drawn])
        flips = cls(blocks, tested, signs, np.ones(len(signs)), n_jobs)

        weigh = covariance(units, given, residuals)
        if (total := np.vdot(tested, weigh(tested))) == 0:
            return flips
        weighted = weigh(given)
        lost = flips._products(given, 2 * weighted - given @ (given.T @ weighted))
        return replace(flips, gains=total / np.maximum(total - lost, 1e-9 * total))

    def squares(self, residuals: np.ndarray) -> np.ndarray:
        """The statistic for each row of signs."""
        return self._products(residuals, residuals) * self.gains

    def column_squares(self, residuals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each column's statistic over its variance, and their largest for each row of signs."""

        def studentised(chunk: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            scores = self._scores(chunk)
            sizes = np.sqrt(np.sum(scores**2, axis=(0, 1)))
            scores = scores / np.where(sizes > 0, sizes, np.inf)
            flat, largest = scores.reshape(len(scores), -1), []
            for signs in np.array_split(self.signs, -(-len(self.signs) // 128)):
                sums = (signs @ flat).reshape(len(signs), *scores.shape[1:])
                largest.append(np.einsum("bkq,bkq->bq", sums, sums).max(axis=1))
            return np.sum(scores.sum(axis=0) ** 2, axis=0), np.concatenate(largest)

        parts = job_map(studentised, self._chunks(residuals), self.n_jobs, thread_map)
        observed, largest = zip(*parts, strict=True)
        return np.concatenate(observed), np.max(largest, axis=0) * self.gains

    def _products(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """The inner product of Tᵀ S a and Tᵀ S b for each row of signs, as a quadratic form."""
        tested, totals = self.tested, self.blocks.totals

        def share(chunks: tuple[np.ndarray, ...]) -> np.ndarray:
            scores = [self._scores(chunk).reshape(self.blocks.count, -1) for chunk in chunks]
            return scores[0] @ scores[-1].T

        if len(a) <= 2 * _MAX_BLOCKS:
            form = totals(totals((tested @ tested.T) * (a @ b.T)).T)
        else:
            tasks = list(zip(*map(self._chunks, [a] if b is a else [a, b]), strict=True))
            form = np.asarray(sum(job_map(share, tasks, self.n_jobs, thread_map)))
        return np.vecdot(self.signs @ form, self.signs)

    def _scores(self, table: np.ndarray) -> np.ndarray:
        """Each block's share of Tᵀ table, as blocks × tested columns × the table's columns."""
        members = np.split(np.argsort(self.blocks.codes), np.cumsum(self.blocks.sizes)[:-1])
        return np.stack([self.tested[rows].T @ table[rows] for rows in members])

    def _chunks(self, table: np.ndarray) -> list[np.ndarray]:
        """Views of a few columns each, so that a worker is sent only its own."""
        width = max(1, _WORKSPACE // (_MAX_BLOCKS * self.tested.shape[1]))
        return [table[:, start : start + width] for start in range(0, table.shape[1], width)]
