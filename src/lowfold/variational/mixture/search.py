"""Choose the clusters and their shared prior by the ELBO, on a sample of the rows.

Ascent alone empties a spare component very slowly and never divides one. So the components of
k-means are merged one pair at a time, and the best of that path is split while the ELBO rises.
Where clusters are long and lie side by side, k-means cuts across them all. So it is run again with
distances measured by the covariance within the clusters found so far.
"""

from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.special import entr
from sklearn.cluster import kmeans_plusplus

from lowfold.numerics.iteration import iterate
from lowfold.numerics.neighbours import squared_distances
from lowfold.variational.engine import Variable, Wishart
from lowfold.variational.engine.family import inverse
from lowfold.variational.mixture.factor import (
    MixtureLikelihood,
    assign,
    evidence_for,
    log_joint,
    monomials,
)
from lowfold.variational.mixture.normal_wishart import NormalWishart
from lowfold.variational.mixture.weights import WeightPrior, along

_MAX_ROWS = 10_000
_MAX_SWEEPS = 25
_LLOYD_STEPS = 5
_MAX_DF_PER_DIMENSION = 5

# Clusters less than this many times as long as wide are round to k-means, which need not run again.
_ROUND = 2

# No cluster has less than this fraction of the rows' mean square, or it would lose all digits.
_LEAST_VARIANCE = 1e-12

# A flat cluster keeps this fraction of the usual variance, or rounding would swamp the ELBO.
_LEAST_THICKNESS = 1e-6

# The most rows that the prior of a mean is worth, as in Fraley and Raftery. Estimated freely, it
# makes a new cluster so cheap that every outlier gets one.
_MAX_STRENGTH = 0.01


@dataclass(frozen=True)
class Clustering:
    """The responsibilities in `shares`, the prior that they suggest, and the ELBO."""

    shares: np.ndarray
    prior: NormalWishart
    elbo: float = -np.inf


