"""The likelihood of nested terms, by Gauss–Hermite quadrature within quadrature.

A row depends on one level of each term, and these levels form a path in a tree. Each level's nodes
are placed by q given its ancestors' nodes, so a row meets one product grid over its own K effects.
Sums go up the tree for the likelihood, and posterior weights come down it for the gradient.
"""

from math import prod

import numpy as np
from scipy.sparse import csc_array

from lowfold.variational.engine.gaussian import hermite_rule
from lowfold.variational.mixed.crossed.layout import Layout
from lowfold.variational.mixed.crossed.posterior import EffectsPosterior
from lowfold.variational.mixed.problem import MixedProblem

_MOST_ENTRIES = 3_000_000  # rows times nodes
_FEWEST_NODES, _MOST_NODES = 5, 60


def is_affordable(layout: Layout) -> bool:
    """Whether the terms are nested, and the coarsest grid leaves room to check it."""
    n, width = layout.columns.shape
    return layout.is_nested and 2 * n * _FEWEST_NODES**width <= _MOST_ENTRIES


def enough_nodes(
    q: EffectsPosterior, counts: list[int] | None, allowed: float = 2e-3
) -> tuple[list[int], float]:
    """Add nodes along each effect until more would change little, and total those changes.

    They are raised from `counts`, and q is for coefficients that its problem holds in the offset.
    """
    design, (n, width) = q.factor.design, q.cross.shape

    def value_at(counts: list[int]) -> float:
        return NestedRule(q, counts).integrate(design.problem, q.coef, design.roots)[0]

    counts = counts or [_FEWEST_NODES] * width
    value, error = value_at(counts), 0.0
    for axis in reversed(range(width)):  # the innermost effect has the fewest rows, and is skewest
        while True:
            finer = [count + (count // 2) * (a == axis) for a, count in enumerate(counts)]
            change = value_at(finer) - value
            is_last = n * prod(finer) > _MOST_ENTRIES or finer[axis] > _MOST_NODES
            if abs(change) <= allowed / width or is_last:
                break
            counts, value = finer, value + change
        error += abs(change)
    return counts, error


class NestedRule:
    """A grid that q places, with so many nodes along each effect from the outermost in."""

    def __init__(self, q: EffectsPosterior, counts: list[int]) -> None:
        problem, layout = q.factor.design.problem, q.factor.design.layout
        # Effects are numbered from the innermost term out. The grid's axes run the other way.
        self._q, self._axes = q, np.argsort(-layout.columns[0])
        rules, axes = [hermite_rule(count) for count in counts], self._axes
        nodes = _grid([nodes for nodes, _ in rules])
        self._basis = np.vstack([np.ones(nodes.shape[1]), nodes])
        # A row's effects at a node are lines · (1, node).
        roots = np.linalg.cholesky(q.row_covariances()[:, axes[:, None], axes])
        self._lines = np.concatenate([q.effects[layout.columns[:, axes], None], roots], axis=2)

        self._storeys, below, end = [], np.arange(len(roots)), len(axes)
        for t in np.argsort([own[0, 0] for own in layout.effects]):
            term = problem.terms[t]
            start, parents = end - term.Z.shape[1], term.codes[below]
            members = np.empty(term.n_levels, int)
            members[term.codes] = np.arange(len(roots))
            entries = np.ones(len(parents)), parents, np.arange(len(parents) + 1)
            summing = csc_array(entries, (term.n_levels, len(parents)))
            weights = _log_weights(self._lines[members], rules[:end], start)
            self._storeys.append((summing, parents, weights, prod(counts[start:end])))
            below, end = members, start

    def integrate(
        self, problem: MixedProblem, coef: np.ndarray, roots: tuple[np.ndarray, ...]
    ) -> tuple[float, np.ndarray, list[np.ndarray]]:
        """The log-likelihood, and its gradients in β and in the roots."""
        linear, scale, constant, observed = (values[:, None] for values in problem.form)
        rows = np.hstack([term.Z @ root for term, root in zip(problem.terms, roots, strict=True)])
        line = np.einsum("ia,iab->ib", rows[:, self._axes], self._lines)
        line[:, 0] += problem.offset + problem.X @ coef
        logs = line @ self._basis
        b, rate = problem.family.cumulant(logs, observed, order=1)
        logs *= linear
        logs -= scale * b

        descent = []
        for summing, parents, weights, inner in self._storeys:
            # A level's own nodes vary slowest, so that sums over them run along whole rows.
            joint = (summing @ logs + weights).reshape(len(weights), inner, -1)
            peak = joint.max(axis=1, keepdims=True)
            joint -= peak
            total = np.exp(joint, out=joint).sum(axis=1, keepdims=True)
            logs = (peak + np.log(total))[:, 0]
            descent.append((joint, total, parents))

        mass = np.ones_like(logs)
        for joint, total, parents in reversed(descent):
            joint *= mass[:, None] / total
            mass = joint.reshape(len(joint), -1).take(parents, axis=0)
        moments = linear * (mass @ self._basis.T) - scale * ((mass * rate) @ self._basis.T)
        scores = np.empty(rows.shape)
        scores[:, self._axes] = np.einsum("iab,ib->ia", self._lines, moments)
        pairs = zip(problem.terms, self._q.by_term(scores), strict=True)
        gradients = [term.Z.T @ own for term, own in pairs]
        return float(logs.sum() + constant.sum()), moments[:, 0] @ problem.X, gradients


def _log_weights(lines: np.ndarray, rules: list, start: int) -> np.ndarray:
    """Each level's weights, times prior over q, for its own axes from `start` to the last rule."""
    nodes, weights = (_grid(list(own)) for own in zip(*rules, strict=True))
    logs = np.sum(np.log(weights[start:]) + nodes[start:] ** 2 / 2, axis=0)
    for a in range(start, len(rules)):
        effect = lines[:, a, :1] + lines[:, a, 1 : len(rules) + 1] @ nodes
        logs = logs - effect**2 / 2 + np.log(lines[:, a, a + 1, None])
    return logs


def _grid(axes: list[np.ndarray]) -> np.ndarray:
    """Every combination, with the first axis varying fastest."""
    return np.array(np.meshgrid(*axes[::-1], indexing="ij")).reshape(len(axes), -1)[::-1]
