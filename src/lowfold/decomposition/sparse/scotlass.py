"""Principal components within a bound on the L1 norm of their loadings."""

from typing import Any

import numpy as np

from lowfold.decomposition.sparse.base import SparseReducer
from lowfold.decomposition.sparse.bounded import bounded_directions
from lowfold.decomposition.sparse.cardinality import default_bounds
from lowfold.decomposition.sparse.problem import SparseProblem
from lowfold.numerics.iteration import progress, warn_unconverged
from lowfold.state import saved


@saved("SCoTLASS", fitted="bound_")
class SCoTLASS(SparseReducer):
    """Orthogonal sparse loadings, by the method of Jolliffe, Trendafilov and Uddin (2003).

    Each loading vector v in turn maximises vᵀS v subject to |v|₂ = 1, |v|₁ ≤ `bound` and
    orthogonality to those before it. The problem has many local maxima, so each is the best from
    several starts: the leading eigenvectors, and up to 32 single columns.

    Parameters
    ----------
    n_components : int or "auto", default=2
        "auto" takes the count of ``PCA("auto")``, and needs the rows.
    bound : float or array of shape (n_components,), optional
        From 1, which keeps one column, to √p, which gives PCA. A bound of t leaves room for t²
        equal loadings. By default, about the L1 norms of the loadings of a default `SparsePCA`.
    scale : bool, default=False
        Whether S is the correlation matrix instead of the covariance.
    tol : float, default=1e-8
        The largest change of a loading, and overlap of two components, at which to stop.
    max_iter : int, default=5000
        The most steps for each component.

    Attributes
    ----------
    components_, loadings_, mean_, scale_, n_nonzero_
        As in `SparsePCA`.
    explained_variance_, explained_variance_ratio_
        As in `SparsePCA`. The variances are adjusted, since the scores are correlated.
    bound_ : ndarray of shape (n_components,)
        The bounds given, or the L1 norms that the default reached.
    n_iter_ : int
        The most steps that a component took after its start was chosen.
    converged_ : bool

    Examples
    --------
    >>> from lowfold import SCoTLASS
    >>> S = [[4, 3, 0.2], [3, 4, 0.2], [0.2, 0.2, 1]]
    >>> SCoTLASS(1, bound=2**0.5).fit_covariance(S).components_.round(2)
    array([[0.71, 0.71, 0.  ]])
    """

    def __init__(
        self,
        n_components: int | str = 2,
        bound: Any = None,
        *,
        scale: bool = False,
        tol: float = 1e-8,
        max_iter: int = 5000,
    ) -> None:
        self.n_components = n_components
        self.bound = bound
        self.scale = scale
        self.tol = tol
        self.max_iter = max_iter

    def _solve(self, problem: SparseProblem) -> np.ndarray:
        if is_automatic := self.bound is None:
            bounds = default_bounds(problem)
        else:
            bounds = self._per_component(problem, "bound", self.bound, least=1)
        with progress("SCoTLASS"):
            loadings, runs = bounded_directions(
                problem, bounds, widen=is_automatic, tol=self.tol, max_iter=self.max_iter
            )
        self.bound_ = np.abs(loadings).sum(axis=1) if is_automatic else bounds
        self.n_iter_ = max(run.n_iter for run in runs)
        unsettled = [j for j, run in enumerate(runs) if not run.converged]
        self.converged_ = not unsettled
        if unsettled:
            warn_unconverged(
                f"Component {unsettled[0]} of SCoTLASS (counting from 0)",
                self.max_iter,
                "Raise max_iter, or bound if it leaves no room to be orthogonal to earlier ones.",
            )
        return loadings
