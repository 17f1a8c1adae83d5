"""Test clusters of columns given all the others, by double selection around a model's predictions.

Arrays have one column for each row of the table.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc
from sklearn.utils.extmath import randomized_svd

from lowfold.inference.variables.controls import (
    CURVE_ODDS,
    Dictionary,
    added_by,
    extended,
    residuals_on,
)
from lowfold.inference.variables.features import (
    BEND,
    GAP,
    TREND,
    WAVES,
    Features,
    finer_features,
)
from lowfold.inference.variables.predictor import Predictor
from lowfold.inference.variables.statistics import combined, covariance_test, effect_test
from lowfold.inference.variables.strata import Strata
from lowfold.numerics.linalg import leading_eigenpairs

# The false discovery rate of the terms that are chosen to predict the response.
_RESPONSE_LEVEL = 0.1
_MAX_FACTORS, _MAX_PARENTS, _MAX_CONTRASTS, _MAX_OUTPUTS = 10, 6, 4, 10
_DRAWS = 4
# A column of which the others leave less than this share cannot be told from them.
_LEAST_OWN = 1e-4


class Findings(NamedTuple):
    """A p-value, the arguments of `explained_limits`, and the tolerance of the trend."""

    pvalue: np.ndarray
    squares: np.ndarray
    chance: np.ndarray
    rank: np.ndarray
    further: np.ndarray
    own: np.ndarray


@dataclass(frozen=True)
class Problem:
    """What the tests of all the clusters share.

    Attributes
    ----------
    table : ndarray of shape (n_samples, n_features)
        The encoded columns, of which `labels` are not numbers.
    metric : ndarray of shape (n_kept, n_outputs)
        Turns residuals into uncorrelated ones of unit variance, for the tests.
    variation : ndarray
        The whitened residuals of a constant.
    shared : ndarray of int
        The features that every test holds fixed: the adjusters', and those that predict y.
    factors, loadings : ndarray
        The principal components of the trends that stand out from noise, and each trend's weights.
    """

    predictor: Predictor
    table: np.ndarray
    labels: list[int]
    dictionary: Dictionary
    metric: np.ndarray
    variation: np.ndarray
    shared: np.ndarray
    factors: np.ndarray
    loadings: np.ndarray

    @classmethod
    def of(
        cls,
        predictor: Predictor,
        table: np.ndarray,
        labels: list[int],
        features: Features,
        strata: Strata,
        adjusters: np.ndarray,
    ) -> "Problem":
        dictionary = Dictionary.of(features.whitened(strata), strata)
        variation = strata.whiten(predictor.variation)
        variances, axes = leading_eigenpairs(variation @ variation.T / len(table), 1e-8)
        leading = np.argsort(-variances)[:_MAX_OUTPUTS]
        metric = (axes / np.sqrt(variances)).T[leading]
        forced = np.flatnonzero(np.isin(features.columns, adjusters))
        basis = extended(_constant(strata), features.values[forced])
        _, chosen = dictionary.select(metric @ variation, basis, _RESPONSE_LEVEL, is_adaptive=True)
        trends = features.values[features.kinds == TREND]
        left, singular, _ = randomized_svd(trends, _MAX_FACTORS, n_iter=3, random_state=0)
        # Twice the edge of the Marchenko-Pastur law.
        loadings = left[:, singular**2 > 2 * (1 + np.sqrt(len(trends) / len(table))) ** 2].T
        shared, factors = np.append(forced, chosen), (loadings @ trends).astype(float)
        return cls(
            predictor, table, labels, dictionary, metric, variation, shared, factors, loadings
        )

    @property
    def strata(self) -> Strata:
        return self.dictionary.strata

    @property
    def features(self) -> Features:
        return self.dictionary.features

    def screen(self) -> Findings:
        """Test every column at once, given only the `shared` controls, and without the model."""
        features, p = self.features, self.table.shape[1]
        basis = extended(_constant(self.strata), features.values[self.shared])

        def sums(values: np.ndarray, last: int = GAP) -> np.ndarray:
            return np.bincount(features.columns, values * (features.kinds <= last), p)

        squares, chance = self.dictionary.explained(self.metric @ self.variation, basis)
        ratios, k = squares / np.where(chance > 0, chance, np.inf), len(self.metric)
        counts = [k * np.maximum(sums(chance > 0, last), 1) for last in (TREND, BEND, GAP)]
        statistics = [k * sums(ratios, last) for last in (TREND, BEND, GAP)]
        pvalues = combined(np.c_[chdtrc(counts, statistics).T, np.full(p, 0.5)])
        pvalues[sums(np.ones(len(ratios))) == 0] = 1
        squares, chance = map(sums, self.dictionary.explained(self.variation, basis))
        return Findings(pvalues, squares, chance, counts[-1], np.zeros(p), np.full(p, np.nan))

    def test(self, clusters: list[np.ndarray], rngs: list[np.random.Generator]) -> np.ndarray:
        """A row of `Findings` for each cluster, given also what predicts it, and the model."""
        shapes = [self._shapes(members) for members in clusters]
        bases = list(map(self._controls, clusters, shapes))
        fitted = [own[0] @ basis.T @ basis for own, basis in zip(shapes, bases, strict=True)]
        swapped = self.predictor.swapped(clusters, np.array(list(map(self._donors, fitted, rngs))))
        return np.array(list(map(self._weigh, shapes, bases, swapped)))

    def _weigh(
        self, shapes: list[np.ndarray], basis: np.ndarray, swapped: np.ndarray
    ) -> list[float]:
        """The evidence for a cluster, from the predictions with other rows' values of it."""
        predictor, strata = self.predictor, self.strata
        own = np.sum(residuals_on(basis, shapes[0]) ** 2) / len(shapes[0])
        if own < _LEAST_OWN:
            return [1, 0, 0, 1, 0, 0]
        halves = swapped.reshape(2, -1, *swapped.shape[1:]).mean(axis=1)

        # Its prediction is a control too, so that a model that overfits does no harm.
        without = halves.mean(axis=0)
        fixed = extended(basis, strata.whiten(self.metric @ without))
        residuals = strata.whiten(predictor.residuals(without))
        curve = added_by(np.vstack(shapes), fixed)
        pvalues = self._curve_pvalues(shapes, fixed, without)
        _, squares, chance, count = covariance_test(curve, residuals, fixed, strata)

        # Each product takes its factors from different draws, whose noise then averages out.
        effects = [strata.whiten(predictor.predictions - half) for half in halves]
        errors = [strata.whiten(predictor.residuals(half)) for half in halves]
        errors.append(strata.whiten(predictor.residuals(predictor.predictions)))
        a, b, of_a, of_b, _ = (residuals_on(basis, self.metric @ part) for part in effects + errors)
        pvalues.append(effect_test(strata.totals(a * of_b + b * of_a).sum(axis=0)))

        # The held-out loss that the model spares beyond the column's curve, as by an interaction.
        full = np.vstack([basis, added_by(np.vstack(shapes), basis)])
        a, b, of_a, of_b, of_all = (residuals_on(full, part) for part in effects + errors)
        gains = np.sum(a * (of_b + of_all) + b * (of_a + of_all), axis=0) / 2
        gains *= gains.sum() > 0
        rows = gains + np.sum((residuals @ curve.T @ curve) ** 2, axis=0)
        totals = np.sum(self.variation**2, axis=0)
        further = np.sum(strata.totals((rows - totals * rows.sum() / totals.sum())[None]) ** 2)
        pvalue = combined(np.array(pvalues))
        return [float(pvalue), squares + gains.sum(), chance, count, further, own]

    def _curve_pvalues(
        self, shapes: list[np.ndarray], basis: np.ndarray, predictions: np.ndarray
    ) -> list[float]:
        """Score tests of the first one, two and three `shapes`, by one step of Fisher scoring."""
        strata = self.strata
        residuals, scales, dispersion = self.predictor.working(
            predictions, strata.unwhiten(basis[1:])
        )
        residuals = self.metric @ residuals
        if scales is not None:
            controls, *shapes = (
                strata.whiten(strata.unwhiten(part) * scales) for part in (basis, *shapes)
            )
            basis, residuals = added_by(controls, basis[:0]), residuals / scales
        response = _sphered(residuals_on(basis, strata.whiten(residuals)))
        nested = (added_by(np.vstack(shapes[:end]), basis) for end in (1, 2, 3))
        return [
            covariance_test(tested, response, basis, strata, dispersion).pvalue for tested in nested
        ]

    def _shapes(self, members: np.ndarray) -> list[np.ndarray]:
        """A cluster's trend, its bend, and its finer features, with its members' contrasts."""
        features = self.features
        is_trend = np.isin(features.columns, members) & (features.kinds == TREND)
        width = np.unique(features.columns[is_trend], return_counts=True)[1].max()
        trends, bends, waves, gaps = (
            _principal(features.take(members, kind)) for kind in (TREND, BEND, WAVES, GAP)
        )
        finer = [waves[:2], gaps[:1], trends[width : width + _MAX_CONTRASTS]]
        return [trends[:width], bends[:1], np.vstack(finer)]

    def _controls(self, members: np.ndarray, shapes: list[np.ndarray]) -> np.ndarray:
        """An orthonormal basis of the `shared` terms, and of those that predict the cluster."""
        features, strata = self.features, self.strata
        shared = self.shared[~np.isin(features.columns[self.shared], members)]
        basis = extended(_constant(strata), features.values[shared])
        trend, curves = shapes[0], np.vstack(shapes[1:])
        is_own = np.isin(features.columns[features.kinds == TREND], members)
        factors = self.factors - self.loadings[:, is_own] @ features.take(members, TREND)
        basis = self._loose(factors).select(trend, basis, CURVE_ODDS)[0]
        basis, first = self.dictionary.select(trend, basis, 1, members)
        basis, second = self.dictionary.select(curves, basis, CURVE_ODDS, members)

        # A column may be a product, a ratio or a sharp function of those that it follows.
        ranked = features.columns[np.concatenate([first[:3], second[:3], shared, first, second])]
        parents = [j for j in dict.fromkeys(ranked) if j not in self.labels][:_MAX_PARENTS]
        fitted = strata.unwhiten(_principal(trend @ basis[1:].T @ basis[1:])[:1])
        trends = np.vstack([strata.unwhiten(features.take(np.array(parents), TREND)), fitted])
        finer = finer_features(self.table[:, parents].T, trends * np.sqrt(len(self.table)))
        loose = self._loose(strata.whiten(finer))
        return loose.select(curves, loose.select(trend, basis, CURVE_ODDS)[0], CURVE_ODDS)[0]

    def _loose(self, values: np.ndarray) -> Dictionary:
        return Dictionary.of(Features.loose(values), self.strata)

    def _donors(self, fitted: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Predictive mean matching: rows of other units whose `fitted` trend is about the same."""
        codes, n = self.strata.codes, len(self.table)
        key = _principal(self.strata.unwhiten(fitted))[:1].sum(axis=0).round(9)
        order = np.lexsort([rng.random(n), key])
        reach = int(min(max(n ** (2 / 3) / 2, 2 * np.median(self.strata.sizes)), n / 2))
        starts = np.clip(np.argsort(order) - reach, 0, n - 2 * reach)
        donors = np.tile(np.arange(n), (_DRAWS, 1))
        for _ in range(4):
            drawn = order[starts + rng.integers(2 * reach, size=donors.shape)]
            donors = np.where(codes[donors] == codes, drawn, donors)
        return donors


def _constant(strata: Strata) -> np.ndarray:
    ones = strata.whiten(np.ones((1, len(strata.codes))))
    return ones / np.linalg.norm(ones)


def _principal(values: np.ndarray) -> np.ndarray:
    """Orthonormal rows with the span of `values`, the most typical first."""
    if not len(values):
        return values
    _, singular, rows = np.linalg.svd(values, full_matrices=False)
    return rows[singular > 1e-3 * singular[0]]


def _sphered(values: np.ndarray) -> np.ndarray:
    return _principal(values) if values.any() else values
