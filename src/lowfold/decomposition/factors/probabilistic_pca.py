"""Probabilistic PCA and factor analysis, for tables with or without missing values."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from lowfold.decomposition.factors.fitting import fit_factors
from lowfold.decomposition.factors.model import FactorModel, Posterior
from lowfold.decomposition.grouped import ordered_groups
from lowfold.decomposition.rebuilding import rebuilt_rows
from lowfold.memory import require_room
from lowfold.messages import column_of_x, listing
from lowfold.numerics.sampling import generator
from lowfold.partitions import by_rows
from lowfold.preprocessing.outliers import FAR_OUT
from lowfold.reducer import LinearReducer
from lowfold.state import saved
from lowfold.validation import (
    all_or_nothing,
    check_choice,
    check_features,
    check_positive,
    column_names,
    in_fitted_order,
    paired_in_memory,
    require_rows,
    variable_names,
    warn_caller,
)

# A factor that has vanished keeps this strength, so that it still has a direction.
_LEAST_STRENGTH = 1e-9

# At this size the covariance matrix takes 1.8 GB.
_MAX_COVARIANCE_SIDE = 15_000


@saved(
    "ProbabilisticPCA",
    fitted="converged_ explained_variance_ explained_variance_ratio_ factor_loadings_ "
    "log_likelihood_ log_likelihood_history_ n_iter_ noise_at_floor_ noise_variance_",
)
class ProbabilisticPCA(LinearReducer):
    """The model x = μ + A z + ε, with z ~ N(0, I) and ε ~ N(0, Ψ), by maximum likelihood.

    The objective is Σᵢ log N(xᵢ | μ, A Aᵀ + Ψ), each row restricted to its observed cells. NaN,
    pandas NA and polars nulls mark missing values. Complete data with isotropic noise have the
    closed form of Tipping and Bishop (1999). Otherwise accelerated EM climbs to a local maximum,
    at a cost of n (p d² + d³) a step.

    Parameters
    ----------
    n_components : int or "auto", default="auto"
        The number d of factors, less than the number of directions in which the rows vary. One
        that leaves no cell to estimate the noise from is refused. "auto" adds factors while the
        Hannan–Quinn criterion improves, up to 20 where there is no closed form, then lowers the
        count if fewer factors predict the cells of held-out rows better.
    noise : {"isotropic", "diagonal"}, default="isotropic"
        Ψ = σ² I suits columns in one unit. A diagonal Ψ is factor analysis, and is free of units.
    tol : float, default=1e-10
        EM stops when two steps gain at most this much log-likelihood for each observed cell.
    max_iter : int, default=1000
        The most steps of EM.

    Attributes
    ----------
    components_ : ndarray of shape (n_components_, n_features)
        With isotropic noise, the orthonormal principal axes of the fitted covariance. With
        diagonal noise, Aᵀ (A Aᵀ + Ψ)⁻¹, which takes a centred row to its expected factors.
    loadings_ : ndarray of shape (n_components_, n_features)
        The same directions for standardised columns, at unit length.
    factor_loadings_ : ndarray of shape (n_components_, n_features)
        Aᵀ in the user's units, rotated so that Aᵀ Ψ⁻¹ A is diagonal and decreasing.
    noise_variance_ : float, or ndarray of shape (n_features,) if the noise is diagonal
    noise_at_floor_ : ndarray of bool of shape (n_features,)
        The columns that the factors explain fully (Heywood cases). Their noise is held at 1e-6 of
        their variance, or if isotropic at 1e-12 of the mean variance.
    explained_variance_ : ndarray of shape (n_components_,)
        The variance of each column of `transform`, for complete rows from the model.
    explained_variance_ratio_ : ndarray of shape (n_components_,)
        Each component's share of the model's variance. With isotropic noise it is PCA's ratio. With
        diagonal noise it is the share of a column's variance due to the factor, averaged over the
        columns that vary, and so is free of units.
    mean_ : ndarray of shape (n_features,)
    n_components_ : int
    log_likelihood_ : float
        Of all the observed cells.
    log_likelihood_history_ : ndarray of shape (n_iter_,)
        The same after each step. It never falls. The closed form counts as one step.
    n_iter_ : int
    converged_ : bool

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(500, 1)) * [1, 2, 3, 4] + 0.1 * rng.normal(size=(500, 4))
    >>> X[rng.random(X.shape) < 0.2] = np.nan
    >>> model = ProbabilisticPCA().fit(X)
    >>> model.n_components_, round(model.noise_variance_, 2)
    (1, 0.01)
    >>> model.impute([[1, 2, np.nan, 4]]).round(1)
    array([[1., 2., 3., 4.]])
    """

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        noise: str = "isotropic",
        tol: float = 1e-10,
        max_iter: int = 1000,
    ) -> None:
        self.n_components = n_components
        self.noise = noise
        self.tol = tol
        self.max_iter = max_iter

    @all_or_nothing
    def fit(self, X: Any, y: Any = None, *, groups: Any = None) -> Self:
        """Fit the observed cells of `X`. Empty rows say nothing.

        Parameters
        ----------
        X : array or frame of shape (n_samples, n_features)
        y : ignored
        groups : array of shape (n_samples,), optional
            Labels of independent units, or blocks of time. "auto" then holds out whole groups, and
            counts the rows for what they are worth.
        """
        count = check_positive("n_components", self.n_components, whole=True, auto=True)
        check_choice("noise", self.noise, ["isotropic", "diagonal"])
        check_positive("tol", self.tol)
        check_positive("max_iter", self.max_iter, whole=True)
        X, groups = paired_in_memory(X, groups)
        array = check_features(self, X, reset=True, allow_nan=True)
        rows, groups = _informative_rows(array, ordered_groups(groups, len(array)), X)
        if self.n_features_in_ == 1:
            raise ValueError(
                "One column (n_features=1) leaves nothing to estimate the noise from. Give more."
            )
        is_isotropic = self.noise == "isotropic"
        fit = fit_factors(
            rows, count, groups, is_isotropic=is_isotropic, tol=self.tol, max_iter=self.max_iter
        )
        self._set_factors(fit.model, fit.deviations, is_isotropic)
        self.noise_at_floor_ = fit.is_at_floor
        self.log_likelihood_history_ = fit.log_likelihoods
        self.log_likelihood_ = float(fit.log_likelihoods[-1])
        self.n_iter_, self.converged_ = len(fit.log_likelihoods), fit.converged
        return self

    def _set_factors(self, model: FactorModel, deviations: np.ndarray, is_isotropic: bool) -> None:
        axes, strengths = model.whitened_axes()
        strengths = np.maximum(strengths, _LEAST_STRENGTH)[:, None]
        loadings = strengths * axes.T * np.sqrt(model.noise)
        if is_isotropic:
            components = axes.T
        else:
            components = strengths / (1 + strengths**2) * axes.T * model.whitening
        self._set_directions(components, model.mean, deviations)
        signs = np.sign(np.vecdot(components, self.components_))
        self.factor_loadings_ = loadings * signs[:, None]
        self.noise_variance_ = float(model.noise[0]) if is_isotropic else model.noise
        self.explained_variance_ = (
            np.vecdot(components, loadings) ** 2 + components**2 @ model.noise
        )
        variances = np.sum(loadings**2, axis=0) + model.noise
        if is_isotropic:
            self.explained_variance_ratio_ = self.explained_variance_ / variances.sum()
        else:
            varies = variances > 0
            self.explained_variance_ratio_ = np.mean(
                loadings[:, varies] ** 2 / variances[varies], 1
            )

    @by_rows
    def transform(self, X: Any) -> np.ndarray:
        """``(X - mean_) @ components_.T``, or for an incomplete row its conditional expectation.

        With diagonal noise this is the posterior mean of the factors. With isotropic noise it is
        the principal component scores, and column k times √(λₖ − σ²) / λₖ is that posterior mean,
        where λ is `explained_variance_`.

        Returns
        -------
        ndarray of shape (n_samples, n_components_)
        """
        X = check_features(self, X, reset=False, allow_nan=True)
        scores, model = np.empty((len(X), self.n_components_)), self._model()
        n_clipped = np.zeros(X.shape[1], int)
        for rows in model.chunks(len(X)):
            part = X[rows]
            if (missing := np.isnan(part)).any():
                posterior, counts = self._condition(model, part)
                n_clipped += counts
                part = np.where(missing, model.expected(posterior), part)
            scores[rows] = (part - self.mean_) @ self.components_.T
        self._warn_of_clipping(n_clipped)
        return scores

    @by_rows
    def inverse_transform(self, X: Any) -> np.ndarray:
        """The rows, without noise, that the scores `X` stand for.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
            Points on the principal subspace, or with diagonal noise μ + A z.
        """
        check_is_fitted(self)
        is_isotropic = np.ndim(self.noise_variance_) == 0
        return rebuilt_rows(self, X, self.components_ if is_isotropic else self.factor_loadings_)

    def impute(self, X: Any, *, return_std: bool = False) -> Any:
        """A copy of `X` with each missing value filled by its mean given the rest of its row.

        With diagonal noise, a lone cell counts for at most ten of its column's deviations, and a
        warning says so. Observed cells are returned as they are.

        Returns
        -------
        filled : array or frame of floats, laid out as `X`
        std : the same, only with `return_std`
            The conditional standard deviations, noise included, and zero in observed cells. They
            treat the fitted parameters as known.
        """
        filled = check_features(self, X, reset=False, allow_nan=True).copy()
        model, n_clipped = self._model(), np.zeros(filled.shape[1], int)
        std = np.zeros_like(filled) if return_std else None
        for rows in model.chunks(len(filled)):
            missing = np.isnan(filled[rows])
            posterior, counts = self._condition(model, filled[rows])
            n_clipped += counts
            np.copyto(filled[rows], model.expected(posterior), where=missing)
            if std is not None:
                np.copyto(std[rows], model.deviations(posterior), where=missing)
        self._warn_of_clipping(n_clipped)
        if std is None:
            return self._laid_out_as(X, filled)
        return self._laid_out_as(X, filled), self._laid_out_as(X, std)

    @by_rows
    def score_samples(self, X: Any) -> np.ndarray:
        """The log density of each row's observed cells, which is 0 for an empty row."""
        X = check_features(self, X, reset=False, allow_nan=True)
        return np.concatenate([part.log_densities for _, part in self._model().posteriors(X)])

    def score(self, X: Any, y: Any = None) -> float:
        """The mean of `score_samples`. `y` is ignored."""
        return float(self.score_samples(X).mean())

    def sample(self, n_samples: int = 1, random_state: Any = None) -> np.ndarray:
        """Draw new rows from the model, as an array of shape (n_samples, n_features)."""
        model, rng = self._model(), generator(random_state)
        check_positive("n_samples", n_samples, whole=True)
        what = f"{n_samples:,} rows of {len(model.mean):,} columns"
        require_room(16 * int(n_samples) * len(model.mean), what, "Draw them in batches.")
        rows = rng.normal(model.mean, np.sqrt(model.noise), (n_samples, len(model.mean)))
        rows += rng.normal(size=(n_samples, self.n_components_)) @ self.factor_loadings_
        return rows

    def get_covariance(self) -> np.ndarray:
        """The p × p matrix A Aᵀ + Ψ, for at most 15,000 columns."""
        model = self._model()
        if self.n_features_in_ > _MAX_COVARIANCE_SIDE:
            raise ValueError(
                f"The covariance of {self.n_features_in_:,} columns is too large to form (at most "
                f"{_MAX_COVARIANCE_SIDE:,}). Work with factor_loadings_ and noise_variance_."
            )
        covariance = model.loadings @ model.loadings.T
        covariance[np.diag_indices_from(covariance)] += model.noise
        return covariance

    def _model(self) -> FactorModel:
        check_is_fitted(self)
        noise = np.broadcast_to(self.noise_variance_, self.mean_.shape)
        return FactorModel(self.mean_, self.factor_loadings_.T, noise)

    def _condition(self, model: FactorModel, rows: np.ndarray) -> tuple[Posterior, np.ndarray]:
        """The posterior for filling gaps, and each column's count of cells winsorized for that."""
        # Only diagonal noise can give a nearly constant column a tiny unit of its own.
        clipped = model.winsorized(rows) if np.ndim(self.noise_variance_) else rows
        counts = np.zeros(rows.shape[1], int)
        if clipped is not rows:
            missing = np.isnan(rows)
            counts = ((clipped != rows) & ~missing)[missing.any(axis=1)].sum(axis=0)
        return model.posterior(clipped), counts

    def _warn_of_clipping(self, counts: np.ndarray) -> None:
        if counts.any():
            names = variable_names(self)
            places = listing(repr(names[j]) for j in np.flatnonzero(counts))
            warn_caller(
                f"{counts.sum():,} cell(s) in column(s) {places} lie over {FAR_OUT} standard "
                "deviations out, and counted as nearer in filling their rows' gaps. Correct any "
                "that are errors, or fit again with such rows."
            )

    def _laid_out_as(self, X: Any, values: np.ndarray) -> Any:
        """Give values in the fitted column order the kind, labels and column order of `X`."""
        if (names := column_names(X)) is None:
            return values
        ordered = in_fitted_order(self, X)
        if isinstance(X, pd.DataFrame):
            frame = pd.DataFrame(values, X.index, ordered.columns)
        else:
            frame = type(X)(dict(zip(ordered.columns, values.T, strict=True)))
        return frame if ordered is X else frame[names]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def _informative_rows(
    array: np.ndarray, groups: np.ndarray | None, table: Any
) -> tuple[np.ndarray, np.ndarray | None]:
    """The rows that are not empty, and their groups. An empty column is named as in `table`."""
    missing = np.isnan(array)
    if (empty := np.flatnonzero(missing.all(axis=0))).size:
        name = (column_names(table) or range(array.shape[1]))[empty[0]]
        raise ValueError(
            column_of_x(name) + f" has no observed value ({len(empty)} such columns in all). "
            "Drop it: nothing can be learned about it."
        )
    is_empty = missing.all(axis=1)
    rows = array[~is_empty] if is_empty.any() else array
    require_rows(len(rows), 3, "ProbabilisticPCA")
    return rows, None if groups is None else groups[~is_empty]
