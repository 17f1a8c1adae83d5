"""Grow trees on subsamples of the groups, and judge them on the rows that they left out."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from sklearn import config_context
from sklearn.tree import ExtraTreeRegressor

from lowfold.frechet.forest_sample import Sample
from lowfold.frechet.forest_trees import Trees
from lowfold.numerics.iteration import progress
from lowfold.numerics.parallel import thread_map

_BAG_SHARE = 2 / 3
_PILOT_TREES = 24
# Each tree's out-of-bag predictions wait in memory until its batch is done.
_BATCH_TREES = 16


@dataclass(frozen=True)
class Settings:
    min_samples_split: int
    max_features: float


@dataclass(frozen=True)
class Forest:
    """Trees, with the mean squared out-of-bag error and its rise on permuting each predictor."""

    trees: Trees
    error: float
    losses: np.ndarray


@dataclass(frozen=True)
class Grower:
    """Grows the trees of one sample. `owners` gives the predictor that each column encodes."""

    sample: Sample
    owners: np.ndarray

    def forest(self, settings: Settings, seeds: np.ndarray) -> Forest:
        """One tree for each seed."""
        sample, trees = self.sample, []
        totals, counts = np.zeros_like(sample.table), np.zeros(len(sample.table))
        losses = np.zeros(self.owners.max() + 1)

        def judged(seed: int) -> tuple[Trees, np.ndarray, np.ndarray, np.ndarray]:
            tree, held, leaves = self._tree(settings, seed)
            predicted = (tree.membership() @ sample.table)[leaves]
            return tree, held, predicted, self._losses(tree, held, leaves, seed)

        with progress("Growing trees") as tick:
            for first in range(0, len(seeds), _BATCH_TREES):
                batch = seeds[first : first + _BATCH_TREES].tolist()
                for tree, held, predicted, rises in thread_map(judged, batch):
                    trees.append(tree)
                    totals[held] += predicted
                    counts[held] += 1
                    losses += rises
                    tick()
        residuals = totals / np.maximum(counts, 1)[:, None] - sample.table
        error = np.average(np.vecdot(residuals, residuals), weights=sample.weights * (counts > 0))
        return Forest(Trees.joined(trees), float(error), losses / (counts @ sample.weights))

    def best_settings(
        self, size: int | None, share: float | None, rng: np.random.Generator
    ) -> Settings:
        """Choose whichever of the two is None, by the out-of-bag errors of small forests."""
        errors: dict[Settings, float] = {}
        seeds = rng.integers(2**31, size=_PILOT_TREES)

        def error(settings: Settings) -> float:
            if settings not in errors:
                errors[settings] = self._limiting_error(settings, seeds)
            return errors[settings]

        n_rows, n_columns = self.sample.X.shape
        best = Settings(size or max(2, int(n_rows**0.5)), share or 1.0)
        for factor in () if size else (0.4, 2.5):
            while 2 <= (rival_size := round(best.min_samples_split * factor)) <= n_rows / 2:
                if error(rival := Settings(rival_size, best.max_features)) >= error(best):
                    break
                best = rival
        if share is None and n_columns > 2:
            # Trees that see fewer columns can afford to be deeper.
            sizes = (
                [size] if size else [best.min_samples_split, max(2, best.min_samples_split // 2)]
            )
            best = min([best, *(Settings(each, 1 / 3) for each in sizes)], key=error)
        return best

    def _limiting_error(self, settings: Settings, seeds: np.ndarray) -> float:
        """The out-of-bag error of endless trees, as the product of two half-forests' residuals.

        The halves' Monte Carlo errors are independent, and drop out. The plain error of a small
        forest would favour shallow trees.
        """
        table = self.sample.leading
        totals, counts = np.zeros((2, *table.shape)), np.zeros((2, len(table)))
        grown = thread_map(lambda seed: self._tree(settings, seed), seeds.tolist())
        with progress("Choosing the trees' depth") as tick:
            for i, (tree, held, leaves) in enumerate(grown):
                totals[i % 2, held] += (tree.membership() @ table)[leaves] - table[held]
                counts[i % 2, held] += 1
                tick()
        return self.sample.weights @ (np.vecdot(*totals) / np.maximum(counts.prod(axis=0), 1))

    @cached_property
    def _targets(self) -> np.ndarray:
        """scikit-learn stops at a fixed small impurity, so the responses' units are removed."""
        sizes = np.abs(self.sample.leading).max(axis=1)
        return self.sample.leading / (np.median(sizes[sizes > 0]) if sizes.any() else 1)

    def _tree(self, settings: Settings, seed: int) -> tuple[Trees, np.ndarray, np.ndarray]:
        """A tree, the rows that it left out, and their leaves."""
        sample, n_groups = self.sample, self.sample.groups.max() + 1
        lots = np.random.default_rng(seed).permutation(n_groups)
        in_bag = lots[sample.groups] < round(_BAG_SHARE * n_groups)
        model = ExtraTreeRegressor(**vars(settings), random_state=seed)
        with config_context(skip_parameter_validation=True):
            model.fit(sample.ranks, self._targets, sample.weights * in_bag, check_input=False)
        nodes, leaves = model.tree_, model.apply(sample.ranks, check_input=False)
        splits, thresholds = nodes.feature >= 0, np.zeros(nodes.node_count)
        thresholds[splits] = sample.thresholds(nodes.feature[splits], nodes.threshold[splits])
        members = np.flatnonzero(in_bag)[np.argsort(leaves[in_bag], kind="stable")]
        homes, weights = leaves[members], sample.weights[members]
        tree = Trees(
            np.zeros(1, int),
            nodes.feature.astype(np.int32),
            thresholds,
            np.column_stack([nodes.children_left, nodes.children_right]).astype(np.int32),
            np.searchsorted(homes, np.arange(nodes.node_count + 1)).astype(np.int32),
            members.astype(np.int32),
            weights / np.bincount(homes, weights)[homes],
            len(in_bag),
        )
        return tree, np.flatnonzero(~in_bag), leaves[~in_bag]

    def _losses(self, tree: Trees, held: np.ndarray, leaves: np.ndarray, seed: int) -> np.ndarray:
        from lowfold.frechet.forest_walks import add_permutation_losses

        sample, losses = self.sample, np.zeros(self.owners.max() + 1)
        donors = np.random.default_rng([seed, 1]).permutation(held)
        add_permutation_losses(
            sample.X,
            sample.leading,
            sample.weights,
            held,
            donors,
            leaves,
            tree.membership() @ sample.leading,
            self.owners,
            tree.columns,
            tree.thresholds,
            tree.children,
            losses,
        )
        return losses
