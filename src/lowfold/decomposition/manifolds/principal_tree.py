"""Principal trees."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

import lowfold.plot as plot
from lowfold.decomposition.manifolds.base import PrincipalShape
from lowfold.decomposition.manifolds.roots import by_size, checked_root, likely_root, rooted_near
from lowfold.decomposition.manifolds.skeleton import Places, Skeleton
from lowfold.decomposition.manifolds.tree_search import fit_tree
from lowfold.numerics.parallel import map_rows, threads
from lowfold.partitions import by_rows
from lowfold.state import saved
from lowfold.validation import all_or_nothing, check_features, in_fitted_order, paired_in_memory


@saved("PrincipalTree", fitted="fallback_", stored_as={"_skeleton": "skeleton"})
class PrincipalTree(PrincipalShape):
    """Smooth curves that fork, through the middle of the rows, with as many ends as they support.

    The model is that of `PrincipalCurve`, with u on a tree. Each branch is a natural cubic spline,
    and along each principal axis the splines minimise

        meanᵢ E[(xᵢ − f(u))² | xᵢ] + h⁴ ∫ f″(u)² + f′(u)² du,

    where the tree's whole length is 1. Fits start from the merge trees of neighbour graphs. An end
    is kept if it stands clear of the noise and raises the evidence. Rows that support no fork get
    the `PrincipalCurve`. Time is linear in the rows. Distances are Euclidean, so standardise
    columns that have different units.

    Parameters
    ----------
    smoothness : float or "auto", default="auto"
        The bandwidth h, as a share of the whole tree: 0.01 follows detail, and 0.1 makes the
        branches stiff. "auto" chooses one for each principal axis by the evidence.
    root : array of shape (n_features,), optional
        Distance is zero at the place on the tree nearest to this point. That place moves to an end
        within a quarter of its branch, or to an end or a fork within the noise. Without it, the
        root is the end from which the others are most nearly equally far. That is only a guess,
        since a shape does not say where it began.
    tol : float, default=3e-4
        Stop when a step changes the log evidence by less than this for each row.
    max_iter : int, default=300
        The most steps at each stage of refinement.

    Attributes
    ----------
    n_ends_ : int
        The number of ends, not counting the root: 1 for a curve, and 2 for a Y rooted at its foot.
    n_branches_ : int
        A branch runs from the root or a fork to the next fork or end, so that Y has 3.
    branches_ : DataFrame
        Each branch's ``parent``, which is −1 at the root, the distances from the root at which it
        ``start``s and ``stop``s, and whether it ``is_end``. A parent comes before its children.
    paths_ : list of ndarray of shape (m, n_features)
        Points along each branch, from the root outward.
    root_ : ndarray of shape (n_features,)
    length_ : float
        The length of all branches together. Each end is where its outermost training row projects.
    fallback_ : {None, "cloud", "tour"}
        As for `PrincipalCurve`: why the fit is only a straight line, if it is.
    smoothness_ : ndarray
        The bandwidth along each principal axis, of at most 32; infinite for a straight line.
    n_components_ : int
        Always 1.
    n_iter_ : int
    converged_ : bool

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> time, side = rng.uniform(0, 2, 300), rng.choice([-1, 1], 300)
    >>> X = np.column_stack([time, side * np.maximum(time - 1, 0)]) + rng.normal(0, 0.03, (300, 2))
    >>> tree = PrincipalTree(root=[0, 0]).fit(X)
    >>> tree.n_ends_, tree.branches_["parent"].tolist()
    (2, [-1, 0, 0])
    >>> tree.predict([[0.5, 0]])
    array([0])
    """

    def __init__(
        self,
        smoothness: float | str = "auto",
        *,
        root: Any = None,
        tol: float = 3e-4,
        max_iter: int = 300,
    ) -> None:
        self.smoothness = smoothness
        self.root = root
        self.tol = tol
        self.max_iter = max_iter

    @all_or_nothing
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Fit the tree.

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
        root = checked_root(self)
        fit = self._fit_shape(X, sample_weight, groups, fit_tree, rank=1)
        if root is None:
            skeleton = likely_root(fit.mesh, self._coordinates)
        else:
            noise = 0.0 if fit.model is None else fit.model.noise[0]
            skeleton = rooted_near(fit.mesh, self._coordinates(root), np.sqrt(noise))
        self._skeleton, self.fallback_ = by_size(skeleton), fit.fallback
        self._warn_of_tour(fit.fallback, "Try PrincipalSurface if they fill a region")
        return self

    @by_rows
    def transform(self, X: Any) -> np.ndarray:
        """The distance along the tree from the root to each row's nearest point.

        Returns
        -------
        ndarray of shape (n_samples, 1)
        """
        return self._at_places(X, lambda tree, at: tree.interpolate(tree.depths[:, None], at))

    @by_rows
    def predict(self, X: Any) -> np.ndarray:
        """The branch of each row's nearest point, as a row number of `branches_`.

        Returns
        -------
        ndarray of int, of shape (n_samples,)
        """
        return self._at_places(X, lambda tree, at: tree.labels[at.edges])

    @by_rows
    def project(self, X: Any) -> np.ndarray:
        """Each row's nearest point on the tree.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
        """
        nearest = self._at_places(X, lambda tree, at: tree.interpolate(tree.vertices, at))
        return self._in_columns(nearest)

    def plot(self, X: Any, values: Any = None, **options: Any) -> Any:
        """Draw the rows of `X`, coloured by any `values`, and the numbered branches through them.

        Returns a figure. The options are those of `lowfold.plot.tree_through`.
        """
        paths = self.paths_
        X, values = paired_in_memory(X, values)
        return plot.tree_through(in_fitted_order(self, X), paths, values, **options)

    @property
    def branches_(self) -> pd.DataFrame:
        """The parent of each branch, and where it starts and stops."""
        tree = self._fitted_skeleton
        firsts, lasts = tree.junctions.T
        columns = {
            "parent": tree.branch_parents,
            "start": tree.depths[firsts],
            "stop": tree.depths[lasts],
            "is_end": tree.degrees[lasts] == 1,
        }
        return pd.DataFrame(columns).rename_axis("branch")

    @property
    def paths_(self) -> list[np.ndarray]:
        """Points along each branch, from the root outward."""
        tree = self._fitted_skeleton
        return [self._in_columns(tree.vertices[branch]) for branch in tree.branches]

    @property
    def root_(self) -> np.ndarray:
        """The point of the tree at distance zero."""
        return self.paths_[0][0]

    @property
    def n_ends_(self) -> int:
        """The number of ends, not counting the root."""
        return int(np.count_nonzero(self._fitted_skeleton.tips))

    @property
    def n_branches_(self) -> int:
        """The number of branches."""
        return len(self._fitted_skeleton.branches)

    @property
    def length_(self) -> float:
        """The length of all branches together."""
        return float(self._fitted_skeleton.lengths.sum())

    @property
    def n_components_(self) -> int:
        """The number of coordinates, which is 1."""
        check_is_fitted(self)
        return 1

    @property
    def _fitted_skeleton(self) -> Skeleton:
        check_is_fitted(self)
        return self._skeleton

    def _at_places(self, X: Any, read: Callable[[Skeleton, Places], np.ndarray]) -> np.ndarray:
        X, tree = check_features(self, X, reset=False), self._skeleton
        with threads():
            return map_rows(lambda rows: read(tree, tree.locate(self._coordinates(rows))), X)
