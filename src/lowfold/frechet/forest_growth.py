"""Grow trees on subsamples of the groups, and measure their out-of-bag error."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.tree import DecisionTreeRegressor

from lowfold.frechet.forest_sample import ForestSample
from lowfold.frechet.forest_trees import Trees
from lowfold.numerics.iteration import progress
from lowfold.numerics.parallel import thread_map

_BAG_SHARE = 2 / 3
_PILOT_TREES, _PILOT_ROWS = 24, 5000
# Random thresholds suit smooth effects, the best ones sharp effects, and few columns weak ones.
_KINDS = [(1.0, "random"), (1.0, "best"), (1 / 3, "random")]
# Each tree's out-of-bag predictions wait in memory until its batch is done.
_BATCH_TREES = 16


@dataclass(frozen=True)
class Settings:
    min_samples_split: int
    max_features: float
    splitter: str


@dataclass(frozen=True)
class Forest:
    """Trees, with the mean squared out-of-bag error and its rise on permuting each predictor."""

    trees: Trees
    error: float
    losses: np.ndarray


@dataclass(frozen=True)
class Grower:
    """Grows the trees of one sample. `sources` gives the predictor that each column encodes."""

    sample: ForestSample
    sources: np.ndarray

    def forest(self, settings: Settings, seeds: np.ndarray) -> Forest:
        """One tree for each seed."""
        sample, trees = self.sample, []
        totals, counts = np.zeros_like(sample.table), np.zeros(len(sample.table))
        losses = np.zeros(self.sources.max() + 1)

        def out_of_bag(seed: int) -> tuple[Trees, np.ndarray, np.ndarray, np.ndarray]:
            tree, held, leaves = self._tree(settings, seed)
            predicted = (tree.membership() @ sample.table)[leaves]
            return tree, held, predicted, self._permutation_losses(tree, held, leaves, seed)

        with progress("Growing trees") as tick:
            for first in range(0, len(seeds), _BATCH_TREES):
                batch = seeds[first : first + _BATCH_TREES].tolist()
                for tree, held, predicted, rises in thread_map(out_of_bag, batch):
                    trees.append(tree)
                    totals[held] += predicted
                    counts[held] += 1
                    losses += rises
                    tick()
        residuals = totals / np.maximum(counts, 1)[:, None] - sample.table
        error = np.average(np.vecdot(residuals, residuals), weights=sample.weights * (counts > 0))
        return Forest(Trees.joined(trees), float(error), losses / (counts @ sample.weights))

    def best_settings(
        self, size: int | None, share: float | None, splitter: str | None, rng: np.random.Generator
    ) -> Settings:
        """Choose whichever of the three are None, by the out-of-bag errors of small forests."""
        (n_rows, n_columns), seeds = self.sample.X.shape, rng.integers(2**31, size=_PILOT_TREES)
        sizes = [size] if size else [2**k for k in range(1, max(n_rows.bit_length(), 2))]
        kinds = sorted(
            {(share or (each if n_columns > 2 else 1.0), splitter or way) for each, way in _KINDS}
        )
        if len(sizes) == len(kinds) == 1:
            return Settings(sizes[0], *kinds[0])
        errors = [self._limiting_errors(Settings(sizes[0], *kind), sizes, seeds) for kind in kinds]
        best_kind, best_size = divmod(int(np.argmin(errors)), len(sizes))
        return Settings(sizes[best_size], *kinds[best_kind])

    def _limiting_errors(self, deep: Settings, sizes: list[int], seeds: np.ndarray) -> np.ndarray:
        """For each size, the out-of-bag error in the limit of infinitely many trees.

        It is the product of two half-forests' residuals, in which their independent Monte Carlo
        errors drop out; a small forest's plain error would favour shallow trees. The same deep
        trees, pruned, serve for every size.
        """
        step = -(-len(self._targets) // _PILOT_ROWS)
        ranks, targets = self.sample.ranks[::step], self._targets[::step]

        def out_of_bag(seed: int) -> tuple[np.ndarray, np.ndarray]:
            model, in_bag = self._fitted(deep, seed)
            held = ~in_bag[::step]
            leaves = model.apply(ranks, check_input=False)[held]
            return held, model.tree_.value[_pruned(model.tree_, leaves, sizes), :, 0]

        totals, counts = np.zeros((2, len(sizes), *targets.shape)), np.zeros((2, len(targets)))
        with progress("Choosing the trees' depth") as tick:
            for i, (held, predicted) in enumerate(thread_map(out_of_bag, seeds.tolist())):
                totals[i % 2][:, held] += predicted - targets[held]
                counts[i % 2, held] += 1
                tick()
        weights = self.sample.weights[::step] / np.maximum(counts.prod(axis=0), 1)
        return np.vecdot(*totals) @ weights

    @cached_property
    def _targets(self) -> np.ndarray:
        """The leading coordinates in whole numbers, of a typical size that is always the same.

        Neither the responses' units nor their last bits then decide between equally good splits.
        """
        sizes = np.abs(self.sample.leading).max(axis=1)
        typical = np.median(sizes[sizes > 1e-12 * sizes.max()]) if sizes.any() else 1
        return np.round(self.sample.leading / typical * 2**14)

    def _fitted(self, settings: Settings, seed: int) -> tuple[DecisionTreeRegressor, np.ndarray]:
        """One of scikit-learn's trees, and a mask of the rows in its bag."""
        sample, n_groups = self.sample, self.sample.groups.max() + 1
        order = np.random.default_rng(seed).permutation(n_groups)
        in_bag = order[sample.groups] < round(_BAG_SHARE * n_groups)
        model = DecisionTreeRegressor(**vars(settings), random_state=seed)
        with config_context(skip_parameter_validation=True):
            model.fit(sample.ranks, self._targets, sample.weights * in_bag, check_input=False)
        return model, in_bag

    def _tree(self, settings: Settings, seed: int) -> tuple[Trees, np.ndarray, np.ndarray]:
        """A tree as arrays, the rows that it left out, and their leaves."""
        sample, (model, in_bag) = self.sample, self._fitted(settings, seed)
        nodes, leaves = model.tree_, model.apply(sample.ranks, check_input=False)
        splits, thresholds = nodes.feature >= 0, np.zeros(nodes.node_count)
        thresholds[splits] = sample.thresholds(nodes.feature[splits], nodes.threshold[splits])
        members = np.flatnonzero(in_bag)[np.argsort(leaves[in_bag], kind="stable")]
        member_leaves, weights = leaves[members], sample.weights[members]
        tree = Trees(
            np.zeros(1, int),
            nodes.feature.astype(np.int32),
            thresholds,
            np.column_stack([nodes.children_left, nodes.children_right]).astype(np.int32),
            np.searchsorted(member_leaves, np.arange(nodes.node_count + 1)).astype(np.int32),
            members.astype(np.int32),
            weights / np.bincount(member_leaves, weights)[member_leaves],
            len(in_bag),
        )
        return tree, np.flatnonzero(~in_bag), leaves[~in_bag]

    def _permutation_losses(
        self, tree: Trees, held: np.ndarray, leaves: np.ndarray, seed: int
    ) -> np.ndarray:
        from lowfold.frechet.forest_walks import add_permutation_losses

        sample, losses = self.sample, np.zeros(self.sources.max() + 1)
        donors = np.random.default_rng([seed, 1]).permutation(held)
        add_permutation_losses(
            sample.X,
            sample.leading,
            sample.weights,
            held,
            donors,
            leaves,
            tree.membership() @ sample.leading,
            self.sources,
            tree.columns,
            tree.thresholds,
            tree.children,
            losses,
        )
        return losses


def _pruned(nodes: Any, leaves: np.ndarray, sizes: list[int]) -> np.ndarray:
    """For each increasing size, where paths to `leaves` end if smaller nodes are not split."""
    parents, splits = np.zeros(nodes.node_count, int), np.flatnonzero(nodes.feature >= 0)
    parents[nodes.children_left[splits]] = parents[nodes.children_right[splits]] = splits
    parent_sizes, ends = nodes.n_node_samples[parents], [leaves]
    for size in sizes:
        ends.append(ends[-1].copy())
        while (rising := (parent_sizes[ends[-1]] < size) & (ends[-1] > 0)).any():
            ends[-1][rising] = parents[ends[-1][rising]]
    return np.array(ends[1:])
