"""Principal component analysis."""

from numbers import Integral, Real
from typing import Any, cast

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

import lowfold.plot as plot
from lowfold.decomposition.centred import SMALL_SIDE, checked_moments
from lowfold.decomposition.covariance import check_covariance, check_mean
from lowfold.decomposition.grouped import ordered_groups
from lowfold.decomposition.parallel_analysis import parallel_analysis
from lowfold.decomposition.partitioned import Summed, sums_or_rows
from lowfold.decomposition.rebuilding import rebuilt_rows
from lowfold.decomposition.spectrum import Spectrum, require_small
from lowfold.messages import N_COMPONENTS_IS, THE_X
from lowfold.numerics.coordinates import MAX_SHORTER_SIDE, Scaling
from lowfold.numerics.moments import Moments
from lowfold.partitions import Partitions, by_rows
from lowfold.reducer import LinearReducer
from lowfold.state import saved
from lowfold.validation import (
    all_or_nothing,
    check_choice,
    fitted_columns,
    in_memory,
    paired_in_memory,
    require_rows,
)


@saved(
    "PCA",
    fitted="n_samples_seen_",
    stored_as={"_moments": "moments"},
    # A partial_fit to one row has no components yet.
    one_of=[
        "",
        "components_ explained_variance_ explained_variance_ratio_ loadings_ mean_ "
        "n_components_ scale_ scrambled_spectrum_ spectrum_ structure_found_",
    ],
)
class PCA(LinearReducer):
    """The orthogonal directions of greatest variance (Pearson, 1901; Hotelling, 1933).

    The axes V minimise ‖Z − Z V Vᵀ‖², where Z holds the centred, and perhaps scaled, rows. They
    are the leading eigenvectors of ZᵀZ / (n − 1). The solver is chosen from the table's shape;
    each runs to convergence in float64. Sparse input is never made dense. A Dask collection
    or a large memory map is read part by part, and a device's array stays there.

    Parameters
    ----------
    n_components : int, float, "auto", "all" or None, default=None
        A count; or a fraction in (0, 1], for the fewest components that explain that share of the
        variance; or "auto", for parallel analysis (Buja and Eyuboglu, 1992), which keeps those
        whose variance exceeds what the table reaches with each column permuted on its own. None
        and "all" keep every direction in which the rows vary.
    scale : bool, default=False
        Whether to divide each column by its standard deviation, and so analyse correlations.
    random_state : int, Generator or None, default=0
        Seeds the permutations of "auto", and the starts of the iterative solvers.

    Attributes
    ----------
    components_ : ndarray of shape (n_components_, n_features)
        ``transform(X) = (X - mean_) @ components_.T``. The orthonormal axes are
        ``components_ * scale_``.
    loadings_ : ndarray of shape (n_components_, n_features)
        The same directions for standardised columns, at unit length.
    explained_variance_, explained_variance_ratio_ : ndarray of shape (n_components_,)
        The variances of the scores, with divisor n − 1, and their shares of the total.
    mean_, scale_ : ndarray of shape (n_features,)
        What is subtracted from each column, and what it is then divided by.
    n_components_ : int
    n_samples_seen_ : int or None
        None after `fit_covariance`.
    spectrum_, scrambled_spectrum_ : ndarray or None
        With "auto", the variances that were compared, kept or not, and their references.
    structure_found_ : bool or None
        With "auto", whether any component beat its reference. If none did, one is still kept.

    Examples
    --------
    >>> X = np.array([[-2.0, 0], [2, 0], [0, -1], [0, 1]])
    >>> PCA().fit(X).explained_variance_ratio_.round(2)
    array([0.8, 0.2])
    """

    def __init__(
        self, n_components: float | str | None = None, *, scale: bool = False, random_state: Any = 0
    ) -> None:
        self.n_components = n_components
        self.scale = scale
        self.random_state = random_state

    @all_or_nothing
    def fit(self, X: Any, y: Any = None, *, groups: Any = None) -> "PCA":
        """Find the components of an array, a frame, a sparse matrix or an AnnData object.

        Parameters
        ----------
        X : array, frame, sparse matrix or AnnData of shape (n_samples, n_features)
        y : ignored
        groups : array of shape (n_samples,), optional
            Labels of independent units, or blocks of time. "auto" then permutes whole groups, in
            memory. They have no effect on the axes, nor on a count that is given.
        """
        if groups is not None and self.n_components == "auto":
            X, groups = paired_in_memory(X, groups)
        else:
            groups = None
        table = Partitions.recorded(self, X, sparse=True, finite=False)
        if not table.is_held:  # a bad setting should cost no pass
            self._check_settings(table.n_columns)
        wants_rows = self.n_components == "auto"
        X = sums_or_rows(table, wants_rows=wants_rows) if groups is None else table.whole()
        n, p = X.shape
        require_rows(n, 2, "PCA")
        self._check_settings(p, n)
        if self.n_components in (None, "all"):
            require_small(X)
        is_narrow = p <= min(n, SMALL_SIDE)
        if isinstance(X, Summed):
            total = X.total
        else:
            total = checked_moments(X, table.names, diagonal=not is_narrow)
        self._solve(self._spectrum(X, total, table.dtype), ordered_groups(groups, n))
        self._moments, self.n_samples_seen_ = total if is_narrow else None, n
        return self

    @all_or_nothing
    def partial_fit(self, X: Any, y: Any = None) -> "PCA":
        """Add a chunk of rows, and give the fit to all the rows so far.

        Chunks may have any length. There are no components until two rows differ, and never more
        than there are rows. Each call solves a p × p eigenproblem, so long chunks are faster.
        """
        is_first = not hasattr(self, "_moments")
        table = Partitions.recorded(self, X, reset=is_first, sparse=True, finite=False)
        self._check_settings(self.n_features_in_, without_rows="partial_fit")
        if self.n_features_in_ > MAX_SHORTER_SIDE:
            raise ValueError(
                f"partial_fit takes at most {MAX_SHORTER_SIDE:,} columns, but X has "
                f"{self.n_features_in_:,}. Use fit, which takes any number."
            )
        if not is_first and self._moments is None:
            raise ValueError(
                "partial_fit cannot continue from fit_covariance, nor from a fit to more columns "
                f"than rows or than {SMALL_SIDE:,}. Give every chunk to partial_fit of a new PCA."
            )
        total = Summed.of(table).total
        if not is_first:
            total = cast(Moments, self._moments) + total
        self._moments, self.n_samples_seen_ = total, int(total.weight)
        if total.weight > 1:
            spectrum = self._spectrum(None, total, table.dtype)
            if spectrum.max_rank > 0:
                self._solve(spectrum)
        return self

    @all_or_nothing
    def fit_covariance(self, S: Any, mean: Any = None) -> "PCA":
        """Find the components of a covariance or correlation matrix.

        Parameters
        ----------
        S : array or frame of shape (n_features, n_features)
        mean : array of shape (n_features,), optional
            What `transform` subtracts. By default nothing.
        """
        S = check_covariance(self, S)
        self._check_settings(len(S), without_rows="fit_covariance")
        # The moments of the fewest rows that could give S its full rank.
        total = Moments(len(S) + 1, check_mean(self, mean), S * len(S))
        self._solve(self._spectrum(None, total, S.dtype))
        self._moments, self.n_samples_seen_ = None, None
        return self

    @by_rows
    def inverse_transform(self, X: Any) -> np.ndarray:
        """Rebuild rows, in the original units, from scores of shape (n, n_components_).

        They are lazy for a Dask collection, and on the device for a device's array.
        """
        check_is_fitted(self, "components_")
        return rebuilt_rows(self, X, self.components_ * self.scale_**2)

    def transform(self, X: Any) -> np.ndarray:
        """The scores of the rows of `X`, of shape (n_samples, n_components_)."""
        check_is_fitted(self, "components_")
        return super().transform(X)

    def plot_scree(self, **options: Any) -> Any:
        """Draw the variances, beside the parallel analysis if the count was "auto".

        Returns a figure. The options are those of `lowfold.plot.scree`.
        """
        check_is_fitted(self, "components_")
        if self.spectrum_ is None:
            return plot.scree(self.explained_variance_, **options)
        options = {"n_kept": self.n_components_, **options}
        return plot.scree(self.spectrum_, self.scrambled_spectrum_, **options)

    def plot_biplot(self, X: Any, **options: Any) -> Any:
        """Draw the rows of `X` as points and the columns as arrows, on two components.

        Returns a figure. The options are those of `lowfold.plot.biplot`.
        """
        scores, axes = np.asarray(in_memory(self.transform(X))), self.components_ * self.scale_
        options = {"ratios": self.explained_variance_ratio_, **options}
        return plot.biplot(scores, axes, fitted_columns(self), **options)

    def _check_settings(self, p: int, n: float = np.inf, without_rows: str = "") -> None:
        check_choice("scale", self.scale, [False, True])
        wanted: Any = self.n_components
        if wanted is None or isinstance(wanted, str):
            is_valid = wanted in (None, "all", "auto")
        else:
            is_number = isinstance(wanted, Real) and not isinstance(wanted, bool)
            is_valid = is_number and 0 < wanted <= (np.inf if _is_count(wanted) else 1)
        if not is_valid:
            raise ValueError(
                "n_components must be a positive whole number, a fraction in (0, 1], 'auto', "
                f"'all' or None, but got {wanted!r}."
            )
        if _is_count(wanted) and wanted > min(n, p):
            size = f"n_features={p}" if p <= n else f"n_samples={n}"
            raise ValueError(
                N_COMPONENTS_IS + f"{wanted} exceeds {size}. Ask for at most {min(n, p)}."
            )
        if wanted == "auto" and without_rows:
            raise ValueError(
                f"n_components='auto' shuffles the rows, which {without_rows} does not hold. "
                "Give a count or a fraction, or use fit."
            )

    def _spectrum(self, X: Any, total: Moments, dtype: np.dtype) -> Spectrum:
        columns = Scaling.of(total, dtype, standardise=bool(self.scale), ddof=1)
        return Spectrum(X, total, columns, dtype, self.random_state)

    def _solve(self, spectrum: Spectrum, groups: np.ndarray | None = None) -> None:
        if spectrum.max_rank == 0:
            raise ValueError("Every column of " + THE_X + " is constant. Supply columns that vary.")
        wanted: Any = self.n_components
        self.spectrum_ = self.scrambled_spectrum_ = self.structure_found_ = None
        if wanted == "auto":
            comparison = parallel_analysis(spectrum, groups)
            self.spectrum_, self.scrambled_spectrum_ = comparison.variances, comparison.reference
            self.structure_found_, count = comparison.count > 0, max(comparison.count, 1)
        elif _is_count(wanted):
            count = min(wanted, int(spectrum.total.weight))
        elif wanted in (None, "all", 1):
            count = spectrum.max_rank
        else:
            count = spectrum.count_explaining(wanted)
        variances, axes = spectrum.solve(count)
        if not _is_count(wanted):
            rank = spectrum.rank(variances, axes)
            variances, axes = variances[:rank], axes[:rank]
        columns = spectrum.columns
        axes /= columns.scale
        self._set_directions(axes, columns.mean, columns.deviations)
        self.scale_, self.explained_variance_ = columns.scale, variances
        self.explained_variance_ratio_ = variances / spectrum.total_variance

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _is_count(value: Any) -> bool:
    return isinstance(value, Integral)