class Search:
    """Moves among clusterings of whitened rows `Z`, whose columns had these `deviations`.

    If the rows marked in `is_outlier` are too few to show clusters of their own, they stay out of
    the search, and are then clustered apart. They would inflate the prior covariance of all.
    """

    def __init__(
        self,
        Z: np.ndarray,
        is_outlier: np.ndarray,
        deviations: np.ndarray,
        jitter: np.ndarray,
        weights: WeightPrior,
        prune: bool,
        rng: np.random.Generator,
    ) -> None:
        self.Z, self.weights, self.prune = Z, weights, prune
        are_few = is_outlier.sum() <= min(max(Z.shape[1] + 1, 10), len(Z) / 10)
        self.outliers = Z[is_outlier & are_few & prune & (weights.n_components > 1)]
        sample = _sample(Z[~is_outlier] if len(self.outliers) else Z, rng)
        self.points, (self.n, self.d) = sample * deviations, sample.shape
        self.most = weights.n_components - (len(self.outliers) > 0)
        if prune:  # with a cluster for every row, the estimated covariance would be zero
            self.most = min(self.most, max((self.n - self.d) // 3, 1))
        self.labels, centres = _k_means(self.points, self.most, rng)
        jitter = jitter + _LEAST_VARIANCE * np.diag(np.vecdot(Z.T, Z.T)) / len(Z)
        if self.most > 1:
            residuals = sample - centres[self.labels] / deviations
            jitter = jitter + _LEAST_THICKNESS * residuals.T @ residuals / self.n
        self.jitter, self.features = jitter, monomials(sample, jitter)
        self.sample, self.deviations, self.rng = sample, deviations, rng

    def factor(self) -> MixtureLikelihood:
        """The likelihood of all the rows, over variables that start at the best clustering."""
        found = self._best()
        sums = found.shares @ self.features.T * ((len(self.Z) - len(self.outliers)) / self.n)
        if len(self.outliers):
            members = _outlier_clusters(self.outliers, self.weights.n_components - len(sums))
            sums = np.vstack([sums, members @ monomials(self.outliers, self.jitter).T])
        sums = sums[np.argsort(-sums[:, 0])]
        prior, paths = self.weights.on(len(sums))
        weights = Variable("weights", prior, prior.moved((np.tensordot(sums[:, 0], paths, 1),), 1))
        loose = self._with_capped_df(found.prior)
        components = Variable("components", loose, self._posterior(loose, sums))
        return MixtureLikelihood(self.Z, weights, components, paths, self.jitter)

    def _best(self) -> Clustering:
        """The best clustering found. Without `prune`, that which k-means leads to."""
        start = self._from_labels(self.labels)
        if not self.prune:
            return start
        best = self._after_splits(self._after_merges(start))
        root = best.prior.precision.root
        if np.linalg.cond(root / self.deviations[:, None]) < _ROUND:
            return best
        sphered = self.sample @ root
        start = self._from_labels(_k_means(sphered, self.most, self.rng)[0])
        candidate = self._after_merges(start, fewest=len(best.shares))
        return self._after_splits(candidate) if candidate.elbo > best.elbo + 1 else best

    def _from_labels(self, labels: np.ndarray) -> Clustering:
        vague = NormalWishart(np.zeros(self.d), _MAX_STRENGTH, Wishart(self.d + 2, np.eye(self.d)))
        return self._ascend(np.eye(self.most)[labels].T, vague)

    def _after_merges(self, current: Clustering, fewest: int = 1) -> Clustering:
        """The best clustering on the way down to `fewest` clusters, and beyond while that pays."""
        best = current
        while len(current.shares) > (1 if current is best else fewest):
            current = self._ascend(self._merged(current), current.prior)
            best = max(current, best, key=lambda clustering: clustering.elbo)
        return best

    def _after_splits(self, best: Clustering) -> Clustering:
        """Split one cluster after another, for as long as that raises the ELBO."""
        k = 0
        for _ in range(3 * self.most):
            if not k < len(best.shares) < self.most:
                break
            trial = self._ascend(self._split(best.shares, k), best.prior)
            if trial.elbo > best.elbo + 1:
                best = trial
            else:
                k += 1
        return best

    def _posterior(self, prior: NormalWishart, sums: np.ndarray) -> NormalWishart:
        """The components that follow from these sums of monomials."""
        return prior.moved(evidence_for(sums, self.d), 1)

    def _with_capped_df(self, prior: NormalWishart) -> NormalWishart:
        """Cap the prior's weight: it came from these rows, and would narrow their intervals."""
        df = np.minimum(prior.precision.df, _MAX_DF_PER_DIMENSION * self.d)
        return replace(prior, precision=Wishart(df, prior.precision.mean / df))

    def _ascend(self, shares: np.ndarray, prior: NormalWishart) -> Clustering:
        """Alternate among the prior, the components and the rows, keeping the largest first."""

        def sweep(state: Clustering) -> tuple[Clustering, float]:
            sums = state.shares @ self.features.T
            sums = sums[np.argsort(-sums[:, 0])]
            sums = sums[sums[:, 0] > 0.5] if self.prune else sums
            prior = self._better_prior(state.prior, sums)
            weight_prior, paths = self.weights.on(len(sums))
            weights = weight_prior.moved((np.tensordot(sums[:, 0], paths, 1),), 1)
            components = self._posterior(prior, sums)
            coefficients = log_joint(along(paths, weights.mean_log), components)
            elbo, shares = assign(coefficients @ self.features)
            elbo -= weights.kl(weight_prior).sum() + components.kl(prior).sum()
            return Clustering(shares, prior, elbo), abs(elbo - state.elbo)

        tol = max(0.05, 1e-4 * self.n)
        return iterate(sweep, Clustering(shares, prior), tol=tol, max_iter=_MAX_SWEEPS).state

    def _better_prior(self, prior: NormalWishart, sums: np.ndarray) -> NormalWishart:
        """One step of empirical Bayes, for the clusters' typical covariance and how they vary.

        Many degrees of freedom tie the covariances together, and few leave them free.
        """
        components = self._posterior(prior, sums)
        _, precisions, _, squares = components.statistics
        strength = min(_MAX_STRENGTH, self.d / squares.mean())
        _, halved_squares, totals, _ = evidence_for(sums, self.d)
        between = totals.T @ (totals / (sums[:, :1] + strength))
        pooled = inverse("The pooled scatter", -2 * halved_squares.sum(axis=0) - between) * self.n
        excess = (prior.precision.df - self.d - 1) * np.array([1 / 3, 1, 3])
        df = np.tile(self.d + 1 + np.clip(excess, 1, self.n), 2)
        scale = np.repeat([precisions.mean(axis=0), pooled], 3, axis=0) / df[:, None, None]
        candidates = NormalWishart(prior.mean, strength, Wishart(df, scale))
        evidence = self._posterior(candidates, sums[:, None]).log_normaliser()
        best = np.argmax(evidence.mean(axis=0) - candidates.log_normaliser())
        return NormalWishart(prior.mean, strength, Wishart(df[best], scale[best]))

    def _merged(self, clustering: Clustering) -> np.ndarray:
        """The shares after the merge that lowers the ELBO least."""
        shares, sums = clustering.shares, clustering.shares @ self.features.T

        def partial_elbo(sums: np.ndarray, entropies: list[float]) -> np.ndarray:
            evidence = self._posterior(clustering.prior, sums).log_normaliser()
            return evidence - entr(sums[:, 0]) + entropies

        own = partial_elbo(sums, [entr(share).sum() for share in shares])
        i, j = np.array(list(combinations(range(len(shares)), 2))).T
        joint = [entr(shares[a] + shares[b]).sum() for a, b in zip(i, j, strict=True)]
        best = np.argmax(partial_elbo(sums[i] + sums[j], joint) - own[i] - own[j])
        pair = [i[best], j[best]]
        return np.vstack([np.delete(shares, pair, axis=0), shares[pair].sum(axis=0)])

    def _split(self, shares: np.ndarray, k: int) -> np.ndarray:
        """The shares once component `k` is cut across its longest axis."""
        centred = self.points - shares[k] @ self.points / shares[k].sum()
        axis = np.linalg.eigh(centred.T * shares[k] @ centred)[1][:, -1]
        half = shares[k] * (centred @ axis > 0)
        return np.vstack([np.delete(shares, k, axis=0), half, shares[k] - half])


def _sample(Z: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Random rows, and every row so long that alone it would widen the cluster that took it."""
    squares = np.vecdot(Z, Z)
    order = rng.permutation(np.argsort(squares))  # sorted first, to ignore the rows' own order
    is_long = squares[order] > len(Z) / 100 + 3 * Z.shape[1]
    spare = order[_MAX_ROWS:][is_long[_MAX_ROWS:]]
    longest = spare[np.argsort(-squares[spare])[: _MAX_ROWS // 100]]
    return Z[np.r_[order[:_MAX_ROWS], longest]]


def _outlier_clusters(outliers: np.ndarray, room: int) -> np.ndarray:
    """Which rows are in each of at most `room` clusters, of which lone rows share the last.

    Two rows belong together if each is twice as far from the centre as from the other.
    """
    squares = np.vecdot(outliers, outliers)
    are_near = 4 * squared_distances(outliers, outliers) < np.minimum.outer(squares, squares)
    labels = connected_components(are_near)[1]
    sizes = np.bincount(labels)
    ranks = np.argsort(np.lexsort([np.bincount(labels, squares), -sizes]))
    labels = np.minimum(ranks[labels], min(int(np.sum(sizes > 1)), room - 1))
    return np.unique(labels)[:, None] == labels


def _k_means(
    points: np.ndarray, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Rough labels and centres, of which there are fewer than `count` if some empty."""
    seed = int(rng.integers(2**31))
    centres = kmeans_plusplus(points, min(count, len(points)), random_state=seed)[0]
    for _ in range(_LLOYD_STEPS):
        nearest = squared_distances(points, centres).argmin(axis=1)
        used, labels = np.unique(nearest, return_inverse=True)
        members = used[:, None] == nearest
        centres = members @ points / members.sum(axis=1, keepdims=True)
    return labels, centres
