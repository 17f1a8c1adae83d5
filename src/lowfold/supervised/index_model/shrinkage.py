"""Automatic relevance determination: the hierarchical prior that selects and smooths.

The coefficients of group g have variance τ_g times their `Basis.variance`, and log τ_g is normal
with a mean and a spread that are learnt for each kind of group, or rarely flat. Each τ_g is
integrated out on a grid, against its coefficients' cavity distributions as in expectation
propagation. The Gaussian prior that stands for the result leaves as many degrees of freedom.
"""

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from lowfold.numerics.parallel import row_chunks
from lowfold.supervised.index_model.basis import Basis

_N_KINDS = 3
_LOG_VARIANCES = np.arange(-18.0, 5.0)
_VARIANCES = np.exp(_LOG_VARIANCES)[:, None]
_USUAL_SPREAD = 2.5
_SPREADS = np.array([0.6, 1.2, 2.5, 4.0])[:, None]
# The hyperprior on each kind's mean: its median share of a column's variance, and its deviation.
_USUAL_SHARE, _MEAN_DEVIATION = 0.2, 3.0
# So many groups of each kind are expected to follow a flat slab instead.
_EXCEPTIONS = 0.2
# All groups move at once, and correlated ones would overshoot together at a full step.
_DAMPING = 0.7


@dataclass(frozen=True)
class Cavities:
    """What the data say of each coefficient w, given the others' priors: exp(qw − hw² / 2)."""

    q: np.ndarray
    h: np.ndarray

    def log_evidence(self, variances: np.ndarray) -> np.ndarray:
        """Each coefficient's log Bayes factor against zero, under these prior variances."""
        signal = variances * self.h
        return (self.q**2 * variances / (1 + signal) - np.log1p(signal)) / 2

    def on_grid(self, basis: Basis) -> tuple[np.ndarray, np.ndarray]:
        """Each group's log Bayes factor and degrees of freedom, at each τ of the grid."""

        def at(rows: slice) -> np.ndarray:
            variances = _VARIANCES[rows] * basis.variance
            kept = 1 / (1 + variances * self.h)
            terms = np.array([(self.q**2 * variances * kept + np.log(kept)) / 2, 1 - kept])
            return np.add.reduceat(terms, basis.group_starts, axis=2)

        both = np.concatenate([at(rows) for rows in row_chunks(len(_VARIANCES), len(self.q))], 1)
        return both[0], both[1]


