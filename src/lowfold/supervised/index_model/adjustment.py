"""Adjusters z, which enter the model but not the directions: η = a(z) + g(u(x)).

A prior that shrank a itself would leave part of it to whichever columns of x follow z. So the
engine fits η = ã(z) + (I − P) g, where P regresses on z's features over the rows, and shrinks ã
(Hahn and others, 2018). The directions then learn only from what z does not predict of them, as in
Frisch and Waugh's theorem, and ã is nearly independent of all else in the posterior.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lowfold.supervised.index_model.basis import CURVES, Basis
from lowfold.supervised.index_model.covariance import Covariance, product
from lowfold.supervised.index_model.rows import RowLikelihood

# The prior variance in P, which only settles collinear features, and the widest one in ã.
_FLAT, _WIDEST = 1e3, 100.0
# A slope, or up to this many labels, cannot show its own variance, and so is a fixed effect.
_FIXED_LABELS = 5


def adjuster_features(basis: Basis, values: np.ndarray, dtype: type = np.float64) -> np.ndarray:
    """A constant and then the `basis`, of shape (n_features, n_rows)."""
    return np.vstack([np.ones((1, len(values)), dtype), basis(values, dtype)])


@dataclass(frozen=True)
class Adjusters:
    """The `adjuster_features` of some rows, and weighted least squares on them.

    `loadings` holds the coefficients of each of the directions' features.
    """

    basis: Basis
    features: np.ndarray
    weights: np.ndarray
    inverse_gram: np.ndarray
    loadings: np.ndarray

    @classmethod
    def partialled_out_of(
        cls, others: np.ndarray, basis: Basis, features: np.ndarray, weights: np.ndarray
    ) -> "Adjusters":
        """The adjusters of these rows. The `others` features become residuals, in place."""
        q = len(features)
        inverse_gram = Covariance.of(features, weights, np.full(q, _FLAT))[0].block(np.arange(q))
        # The constant is regressed on but not taken out, since the link has an intercept too.
        inverse_gram[:, 0] = 0
        adjusters = cls(basis, features, weights, inverse_gram, np.empty(0))
        loadings = adjusters.regress(others)
        others -= loadings.astype(others.dtype) @ features
        return replace(adjusters, loadings=loadings)

    def regress(self, series: np.ndarray) -> np.ndarray:
        """The coefficients of each row of `series`, with none for the constant."""
        weighted = series * self.weights.astype(series.dtype)
        return product(weighted, self.features.T) @ self.inverse_gram

    def regress_transposed(self, gradient: np.ndarray) -> np.ndarray:
        """The gradient in a series, from that in its coefficients."""
        return product(gradient @ self.inverse_gram.T, self.features) * self.weights

    def residuals(self, series: np.ndarray) -> np.ndarray:
        return series - product(self.regress(series), self.features)

    def residuals_transposed(self, gradient: np.ndarray) -> np.ndarray:
        return gradient - self.regress_transposed(product(gradient, self.features.T))


@dataclass(frozen=True)
class Effects:
    """The posterior of ã, with a covariance for each output and a prior variance for each group."""

    adjusters: Adjusters
    coefficients: np.ndarray
    group_variances: np.ndarray
    covariances: tuple[Covariance, ...] = ()
    log_determinant: float = 0.0
    # The rest of η where it was linearised, for a step in ã alone.
    rest: np.ndarray | float = 0.0

    @classmethod
    def at_zero(cls, adjusters: Adjusters, n_outputs: int, signal_variance: float) -> "Effects":
        variances = np.full(len(adjusters.basis.group_starts), signal_variance / 4)
        return cls(adjusters, np.zeros((n_outputs, len(adjusters.features))), variances)

    def linearised(self, eta: np.ndarray, rows: RowLikelihood) -> "Effects":
        """MacKay's (1992) step in the prior, and then the covariances at this `eta`."""
        effects = replace(self, rest=eta - self.values)
        if self.covariances:
            basis, signal = self.adjusters.basis, rows.likelihood.signal_variance
            squares = np.sum(self.coefficients[:, 1:] ** 2, axis=0) / basis.variance
            sums = [np.bincount(basis.group, each) for each in (squares, self.freedom[1:])]
            variances = (sums[0] + 1e-3 * signal) / (sums[1] + 0.5)
            is_fixed = (basis.kind != CURVES) & (np.bincount(basis.group) <= _FIXED_LABELS)
            variances = np.clip(variances, signal * is_fixed, _WIDEST)
            effects = replace(effects, group_variances=variances)
        features, information = self.adjusters.features, rows.derivatives(eta).information
        found = [Covariance.of(features, own, effects.prior) for own in information]
        covariances, determinants = zip(*found, strict=True)
        return replace(effects, covariances=covariances, log_determinant=sum(determinants))

    def moved(self, change: np.ndarray) -> "Effects":
        return replace(self, coefficients=self.coefficients + change)

    def added_to(self, link_values: np.ndarray) -> np.ndarray:
        """η, from g at the fitted rows."""
        return self.values + self.adjusters.residuals(link_values)

    @cached_property
    def values(self) -> np.ndarray:
        return self.push(self.coefficients)

    @cached_property
    def prior(self) -> np.ndarray:
        basis = self.adjusters.basis
        return np.append(_WIDEST, self.group_variances[basis.group] * basis.variance)

    @cached_property
    def freedom(self) -> np.ndarray:
        """Each coefficient's degrees of freedom, summed over the outputs."""
        return np.sum([1 - C.diagonal() / self.prior for C in self.covariances], axis=0)

    @cached_property
    def variances(self) -> np.ndarray:
        """The variance of each output at each row."""
        return np.array([C.variances(self.adjusters.features) for C in self.covariances])

    @property
    def evidence(self) -> float:
        return -(np.sum(self.coefficients**2 / self.prior) + self.log_determinant) / 2

    def eta_after(self, change: np.ndarray) -> np.ndarray:
        return self.rest + self.push(self.coefficients + change)

    def push(self, change: np.ndarray) -> np.ndarray:
        return product(change, self.adjusters.features)

    def pull(self, gradient: np.ndarray) -> np.ndarray:
        return product(gradient, self.adjusters.features.T)

    def penalty(self, parameters: np.ndarray) -> np.ndarray:
        return parameters / self.prior

    def precondition(self, gradient: np.ndarray) -> np.ndarray:
        return np.array([C.times(own) for C, own in zip(self.covariances, gradient, strict=True)])
