"""The rows of a Gaussian mixture, as one factor over its weights and components.

A row's expected log density is linear in its monomials (1, x, xᵢxⱼ), and their sums are all that
the components need. So a pass over the rows is two matrix products and a softmax.
"""

from functools import cache
from typing import Any

import numpy as np

from lowfold.numerics.parallel import row_chunks, thread_map
from lowfold.validation import require_finite
from lowfold.variational.engine import Beliefs, Factor, Natural, Variable
from lowfold.variational.engine.gaussian import LOG_TWO_PI
from lowfold.variational.mixture.normal_wishart import NormalWishart
from lowfold.variational.mixture.weights import along


class MixtureLikelihood(Factor):
    """∏ᵢ Σₖ πₖ N(xᵢ | μₖ, Λₖ⁻¹), bounded over each row's component, which is never stored.

    Parameters
    ----------
    X : array of shape (n, d)
        Centre it, since the statistics are its squares.
    weights : Variable
        A Dirichlet with an entry for each component.
    components : Variable
        A `NormalWishart` with batch shape (n_components,). Give it a start whose means differ.
    paths : ndarray, optional
        For other weights, such as broken sticks: log πₖ sums ``paths[k] * log(weights)``.
    jitter : ndarray of shape (d, d), optional
        Average the log density over noise with this covariance, added to each row.

    Examples
    --------
    >>> from lowfold.variational.engine import Dirichlet, Wishart, ascend
    >>> prior = NormalWishart([0.0], 0.01, Wishart(3, [[1.0]]))
    >>> start = NormalWishart([[-1.0], [1.0]], 1, prior.precision)
    >>> weights, components = Variable("π", Dirichlet([1, 1])), Variable("μ", prior, start)
    >>> X = [[-5.1], [-5.0], [-4.9], [4.9], [5.1]]
    >>> ascend([MixtureLikelihood(X, weights, components)]).q[components].mean.round(1)
    array([[-5.],
           [ 5.]])
    """

    def __init__(
        self,
        X: Any,
        weights: Variable,
        components: Variable,
        paths: np.ndarray | None = None,
        jitter: np.ndarray | None = None,
    ) -> None:
        self.X, shape = np.asarray(X, dtype=np.float64), components.start.mean.shape
        self.paths = np.eye(shape[0]) if paths is None else paths
        expected = self.paths.shape[1:]
        if len(shape) != 2 or self.X.shape[1:] != shape[1:] or weights.start.mean.shape != expected:
            raise ValueError(
                f"X, the weights and the components' means have shapes {self.X.shape}, "
                f"{weights.start.mean.shape} and {shape}. Give (n, d), (k,) and (k, d)."
            )
        require_finite(self.X, "X")
        self.variables, self.jitter = (weights, components), jitter
        self._seen: list[Any] = []
        self._result = 0.0, np.zeros(())

    def expected_log_density(self, q: Beliefs) -> float:
        return self._pass(q)[0]

    def message(self, variable: Variable, q: Beliefs) -> Natural:
        if variable is self.variables[0]:
            return (np.tensordot(self._pass(q)[1][:, 0], self.paths, 1),)
        # The shares that just moved the weights serve the components too. That saves a pass, and
        # is still coordinate ascent, with the shares updated once in a sweep instead of twice.
        _, sums = self._result if q[variable] in self._seen else self._pass(q)
        return evidence_for(sums, self.X.shape[1])

    def coefficients(self, q: Beliefs) -> np.ndarray:
        """The `log_joint` under `q`."""
        weights, components = (q[variable] for variable in self.variables)
        return log_joint(along(self.paths, weights.mean_log), components)

    def _pass(self, q: Beliefs) -> tuple[float, np.ndarray]:
        """The ELBO's term, and each component's sums of monomials."""

        def of_chunk(rows: slice) -> tuple[float, np.ndarray]:
            features = monomials(self.X[rows], self.jitter)
            elbo, shares = assign(coefficients @ features)
            return elbo, shares @ features.T

        if (beliefs := [q[variable] for variable in self.variables]) != self._seen:
            coefficients, elbo, sums = self.coefficients(q), 0.0, np.zeros(())
            chunks = row_chunks(len(self.X), sum(coefficients.shape), min_rows=256)
            for part, part_sums in thread_map(of_chunk, chunks):
                elbo, sums = elbo + part, sums + part_sums
            self._seen, self._result = beliefs, (elbo, sums)
        return self._result


@cache
def _pairs(d: int) -> tuple[np.ndarray, ...]:
    return np.triu_indices(d)


def monomials(X: np.ndarray, jitter: np.ndarray | None = None) -> np.ndarray:
    """1, x and the upper triangle of xxᵀ + jitter, with a *column* for each row x."""
    n, d = X.shape
    features = np.empty(((d + 1) * (d + 2) // 2, n))
    features[0], features[1 : d + 1] = 1, X.T
    row = d + 1
    for i in range(1, d + 1):
        np.multiply(features[i], features[i : d + 1], out=features[row : row + d + 1 - i])
        row += d + 1 - i
    if jitter is not None:
        features[d + 1 :] += jitter[_pairs(d)][:, None]
    return features


def log_joint(log_weights: np.ndarray, components: NormalWishart) -> np.ndarray:
    """The coefficients of the monomials in E[log πₖ N(x | μₖ, Λₖ⁻¹)], in a row for each k."""
    log_determinant, precision, pull, square = components.statistics
    d = pull.shape[-1]
    constant = log_weights + (log_determinant - square - d * LOG_TWO_PI) / 2
    i, j = _pairs(d)
    return np.column_stack([constant, pull, precision[:, i, j] * np.where(i == j, -0.5, -1)])


def evidence_for(sums: np.ndarray, d: int) -> Natural:
    """The message to a `NormalWishart` from rows with these sums of monomials."""
    (i, j), squares = _pairs(d), np.empty((*sums.shape[:-1], d, d))
    squares[..., i, j] = squares[..., j, i] = sums[..., d + 1 :]
    return sums[..., 0] / 2, -squares / 2, sums[..., 1 : d + 1], -sums[..., 0] / 2


def assign(logs: np.ndarray) -> tuple[float, np.ndarray]:
    """Σ log Σₖ exp(logs), and the softmax over the first axis, which overwrites `logs`."""
    largest = logs.max(axis=0)
    logs -= largest
    shares = np.exp(np.maximum(logs, -200, out=logs), out=logs)  # subnormal numbers are slow
    totals = shares.sum(axis=0)
    shares /= totals
    return float(np.sum(largest + np.log(totals))), shares
