"""The marginal likelihood by adaptive Gauss–Hermite quadrature, with nodes placed by each q.

The gradient is the posterior mean of the complete-data score, and the curvature is the posterior
mean of the complete-data curvature less the score's posterior covariance (Louis). The nodes follow
the parameters through the messages, since a large group's posterior soon leaves fixed ones behind.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from lowfold.numerics.parallel import row_chunks
from lowfold.variational.mixed.independent.batches import Batch, BatchRows, rows_at
from lowfold.variational.mixed.independent.messages import GroupMessage, split
from lowfold.variational.mixed.independent.rules import Rule
from lowfold.variational.mixed.newton import Point
from lowfold.variational.mixed.problem import free_entries

# In nats: the errors of all groups together, counted without letting them cancel, and of any one.
TOTAL_ERROR = 5e-3
_GROUP_ERROR = 5e-7


@dataclass(frozen=True)
class Quadrature:
    """The objective, whose state is the mean and covariance of the effects, batch by batch.

    `tiers` holds, for each batch, the index in `rules` of each group's rule.
    """

    batches: list[Batch]
    blocks: tuple[int, ...]
    messages: list[GroupMessage]
    rules: list[Rule]
    tiers: list[np.ndarray]

    def __call__(self, parameters: np.ndarray, *_: object) -> Point:
        p, k = len(self.batches[0].X), sum(self.blocks)
        size, value, effects = p + len(free_entries(self.blocks)[0]), 0.0, []
        gradient, curvature = np.zeros(size), np.zeros((size, size))
        for groups, tiers in zip(self._placed(parameters), self.tiers, strict=True):
            fitted, weights = np.empty((2, *groups.rows.linear.shape))
            mean, covariance = np.empty((k, len(tiers))), np.empty((k, k, len(tiers)))
            for chosen, rule in self._chunks(groups, np.arange(len(tiers)), tiers):
                part = groups.differentiate(chosen, rule)
                fitted[:, chosen], weights[:, chosen] = part.state[:2]
                mean[:, chosen], covariance[:, :, chosen] = part.state[2:]
                value += part.value
                gradient[p:] += part.gradient
                curvature += part.curvature
            score, gram = groups.rows.fixed_derivatives(fitted, weights)
            gradient[:p] += score
            curvature[:p, :p] += gram
            effects.append((mean, covariance))
        return Point(parameters, value, gradient, curvature, effects)

    def refined(self, parameters: np.ndarray) -> tuple["Quadrature", float]:
        """Give each group finer rules until the next agrees with its own, and total the errors.

        If the present rules are good enough taken together, the result is this very object.
        """
        allowed = min(TOTAL_ERROR / sum(map(len, self.tiers)), _GROUP_ERROR)
        raised, total = [tiers.copy() for tiers in self.tiers], 0.0
        present = 0.0
        for groups, tiers in zip(self._placed(parameters), raised, strict=True):
            everyone = np.arange(len(tiers))
            values = self._values(groups, everyone, tiers + 1)
            errors = np.abs(values - self._values(groups, everyone, tiers))
            present += errors.sum()
            while len(unsure := everyone[(errors > allowed) & (tiers + 2 < len(self.rules))]):
                tiers[unsure] += 1
                finer = self._values(groups, unsure, tiers[unsure] + 1)
                errors[unsure], values[unsure] = np.abs(finer - values[unsure]), finer
            total += errors.sum()
        if present <= max(allowed * sum(map(len, raised)), total):
            return self, float(present)
        return replace(self, tiers=raised), float(total)

    def _placed(self, parameters: np.ndarray) -> Iterator["_Groups"]:
        coef, root = split(parameters, len(self.batches[0].X), self.blocks)
        for batch, message in zip(self.batches, self.messages, strict=True):
            rows = rows_at(batch.at(parameters), coef)
            yield _Groups(rows, root, self.blocks, *message.posterior(coef, root))

    def _chunks(
        self, groups: "_Groups", chosen: np.ndarray, tiers: np.ndarray
    ) -> Iterator[tuple[np.ndarray, Rule]]:
        for tier in np.flatnonzero(np.bincount(tiers)):
            members, rule = chosen[tiers == tier], self.rules[tier]
            width = len(groups.rows.linear) + len(groups.rows.X) + groups.root.size
            for chunk in row_chunks(len(members), 2 * width * len(rule.log_weights)):
                yield members[chunk], rule

    def _values(self, groups: "_Groups", chosen: np.ndarray, tiers: np.ndarray) -> np.ndarray:
        values = np.empty(len(groups.rows.constant))
        for members, rule in self._chunks(groups, chosen, tiers):
            values[members] = groups.integrate(members, rule)
        return values[chosen]


class _Groups:
    """One batch at fixed parameters. Here groups come first and nodes last, to suit BLAS."""

    def __init__(
        self,
        rows: BatchRows,
        root: np.ndarray,
        blocks: tuple[int, ...],
        mean: np.ndarray,
        spread: np.ndarray,
    ) -> None:
        self.rows, self.root, self.free = rows, root, free_entries(blocks)
        self.mean, self.spread = mean.T, np.moveaxis(spread, -1, 0)
        # At the node x, v = mean + spread x and η = line · (1, x).
        loadings = np.tensordot(root.T, rows.Z, 1)
        centre = rows.base + np.einsum("kng,kg->ng", loadings, mean)
        line = np.concatenate([[centre], np.einsum("kng,kjg->jng", loadings, spread)])
        self.line = np.ascontiguousarray(line.T)
        self.linear = np.einsum("jng,ng->gj", line, rows.linear)
        self.linear[:, 0] += rows.constant + np.log(np.einsum("iig->ig", spread)).sum(axis=0)

    def integrate(self, chosen: np.ndarray, rule: Rule) -> np.ndarray:
        """The log-likelihood of each chosen group."""
        _, logs = self._nodes(chosen, rule)
        for rows in self._row_chunks(chosen, rule):
            (b,) = self._cumulant(chosen, rows, rule, order=0)
            logs -= (self.rows.scale.T[chosen, None, rows] @ b)[:, 0]
        return _normalise(logs)[0]

    def differentiate(self, chosen: np.ndarray, rule: Rule) -> Point:
        """The chosen groups' terms, less those of `BatchRows.fixed_derivatives`.

        The state is each row's posterior mean of b′ and b″, then the effects' mean and covariance.
        """
        (r, c), p, k = self.free, len(self.rows.X), len(self.root)
        scale, linear = self.rows.scale.T[chosen], self.rows.linear.T[chosen]
        X, Z = self.rows.X.T[chosen], self.rows.Z.T[chosen]
        design = np.concatenate([X, Z], axis=2)
        chunks = self._row_chunks(chosen, rule)

        @lru_cache(maxsize=1)  # only groups too large for one chunk are computed twice
        def derivatives(chunk: int) -> list[np.ndarray]:
            return self._cumulant(chosen, chunks[chunk], rule, order=2)

        v, logs = self._nodes(chosen, rule)
        scores = design.mT @ linear[:, :, None]
        for chunk, rows in enumerate(chunks):
            b, slope, _ = derivatives(chunk)
            logs -= (scale[:, None, rows] @ b)[:, 0]
            scores = scores - (design[:, rows] * scale[:, rows, None]).mT @ slope
        values, posterior = _normalise(logs)
        column = posterior[:, :, None]

        scores = np.concatenate([scores[:, :p], scores[:, p + r] * v[:, c]], axis=1)
        expected = scores @ column
        scores = (scores - expected) * np.sqrt(posterior)[:, None]
        curvature = -np.tensordot(scores, scores, ((0, 2), (0, 2)))

        first = v * posterior[:, None]
        second = (first[:, :, None] * v[:, None]).reshape(len(v), k * k, -1)
        powers = np.concatenate([posterior[:, None], first, second], axis=1).mT
        fitted, bends = np.empty(scale.shape), np.empty((*scale.shape, powers.shape[2]))
        for chunk, rows in enumerate(chunks):
            _, slope, bend = derivatives(chunk)
            fitted[:, rows], bends[:, rows] = (slope @ column)[:, :, 0], bend @ powers
        weighted = Z * scale[:, :, None]
        cross = np.tensordot(X, weighted[:, :, r] * bends[:, :, 1 + c], ((0, 1), (0, 1)))
        own = np.tensordot(weighted[..., None] * Z[:, :, None], bends, ((0, 1), (0, 1)))
        curvature[:p, p:] += cross
        curvature[p:, :p] += cross.T
        curvature[p:, p:] += own[r[:, None], r, 1 + k + k * c[:, None] + c]

        mean = v @ column
        centred = self.root @ (v - mean)
        covariance = (centred * posterior[:, None]) @ centred.mT
        state = (fitted * scale).T, (bends[:, :, 0] * scale).T, self.root @ mean[:, :, 0].T
        gradient = expected[:, p:, 0].sum(axis=0)
        return Point(self.root, float(values.sum()), gradient, curvature, (*state, covariance.T))

    def _nodes(self, chosen: np.ndarray, rule: Rule) -> tuple[np.ndarray, np.ndarray]:
        """v at each node, and the log of the weighted integrand but for the cumulant."""
        v = self.mean[chosen, :, None] + np.tensordot(self.spread[chosen], rule.nodes, 1)
        linear = self.linear[chosen]
        logs = linear[:, :1] + linear[:, 1:] @ rule.nodes + rule.log_weights
        return v, logs - np.einsum("gkj,gkj->gj", v, v) / 2

    def _row_chunks(self, chosen: np.ndarray, rule: Rule) -> list[slice]:
        return row_chunks(len(self.rows.linear), len(chosen) * len(rule.log_weights))

    def _cumulant(
        self, chosen: np.ndarray, rows: slice, rule: Rule, order: int
    ) -> list[np.ndarray]:
        basis = np.vstack([np.ones(len(rule.log_weights)), rule.nodes])
        batch, eta = self.rows.batch, np.tensordot(self.line[chosen, rows], basis, 1)
        return batch.family.cumulant(eta, batch.observed.T[chosen, rows, None], order)


def _normalise(logs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The log of each row's sum of exponentials, and their shares of it."""
    peak = logs.max(axis=1, keepdims=True)
    shares = np.exp(np.maximum(logs - peak, -300))
    total = shares.sum(axis=1, keepdims=True)
    return (peak + np.log(total))[:, 0], shares / total
