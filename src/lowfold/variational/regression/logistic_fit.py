"""One class against the rest, with a Gaussian posterior and its linear response."""

import numpy as np
from scipy.special import logit

from lowfold.numerics.parallel import row_chunks
from lowfold.variational.engine import Gaussian, Variable, ascend
from lowfold.variational.engine.logistic import Logistic, softplus_means
from lowfold.variational.regression.base import Coefficients

# Of the log odds at the columns' means. It is felt only where the classes separate.
INTERCEPT_VARIANCE = 100.0

# The most multiplications, and the largest matrix side, that the correction may use.
_WORK, _SIDE = 2e9, 1500


def fit_logistic(
    design: np.ndarray, y: np.ndarray, variance: float, tol: float, max_iter: int
) -> tuple[Coefficients, np.ndarray, bool]:
    """The weights, the bound's history and its convergence, for a design (1, coordinates)."""
    (n, d), rate = design.shape, y.mean()
    variances = np.r_[INTERCEPT_VARIANCE, np.full(d - 1, variance)]
    information = rate * (1 - rate) * np.einsum("ij,ij->j", design, design)
    # Narrow enough for each row's predictor to be nearly known, so that the first step is Newton's.
    start = Gaussian(np.eye(d)[0] * logit(rate), np.diag(1 / (d * information + n)))
    weights = Variable("weights", Gaussian(np.zeros(d), np.diag(variances)), start)
    factor = Logistic(y, design, weights)
    posterior = ascend([factor], tol=tol, max_iter=max_iter, name="Logistic regression")
    belief = posterior.q[weights]
    coefficients = Coefficients(belief.mean.copy(), corrected_covariance(design, belief), variance)
    return coefficients, posterior.elbo_history, posterior.converged


def corrected_covariance(design: np.ndarray, belief: Gaussian) -> np.ndarray:
    """The linear response of the mean when q's covariance responds too, in closed form.

    Let zᵢ be a row in coordinates that whiten q, φᵢ its products zᵢzᵢᵀ as a vector, and e₃, e₄ the
    expected third and fourth derivatives of its loss. With B = Σ e₃ φ zᵀ and K = Σ e₄ φφᵀ, the
    response has precision I − ½ Bᵀ (I + ½ K)⁻¹ B. If that costs too much, φ keeps only the products
    with a few leading coordinates, and the rest's sum of squares, which gives part of the widening.
    """
    n, d = design.shape
    variances, axes = np.linalg.eigh(belief.covariance)
    root = (axes * np.sqrt(variances))[:, ::-1]
    third, fourth, skew = np.empty(n), np.empty(n), np.zeros(d)
    for rows in row_chunks(n, d + 10):
        z = design[rows] @ root
        spread = np.vecdot(z, z)
        third[rows], fourth[rows] = softplus_means(design[rows] @ belief.mean, spread, higher=True)
        skew += (third[rows] * spread) @ z
    # The posterior leans away from the origin, and towards the sides where the rare rows are few.
    leading = np.column_stack([np.linalg.solve(root, belief.mean), skew, np.eye(d)])
    root = root @ np.linalg.qr(leading)[0]
    kept = int(np.clip(min(np.sqrt(_WORK / n), _SIDE) // d, 1, d))
    first, second = np.triu_indices(kept, m=d)
    norms = np.where(first == second, 1, np.sqrt(2))

    B, K = np.zeros((len(first) + 1, d)), np.zeros((len(first) + 1,) * 2)
    for rows in row_chunks(n, len(B), min_rows=512):
        z = design[rows] @ root
        rest = np.vecdot(z[:, kept:], z[:, kept:]) / np.sqrt(max(d - kept, 1))
        products = np.column_stack([z[:, first] * z[:, second] * norms, rest])
        B += products.T @ (third[rows, None] * z)
        K += products.T @ (fourth[rows, None] * products)
    precision = np.eye(d) - B.T @ np.linalg.solve(2 * np.eye(len(K)) + K, B)
    values, vectors = np.linalg.eigh(precision)
    # Only a fit that was cut short has a negative value.
    root = root @ vectors / np.sqrt(np.abs(values))
    return root @ root.T
