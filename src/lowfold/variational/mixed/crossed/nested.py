"""The likelihood of nested terms, by Gauss–Hermite quadrature within quadrature.

A row depends on one level of each term, and these levels form a path in a tree. Each level's nodes
are placed by q given its ancestors' nodes, so a row meets one product grid over its own K effects.
Sums go up the tree for the likelihood, and posterior weights come down it for the gradient.
"""

import numpy as np
from scipy.special import logsumexp

from lowfold.numerics.moments import group_sums
from lowfold.variational.engine.gaussian import hermite_rule
from lowfold.variational.mixed.crossed.layout import Layout
from lowfold.variational.mixed.crossed.posterior import EffectsPosterior
from lowfold.variational.mixed.families import cumulant, log_constant
from lowfold.variational.mixed.problem import MixedProblem

_MOST_ENTRIES = 3_000_000  # rows times nodes
_FEWEST_NODES, _MOST_NODES = 5, 20


def affordable_nodes(layout: Layout) -> int:
    """Nodes along each effect, or 0 if the terms are crossed or too few nodes could be afforded."""
    n, width = layout.columns.shape
    count = min(int((_MOST_ENTRIES / (2 * n)) ** (1 / width)), _MOST_NODES)
    return count if layout.is_nested and count >= _FEWEST_NODES else 0


class NestedRule:
    """A grid of `count` nodes along each effect, and twice that along the innermost intercept."""

    def __init__(self, problem: MixedProblem, layout: Layout, count: int) -> None:
        self.problem, self.layout = problem, layout
        # Effects are numbered from the innermost term out. The grid's axes run the other way.
        self._axes = np.argsort(-layout.columns[0])
        counts = [count] * (len(self._axes) - 1) + [2 * count]
        self._rules = [hermite_rule(count) for count in counts]
        self._nodes = _grid([nodes for nodes, _ in self._rules])
        order = np.argsort([own[0, 0] for own in layout.effects])
        self._terms = [problem.terms[t] for t in order]
        self._members = [np.unique(term.codes, return_index=True)[1] for term in self._terms]

    def integrate(self, q: EffectsPosterior) -> tuple[float, np.ndarray, list[np.ndarray]]:
        """The log-likelihood, and its gradients in β and in the roots, at q's parameters."""
        problem, axes, design = self.problem, self._axes, q.factor.design
        y, trials = problem.y, 1.0 if problem.trials is None else problem.trials[:, None]
        means = q.effects[self.layout.columns]
        roots = np.linalg.cholesky(q.row_covariances()[:, axes[:, None], axes])
        eta = q.mean[:, None] + np.einsum("ia,iab->ib", design.rows[:, axes], roots) @ self._nodes
        b, rate = cumulant(problem.family, eta, order=1)

        logs, below, end = y[:, None] * eta - trials * b, np.arange(len(y)), len(axes)
        descent = []
        for term, members in zip(self._terms, self._members, strict=True):
            start, parents = end - term.Z.shape[1], term.codes[below]
            logs = group_sums(logs, parents, term.n_levels)
            logs += self._log_weights(means[members][:, axes], roots[members], start, end)
            inner = np.prod([len(nodes) for nodes, _ in self._rules[start:end]])
            joint = logs.reshape(term.n_levels, -1, inner)
            logs = logsumexp(joint, axis=2)
            descent.append((np.exp(joint - logs[:, :, None]), parents))
            below, end = members, start

        mass = np.ones_like(logs)
        for conditional, parents in reversed(descent):
            mass = (mass[:, :, None] * conditional).reshape(len(mass), -1)[parents]
        mass *= y[:, None] - trials * rate
        slopes = mass.sum(axis=1)
        scores = slopes[:, None] * means
        scores[:, axes] += np.einsum("iab,ib->ia", roots, mass @ self._nodes.T)
        gradients = [t.Z.T @ own for t, own in zip(problem.terms, q.by_term(scores), strict=True)]
        value = logs.sum() + log_constant(problem.family, y, problem.trials).sum()
        return float(value), slopes @ problem.X, gradients

    def _log_weights(
        self, means: np.ndarray, roots: np.ndarray, start: int, end: int
    ) -> np.ndarray:
        """Each level's weights, times prior over q, for its own axes from `start` to `end`."""
        nodes, weights = map(_grid, zip(*self._rules[:end], strict=True))
        logs = np.sum(np.log(weights[start:]) + nodes[start:] ** 2 / 2, axis=0)
        for a in range(start, end):
            effect = means[:, a, None] + roots[:, a, :end] @ nodes
            logs = logs - effect**2 / 2 + np.log(roots[:, a, a, None])
        return logs


def _grid(axes: list[np.ndarray]) -> np.ndarray:
    return np.array(np.meshgrid(*axes, indexing="ij")).reshape(len(axes), -1)
