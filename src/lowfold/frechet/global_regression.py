"""Global Fréchet regression."""

from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from lowfold.arrays import beside, is_on_device, namespace, to_host
from lowfold.frechet.base import FrechetRegressor, means_in_batches, new_space
from lowfold.frechet.effects import Effects, find_effects, whitened_units
from lowfold.frechet.global_flat import fit_flat
from lowfold.frechet.interpolation import interpolated_means
from lowfold.frechet.least_squares import whitened_design
from lowfold.numerics import Array
from lowfold.numerics.coordinates import PrincipalCoordinates
from lowfold.numerics.parallel import threads
from lowfold.spaces import CurvedSpace, EmbeddedSpace, Euclidean, Means, Space
from lowfold.state import saved
from lowfold.validation import all_or_nothing


@saved(
    "GlobalFrechetRegression",
    stored_as={
        "_averager": "averager",
        "_coefficients": "coefficients",
        "_coordinates": "coordinates",
        "_to_coefficients": "to_coefficients",
    },
    one_of=["_coefficients", "_averager _to_coefficients"],
)
class GlobalFrechetRegression(FrechetRegressor):
    """Linear regression for responses in a metric space (Petersen and Müller, 2019).

    The prediction at x is the point m that minimises Σᵢ wᵢ(x) d²(m, yᵢ), where

        wᵢ(x) = 1 + (xᵢ − mean)ᵀ Σ⁻¹ (x − mean)

    and Σ is the predictors' covariance with divisor n. In a flat space that is least squares on the
    embedded responses followed by a projection, and the fit keeps only the coefficients. Collinear
    columns share their effect, as by the pseudo-inverse for standardised columns.

    In a flat space X, y or both may be Dask collections, memory maps or arrays on a device. They
    are read part by part, X twice and y once. Any other space collects them in memory.

    In `AffineInvariant` and `BuresWasserstein`, many queries in few predictors are interpolated
    between some of them, wherever that is found to be good to eight digits.

    Parameters
    ----------
    space : Space, optional
        Where the responses live; by default `Euclidean`.
    n_jobs : int, optional
        The number of threads, which never changes the result. By default, as many as BLAS uses.

    Attributes
    ----------
    space_ : Space
        The copy of `space` that was fitted.

    Examples
    --------
    >>> from lowfold.spaces import Wasserstein
    >>> model = GlobalFrechetRegression(Wasserstein()).fit([[0], [1]], [[0, 4], [1, 2]])
    >>> model.predict([[0.5], [2]])
    array([[0.5, 3. ],
           [1. , 1. ]])
    """

    def __init__(self, space: Space | None = None, *, n_jobs: int | None = None) -> None:
        self.space = space
        self.n_jobs = n_jobs

    @all_or_nothing
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the regression.

        Parameters
        ----------
        X : array or frame of shape (n_samples, n_features)
            A frame's text and categorical columns become indicators.
        y : array of shape (n_samples, ...)
            A stack of the space's points.
        sample_weight : array of shape (n_samples,), optional
            A weight of 2 is the same as having the row twice.
        """
        space = new_space(self.space)
        if isinstance(space, EmbeddedSpace):
            with threads(self.n_jobs):
                fit = fit_flat(self, space, X, y, sample_weight)
            self._encoding, self._coordinates, equations = fit
            self.space_, self._coefficients = space, equations.coefficients()
            return self
        X, points, weights, _ = self._read(X, y, sample_weight)
        self._coordinates = PrincipalCoordinates.of(X, standardise=True, weights=weights)
        design = whitened_design(self._coordinates, X)
        with threads(self.n_jobs):
            weighted = design.T * weights
            self._to_coefficients = np.linalg.solve(weighted @ design, weighted)
            self._averager = space.averager(points.copy())
        return self

    def effects(self) -> Effects:
        """How one unit of each number, or each label, changes the prediction, and by what distance.

        For `Euclidean` responses the changes are the slopes of least squares. They come from what
        the fit keeps, so a loaded or streamed model has them too.

        Examples
        --------
        >>> X, y = [[0], [1], [2]], [[0, 0], [3, -4], [6, -8]]
        >>> effects = GlobalFrechetRegression().fit(X, y).effects()
        >>> effects.changes, effects.distances
        (array([[ 3., -4.]]), array([5.]))
        """
        check_is_fitted(self)
        space, slopes = self.space_, None
        if not isinstance(space, EmbeddedSpace | CurvedSpace):
            raise ValueError(
                f"Effects need a space with an embedding or a log map, but {type(space).__name__} "
                "has only distances. Compare the predictions at two rows with its distance."
            )
        if isinstance(space, Euclidean):
            slopes = np.tensordot(whitened_units(self._coordinates), self._coefficients[1:], 1)
        numbered = (f"x{j}" for j in range(self.n_features_in_))
        columns = [str(name) for name in getattr(self, "feature_names_in_", numbered)]
        with threads(self.n_jobs):
            return find_effects(
                space, self._encoding, columns, self._coordinates, self._means_at, slopes
            )

    def summary(self) -> str:
        """The space, and a table of the `effects`."""
        check_is_fitted(self)
        heading = f"Global Fréchet regression in {self.space_!r:.80}"
        if not isinstance(self.space_, EmbeddedSpace | CurvedSpace):
            return f"{heading}\nA space with only distances gives no effects."
        return (
            f"{heading}\n{self.effects()}\n\n"
            "These are estimates. effect_test and confidence_band say how sure they are."
        )

    def _means_at(self, whitened: np.ndarray) -> Means:
        design = np.insert(whitened, 0, 1, axis=1)
        if isinstance(self.space_, EmbeddedSpace):
            return self.space_.restored(np.tensordot(design, self._coefficients, 1), "step")
        mixing, rows = self._to_coefficients, np.arange(len(design))
        return means_in_batches(
            self._averager, lambda batch: design[batch] @ mixing, rows, mixing.shape[1]
        )

    def _averages(self, queries: Array) -> Array:
        design = whitened_design(self._coordinates, queries)
        return namespace(design).tensordot(design, beside(self._coefficients, design), axes=1)

    def _searched_means(self, queries: Array, chosen: np.ndarray) -> Means:
        design = whitened_design(self._coordinates, to_host(queries))
        mixing = beside(self._to_coefficients, queries)

        def weights_of(batch: np.ndarray) -> Array:
            return beside(design[batch], queries) @ mixing

        def search(rows: np.ndarray) -> Means:
            return means_in_batches(self._averager, weights_of, rows, mixing.shape[1], queries)

        if isinstance(self.space_, CurvedSpace) and not is_on_device(queries):
            return interpolated_means(self.space_, search, design[:, 1:], chosen)
        return search(chosen)
