"""Principal components that each use only a few columns."""

from __future__ import annotations

from dataclasses import dataclass, field
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.linalg import LinAlgError
from sklearn.base import clone

from lowfold.decomposition.sparse.acceleration import Sweep
from lowfold.decomposition.sparse.base import SparseReducer
from lowfold.decomposition.sparse.cardinality import (
    best_loadings,
    default_counts,
    starting_loadings,
)
from lowfold.decomposition.sparse.elastic_net import alternate
from lowfold.decomposition.sparse.problem import SparseProblem, adjusted_variances, unit_rows
from lowfold.messages import FROM_ZERO, OR_RAISE_LIMITS, RAISE_LIMITS, argument
from lowfold.numerics.iteration import Run, progress, warn_unconverged
from lowfold.plot import sparsity_path
from lowfold.state import saved
from lowfold.validation import warn_caller

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# The automatic ridge, in mean variances: enough to make the elastic net unique, and no more.
_SLIGHT_RIDGE = 1e-6
_PATH_STEPS = 16


@dataclass(frozen=True)
class SparsityPath:
    """The fits of `SparsePCA.path`, in the order of their settings.

    Attributes
    ----------
    settings : ndarray of shape (n_steps, n_components)
        The penalties or counts that were asked for.
    n_nonzero, explained_variance_ratio : ndarray of shape (n_steps, n_components)
        Both are zero for a component that its penalty emptied.
    components : ndarray of shape (n_steps, n_components, n_features)
    converged : ndarray of shape (n_steps,)
    pca_ratio : float
        The share of the variance that as many ordinary components explain: the ceiling.
    """

    settings: np.ndarray
    n_nonzero: np.ndarray
    explained_variance_ratio: np.ndarray
    components: np.ndarray = field(repr=False)
    converged: np.ndarray
    pca_ratio: float

    def plot(self, ax: Axes | None = None) -> Figure:
        """Draw the adjusted variance against the number of non-zero loadings."""
        return sparsity_path(self.n_nonzero, self.explained_variance_ratio, self.pca_ratio, ax=ax)