@dataclass(frozen=True)
class Shrinkage:
    """One direction's prior: each group's variance, and each kind's `means` and `spreads`.

    `log_factors` holds each group's log Bayes factor against being absent.
    """

    variances: np.ndarray
    means: np.ndarray
    log_factors: np.ndarray
    spreads: np.ndarray = field(default_factory=partial(np.full, _N_KINDS, _USUAL_SPREAD))
    # The means' last slopes, and their step lengths, which halve when a slope changes sign.
    slopes: np.ndarray = field(default_factory=partial(np.zeros, _N_KINDS))
    rates: np.ndarray = field(default_factory=partial(np.ones, _N_KINDS))

    @classmethod
    def starting_at(cls, variances: np.ndarray, basis: Basis) -> "Shrinkage":
        counts = np.maximum(_by_kind(np.ones(len(variances)), basis), 1)
        means = _by_kind(np.log(variances + 1e-12), basis) / counts - 1
        return cls(variances, means, np.zeros(len(variances)))

    def of_features(self, basis: Basis) -> np.ndarray:
        """The prior variance of each coefficient."""
        return self.variances[basis.group] * basis.variance

    def scaled(self, factor: float) -> "Shrinkage":
        """The prior of the coefficients times `factor`."""
        means = self.means + 2 * np.log(factor)
        return replace(self, variances=self.variances * factor**2, means=means)

    def updated(self, cavities: Cavities, basis: Basis, signal_variance: float) -> "Shrinkage":
        """One step of empirical Bayes. A group whose variance is zero stays out."""
        factors, freedom = cavities.on_grid(basis)
        factors[:, self.variances == 0] = 0
        peaks = factors.max(axis=0)
        # A wide table makes these arrays large, so they are reused.
        np.exp(np.subtract(factors, peaks, out=factors), out=factors)
        slab = _slab(basis)
        posterior = _grid_prior(self.means, self.spreads)[:, basis.kind]
        posterior *= factors
        totals = posterior.sum(axis=0) + factors.sum(axis=0) * slab[basis.kind]
        posterior /= totals
        usual_mean = np.log(_USUAL_SHARE * signal_variance / basis.n_columns_used)
        moved = self._with_means_moved(posterior, basis, usual_mean)._with_spreads(factors, basis)
        np.take(_grid_prior(moved.means, moved.spreads) + slab, basis.kind, axis=1, out=posterior)
        posterior *= factors
        posterior /= posterior.sum(axis=0)
        target = _log_variances_at(np.sum(posterior * freedom, axis=0), freedom)
        variances = np.exp(_DAMPING * target) * self.variances ** (1 - _DAMPING)
        return replace(moved, variances=variances, log_factors=np.log(totals) + peaks)

    def _with_means_moved(self, posterior: np.ndarray, basis: Basis, usual: float) -> "Shrinkage":
        """A Newton step of at most 1 in each kind's mean, from the groups outside the slab."""
        shares = posterior.sum(axis=0)
        mean, variance = _moments(posterior / (shares + 1e-300))
        prior_mean, prior_variance = _moments(_grid_prior(self.means, self.spreads))
        slopes = _by_kind(shares * (mean - prior_mean[basis.kind]), basis) / self.spreads**2
        slopes -= (self.means - usual) / _MEAN_DEVIATION**2
        information = _by_kind(shares * np.abs(prior_variance[basis.kind] - variance), basis)
        information = information / self.spreads**4 + _MEAN_DEVIATION**-2
        rates = np.where(slopes * self.slopes < 0, self.rates / 2, np.minimum(1.2 * self.rates, 1))
        means = self.means + rates * np.clip(slopes / information, -1, 1)
        return replace(self, means=means, slopes=slopes, rates=rates)

    def _with_spreads(self, factors: np.ndarray, basis: Basis) -> "Shrinkage":
        """Move each spread halfway to its posterior mean: narrow if all columns matter alike."""

        def means_for(spreads: np.ndarray) -> np.ndarray:
            # A wider spread with the same mean would raise the average variance.
            return self.means + (self.spreads**2 - spreads**2) / 5

        priors = _grid_prior(means_for(_SPREADS), _SPREADS) + _slab(basis)
        logs = np.tile(-(np.log(_SPREADS / _USUAL_SPREAD) ** 2) / 2, _N_KINDS)
        for kind in range(_N_KINDS):
            logs[:, kind] += np.log(priors[..., kind].T @ factors[:, basis.kind == kind]).sum(1)
        odds = np.exp(logs - logs.max(axis=0))
        spreads = np.sqrt(self.spreads * np.exp(np.log(_SPREADS[:, 0]) @ odds / odds.sum(axis=0)))
        return replace(self, means=means_for(spreads), spreads=spreads)


def _grid_prior(means: np.ndarray, spreads: np.ndarray) -> np.ndarray:
    density = np.exp(-((np.subtract.outer(_LOG_VARIANCES, means) / spreads) ** 2) / 2) + 1e-30
    return density / density.sum(axis=0)


def _slab(basis: Basis) -> np.ndarray:
    """Each kind's prior probability of an exceptional τ at any one point of the grid."""
    counts = np.bincount(basis.kind, minlength=_N_KINDS)
    return _EXCEPTIONS / (counts + 10) / len(_LOG_VARIANCES)


def _moments(probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    mean = _LOG_VARIANCES @ probabilities
    return mean, _LOG_VARIANCES**2 @ probabilities - mean**2


def _by_kind(values: np.ndarray, basis: Basis) -> np.ndarray:
    return np.bincount(basis.kind, values, _N_KINDS)


def _log_variances_at(wanted: np.ndarray, freedom: np.ndarray) -> np.ndarray:
    """Invert each group's increasing degrees of `freedom`, by interpolation on the grid."""
    above = np.clip(np.sum(freedom < wanted, axis=0), 1, len(freedom) - 1)
    groups = np.arange(len(wanted))
    low, high = freedom[above - 1, groups], freedom[above, groups]
    return _LOG_VARIANCES[above - 1] + np.clip((wanted - low) / (high - low + 1e-300), 0, 1)
