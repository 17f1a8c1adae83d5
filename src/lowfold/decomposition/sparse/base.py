"""What sparse PCA and SCoTLASS share: reading data or a covariance, and storing the loadings."""

from typing import Any, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from lowfold.arrays import to_host
from lowfold.decomposition.centred import SMALL_SIDE, checked_moments
from lowfold.decomposition.covariance import check_covariance, check_mean
from lowfold.decomposition.partitioned import Summed, sums_or_rows
from lowfold.decomposition.pca import PCA
from lowfold.decomposition.rebuilding import rebuilt_rows
from lowfold.decomposition.sparse.covariance_operator import (
    Covariance,
    FactoredCovariance,
    FormedCovariance,
    SparseCovariance,
)
from lowfold.decomposition.sparse.problem import SparseProblem, adjusted_variances
from lowfold.decomposition.spectrum import Spectrum
from lowfold.messages import N_COMPONENTS_IS, argument
from lowfold.numerics.coordinates import Scaling, require_short_side
from lowfold.numerics.moments import Moments, moments
from lowfold.partitions import Partitions, by_rows, is_partitioned
from lowfold.reducer import LinearReducer
from lowfold.state import saved
from lowfold.validation import (
    all_or_nothing,
    check_choice,
    check_features,
    check_positive,
    is_large_sparse,
    require_rows,
)

# An eigenvalue below this share of the largest is rounding.
_NULL = 1e-14
_EXTREME = 1e120


