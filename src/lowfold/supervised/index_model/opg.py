"""Starting directions from outer products of gradients: of local fits, and of a global one.

All take uncorrelated columns, ordered by variance, and give directions in columns, best first.
"""

import numpy as np

from lowfold.numerics.coordinates import partial_whitening
from lowfold.numerics.gradient_field import FieldSolver, evaluate_field
from lowfold.numerics.kernels import Kernel, KernelFeatures
from lowfold.numerics.linalg import leading_eigenpairs
from lowfold.numerics.local_sums import Neighbourhoods
from lowfold.numerics.neighbours import nearest_rows
from lowfold.numerics.parallel import row_chunks

_ROUNDS = 8
_N_INDUCING = 48
_METRIC_POWER = 0.8
# Neighbours say little in more dimensions than this, and each round costs their cube.
_MAX_LOCAL_COLUMNS = 256
# Bounds n_outputs × n_columns for the global quadratics.
_MAX_QUADRATIC_COLUMNS = 1000


def refined_directions(X: np.ndarray, Y: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Refined OPG: eigenvectors of the gradient outer product Γ, refitted in the metric Γ^0.8.

    Each round ignores more of the directions in which y is flat, so its neighbours are closer in
    the directions that matter and its gradients are better.
    """
    n, n_columns = len(X), min(len(variances), _MAX_LOCAL_COLUMNS)
    whitening = partial_whitening(variances, n)[:n_columns]
    X = X[:, :n_columns] * whitening
    n_centres = min(n, max(300, n // 5))
    n_neighbours = min(n, max(12, round(np.sqrt(n) * 0.7)))
    metric = np.eye(n_columns)
    for _ in range(_ROUNDS):
        warped = X @ metric
        warped /= np.sqrt(np.vdot(warped, warped) / n)
        members, distances = nearest_rows(warped[:n_centres], warped, n_neighbours)
        excess = np.maximum(distances - distances[:, 1:2], 0)
        weights = np.exp(-1.5 * excess / (excess[:, -1:] + 1e-9))
        sums = Neighbourhoods(X, Y, members, weights / weights.sum(), centred=True)
        features = KernelFeatures.at(warped[:_N_INDUCING], Kernel("gaussian", 0.6))
        at_centres = features(warped[:n_centres])
        # A few steps suffice, since the next round starts afresh with better neighbours.
        run = FieldSolver(sums, at_centres).solve(3e-4, tol=0.05, max_iter=4)
        gradients = evaluate_field(at_centres, run.state).reshape(-1, n_columns)
        strengths, directions = leading_eigenpairs(gradients.T @ gradients)
        if strengths[0] <= 0:
            break
        metric = directions * np.maximum(strengths / strengths[0], 1e-12) ** (_METRIC_POWER / 2)
    return np.pad(directions * whitening[:, None], ((0, len(variances) - n_columns), (0, 0)))


def moment_directions(
    X: np.ndarray, Y: np.ndarray, variances: np.ndarray, known: np.ndarray, count: int
) -> np.ndarray:
    """The `count` leading gradient directions, beyond the `known` ones, of a global quadratic fit.

    The fit is by moments, as if the columns were Gaussian. It pools all rows, so it sees trends
    that are too weak for any one neighbourhood.
    """
    n, c = Y.shape
    whitening = partial_whitening(variances, n)
    Y = Y - Y.mean(axis=0)
    factors = [X.T @ Y / n * whitening[:, None]]
    q = min(len(variances), max(_MAX_QUADRATIC_COLUMNS // c, 1))
    curvatures = np.zeros((c, q, q))
    for rows in row_chunks(n, c * q, min_rows=256):
        part = X[rows, :q] * whitening[:q]
        curvatures += (Y[rows].T[:, None, :] * part.T) @ part / n
    # Noise alone gives eigenvalues up to about this, so only the excess counts.
    edges = np.sqrt(np.mean(Y**2, axis=0) / n * np.sum((variances * whitening**2)[:q] ** 2))
    for curvature, edge in zip(curvatures, edges, strict=True):
        values, vectors = np.linalg.eigh(curvature)
        excess = np.maximum(np.abs(values) - 2 * edge, 0.05 * np.abs(values))
        strongest = np.argsort(-excess)[: count + known.shape[1]]
        factor = vectors[:, strongest] * excess[strongest]
        factors.append(np.pad(factor, ((0, len(variances) - q), (0, 0))))
    # The columns of highest variance fill any directions that the fit leaves undetermined.
    factors.append(1e-9 * np.eye(len(variances), count + known.shape[1]))
    taken = np.linalg.qr(known / whitening[:, None])[0]
    factor = np.hstack(factors)
    factor -= taken @ (taken.T @ factor)
    return np.linalg.svd(factor, full_matrices=False)[0][:, :count] * whitening[:, None]
