"""A fitted additive index model: all that prediction needs, and no row of the data."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from lowfold.numerics.parallel import thread_map
from lowfold.state import saved
from lowfold.supervised.index_model.adjustment import adjuster_features
from lowfold.supervised.index_model.basis import Basis
from lowfold.supervised.index_model.covariance import Covariance
from lowfold.supervised.index_model.fit import Fit
from lowfold.supervised.index_model.likelihoods import Likelihood
from lowfold.supervised.index_model.link import Link, quadratic_forms

# The link is trusted this share of the scores' range beyond them.
_MARGIN = 0.25


@saved("additive_adjustment")
@dataclass(frozen=True)
class Adjustment:
    """The adjusters' term of η, in the `adjuster_features` of a `basis`.

    Attributes
    ----------
    effects : ndarray of shape (n_outputs, n_adjuster_features)
    covariances : list
        For each output, that of its effects, given the directions and the link.
    loadings, link_loadings : ndarray
        What the adjusters predict of the model's features and of the link's. The posterior is
        uncertain only of the rest.
    """

    basis: Basis
    effects: np.ndarray
    covariances: list[Covariance]
    loadings: np.ndarray
    link_loadings: np.ndarray

    @classmethod
    def of(cls, fit: Fit, used: np.ndarray) -> "Adjustment | None":
        if (effects := fit.effects) is None:
            return None
        adjusters = effects.adjusters
        link_loadings = adjusters.regress(fit.link.features(fit.inputs))
        return cls(
            adjusters.basis,
            effects.coefficients - fit.link.heights @ link_loadings,
            list(effects.covariances),
            adjusters.loadings[used],
            link_loadings,
        )


@saved("additive_index")
@dataclass(frozen=True)
class IndexModel:
    """y ~ likelihood(link(coefficients · basis(x)) + any adjustment), with its posterior.

    Attributes
    ----------
    coefficients : ndarray of shape (n_directions, n_features)
    active, centres, covariances : list
        For each direction, its features, their centre and their coefficients' covariance.
    link_covariance : ndarray of shape (n_outputs, n_heights, n_heights)
    bounds : ndarray of shape (2, n_directions, 1)
        The scores between which the link is trusted.
    trend : ndarray of shape (n_outputs, n_directions)
        The least-squares slopes of the link over the fitted rows.
    priors : list or None
        For each direction, its features' prior variances, where hazard ratios need them.
    """

    basis: Basis
    coefficients: np.ndarray
    active: list[np.ndarray]
    centres: list[np.ndarray]
    covariances: list[Covariance]
    link: Link
    link_covariance: np.ndarray
    likelihood: Likelihood
    bounds: np.ndarray
    trend: np.ndarray
    adjustment: Adjustment | None = None
    priors: list[np.ndarray] | None = None

    @classmethod
    def of(cls, fit: Fit) -> "IndexModel":
        posteriors = [direction.posterior for direction in fit.directions if direction.posterior]
        used = np.unique(np.concatenate([posterior.active for posterior in posteriors]))
        low, high = fit.inputs.min(axis=1, keepdims=True), fit.inputs.max(axis=1, keepdims=True)
        centred = fit.scores - fit.scores.mean(axis=1, keepdims=True)
        trend = np.linalg.lstsq(centred @ centred.T, centred @ (fit.eta - fit.offset).T, 1e-6)[0].T
        assert fit.link_posterior is not None
        return cls(
            fit.problem.basis.take(used),
            fit.coefficients[:, used],
            [np.searchsorted(used, posterior.active) for posterior in posteriors],
            [posterior.centre for posterior in posteriors],
            [posterior.covariance for posterior in posteriors],
            fit.link,
            fit.link_posterior.heights_covariance(),
            fit.likelihood,
            np.array([low - _MARGIN * (high - low), high + _MARGIN * (high - low)]),
            trend,
            Adjustment.of(fit, used),
        )

    def chunks(self, n_rows: int, like: Any = None) -> list[slice]:
        bases = [self.basis, *([self.adjustment.basis] if self.adjustment else [])]
        return max(bases, key=lambda basis: len(basis.form)).chunks(n_rows, like)

    def scores(self, values: np.ndarray) -> np.ndarray:
        """The scores of encoded rows, of shape (n_directions, n_rows)."""
        chunks = self.basis.chunks(len(values))
        parts = thread_map(lambda rows: self.coefficients @ self.basis(values[rows]), chunks)
        return np.hstack(list(parts))

    def predict(self, values: np.ndarray) -> np.ndarray:
        """The likelihood's `mean` for encoded rows."""

        def at(rows: slice) -> np.ndarray:
            features = self.basis(values[rows])
            U = self.coefficients @ features
            link_features = self.link.features(np.clip(U, *self.bounds))
            variance = self.variance(features, link_features, values[rows])
            return self.likelihood.mean(self.eta(U) + self.offset(values[rows]), variance)

        return np.hstack(list(thread_map(at, self.chunks(len(values)))))

    def eta(self, U: np.ndarray) -> np.ndarray:
        """The link, which beyond its `bounds` climbs no faster than it did on average."""
        eta, inside = self.link(U), np.clip(U, *self.bounds)
        if (beyond := (inside != U).any(axis=0)).any() and not self.link.is_straight:
            edge = self.link(inside[:, beyond])
            continued = edge + self.trend @ (U - inside)[:, beyond]
            eta[:, beyond] = np.median([eta[:, beyond], edge, continued], axis=0)
        return eta

    def offset(self, values: np.ndarray) -> np.ndarray:
        """What any adjusters add to the link, at encoded rows."""
        if self.adjustment is None:
            return np.zeros((len(self.link.heights), len(values)))
        return self.adjustment.effects @ adjuster_features(self.adjustment.basis, values)

    def variance(
        self, features: np.ndarray, link_features: np.ndarray, values: np.ndarray
    ) -> np.ndarray:
        """The posterior variance of η at encoded rows, to first order."""
        slopes, own = self.link.slopes(link_features), np.zeros(1)
        if (adjustment := self.adjustment) is not None:
            Z = adjuster_features(adjustment.basis, values)
            features = features - adjustment.loadings @ Z
            link_features = link_features - adjustment.link_loadings @ Z
            own = np.array([C.variances(Z) for C in adjustment.covariances])
        parts = zip(self.active, self.centres, self.covariances, strict=True)
        V = np.array(
            [C.variances(features[active] - centre[:, None]) for active, centre, C in parts]
        )
        return slopes.squared().push(V) + quadratic_forms(self.link_covariance, link_features) + own
