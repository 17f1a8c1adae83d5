"""Principal surfaces."""

from typing import Any, Self

from lowfold.decomposition.manifolds.base import PrincipalManifold
from lowfold.state import saved
from lowfold.validation import all_or_nothing, check_features, paired_in_memory


@saved("PrincipalSurface", fitted="extent_")
class PrincipalSurface(PrincipalManifold):
    """A smooth sheet through the middle of the rows (Hastie and Stuetzle, 1989).

    The model is that of `PrincipalCurve`, with u in a rectangle. Along each principal axis the
    bicubic spline f minimises

        meanᵢ E[(xᵢ − f(u))² | xᵢ] + h⁴ meanᵤ (f₁₁² + 2 f₁₂² + f₂₂²),

    where the rectangle's longer side is 1. Each coordinate is arc length averaged over the sheet's
    parallel lines, so it has the units of X, though no map of a curved sheet keeps all distances.

    Parameters
    ----------
    smoothness : float or "auto", default="auto"
        The bandwidth h, as a share of the longer side: 0.02 follows detail, and 1 is nearly flat.
        "auto" chooses one for each principal axis by the evidence, and gives the plane of the first
        two components if no surface explains the rows better than a Gaussian cloud does.
    tol : float, default=1e-3
        Stop when a step changes the log evidence by less than this for each row.
    max_iter : int, default=300
        The most steps at each stage of refinement.

    Attributes
    ----------
    extent_ : ndarray of shape (2,)
        `transform` gives coordinates from 0 to these. The sheet ends where the outermost training
        rows project.
    smoothness_ : ndarray
        The bandwidth along each principal axis, of at most 32; infinite for a plane.
    n_components_ : int
        Always 2.
    n_iter_ : int
    converged_ : bool

    Examples
    --------
    >>> import numpy as np
    >>> u, v = np.random.default_rng(0).uniform(-1, 1, (2, 200))
    >>> saddle = np.column_stack([2 * u, v, u * v])
    >>> surface = PrincipalSurface().fit(saddle)
    >>> nearest = surface.inverse_transform(surface.transform(saddle))
    >>> bool(np.abs(nearest - saddle).mean() < 0.01)
    True
    """

    def __init__(
        self, smoothness: float | str = "auto", *, tol: float = 1e-3, max_iter: int = 300
    ) -> None:
        self.smoothness = smoothness
        self.tol = tol
        self.max_iter = max_iter

    @all_or_nothing
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Fit the surface.

        Parameters
        ----------
        X : array or frame of shape (n_samples, n_features)
        y : ignored
        sample_weight : array of shape (n_samples,), optional
            A weight of 2 is the same as having the row twice. Only the ratios matter.
        groups : array of shape (n_samples,), optional
            Labels of independent units, or blocks of time. "auto" then counts the rows of a group
            as less evidence, as far as they err alike.
        """
        X, sample_weight = paired_in_memory(X, sample_weight)
        X = check_features(self, X, reset=True)
        self._mesh = self._oriented(self._fit_mesh(X, sample_weight, groups, 2, closed=False).mesh)
        self.extent_ = self._mesh.extent
        return self
