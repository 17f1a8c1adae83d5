"""Objects as rows of numbers, so that any method for tables can describe them or use them."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, clone
from sklearn.utils.validation import check_is_fitted

from lowfold import plot
from lowfold.arrays import to_host
from lowfold.frechet.base import new_space
from lowfold.numerics.parallel import threads
from lowfold.partitions import TransformerMixin, by_rows
from lowfold.spaces import Space
from lowfold.spaces.chart import delinearise, linearise, packed, require_coordinates, unpacked
from lowfold.state import saved
from lowfold.validation import (
    all_or_nothing,
    check_features,
    check_sample_weight,
    column_names,
    in_memory,
    require_finite,
    require_rows,
)
from lowfold.validation.features import record_names

_NAME = "SpaceCoordinates"
STEPS = (-2, -1, 0, 1, 2)


@saved(_NAME, fitted="mean_ n_coordinates_ n_features_in_ space_")
class SpaceCoordinates(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Tangent-space coordinates of distributions, matrices or shapes, at their Fréchet mean.

    The mean has the coordinates zero, and a row's length is its object's distance from the mean.
    In a flat space all distances are kept. In a curved one those between objects are approximate,
    and better the nearer they are to the mean. Followed by `PCA` it is principal geodesic analysis
    in its tangent form.

    Parameters
    ----------
    space : Space, optional
        By default `Euclidean`. It must have an embedding or a log map.
    shape : tuple of int, optional
        The shape of one object, if each comes as a flat row, as from a table's columns.

    Attributes
    ----------
    mean_ : ndarray
        The Fréchet mean of the fitted objects.
    n_coordinates_ : int
        A symmetric k × k matrix has k (k + 1) / 2.

    Examples
    --------
    >>> from lowfold.spaces import AffineInvariant
    >>> matrices = [np.diag([1, 4]), np.diag([4, 1])]
    >>> coordinates = SpaceCoordinates(AffineInvariant()).fit(matrices)
    >>> coordinates.transform(matrices).round(2) + 0
    array([[-0.69,  0.  ,  0.69],
           [ 0.69,  0.  , -0.69]])
    >>> coordinates.inverse_transform([[0, 0, 0]]).round(2)
    array([[[2., 0.],
            [0., 2.]]])
    """

    def __init__(self, space: Space | None = None, *, shape: Sequence[int] | None = None) -> None:
        self.space = space
        self.shape = shape

    @all_or_nothing
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the mean of `X`: a stack of objects, or a frame's column of them. `y` is ignored."""
        self.space_, X = new_space(self.space), in_memory(X)
        require_coordinates(self.space_, _NAME)
        with threads():
            points = to_host(self.space_.validate(self._stack(X, reset=True)))
            require_rows(len(points), 1, _NAME)
            weights = check_sample_weight(in_memory(sample_weight), len(points))
            means = self.space_.averager(points)(weights[None] / weights.sum())
            self.mean_ = np.asarray(means.checked()[0])
        record_names(self, column_names(X), (*getattr(X, "shape", points.shape), 1)[1])
        self.n_coordinates_ = packed(self.space_, self._origin()).shape[1]
        return self

    @by_rows
    def transform(self, X: Any) -> np.ndarray:
        """The coordinates of each object, which do not depend on the others in `X`.

        Returns
        -------
        ndarray of shape (n_samples, n_coordinates_)
        """
        check_is_fitted(self)
        stack = self._stack(self._as_batch(X), reset=False)
        with threads():
            points = to_host(self.space_.validate(stack))
            if points.shape[1:] != self.mean_.shape:
                raise ValueError(
                    f"The objects have shape {points.shape[1:]}, but the fitted ones have "
                    f"{self.mean_.shape}. Prepare them as you did for the fit."
                )
            arrays = linearise(self.space_, points, _NAME, self.mean_)
        return packed(self.space_, arrays - self._origin())

    def inverse_transform(self, X: Any) -> np.ndarray:
        """The objects at the coordinates `X`. Any that would leave the space are brought back."""
        check_is_fitted(self)
        coordinates, origin = np.asarray(to_host(in_memory(X)), np.float64), self._origin()
        if coordinates.ndim != 2 or coordinates.shape[1] != self.n_coordinates_:
            raise ValueError(
                f"X has shape {coordinates.shape}. Give a row of {self.n_coordinates_} coordinates "
                "for each object."
            )
        require_finite(coordinates, "X")
        with threads():
            arrays = origin + unpacked(self.space_, coordinates, origin.shape[1:])
            return delinearise(self.space_, arrays, self.mean_)

    def modes(self, pca: Any, component: int = 0, steps: Sequence[float] = STEPS) -> np.ndarray:
        """A mode of variation: the objects along one principal component.

        Parameters
        ----------
        pca : estimator
            Fitted to these coordinates, with `inverse_transform` and `explained_variance_`.
        component : int, default=0
        steps : sequence of float, default=(-2, -1, 0, 1, 2)
            The scores, in standard deviations.
        """
        check_is_fitted(pca)
        variances = np.asarray(pca.explained_variance_)
        if component not in range(len(variances)):
            raise ValueError(f"component is {component!r}, but must be 0 to {len(variances) - 1}.")
        scores = np.zeros((len(steps), len(variances)))
        unit = 1 if getattr(pca, "whiten", False) else np.sqrt(variances[component])
        scores[:, component] = np.multiply(steps, unit)
        return self.inverse_transform(pca.inverse_transform(scores))

    def plot_modes(
        self, pca: Any, component: int = 0, steps: Sequence[float] = STEPS, **options: Any
    ) -> Any:
        """Draw the `modes` as objects, with `lowfold.plot.objects`."""
        points, label = self.modes(pca, component, steps), f"SDs on component {component + 1}"
        return plot.objects(self.space_, points, np.asarray(steps, float), label=label, **options)

    def _origin(self) -> np.ndarray:
        return linearise(self.space_, self.mean_[None], _NAME, self.mean_)

    def _as_batch(self, X: Any) -> Any:
        """`X`, or if it is one object, a batch of that one."""
        try:
            shape = np.shape(X)
        except ValueError:  # ragged, which the space will explain
            return X
        is_flat = self.shape is not None and shape == (self.mean_.size,)
        if shape != self.mean_.shape and not is_flat:
            return X
        entries = np.asarray(to_host(X))
        if entries.dtype == object and any(map(np.ndim, entries.flat)):  # cells that hold objects
            return X
        if isinstance(X, pd.Series) and hasattr(self, "feature_names_in_"):
            return X.to_frame().T.infer_objects()
        return entries[None].tolist()

    def _stack(self, X: Any, *, reset: bool) -> Any:
        """The objects along a first axis, whether they came so, in cells, or as flat rows."""
        if len(column_names(X) or ()) > 1:
            X = check_features(self, X, reset=reset)
        elif hasattr(X, "to_numpy"):
            X = X.to_numpy()
        if isinstance(X, np.ndarray) and X.dtype == object and X.shape[1:] in ((), (1,)):
            X = [np.asarray(cell).tolist() for cell in X.ravel()]
        if self.shape is None:
            return X
        X = np.asarray(to_host(X))
        if X.ndim < 2 or np.prod(X.shape[1:]) != np.prod(self.shape):
            raise ValueError(
                f"X has shape {X.shape}, which makes no objects of shape {tuple(self.shape)}. Give "
                f"each {np.prod(self.shape)} numbers, row by row."
            )
        return X.reshape(len(X), *self.shape)

    @property
    def _n_features_out(self) -> int:
        return self.n_coordinates_


