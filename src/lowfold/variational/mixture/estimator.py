"""The Gaussian mixture's estimator."""

from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import logsumexp, softmax
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.utils.validation import check_is_fitted

from lowfold.numerics.parallel import map_rows, threads
from lowfold.numerics.sampling import generator
from lowfold.partitions import by_rows
from lowfold.preprocessing.outliers import FAR_OUT, clip_rows, columnwise_outlyingness
from lowfold.state import saved
from lowfold.validation import (
    all_or_nothing,
    check_choice,
    check_features,
    check_level,
    check_positive,
    fitted_columns,
    require_rows,
    warn_caller,
)
from lowfold.variational.engine import ascend
from lowfold.variational.mixture.response import covariances
from lowfold.variational.mixture.search import Search
from lowfold.variational.mixture.weights import WeightPrior, expected_product
from lowfold.variational.mixture.whitening import MAX_DIMENSIONS, Whitening

# The most entries that `covariances_` may have: 800 MB.
_MAX_COVARIANCE_ENTRIES = 10**8
# Outliers count as if they were this many central ranges out when the coordinates are chosen.
_CLIPPED_OUTLYINGNESS = 3
# Beyond this, a row's squares leave too few digits for the spread of its cluster.
_MAX_OUTLYINGNESS = 1e4


