"""What principal curves, surfaces and trees share: fitting, projecting rows and mapping back."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin
from sklearn.utils.validation import check_is_fitted

import lowfold.plot as plot
from lowfold.arrays import to_host
from lowfold.decomposition.grouped import ordered_groups
from lowfold.decomposition.manifolds.isolated import is_gross
from lowfold.decomposition.manifolds.mesh import Mesh
from lowfold.decomposition.manifolds.model import WeightedPoints
from lowfold.decomposition.manifolds.search import (
    Fallback,
    Manifold,
    Shape,
    effective_size,
    fit_manifold,
)
from lowfold.messages import slot
from lowfold.numerics.coordinates import PrincipalCoordinates
from lowfold.numerics.linalg import leading_signs
from lowfold.numerics.parallel import map_rows, threads
from lowfold.partitions import TransformerMixin, by_rows
from lowfold.state import saved
from lowfold.validation import (
    check_features,
    check_positive,
    check_sample_weight,
    check_scores,
    in_fitted_order,
    paired_in_memory,
    require_rows,
    warn_caller,
)

# A smooth curve or surface spans few directions, and they are among those of most variance.
MAX_AXES = 32


class StraightLineWarning(UserWarning):
    """The rows are not a Gaussian cloud, yet no curve follows them, so the fit is a line."""


@saved(
    fitted="converged_ n_features_in_ n_iter_ smoothness_",
    stored_as={"_coordinates": "coordinates"},
)
class PrincipalShape(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """A transformer that fits a smooth shape to the rows' principal coordinates."""

    smoothness: float | str
    tol: float
    max_iter: int

    def _fit_shape(
        self,
        X: np.ndarray,
        sample_weight: Any,
        groups: Any,
        method: Callable[..., Manifold[Shape]],
        rank: int,
    ) -> Manifold[Shape]:
        """Fit checked rows, which must vary in `rank` directions, and store all but the shape."""
        name = type(self).__name__
        bandwidth = check_positive("smoothness", self.smoothness, auto=True)
        tol = check_positive("tol", self.tol)
        max_iter = check_positive("max_iter", self.max_iter, whole=True)
        require_rows(len(X), rank + 1, name)
        weights = check_sample_weight(sample_weight, len(X))
        groups = ordered_groups(groups, len(X))
        if not (is_kept := (weights > 0) & ~is_gross(X, weights)).all():
            groups = None if groups is None else groups[is_kept]
            X, weights = X[is_kept], weights[is_kept]
        with threads():
            coordinates = PrincipalCoordinates.of(X, standardise=False, weights=weights)
            if 0 < (found := len(coordinates.variances)) < rank:
                raise ValueError(
                    slot(
                        "on_one_line",
                        f"X (n_features={X.shape[1]}) varies in only {found} direction, but a "
                        "surface or a closed curve needs 2. Fit an open PrincipalCurve.",
                    )
                )
            coordinates.require_rank(rank)
            axes, spread = coordinates.axes[:, :MAX_AXES], coordinates.variances[:MAX_AXES]
            axes = axes * leading_signs(axes.T)
            self._coordinates = replace(coordinates, axes=axes, variances=spread)
            solve = partial(
                method, spread=spread, bandwidth=bandwidth, tol=tol, max_iter=max_iter, name=name
            )
            points = self._coordinates(X)
            rows = WeightedPoints.of(points, weights)
            if groups is not None and bandwidth is None:
                rows = rows.with_effective_size(effective_size(points, weights, groups, solve))
            del points
            fit = solve(rows)
        straight = np.full(len(spread), np.inf)
        self.smoothness_ = straight if fit.model is None else fit.model.spline.bandwidths
        self.n_iter_, self.converged_ = fit.n_iter, fit.converged
        return fit

    def _warn_of_tour(self, fallback: Fallback, remedy: str) -> None:
        """A line is the right fit to a Gaussian cloud, but in place of a tour it misleads."""
        if fallback == "tour":
            warn_caller(
                f"{type(self).__name__} fell back to a straight line, the first principal "
                "component, because its best fit winds between neighbouring rows. "
                f"{remedy}, or give smoothness a number to bend it regardless.",
                StraightLineWarning,
            )

    def _in_columns(self, points: np.ndarray) -> np.ndarray:
        points = self._coordinates.in_columns(points)
        points += self._coordinates.mean
        return points

    @property
    def _n_features_out(self) -> int:
        return self.n_components_


@saved(stored_as={"_mesh": "mesh"})
class PrincipalManifold(PrincipalShape):
    """A transformer that gives each row the coordinates of its nearest point on a mesh."""

    _mesh: Mesh

    @property
    def n_components_(self) -> int:
        """The number of coordinates: 1 for a curve, and 2 for a surface."""
        check_is_fitted(self)
        return len(self._mesh.ticks)

    @by_rows
    def transform(self, X: Any) -> np.ndarray:
        """The coordinates of each row's nearest point, in the units of the training rows.

        Returns
        -------
        ndarray of shape (n_samples, 1) for a curve, or (n_samples, 2) for a surface
        """
        X = check_features(self, X, reset=False)
        with threads():
            return map_rows(lambda rows: self._mesh.locate(self._coordinates(rows)), X)

    @by_rows
    def inverse_transform(self, X: Any) -> np.ndarray:
        """The points at the coordinates `X`, going straight on past an end, or round a ring.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
        """
        check_is_fitted(self)
        X = check_scores(self, to_host(X))
        return self._in_columns(map_rows(self._mesh.at, X))

    def plot(self, X: Any, values: Any = None, **options: Any) -> Any:
        """Draw the rows of `X`, coloured by any `values`, and the fit through them.

        Returns a figure. The options are those of `lowfold.plot.curve_through`.
        """
        check_is_fitted(self)
        X, values = paired_in_memory(X, values)
        X, extent = in_fitted_order(self, X), self._mesh.extent
        steps = np.linspace(0, extent, 400 if len(extent) == 1 else 20)
        grid = np.stack(np.meshgrid(*steps.T), axis=-1)
        points = self.inverse_transform(grid.reshape(-1, len(extent))).reshape(*grid.shape[:-1], -1)
        draw = plot.curve_through if len(extent) == 1 else plot.surface_through
        return draw(X, points, values, **options)

    def _fit_mesh(
        self, X: np.ndarray, sample_weight: Any, groups: Any, n_axes: int, closed: bool
    ) -> Manifold[Mesh]:
        method = partial(fit_manifold, n_axes=n_axes, closed=closed)
        return self._fit_shape(X, sample_weight, groups, method, rank=2 if closed else n_axes)

    def _oriented(self, mesh: Mesh) -> Mesh:
        """Turn each coordinate so that the mean chord along it obeys the library's sign rule."""
        for axis in range(len(mesh.ticks)):
            chords = mesh.vertices.take(-1, axis) - mesh.vertices.take(0, axis)
            chord = self._coordinates.in_columns(np.atleast_2d(chords).mean(axis=0, keepdims=True))
            mesh = mesh if leading_signs(chord)[0] > 0 else mesh.flipped(axis)
        return mesh
