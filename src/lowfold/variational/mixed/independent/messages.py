"""A Gaussian approximation to each group's likelihood, as a message to its effect.

Unlike q, such a message hardly changes with the parameters. So it predicts q at new parameters,
and it gives a start.
"""

from dataclasses import dataclass

import numpy as np

from lowfold.variational.mixed.independent import stacks
from lowfold.variational.mixed.independent.batches import Batch
from lowfold.variational.mixed.problem import free_entries, unpack_root

_STARTING_SWEEPS = 3


@dataclass(frozen=True)
class GroupMessage:
    """The log-likelihood u·(shift − cross β) − uᵀ precision u / 2, for each group of a batch."""

    precision: np.ndarray
    shift: np.ndarray
    cross: np.ndarray

    def posterior(self, coef: np.ndarray, root: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the lower covariance root of v, where u = root v and v ~ N(0, I)."""
        precision = stacks.inner(root, stacks.product(self.precision, root))
        spread = stacks.inverse_root(precision + stacks.identity(len(root)))
        pull = root.T @ (self.shift - coef @ self.cross)
        return stacks.apply(stacks.outer(spread, spread), pull), spread


def split(parameters: np.ndarray, blocks: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The coefficients, and the root whose free entries follow them."""
    n_free = sum(size * (size + 1) // 2 for size in blocks)
    return parameters[:-n_free], unpack_root(parameters[-n_free:], blocks)


def starting_point(
    batches: list[Batch], blocks: tuple[int, ...], noise: float = 1.0
) -> tuple[np.ndarray, list[GroupMessage]]:
    """Rough parameters and messages, from a linear mixed model for a working response.

    Its sweeps are those of parameter-expanded EM (Liu, Rubin and Wu), which finds the scale of the
    effects at once when groups are large, just where Newton's method is slow to.
    """
    p, k = len(batches[0].X), sum(blocks)
    gram, moment, messages = np.zeros((p, p)), np.zeros(p), []
    for batch in batches:
        weights, weighted_response = _working_response(batch, noise)
        X, weighted_Z = batch.X.reshape(p, weights.size), batch.Z * weights
        gram += (X * weights.ravel()) @ X.T
        moment += X @ weighted_response.ravel()
        shift = stacks.apply(batch.Z, weighted_response)
        messages.append(
            GroupMessage(
                stacks.outer(weighted_Z, batch.Z), shift, stacks.outer(weighted_Z, batch.X)
            )
        )
    joined = GroupMessage(
        np.concatenate([message.precision for message in messages], axis=-1),
        np.concatenate([message.shift for message in messages], axis=-1),
        np.concatenate([message.cross for message in messages], axis=-1),
    )
    coef, root, free = np.zeros(p), np.eye(k), free_entries(blocks)
    for _ in range(_STARTING_SWEEPS):
        spread = stacks.product(root, joined.posterior(coef, root)[1])
        cross = stacks.inner(spread, joined.cross)
        shift = stacks.apply(spread.swapaxes(0, 1), joined.shift)
        explained = np.tensordot(cross, cross, ((0, 2), (0, 2)))
        pull = moment - np.einsum("kpg,kg->p", cross, shift)
        coef = np.linalg.lstsq(gram - explained, pull)[0]
        mean, spread = joined.posterior(coef, root)
        second = (mean @ mean.T + stacks.outer(spread, spread).sum(axis=-1)) / mean.shape[1]
        root = root @ np.linalg.cholesky(unpack_root(second[free], blocks) + 1e-10 * np.eye(k))
    return np.concatenate([coef, root[free]]), messages


def _working_response(batch: Batch, noise: float) -> tuple[np.ndarray, np.ndarray]:
    """The weights and weighted response of least squares, reweighted once at nearly y itself."""
    y, trials = batch.y, batch.trials
    if batch.family == "gaussian":
        return trials / noise**2, (y - batch.offset) / noise**2
    if batch.family == "poisson":
        fitted = weights = (y + 0.5) * trials
        eta = np.log(y + 0.5)
    else:
        fitted = trials * (y + 0.5) / (trials + 1)
        weights = fitted * (trials - y + 0.5) / (trials + 1)
        eta = np.log((y + 0.5) / (trials - y + 0.5))
    return weights, weights * (eta - batch.offset) + y - fitted
