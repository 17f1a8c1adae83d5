"""A Gaussian approximation to each group's likelihood, as a message to its effect.

Unlike q, such a message hardly changes with the parameters. So it predicts q at new parameters,
and it gives a start.
"""

from dataclasses import dataclass

import numpy as np

from lowfold.variational.mixed.independent import stacks
from lowfold.variational.mixed.independent.batches import Batch
from lowfold.variational.mixed.problem import Effects, free_entries, unpack_root

_STARTING_SWEEPS = 3


@dataclass(frozen=True)
class GroupMessage:
    """The log-likelihood u·(shift − cross β) − uᵀ precision u / 2, for each group of a batch."""

    precision: np.ndarray
    shift: np.ndarray
    cross: np.ndarray

    def posterior(self, coef: np.ndarray, root: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the lower covariance root of v, where u = root v and v ~ N(0, I)."""
        spread, pull = self.spread(root), root.T @ (self.shift - coef @ self.cross)
        return stacks.apply(stacks.outer(spread, spread), pull), spread

    def spread(self, root: np.ndarray) -> np.ndarray:
        precision = stacks.inner(root, stacks.product(self.precision, root))
        return stacks.inverse_root(precision + stacks.identity(len(root)))

    def effects(self, coef: np.ndarray, root: np.ndarray) -> Effects:
        """The posterior of u."""
        spread = stacks.product(root, self.spread(root))
        covariance = stacks.outer(spread, spread)
        mean = stacks.apply(covariance, self.shift - coef @ self.cross)
        drift = stacks.product(covariance, self.cross)
        return Effects(mean.T, covariance.transpose(2, 0, 1), drift.transpose(2, 0, 1))


def split(parameters: np.ndarray, p: int, blocks: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The p coefficients, and the root whose free entries follow them."""
    return parameters[:p], unpack_root(parameters[p : p + len(free_entries(blocks)[0])], blocks)


def starting_point(
    batches: list[Batch], blocks: tuple[int, ...]
) -> tuple[np.ndarray, list[GroupMessage]]:
    """Rough parameters and messages, from a linear mixed model for a working response."""
    p, family = len(batches[0].X), batches[0].family
    gram, moment, messages = np.zeros((p, p)), np.zeros(p), []
    for batch in batches:
        weights, weighted_response = family.expansion(batch.linear, batch.scale, batch.observed)
        weighted_response -= weights * batch.offset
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
    dispersion = [family.coordinate] * family.has_dispersion
    return np.concatenate([*rough_fit(joined, gram, moment, blocks), dispersion]), messages


def rough_fit(
    message: GroupMessage, gram: np.ndarray, moment: np.ndarray, blocks: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray]:
    """The coefficients and the root's entries, given also XᵀWX and XᵀWy.

    The sweeps are those of parameter-expanded EM (Liu, Rubin and Wu), which finds the scale of the
    effects at once when groups are large, just where Newton's method is slow to.
    """
    k, free = sum(blocks), free_entries(blocks)
    coef, root = np.zeros(len(gram)), np.eye(k)
    for _ in range(_STARTING_SWEEPS):
        spread = message.spread(root)
        cross = stacks.inner(spread, stacks.inner(root, message.cross))
        shift = stacks.apply(spread.swapaxes(0, 1), root.T @ message.shift)
        pull = moment - np.einsum("kpg,kg->p", cross, shift)
        coef = np.linalg.lstsq(gram - stacks.total(cross, cross), pull)[0]
        mean = stacks.apply(spread, shift - coef @ cross)
        second = (mean @ mean.T + np.einsum("ijg,kjg->ik", spread, spread)) / mean.shape[1]
        root = root @ np.linalg.cholesky(unpack_root(second[free], blocks) + 1e-10 * np.eye(k))
    return coef, root[free]
