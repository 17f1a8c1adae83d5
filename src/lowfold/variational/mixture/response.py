"""Linear-response covariances of a mixture's means and weights, in one pass over the rows.

The engine's general solver would need many passes for each entry. Here the rows' expected log
joints are linear in their monomials, with random coefficients θ. If V is the covariance of θ under
q, and H sums that of the monomials over each row's uncertain component, then a quantity whose
covariance with θ is c gains the variance cᵀ H (I − VH)⁻¹ c.
"""

from itertools import combinations

import numpy as np
from scipy.linalg import block_diag, solve_triangular

from lowfold.numerics.parallel import row_chunks
from lowfold.variational.engine import Beliefs, Dirichlet, Wishart
from lowfold.variational.mixture.factor import MixtureLikelihood, assign, evidence_for, monomials
from lowfold.variational.mixture.normal_wishart import NormalWishart
from lowfold.variational.mixture.weights import along, expected_product

# The dense system takes about a second at this size.
MAX_COEFFICIENTS = 2_500

# A row is shared by two components if the product of their shares exceeds this.
_SHARED = 1e-6


def covariances(factor: MixtureLikelihood, q: Beliefs) -> tuple[np.ndarray, np.ndarray]:
    """The covariance of each mean, k × d × d, and that of the weights, k × k.

    Beyond `MAX_COEFFICIENTS` the precisions are held fixed, and only means and weights respond.
    Away from a maximum, where there is no linear response, both are NaN.
    """
    weights, components = (q[variable] for variable in factor.variables)
    (k, d), paths = components.mean.shape, factor.paths
    size = (d + 1) * (d + 2) // 2
    size = size if k * size <= MAX_COEFFICIENTS else d + 1
    # In each component's own whitened coordinates, nothing cancels however far off it lies.
    roots = components.precision.root * np.sqrt(components.precision.df)[:, None, None]
    H = _ambiguity(factor, q, roots, size)
    of_weights, with_logs, of_logs = _weight_covariances(weights, paths)
    if not H.any():
        return components.mean_covariance, of_weights
    blocks = zip(components.strength, components.precision.df, strict=True)
    V = block_diag(*(_coefficient_covariance(*block, d, size) for block in blocks))
    V[::size, ::size] += of_logs
    try:
        root = np.linalg.cholesky(V)
        stability = np.linalg.cholesky(np.eye(len(V)) - root.T @ H @ root)
    except np.linalg.LinAlgError:
        return np.full((k, d, d), np.nan), np.full((k, k), np.nan)
    asked = np.add.outer(size * np.arange(k), np.arange(d + 1)).ravel()
    feedback = solve_triangular(stability, root.T @ H[:, asked], lower=True)
    gain = (H[np.ix_(asked, asked)] + feedback.T @ feedback).reshape(k, d + 1, k, d + 1)
    with_slopes = np.linalg.inv(roots) / components.strength[:, None, None]
    own = np.einsum("kikj->kij", gain)[:, 1:, 1:]
    return (
        components.mean_covariance + with_slopes.mT @ own @ with_slopes,
        of_weights + with_logs @ gain[:, 0, :, 0] @ with_logs.T,
    )


def _ambiguity(factor: MixtureLikelihood, q: Beliefs, roots: np.ndarray, size: int) -> np.ndarray:
    """H, as a sum over pairs of components and the rows that they share."""
    means, coefficients = q[factor.variables[1]].mean, factor.coefficients(q)
    k, d = means.shape

    def local(X: np.ndarray, c: int) -> np.ndarray:
        whitened = (X - means[c]) @ roots[c]
        if size == d + 1:
            return np.vstack([np.ones(len(X)), whitened.T])
        jitter = None if factor.jitter is None else roots[c].T @ factor.jitter @ roots[c]
        return monomials(whitened, jitter)

    H = np.zeros((k, size, k, size))
    # Chunks are long, since few of their rows are shared by any one pair.
    for rows in row_chunks(len(factor.X), coefficients.shape[1] // 16 + k, min_rows=256):
        X = factor.X[rows]
        shares = assign(coefficients @ monomials(X, factor.jitter))[1]
        for a, b in combinations(range(k), 2):
            products = shares[a] * shares[b]
            if (shared := np.flatnonzero(products > _SHARED)).size:
                A, B = (local(X[shared], c) * np.sqrt(products[shared]) for c in (a, b))
                H[a, :, a] += A @ A.T
                H[b, :, b] += B @ B.T
                H[a, :, b] -= A @ B.T
                H[b, :, a] = H[a, :, b].T
    return H.reshape(k * size, k * size)


def _coefficient_covariance(strength: float, df: float, d: int, size: int) -> np.ndarray:
    """One component's block of V, for the first `size` monomials of its whitened coordinates."""
    standard = NormalWishart(np.zeros(d), strength, Wishart(df, np.eye(d) / df))
    parts = standard.whiten(evidence_for(np.eye(size, (d + 1) * (d + 2) // 2), d))
    whitened = np.hstack(
        [part.reshape(size, -1) for part in (parts if size > d + 1 else parts[2:])]
    )
    return whitened @ whitened.T


def _weight_covariances(belief: Dirichlet, paths: np.ndarray) -> tuple[np.ndarray, ...]:
    """Under q, the covariances of π with π, of π with log π, and of log π with log π."""
    means = np.array([expected_product(belief, path) for path in paths])
    products = np.array([[expected_product(belief, a + b) for a in paths] for b in paths])
    shifts = [along(paths, belief.moved((path,), 1).mean_log - belief.mean_log) for path in paths]
    whitened = np.array([belief.whiten((path,))[0].ravel() for path in paths])
    return products - np.outer(means, means), means[:, None] * shifts, whitened @ whitened.T