@saved("SparsePCA")
class SparsePCA(SparseReducer):
    """Sparse principal components, after Zou, Hastie and Tibshirani (2006).

    With S the covariance matrix (divisor n − 1) and penalties `l1`, the fit minimises

        Σⱼ (aⱼ − bⱼ)ᵀ S (aⱼ − bⱼ) − aⱼᵀS aⱼ + ridge · |bⱼ|² + l1ⱼ · |bⱼ|₁

    over orthonormal aⱼ, from the leading eigenvectors, and returns each bⱼ at unit length. The
    paper states this on XᵀX, so divide its penalties for a data matrix by n − 1.

    With counts `n_nonzero` there is no penalty to hold fixed, and the fit departs from the paper:
    it maximises the paper's measure of success, the total adjusted variance, over unit loadings
    with that many non-zeros. With neither, the counts are those of the columns whose covariance
    with each score is at least a third of the largest and, in wide data, more than chance would
    give. When p > n, no p × p matrix is formed.

    Parameters
    ----------
    n_components : int or "auto", default=2
        "auto" takes the count of ``PCA("auto")``, and needs the rows.
    l1 : float or array of shape (n_components,), optional
        In the units of S. A penalty that empties a component is an error.
    n_nonzero : int or array of shape (n_components,), optional
    ridge : float or "auto", default="auto"
        Used with `l1`, in the units of S. "auto" is a millionth of the mean variance. A larger one
        keeps correlated columns together, and allows more non-zeros than rows. ``inf`` gives the
        paper's soft-thresholding limit.
    scale : bool, default=False
        Whether S is the correlation matrix instead.
    tol : float, default=1e-9
        The largest change of an entry of a unit vector at which to stop.
    max_iter : int, default=2000

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        Unit rows with exact zeros. With `scale` they are divided by the standard deviations, so
        that they apply to the columns as given.
    loadings_ : ndarray of shape (n_components, n_features)
        The same directions for standardised columns, at unit length.
    explained_variance_, explained_variance_ratio_ : ndarray of shape (n_components,)
        The variance of each score after regression on those before it, and its share of tr S.
    n_nonzero_ : ndarray of shape (n_components,)
    mean_, scale_ : ndarray of shape (n_features,)
        What is subtracted from each column, and what it is then divided by: ones without `scale`.
    n_iter_ : int
    converged_ : bool

    Examples
    --------
    >>> from lowfold import SparsePCA
    >>> S = [[4, 3, 0.2], [3, 4, 0.2], [0.2, 0.2, 1]]
    >>> model = SparsePCA(n_nonzero=[2, 1]).fit_covariance(S)
    >>> model.components_.round(2)
    array([[0.71, 0.71, 0.  ],
           [0.  , 0.  , 1.  ]])
    >>> model.explained_variance_.round(2)
    array([7.  , 0.99])
    """

    def __init__(
        self,
        n_components: int | str = 2,
        *,
        l1: Any = None,
        n_nonzero: Any = None,
        ridge: Any = "auto",
        scale: bool = False,
        tol: float = 1e-9,
        max_iter: int = 2000,
    ) -> None:
        self.n_components = n_components
        self.l1 = l1
        self.n_nonzero = n_nonzero
        self.ridge = ridge
        self.scale = scale
        self.tol = tol
        self.max_iter = max_iter

    def path(
        self, X: Any = None, *, covariance: Any = None, l1: Any = None, n_nonzero: Any = None
    ) -> SparsityPath:
        """Fit a sequence of penalties or counts, each from the last answer. The model is unchanged.

        Parameters
        ----------
        X, covariance : array or frame
            Rows of data, or their covariance matrix.
        l1, n_nonzero : array of shape (n_steps,) or (n_steps, n_components), optional
            They replace the model's own. By default, up to 16 counts from every column down to 1.
        """
        if (X is None) == (covariance is None):
            raise ValueError("Give path either X or covariance, and not both.")
        _refuse_both(l1, n_nonzero)
        model = clone(self)
        problem, columns = (
            model._read_covariance(covariance, None) if X is None else model._read_rows(X)
        )
        S = problem.S
        steps, solve = (n_nonzero, self._fit_counts) if l1 is None else (l1, self._fit_penalties)
        if steps is None:
            spaced = np.geomspace(1, np.count_nonzero(S.variances), _PATH_STEPS)
            steps = np.unique(spaced.round().astype(int))[::-1]
        if not (np.iterable(steps) and (steps := list(steps))):
            raise ValueError(f"A path needs a list of penalties or counts, but got {steps!r}.")
        settings = [self._setting(problem, step, is_count=l1 is None) for step in steps]
        runs: list[Run[Sweep]] = []
        with progress("Sparsity path"):
            for setting in settings:
                runs.append(solve(problem, setting, runs[-1].state if runs else None))
        converged = np.array([run.converged for run in runs])
        if not converged.all():
            name = f"Step {converged.argmin()} of the path (counting from 0)"
            warn_unconverged(name, self.max_iter, self._advice(is_count=l1 is None))
        loadings = unit_rows(np.array([run.state.loadings for run in runs]))
        ratios = np.array([adjusted_variances(S.scores(B))[0] for B in loadings])
        return SparsityPath(
            np.array(settings),
            np.count_nonzero(loadings, axis=2),
            ratios / S.variances.sum(),
            np.array([model._orient(B, columns) for B in loadings]),
            converged,
            float(problem.eigenvalues.sum() / S.variances.sum()),
        )

    def _solve(self, problem: SparseProblem) -> np.ndarray:
        _refuse_both(self.l1, self.n_nonzero)
        self._ridge(problem)  # a bad value is refused even where it would go unused
        if self.l1 is not None:
            l1 = self._setting(problem, self.l1, is_count=False)
            run = self._fit_penalties(problem, l1)
            _refuse_empty(problem, l1, run.state)
        elif self.n_nonzero is not None:
            counts = self._setting(problem, self.n_nonzero, is_count=True)
            run = self._fit_counts(problem, counts)
            _warn_if_short(counts, run.state.loadings)
        else:
            run = self._fit_counts(problem, default_counts(problem))
        self.n_iter_, self.converged_ = run.n_iter, run.converged
        if not run.converged:
            warn_unconverged("SparsePCA", run.n_iter, self._advice(is_count=self.l1 is None))
        return unit_rows(run.state.loadings)

    def _fit_penalties(
        self, problem: SparseProblem, l1: np.ndarray, last: Sweep | None = None
    ) -> Run[Sweep]:
        start = (last.image, last.loadings) if last else (problem.axes, 0 * problem.axes)
        ridge = self._ridge(problem)
        try:
            with progress("SparsePCA"):
                return alternate(problem.S, l1, ridge, *start, tol=self.tol, max_iter=self.max_iter)
        except LinAlgError:
            raise ValueError(
                f"Some columns are collinear, so ridge={ridge:g} leaves the loadings undetermined. "
                "Raise ridge."
            ) from None

    def _fit_counts(
        self, problem: SparseProblem, counts: np.ndarray, last: Sweep | None = None
    ) -> Run[Sweep]:
        with progress("SparsePCA"):
            starts = starting_loadings(problem, counts) + ([last.loadings] if last else [])
            return best_loadings(problem.S, counts, starts, tol=self.tol, max_iter=self.max_iter)

    def _setting(self, problem: SparseProblem, value: Any, *, is_count: bool) -> np.ndarray:
        if not is_count:
            return self._per_component(problem, "l1", value, least=0)
        counts = self._per_component(problem, "n_nonzero", value, least=1, whole=True)
        if counts.max() > (varying := np.count_nonzero(problem.S.variances)):
            raise ValueError(
                f"n_nonzero asks for {counts.max()} columns, but only {varying} vary "
                f"(n_features={len(problem.S.variances)}). Ask for at most {varying}."
            )
        return counts

    def _advice(self, *, is_count: bool) -> str:
        if is_count:
            return RAISE_LIMITS
        rescale = "Set " + argument("scale", True) + " if the columns' variances differ widely. "
        return (
            ("" if self.scale else rescale) + "Give n_nonzero instead of l1" + OR_RAISE_LIMITS + "."
        )

    def _ridge(self, problem: SparseProblem) -> float:
        if isinstance(self.ridge, str) and self.ridge == "auto":
            return _SLIGHT_RIDGE * problem.S.variances.mean()
        if not (isinstance(self.ridge, Real) and float(self.ridge) >= 0):
            raise ValueError(f"ridge must be 'auto' or at least 0, but got {self.ridge!r}.")
        return float(self.ridge)


def _refuse_both(l1: Any, n_nonzero: Any) -> None:
    if l1 is not None and n_nonzero is not None:
        raise ValueError("l1 and n_nonzero both set the sparsity. Give one of them, or neither.")


def _refuse_empty(problem: SparseProblem, l1: np.ndarray, fit: Sweep) -> None:
    if (empty := np.flatnonzero(~fit.loadings.any(axis=1))).size:
        j = empty[0]
        limit = 2 * np.abs(problem.S.times(fit.point[[j]])).max()
        raise ValueError(
            f"l1={l1[j]:g} empties component {j} (counting from 0): all its loadings are zero, as "
            f"they would be down to l1={limit:.3g}. Lower l1, ask for fewer components, or give "
            "n_nonzero instead."
        )


def _warn_if_short(counts: np.ndarray, loadings: np.ndarray) -> None:
    found = np.count_nonzero(loadings, axis=1)
    if (short := np.flatnonzero(found < counts)).size:
        j = short[0]
        warn_caller(
            f"Component {j}" + FROM_ZERO + f" has {found[j]} non-zero loadings, not {counts[j]}: "
            "no other column adds to its variance. Ask for fewer."
        )