@saved(
    "VariationalMixture",
    fitted="converged_ elbo_ elbo_history_ left_out_ mean_errors_ means_ n_components_ "
    "n_features_in_ n_iter_ outliers_ posterior_ prior_ weight_errors_ weights_ whitening_",
    added={"outliers_": None},
)
class VariationalMixture(DensityMixin, BaseEstimator):
    """A Bayesian Gaussian mixture that finds its own number of clusters.

    The fit maximises the evidence lower bound (ELBO) of Σₖ πₖ N(x | μₖ, Λₖ⁻¹), with a
    Dirichlet or stick-breaking prior on π (Blei and Jordan, 2006). The components share a
    normal–Wishart prior whose scale and strength are estimated too, so units do not matter and
    the covariances are pooled as far as the data suggest. Merges and splits choose the number.
    Standard errors are corrected by linear response (Giordano, Broderick and Jordan, 2015).

    Parameters
    ----------
    n_components : int
        The most clusters that may be found.
    weight_prior : {"process", "finite"}
        A Dirichlet process truncated at `n_components`, or a symmetric Dirichlet.
    concentration : float
        The process's concentration, or the Dirichlet's total. Larger values favour more clusters.
    prune : bool
        Whether to choose the number. If not, all `n_components` are kept, even those that empty.
    n_dimensions : int or "auto"
        The most principal directions in which clusters may differ, up to 100. "auto" allows one
        for every ten rows, up to 50. The others are modelled as noise common to all clusters.
    max_iter : int
        The most steps, each of two sweeps and an extrapolation.
    tol : float
        Stop once a step gains at most this many nats for each row.
    random_state : int, Generator or None
    n_jobs : int, optional
        Threads, which do not change the result.

    Attributes
    ----------
    n_components_ : int
        The number k of clusters found.
    weights_, weight_errors_ : ndarray of shape (k,)
        Posterior means, which sum to 1, and their linear-response standard deviations.
    means_, mean_errors_ : ndarray of shape (k, n_features)
        The same for the clusters' means.
    covariances_ : ndarray of shape (k, n_features, n_features)
        The inverses of the expected precisions, formed when asked for.
    posterior_, prior_ : dict
        The engine's distributions of "weights" and "components", the latter in the coordinates
        ``whitening_(X)``.
    outliers_ : ndarray of int
        The positions of rows with a value over ten interdecile ranges outside its column's. They
        are fitted, but are winsorized when the columns' scales are set.
    left_out_ : ndarray of int
        Those of them that are over 10,000 ranges out, which the fit ignored.
    elbo_ : float
        The ELBO with all its constants, in X's own units, given the estimated prior.
    elbo_history_ : ndarray of shape (n_iter_,)
    n_iter_ : int
    converged_ : bool

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(300, 2))
    >>> X[:100] += 8
    >>> VariationalMixture().fit(X).weights_.round(2)
    array([0.67, 0.33])
    """

    def __init__(
        self,
        n_components: int = 10,
        *,
        weight_prior: str = "process",
        concentration: float = 1.0,
        prune: bool = True,
        n_dimensions: int | str = "auto",
        max_iter: int = 500,
        tol: float = 1e-7,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.weight_prior = weight_prior
        self.concentration = concentration
        self.prune = prune
        self.n_dimensions = n_dimensions
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.n_jobs = n_jobs

    @all_or_nothing
    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the clusters of the rows of `X`."""
        weight_prior, n_dimensions = self._check_settings()
        X = check_features(self, X, reset=True)
        require_rows(len(X), 2, "VariationalMixture")
        outlyingness = columnwise_outlyingness(X)
        self.outliers_ = np.flatnonzero(outlyingness > FAR_OUT)
        self.left_out_ = _rows_to_leave_out(outlyingness)
        if self.left_out_.size:
            X, outlyingness = (np.delete(a, self.left_out_, axis=0) for a in (X, outlyingness))
        with threads(self.n_jobs):
            self.whitening_ = whitening = Whitening.of(
                clip_rows(X, outlyingness, to=_CLIPPED_OUTLYINGNESS), n_dimensions
            )
            rows = whitening(X), outlyingness > FAR_OUT, whitening.deviations, whitening.jitter(X)
            factor = Search(*rows, weight_prior, self.prune, generator(self.random_state)).factor()
            posterior = ascend(
                [factor], tol=self.tol * len(X), max_iter=self.max_iter, name="VariationalMixture"
            )
            self.prior_ = {variable.name: variable.prior for variable in factor.variables}
            self.posterior_ = {variable.name: belief for variable, belief in posterior.q.items()}
            self._summarise(factor.paths, *covariances(factor, posterior.q))
            self.elbo_history_ = posterior.elbo_history + whitening.log_density_offsets(X).sum()
        self.elbo_ = float(self.elbo_history_[-1])
        self.n_iter_, self.converged_ = posterior.n_iter, posterior.converged
        return self

    def fit_predict(self, X: Any, y: Any = None) -> np.ndarray:
        """Fit, and give each row's most probable cluster."""
        return self.fit(X).predict(X)

    @by_rows
    def predict(self, X: Any) -> np.ndarray:
        """Each row's most probable cluster."""
        return self.predict_proba(X).argmax(axis=1)

    @by_rows
    def predict_proba(self, X: Any) -> np.ndarray:
        """The posterior predictive probability of each cluster, of shape (n, n_components_)."""
        return softmax(self._log_joints(check_features(self, X, reset=False)), axis=1)

    @by_rows
    def score_samples(self, X: Any) -> np.ndarray:
        """Each row's log density under the posterior predictive, a mixture of Student t's."""
        X = check_features(self, X, reset=False)
        return logsumexp(self._log_joints(X), axis=1) + self.whitening_.log_density_offsets(X)

    def score(self, X: Any, y: Any = None) -> float:
        """The mean of `score_samples`."""
        return float(self.score_samples(X).mean())

    def sample(self, n_samples: int = 1, random_state: Any = None) -> tuple[np.ndarray, np.ndarray]:
        """Draw rows from the posterior predictive, and give their clusters too."""
        check_is_fitted(self)
        check_positive("n_samples", n_samples, whole=True)
        rng, whitening = generator(random_state), self.whitening_
        labels = rng.choice(self.n_components_, n_samples, p=self.weights_)
        X = whitening.rest(rng.normal(size=(n_samples, self.n_features_in_)))
        Z = self.posterior_["components"].draw_predictive(labels, rng)
        return whitening.coordinates.mean + Z @ whitening.loadings + X, labels

    def mean_intervals(self, level: float = 0.95) -> pd.DataFrame:
        """Linear-response intervals for the means, with a row for each cluster and column."""
        check_is_fitted(self)
        df = self.posterior_["components"].t_df[:, None]
        law = stats.t(df, self.means_, self.mean_errors_ * np.sqrt(1 - 2 / df))
        levels = [range(self.n_components_), fitted_columns(self) or range(self.n_features_in_)]
        index = pd.MultiIndex.from_product(levels, names=["cluster", "column"])
        return _intervals(self.means_, self.mean_errors_, law, level, index)

    def weight_intervals(self, level: float = 0.95) -> pd.DataFrame:
        """Intervals for the weights, from Beta laws with their linear-response variances."""
        check_is_fitted(self)
        w, errors = self.weights_, self.weight_errors_
        size = np.maximum(w * (1 - w) / np.where(errors == 0, 1, errors) ** 2 - 1, 1e-3)
        index = pd.RangeIndex(self.n_components_, name="cluster")
        return _intervals(w, errors, stats.beta(size * w, size * (1 - w)), level, index)

    @property
    def covariances_(self) -> np.ndarray:
        k, p = self.means_.shape
        if k * p * p > _MAX_COVARIANCE_ENTRIES:
            raise AttributeError(
                f"covariances_ would be {k} × {p:,} × {p:,}. Use its factors instead: "
                "posterior_['components'].covariance and whitening_.loadings."
            )
        loadings, rest = self.whitening_.loadings, self.whitening_.rest(np.eye(p))
        return loadings.T @ self.posterior_["components"].covariance @ loadings + rest.T @ rest

    def _check_settings(self) -> tuple[WeightPrior, int | None]:
        check_choice("weight_prior", self.weight_prior, ["process", "finite"])
        check_choice("prune", self.prune, [True, False])
        if self.tol != 0:
            check_positive("tol", self.tol)
        n_dimensions = check_positive("n_dimensions", self.n_dimensions, whole=True, auto=True)
        if (n_dimensions or 0) > MAX_DIMENSIONS:
            raise ValueError(f"n_dimensions is {n_dimensions}. Ask for at most {MAX_DIMENSIONS}.")
        weight_prior = WeightPrior(
            check_positive("n_components", self.n_components, whole=True),
            check_positive("concentration", self.concentration),
            is_process=self.weight_prior == "process",
        )
        return weight_prior, n_dimensions

    def _summarise(self, paths: np.ndarray, of_means: np.ndarray, of_weights: np.ndarray) -> None:
        """Report in X's units, with the weights taken as shares of the clusters found."""
        components, whitening = self.posterior_["components"], self.whitening_
        weights = np.array([expected_product(self.posterior_["weights"], path) for path in paths])
        self.n_components_, self.weights_ = len(paths), weights / weights.sum()
        slopes = (np.eye(len(paths)) - self.weights_[:, None]) / weights.sum()
        self.weight_errors_ = np.sqrt(np.maximum(np.vecdot(slopes @ of_weights, slopes), 0))
        loadings = whitening.loadings
        self.means_ = whitening.coordinates.mean + components.mean @ loadings
        variances = np.array([np.vecdot(loadings.T @ V, loadings.T) for V in of_means])
        rest = whitening.rest_variances() / components.strength[:, None]
        self.mean_errors_ = np.sqrt(variances + rest)

    def _log_joints(self, X: np.ndarray) -> np.ndarray:
        def of_chunk(rows: np.ndarray) -> np.ndarray:
            return self.posterior_["components"].log_predictive(self.whitening_(rows))

        with threads(self.n_jobs):
            return map_rows(of_chunk, X) + np.log(np.maximum(self.weights_, np.finfo(float).tiny))


def _rows_to_leave_out(outlyingness: np.ndarray) -> np.ndarray:
    """The positions of the rows that cannot be fitted with the rest, with a warning if any."""
    rows = np.flatnonzero(outlyingness > _MAX_OUTLYINGNESS)
    if rows.size:
        warn_caller(
            f"{rows.size} of {len(outlyingness)} rows, first row {rows[0]}, lie over "
            f"{_MAX_OUTLYINGNESS:,.0f} times a column's central range from the rest, and were left "
            "out. See left_out_. If the values are real, take their logarithms. If they are codes "
            "for missing values, impute them."
        )
    return rows


def _intervals(
    means: np.ndarray, errors: np.ndarray, law: Any, level: float, index: pd.Index
) -> pd.DataFrame:
    check_level(level)
    if np.isnan(errors).any():
        raise ValueError(
            "The fit is not at a strict maximum of the ELBO, so it has no linear response. "
            "Lower tol, raise max_iter, or leave prune on."
        )
    with np.errstate(invalid="ignore"):  # a constant column, or a lone weight, has no spread
        lower, upper = (np.where(errors > 0, end, means) for end in law.interval(level))
    columns = {"mean": means, "sd": errors, "lower": lower, "upper": upper}
    return pd.DataFrame({name: values.ravel() for name, values in columns.items()}, index)