@saved("InCoordinates", fitted="coordinates_ estimator_")
class InCoordinates(TransformerMixin, BaseEstimator):
    """A reducer of objects: a pipeline of `SpaceCoordinates` and `estimator` that can be saved.

    Parameters
    ----------
    estimator : estimator
        Such as `PCA` or `PrincipalCurve`.
    space : Space, optional

    Attributes
    ----------
    coordinates_ : SpaceCoordinates
    estimator_ : estimator
        A copy, fitted to the coordinates.
    """

    def __init__(self, estimator: Any, space: Space | None = None) -> None:
        self.estimator = estimator
        self.space = space

    @all_or_nothing
    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit both steps to the objects `X`."""
        self.coordinates_ = SpaceCoordinates(self.space).set_output(transform="default").fit(X)
        self.estimator_ = clone(self.estimator).fit(self.coordinates_.transform(X), y)
        return self

    def transform(self, X: Any) -> np.ndarray:
        """The estimator's scores for the objects `X`."""
        check_is_fitted(self)
        return self.estimator_.transform(self.coordinates_.transform(X))

    def inverse_transform(self, X: Any) -> np.ndarray:
        """The objects that the scores `X` stand for."""
        check_is_fitted(self)
        return self.coordinates_.inverse_transform(self.estimator_.inverse_transform(X))