@saved(
    fitted="converged_ explained_variance_ explained_variance_ratio_ n_iter_ n_nonzero_ scale_",
    stored_as={"_slopes": "slopes"},
)
class SparseReducer(LinearReducer):
    """A reducer that finds sparse loadings from the covariance matrix alone."""

    n_components: int | str
    scale: bool
    tol: float
    max_iter: int

    @all_or_nothing
    def fit(self, X: Any, y: Any = None, *, groups: Any = None) -> Self:
        """Fit to the rows of `X`, through their covariance with divisor n − 1.

        `y` is ignored. `groups` are those of `PCA.fit`, for ``n_components="auto"``.
        """
        return self._fit(*self._read_rows(X, groups))

    @all_or_nothing
    def fit_covariance(self, S: Any, mean: Any = None) -> Self:
        """Fit to a covariance or correlation matrix. `transform` subtracts `mean`, or zeros."""
        return self._fit(*self._read_covariance(S, mean))

    @by_rows
    def inverse_transform(self, X: Any) -> np.ndarray:
        """Rebuild rows, in the original units, by least squares from their scores `X`.

        Each column is regressed on the scores under the fitted covariance, so even one with no
        loading is rebuilt as far as it is correlated with them.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
            Lazy for a Dask collection, and on the device for a device's array.
        """
        check_is_fitted(self, "components_")
        return rebuilt_rows(self, X, self._slopes)

    def _solve(self, problem: SparseProblem) -> np.ndarray:
        """Return unit loadings in rows, and set `n_iter_` and `converged_`."""
        raise NotImplementedError

    def _fit(self, problem: SparseProblem, columns: Scaling) -> Self:
        loadings, S = self._solve(problem), problem.S
        self._orient(loadings, columns)
        self.scale_ = columns.scale
        self.n_nonzero_ = np.count_nonzero(loadings, axis=1)
        self.explained_variance_ = adjusted_variances(S.scores(loadings))[0]
        self.explained_variance_ratio_ = self.explained_variance_ / S.variances.sum()
        self._slopes = _regress_columns(S, self.components_ * self.scale_) * self.scale_
        return self

    def _orient(self, loadings: np.ndarray, columns: Scaling) -> np.ndarray:
        """Store the directions under the shared sign rule, and return them. Empty rows stay so."""
        live = loadings.any(axis=1)
        self._set_directions(loadings[live] / columns.scale, columns.mean, columns.deviations)
        self.components_ += 0.0  # so that no zero prints with a minus sign
        self.loadings_ += 0.0
        components = np.zeros_like(loadings)
        components[live] = self.components_
        return components

    def _read_rows(self, X: Any, groups: Any = None) -> tuple[SparseProblem, Scaling]:
        given = X
        if is_partitioned(X):
            parts = Partitions.recorded(self, X)
            self._check_settings(parts.n_columns, f"n_features={parts.n_columns}")
            X = to_host(sums_or_rows(parts))
        else:
            X = check_features(self, X, reset=True, sparse=is_large_sparse(X))
        n, p = X.shape
        require_rows(n, 2, type(self).__name__)
        count = self._check_settings(min(n - 1, p), f"n_samples={n} and n_features={p}")
        if isinstance(X, Summed):
            count = count or self._count_components(given, groups)
            return self._read_moments(X.total, X.dtype, count)
        if issparse(X):
            return self._read_sparse(X, count or self._count_components(X, groups))
        require_short_side(n, p)
        count = count or self._count_components(X, groups)
        total = moments(X, diagonal=p > n)
        if p <= n:
            return self._read_moments(total, X.dtype, count)
        columns = Scaling.of(total, X.dtype, standardise=self.scale, ddof=1)
        factor = np.subtract(X.T, total.mean[:, None], order="C")
        factor *= columns.factors[:, None] / np.sqrt(n - 1)
        return self._checked_problem(FactoredCovariance(factor), count), columns

    def _read_sparse(self, X: Any, count: int) -> tuple[SparseProblem, Scaling]:
        p, dtype = X.shape[1], Partitions.held(X).dtype
        total = checked_moments(X, None, diagonal=p > SMALL_SIDE)
        if p <= SMALL_SIDE:
            return self._read_moments(total, dtype, count)
        columns = Scaling.of(total, dtype, standardise=self.scale, ddof=1)
        S = SparseCovariance(Spectrum(X, total, columns, dtype, 0))
        return self._checked_problem(S, count), columns

    def _read_covariance(self, S: Any, mean: Any) -> tuple[SparseProblem, Scaling]:
        S = check_covariance(self, S)
        if (count := self._check_settings(len(S), f"n_features={len(S)}")) is None:
            raise ValueError(
                "n_components='auto' shuffles the rows, which a covariance matrix does not hold. "
                "Give a count, or give the rows."
            )
        # At a weight of 2, the scatter is the covariance.
        return self._read_moments(Moments(2, check_mean(self, mean), S), S.dtype, count)

    def _count_components(self, X: Any, groups: Any) -> int:
        return PCA("auto", scale=self.scale).fit(X, groups=groups).n_components_

    def _read_moments(
        self, total: Moments, dtype: np.dtype, count: int
    ) -> tuple[SparseProblem, Scaling]:
        columns = Scaling.of(total, dtype, standardise=self.scale, ddof=1)
        S = FormedCovariance(columns.products(total.covariance(ddof=1)))
        return self._checked_problem(S, count), columns

    def _check_settings(self, most: int, shape: str) -> int | None:
        """Return the number of components, or None if the rows are to choose it."""
        check_choice("scale", self.scale, [False, True])
        check_positive("tol", self.tol)
        check_positive("max_iter", self.max_iter, whole=True)
        count = check_positive("n_components", self.n_components, whole=True, auto=True)
        if count is not None and count > most:
            raise ValueError(
                N_COMPONENTS_IS
                + f"{self.n_components} is too many for {shape}. Ask for at most {most}."
            )
        return count

    def _checked_problem(self, S: Covariance, count: int) -> SparseProblem:
        if not S.variances.any():
            raise ValueError("Every column is constant. Supply columns that vary.")
        if not 1 / _EXTREME < (largest := S.variances.max()) < _EXTREME:
            raise ValueError(
                f"The largest variance is {largest:.3g}, too extreme to square. Change the data's "
                "unit, or set " + argument("scale", True) + "."
            )
        eigenvalues, axes = S.leading(count)
        if (rank := np.sum(eigenvalues > _NULL * eigenvalues[0])) < count:
            raise ValueError(
                N_COMPONENTS_IS + f"{count}, but the data vary in only {rank} "
                "direction(s), to within rounding. Ask for that many, or set "
                + argument("scale", True)
                + " if the columns' units differ widely."
            )
        return SparseProblem(S, eigenvalues, axes * (S.variances > 0))

    def _per_component(
        self, problem: SparseProblem, name: str, value: Any, least: int, whole: bool = False
    ) -> np.ndarray:
        """A setting that is one number, or one for each component."""
        values, count = np.asarray(value), len(problem.axes)
        if values.dtype.kind not in ("iu" if whole else "iuf") or not (
            np.all(values >= least) and np.isfinite(values).all()
        ):
            kind = "whole" if whole else "finite"
            raise ValueError(f"{name} must hold {kind} numbers of at least {least}, not {value!r}.")
        if values.shape not in [(), (count,)]:
            raise ValueError(
                f"{name} has shape {values.shape}. Give one number, or one for each of the "
                f"n_components={count} components."
            )
        return np.full(count, values, dtype=int if whole else float)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _regress_columns(S: Covariance, loadings: np.ndarray) -> np.ndarray:
    """The slopes of every column on the scores, with a row for each score."""
    images = S.times(loadings)
    variances, C = adjusted_variances(images @ loadings.T)
    # C makes the scores uncorrelated. One that repeats those before it gets no weight.
    return C.T @ (C @ images / np.where(variances > 0, variances, np.inf)[:, None])
