"""Random splits of a study into two halves, each of which holds every class and task."""

from dataclasses import dataclass

import numpy as np

from lowfold.inference.resampling import Units
from lowfold.numerics.moments import Moments, moments

# Rows that both halves hold hide their share of the variance, so only a few may be.
_MAX_SHARED = 0.1


@dataclass(frozen=True)
class Halves:
    """Stratified half-sampling of whole units.

    Attributes
    ----------
    codes : ndarray of shape (n_rows,)
        Each row's unit.
    strata : ndarray of shape (n_units,)
    holders : list of ndarray
        For each class and each task, the units in which it occurs.
    """

    codes: np.ndarray
    strata: np.ndarray
    holders: list[np.ndarray]

    @classmethod
    def of(cls, units: Units, labellings: list[np.ndarray]) -> "Halves":
        """For `labellings` that number each row's class or task from 0."""
        cells, holders = np.zeros(len(units.codes), int), []
        for labels in labellings:
            cells = np.unique(cells * (labels.max() + 1) + labels, return_inverse=True)[1]
            holders += [np.unique(units.codes[labels == k]) for k in range(labels.max() + 1)]
        singletons = [held[0] for held in holders if len(held) == 1]
        if (share := np.isin(units.codes, singletons).mean()) > _MAX_SHARED:
            raise ValueError(
                f"{len(singletons)} of the classes or tasks occur in one group or row alone, and "
                f"those make up {share:.0%} of the rows, so they cannot be split. Merge or drop "
                "them, or give groups that are smaller than a class or task."
            )
        # A group in several cells joins the rarest one's stratum, which a half most easily lacks.
        rarity = np.argsort(np.argsort(np.bincount(cells), kind="stable"))
        strata = np.full(units.count, len(rarity))
        np.minimum.at(strata, units.codes, rarity[cells])
        return cls(units.codes, np.unique(strata, return_inverse=True)[1], holders)

    @property
    def degrees_of_freedom(self) -> int:
        # A unit that is alone in its stratum still falls on either side.
        return int(np.maximum(np.bincount(self.strata) - 1, 1).sum())

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        """Two masks of rows. They overlap only where a class or task would else be missing."""
        order = rng.permutation(len(self.strata))
        order = order[np.argsort(self.strata[order], kind="stable")]
        flips = rng.integers(2, size=self.strata.max() + 1)
        sides = np.empty(len(order), int)
        sides[order] = (np.arange(len(order)) + flips[self.strata[order]]) % 2
        masks = np.stack([sides == 0, sides == 1])
        for mask in masks:
            for held in self.holders:
                if not mask[held].any():
                    mask[rng.choice(held)] = True
        return masks[:, self.codes]


@dataclass(frozen=True)
class Blocks:
    """The moments of random blocks of whole units, from which a half's follow without its rows."""

    sizes: np.ndarray
    means: np.ndarray
    scatters: np.ndarray

    @classmethod
    def of(cls, X: np.ndarray, units: Units, count: int, rng: np.random.Generator) -> "Blocks":
        blocks = (rng.permutation(units.count) % count)[units.codes]
        sizes = np.bincount(blocks)
        parts = [moments(X[rows]) for rows in np.split(np.argsort(blocks), sizes.cumsum()[:-1])]
        means, scatters = [part.mean for part in parts], [part.scatter for part in parts]
        return cls(sizes.astype(float), np.array(means), np.array(scatters))

    @property
    def degrees_of_freedom(self) -> int:
        return len(self.sizes) - 1

    def draw(self, rng: np.random.Generator) -> list[Moments]:
        """The moments of two halves."""
        first = rng.permutation(len(self.sizes)) % 2 == 0
        masks, halves = np.stack([first, ~first]), []
        for mask, within in zip(masks, np.tensordot(masks, self.scatters, 1), strict=True):
            between = Moments.of(self.means[mask], self.sizes[mask])
            halves.append(Moments(between.weight, between.mean, between.scatter + within))
        return halves
