"""The whitened coordinates in which the sampler works."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.stats import chi2

from lowfold.numerics.coordinates import PrincipalCoordinates
from lowfold.numerics.linalg import leading_eigenpairs
from lowfold.numerics.parallel import row_chunks
from lowfold.preprocessing.outliers import has_high_leverage
from lowfold.state import saved
from lowfold.supervised.mixture.narrowing import promising_directions
from lowfold.supervised.mixture.target import MixtureTarget

_OUTLIER_ROUNDS = 3
_MAX_OUTLIER_SHARE = 0.05
_CATEGORY_LEVEL = 0.001


@saved("inverse_workspace")
@dataclass(frozen=True)
class Workspace:
    """The map x ↦ z = (x − mean) · whitening, which makes the training rows white.

    Attributes
    ----------
    mean, deviations : ndarray of shape (p,)
    whitening : ndarray of shape (p, q)
    root : ndarray of shape (rank, p)
        The covariance of X is rootᵀ · root.
    """

    mean: np.ndarray
    deviations: np.ndarray
    whitening: np.ndarray
    root: np.ndarray

    @classmethod
    def of(cls, X: np.ndarray, target: MixtureTarget, at_least: int) -> "Workspace":
        """All the directions of X if the rows can support them, and else the promising ones."""
        coordinates = PrincipalCoordinates.of(X, standardise=True)
        coordinates.require_rank(at_least)
        spreads = np.sqrt(coordinates.variances)
        root = (coordinates.axes * spreads).T * coordinates.scale
        whitening = coordinates.axes / spreads / coordinates.scale[:, None]
        if (directions := promising_directions(X, target, coordinates, at_least)) is not None:
            whitening = _whitened(directions, root)
            if whitening.shape[1] < at_least:  # the chosen columns repeat each other
                leading = coordinates.in_columns(np.eye(at_least, len(root))).T
                whitening = _whitened(np.hstack([directions, leading]), root)
        # Axes fixed by the rows alone make the draws the same whatever the columns' order or units.
        z = cls(coordinates.mean, coordinates.deviations, whitening, root)(X)
        left, _, right = np.linalg.svd(z.T @ np.random.default_rng(0).standard_normal(z.shape))
        return cls(coordinates.mean, coordinates.deviations, whitening @ left @ right, root)

    @property
    def is_narrowed(self) -> bool:
        return self.whitening.shape[1] < len(self.root)

    @property
    def covariances(self) -> np.ndarray:
        """The covariance of each column with each whitened coordinate."""
        return self.root.T @ (self.root @ self.whitening)

    @property
    def correlations(self) -> np.ndarray:
        """The same as correlations, for the columns that vary."""
        varies = self.deviations > 0
        return self.covariances[varies] / self.deviations[varies, None]

    def within(self, directions: np.ndarray) -> "Workspace":
        """The workspace of some independent directions, whitened in turn from the first."""
        triangle = np.linalg.qr(self.root @ directions).R
        triangle *= np.sign(triangle.diagonal())[:, None]
        return replace(self, whitening=np.linalg.solve(triangle.T, directions.T).T)

    def __call__(self, X: np.ndarray) -> np.ndarray:
        return np.vstack([(X[rows] - self.mean) @ self.whitening for rows in row_chunks(*X.shape)])


def _whitened(directions: np.ndarray, root: np.ndarray) -> np.ndarray:
    """Combinations of `directions` whose scores are white and span the same space as theirs."""
    scores = root @ directions
    lengths = np.maximum(np.linalg.norm(scores, axis=0), 1e-300)
    strengths, axes = leading_eigenpairs((scores / lengths).T @ (scores / lengths), 1e-8)
    return directions / lengths @ (axes / np.sqrt(strengths))


def without_outliers(
    X: np.ndarray, target: MixtureTarget, at_least: int
) -> tuple[np.ndarray, Workspace]:
    """The rows to fit, without those of high leverage, and their workspace.

    Such a row would compress the others along its direction, which the mixture would take for a
    perfect cluster.
    """
    n, sizes = len(X), np.bincount(target.groups)
    kept, space = np.arange(n), Workspace.of(X, target, at_least)
    for _ in range(_OUTLIER_ROUNDS):
        is_far = has_high_leverage(space(X)[kept])
        groups = target.groups[kept]
        # A small class that lies far from the rest is signal, and is kept.
        is_far &= (2 * np.bincount(groups, ~is_far, len(sizes)) > sizes)[groups]
        is_far &= ~_in_relevant_category(X[kept], is_far, target.take(kept))
        rest = kept[~is_far]
        if not is_far.any() or n - len(rest) > max(_MAX_OUTLIER_SHARE * n, 3):
            break
        if len(PrincipalCoordinates.of(X[rest], standardise=True).variances) < at_least:
            break
        kept, space = rest, Workspace.of(X[rest], target.take(rest), at_least)
    return kept, space


def _in_relevant_category(X: np.ndarray, is_far: np.ndarray, target: MixtureTarget) -> np.ndarray:
    """Which rows are far because they share a rare binary indicator that bears on y."""
    is_relevant = np.zeros(len(X), bool)
    if not is_far.any():
        return is_relevant
    contrasts = target.contrasts()
    for column in X.T[np.ptp(X[~is_far], axis=0) == 0]:
        members = column != column[~is_far][0]
        if members.sum() > 1 and np.ptp(column[members]) == 0:
            statistic = np.sum(contrasts[members].sum(axis=0) ** 2) / members.sum()
            is_relevant |= members & (chi2.sf(statistic, contrasts.shape[1]) < _CATEGORY_LEVEL)
    return is_relevant
