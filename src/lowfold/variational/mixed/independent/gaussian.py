"""The exact likelihood of a Gaussian model, from k numbers a column for each group.

With Z = Q R in a group, t = Qᵀ(y − X β) is N(0, V) with V = R Σ Rᵀ + σ² I, and what Q leaves is
pure noise. So the rows are read once. The parameters are β, the root's entries, and log σ.
"""

from dataclasses import dataclass

import numpy as np

from lowfold.variational.mixed.independent import stacks
from lowfold.variational.mixed.independent.batches import Batch
from lowfold.variational.mixed.independent.messages import split
from lowfold.variational.mixed.newton import Point
from lowfold.variational.mixed.problem import free_entries

_LEAST_NOISE = 1e-7  # below this share of y's spread, V is singular to rounding


@dataclass(frozen=True)
class GaussianLikelihood:
    """The objective, whose state is the mean and covariance of the effects, batch by batch.

    Attributes
    ----------
    factors, between : list of ndarray
        R and Qᵀ[X, y] for each batch.
    within : ndarray
        A triangular root of the Gram matrix of what Q leaves of [X, y].
    """

    factors: list[np.ndarray]
    between: list[np.ndarray]
    within: np.ndarray
    blocks: tuple[int, ...]
    sizes: np.ndarray

    @classmethod
    def from_batches(cls, batches: list[Batch], blocks: tuple[int, ...]) -> "GaussianLikelihood":
        factors, between, within = [], [], np.zeros((0, len(batches[0].X) + 1))
        for batch in batches:
            data = np.concatenate([batch.X, [batch.y - batch.offset]]).T
            Q, R = np.linalg.qr(batch.Z.T)
            projected = Q.mT @ data
            left = (data - Q @ projected).reshape(-1, within.shape[1])
            within = np.asarray(np.linalg.qr(np.vstack([within, left]), mode="r"))
            factors.append(np.ascontiguousarray(np.moveaxis(R, 0, -1)))
            between.append(np.ascontiguousarray(np.moveaxis(projected, 0, -1)))
        sizes = np.concatenate([batch.trials.sum(axis=0) for batch in batches])
        return cls(factors, between, within, blocks, sizes)

    def rough_noise(self) -> float:
        """The residual standard deviation when each group's effects are free."""
        axes, values, _ = np.linalg.svd(self.within[:, :-1], full_matrices=False)
        axes, y = axes[:, values > 1e-9 * np.sqrt(self.sizes.sum())], self.within[:, -1]
        dof = np.maximum(self.sizes - sum(self.blocks), 0).sum() - axes.shape[1]
        if dof < 1:
            return 0.5
        noise = float(np.linalg.norm(y - axes @ (axes.T @ y)) / np.sqrt(dof))
        if noise < _LEAST_NOISE:
            raise ValueError(
                "The fixed and group effects reproduce the response exactly, so the likelihood has "
                "no maximum. If the response is constant within groups, keep one row a group and "
                "fit an ordinary regression."
            )
        return noise

    def __call__(self, parameters: np.ndarray, *_: object) -> Point:
        (coef, root), log_noise = split(parameters[:-1], self.blocks), parameters[-1]
        p, variance, contrast = len(coef), np.exp(2 * log_noise), np.append(-coef, 1)
        X, residuals = self.within[:, :-1], self.within @ contrast
        # Padding adds dimensions to t that hold no data, and this count takes them off again.
        n_left = self.sizes.sum() - sum(R[:, 0].size for R in self.factors)
        misfit = residuals @ residuals / variance
        value = -n_left * log_noise - (misfit + self.sizes.sum() * np.log(2 * np.pi)) / 2
        gradient, curvature = np.zeros(len(parameters)), np.zeros((len(parameters),) * 2)
        gradient[:p], gradient[-1] = X.T @ residuals / variance, misfit - n_left
        curvature[:p, :p], curvature[-1, -1] = X.T @ X / variance, 2 * misfit
        curvature[:p, -1] = curvature[-1, :p] = 2 * gradient[:p]
        effects = []
        for R, data in zip(self.factors, self.between, strict=True):
            part = self._between(R, data[:, :-1], contrast @ data, root, variance)
            value += part.value
            gradient += part.gradient
            curvature += part.curvature
            effects.append(part.state)
        return Point(parameters, float(value), gradient, curvature, effects)

    def _between(
        self, R: np.ndarray, X: np.ndarray, t: np.ndarray, root: np.ndarray, variance: float
    ) -> Point:
        """The terms of t ~ N(0, V), in coordinates that make V the identity."""
        rows, columns = free_entries(self.blocks)
        loadings = stacks.product(R, root)
        white = stacks.inverse_root(
            stacks.outer(loadings, loadings) + variance * stacks.identity(len(R))
        )
        t = stacks.apply(white.swapaxes(0, 1), t)
        X, R, M = (stacks.inner(white, matrix) for matrix in (X, R, loadings))
        half = np.einsum("iag,jag->aijg", R[:, rows], M[:, columns])
        slopes = np.concatenate(
            [half + half.swapaxes(1, 2), [2 * variance * stacks.inner(white, white)]]
        )
        excess = t[:, None] * t - stacks.identity(len(t))
        moved = np.einsum("aijg,jg->aig", slopes, t)
        gradient = np.tensordot(slopes, excess, 3) / 2
        flat = slopes.reshape(len(slopes), -1)
        own = np.tensordot(moved, moved, ((1, 2), (1, 2))) - flat @ flat.T / 2
        bend = stacks.inner(R, stacks.product(excess, R)).sum(axis=-1)
        own[:-1, :-1] -= bend[np.ix_(rows, rows)] * (columns[:, None] == columns)
        own[-1, -1] -= 2 * gradient[-1]
        cross = np.tensordot(X, moved, ((0, 2), (1, 2)))
        precision = stacks.inner(loadings, loadings) / variance + stacks.identity(len(root))
        spread = stacks.product(root, stacks.inverse_root(precision))
        return Point(
            root,
            np.log(stacks.diagonal(white)).sum() - np.sum(t * t) / 2,
            np.concatenate([np.einsum("ipg,ig->p", X, t), gradient]),
            np.block([[np.tensordot(X, X, ((0, 2), (0, 2))), cross], [cross.T, own]]),
            (root @ stacks.apply(M.swapaxes(0, 1), t), stacks.outer(spread, spread)),
        )
