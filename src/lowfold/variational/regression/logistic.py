"""Bayesian logistic regression."""

from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.utils.validation import column_or_1d

from lowfold.numerics.coordinates import PrincipalCoordinates
from lowfold.numerics.parallel import map_rows, row_chunks, threads
from lowfold.partitions import ClassifierMixin, by_rows
from lowfold.state import saved
from lowfold.validation import (
    all_or_nothing,
    check_features,
    check_labels,
    check_positive,
    paired_in_memory,
    require_rows,
    require_target,
    require_whole_labels,
)
from lowfold.variational.engine.logistic import averaged_log_odds
from lowfold.variational.regression.base import CoefficientReporter, require_dense_side
from lowfold.variational.regression.coupling import Coupling
from lowfold.variational.regression.heavy_tails import prior_variances, rescaled
from lowfold.variational.regression.logistic_fit import LogisticFit, fit_logistic

# The weakly informative scale of Gelman, Jakulin, Pittau and Su (2008).
_WIDEST_SCALE = 2.5


@saved(
    "BayesianLogisticRegression",
    fitted="classes_ coef_ converged_ elbo_ elbo_history_ intercept_ intercept_standard_error_ "
    "n_features_in_ n_iter_ prior_scale_ standard_errors_",
    stored_as={
        "_coefficients": "coefficients",
        "_coordinates": "coordinates",
        "_coupling": "coupling",
    },
)
class BayesianLogisticRegression(ClassifierMixin, CoefficientReporter):
    """Logistic regression with corrected error bars, finite even where the classes separate.

    On standardised columns, y ~ Bernoulli(σ(a + x · w)) with wⱼ ~ N(0, prior_scale²) and
    a ~ N(0, 10²). The fit maximises the evidence lower bound over all Gaussians, by quadrature,
    and linear response (Giordano, Broderick and Jordan, 2015) then widens the covariance. With
    more than two classes, each is fitted against the rest, and a softmax fitted to their
    leave-one-out log odds joins them.

    Parameters
    ----------
    prior_scale : float or "auto"
        In log odds for each SD of a column. "auto" learns it from the data, up to the
        smaller of 2.5 and √(n / p). If some weights stand out from the rest, it then gives each
        column a scale of its own, up to 2.5.
    max_iter : int
    tol : float
        Stop once a step raises the ELBO by at most this many nats.

    Attributes
    ----------
    classes_ : ndarray
    coef_, standard_errors_ : ndarray of shape (1, n_features) or (n_classes, n_features)
        Posterior means and corrected standard deviations. A constant column has 0 and infinity.
    intercept_, intercept_standard_error_ : ndarray of shape (1,) or (n_classes,)
    prior_scale_ : ndarray of shape (1,) or (n_classes,)
        That of the median column.
    elbo_ : float
        A lower bound on the log evidence at the fitted prior, summed over several classes.
    elbo_history_ : ndarray of shape (n_iter_,)
    n_iter_ : int
    converged_ : bool

    Examples
    --------
    >>> model = BayesianLogisticRegression().fit([[-2], [-1], [1], [2]], ["no", "no", "yes", "yes"])
    >>> model.predict([[-3], [3]]).tolist()
    ['no', 'yes']
    """

    def __init__(
        self, *, prior_scale: float | str = "auto", max_iter: int = 1000, tol: float = 1e-10
    ):
        self.prior_scale = prior_scale
        self.max_iter = max_iter
        self.tol = tol

    @all_or_nothing
    def fit(self, X: Any, y: Any) -> Self:
        """Find the posterior. The shorter side of X may be at most 2,000."""
        scale = check_positive("prior_scale", self.prior_scale, auto=True)
        X, y = paired_in_memory(X, y)
        X = check_features(self, X, reset=True)
        require_rows(n := len(X), 2, type(self).__name__)
        require_target(y)
        require_whole_labels(y)
        self.classes_, codes = check_labels(column_or_1d(y, warn=True), n)
        if len(self.classes_) < 2:
            raise ValueError("y holds only one class. Supply rows from at least two.")
        require_dense_side(min(X.shape), "The shorter side of X")
        coordinates = PrincipalCoordinates.of(X, standardise=True)
        coordinates.require_rank(1)
        p = np.count_nonzero(coordinates.deviations)
        typical = None if scale else _WIDEST_SCALE / np.sqrt(p)
        widest = float(scale or min(_WIDEST_SCALE, np.sqrt(n / p)))
        targets = [codes == k for k in (range(len(self.classes_)) if codes.max() > 1 else [1])]
        design, fits = self._fit_classes(X, coordinates, targets, widest, typical)
        if typical and (variances := _own_variances(coordinates, fits, typical)) is not None:
            coordinates = rescaled(coordinates, variances)[0]
            widest = min(widest, np.sqrt(np.median(variances)))
            design, fits = self._fit_classes(X, coordinates, targets, widest, typical)
        self._coordinates, self._coupling = coordinates, None
        if len(fits) > 1:
            pairs = zip(fits, targets, strict=True)
            left_out = [fit.leave_one_out_log_odds(design, target) for fit, target in pairs]
            self._coupling = Coupling.of(np.column_stack(left_out), codes)

        with threads():
            self._coefficients = coefficients = [fit.coefficients(design) for fit in fits]
        self.prior_scale_ = np.sqrt([part.unseen_variance for part in coefficients])
        histories = [fit.elbo_history for fit in fits]
        means, errors = np.stack([part.in_columns(coordinates) for part in coefficients], axis=1)
        self.intercept_, self.coef_ = means[:, 0], means[:, 1:]
        self.intercept_standard_error_, self.standard_errors_ = errors[:, 0], errors[:, 1:]
        self.n_iter_, self.converged_ = max(map(len, histories)), all(f.converged for f in fits)
        padded = [np.pad(bounds, (0, self.n_iter_ - len(bounds)), "edge") for bounds in histories]
        self.elbo_history_ = np.sum(padded, axis=0)
        self.elbo_ = float(self.elbo_history_[-1])
        return self

    def _fit_classes(
        self,
        X: np.ndarray,
        coordinates: PrincipalCoordinates,
        targets: list[np.ndarray],
        widest: float,
        typical: float | None,
    ) -> tuple[np.ndarray, list[LogisticFit]]:
        design = np.ones((len(X), 1 + len(coordinates.variances)))
        for rows in row_chunks(len(X), X.shape[1], min_rows=256):
            design[rows, 1:] = coordinates(X[rows])
        settings = widest, typical, self.tol, self.max_iter
        with threads():
            return design, [fit_logistic(design, target, *settings) for target in targets]

    @by_rows
    def decision_function(self, X: Any) -> np.ndarray:
        """The log odds of the averaged probability: nearer zero than intercept_ + X · coef_.

        With more than two classes, the log of each one's probability.
        """

        def of_rows(rows: np.ndarray) -> np.ndarray:
            moments = (part.predictor(self._coordinates, rows) for part in self._coefficients)
            return np.column_stack([averaged_log_odds(*pair) for pair in moments])

        log_odds = map_rows(of_rows, check_features(self, X, reset=False))
        if self._coupling is None:
            return log_odds[:, 0]
        return self._coupling.log_probabilities(log_odds)

    @by_rows
    def predict_proba(self, X: Any) -> np.ndarray:
        """Each class's probability, averaged over the corrected posterior."""
        log_odds = self.decision_function(X)
        if log_odds.ndim == 1:
            return expit(np.column_stack([-log_odds, log_odds]))
        return np.exp(log_odds)

    @by_rows
    def predict(self, X: Any) -> np.ndarray:
        """The most probable class."""
        log_odds = self.decision_function(X)
        return self.classes_[log_odds.argmax(axis=1) if log_odds.ndim == 2 else 1 * (log_odds > 0)]

    def intervals(self, level: float = 0.95) -> pd.DataFrame:
        """The estimate, standard_error, lower and upper limit of the intercept and each column.

        With more than two classes the index is (class, term).
        """
        pairs = zip(*self._with_intercepts(), strict=True)
        frames = [self._interval_frame(means, errors, level, np.inf) for means, errors in pairs]
        if len(frames) == 1:
            return frames[0]
        return pd.concat(frames, keys=self.classes_.tolist(), names=["class"])


def _own_variances(
    coordinates: PrincipalCoordinates, fits: list[LogisticFit], typical: float
) -> np.ndarray | None:
    """Each varying column's widest prior variance over the classes, if any column stands out."""
    axes, found = coordinates.axes[coordinates.deviations > 0], []
    for fit in fits:
        shared = fit.variance
        own = prior_variances(fit.likelihood(axes), shared, typical, _WIDEST_SCALE**2)
        found.append(np.full(len(axes), shared) if own is None else own)
    variances = np.max(found, axis=0)
    return variances if np.ptp(variances) else None
