"""Starting directions for the optimiser: from local gradients, and from global fits.

All take uncorrelated columns, ordered by variance, and give directions in columns, best first.
The exception is `missed_column`, which picks one of the user's own columns.
"""

import numpy as np
from numpy.polynomial.polynomial import polyvander
from scipy.special import chdtri

from lowfold.numerics.kernels import Kernel, KernelFeatures
from lowfold.numerics.linalg import leading_eigenpairs
from lowfold.numerics.neighbours import nearest_rows
from lowfold.numerics.parallel import row_chunks
from lowfold.supervised.gradient.gradient_field import FieldSolver, evaluate_field
from lowfold.supervised.gradient.local_sums import Neighbourhoods

_ROUNDS = 8
_N_INDUCING = 48
_METRIC_POWER = 0.8
# Neighbours say little in more dimensions than this, and each round costs their cube.
_MAX_LOCAL_COLUMNS = 256
# Bounds n_outputs × n_columns for the global quadratics.
_MAX_QUADRATIC_COLUMNS = 1000
# The link's inducing points could not follow a faster cosine.
_MAX_HALF_PERIODS = 32
# How often noise may pass for a cosine. That costs only a start, which the evidence then rejects.
_COSINE_LEVEL = 0.01
# Real tables leave faint ripples in most columns. Under this share of the residual variance, a
# further fit costs much and gains little.
_LEAST_COSINE_SHARE = 0.05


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


def missed_column(
    orders: np.ndarray, residuals: np.ndarray, scores: np.ndarray | None
) -> tuple[int, int] | None:
    """A column whose ranks explain the `residuals` by a cosine, and that cosine's half periods.

    Each row of `orders` sorts one column. A column that acts only through an interaction shows in
    the residuals' size instead. That is tried next if a model's `scores` are given, less a quartic
    in each of them, since the interaction's other partner shows there too.
    """
    found = _strongest_cosine(orders, residuals)
    if found is not None or scores is None:
        return found
    sizes = np.sqrt(np.linalg.norm(residuals, axis=1, keepdims=True))
    quartics = polyvander(scores, 4).reshape(len(scores), -1)
    found = _strongest_cosine(orders, sizes - quartics @ np.linalg.lstsq(quartics, sizes, None)[0])
    # One half period is a mere trend: uneven noise, or a product that the moments would have seen.
    return found if found is not None and found[1] > 1 else None


def _strongest_cosine(orders: np.ndarray, Y: np.ndarray) -> tuple[int, int] | None:
    """The peak of the periodograms of `Y` in these row orders, if it is real and worth a fit."""
    n, c = Y.shape
    half_periods = np.arange(1, min(n, _MAX_HALF_PERIODS + 1))
    cosines = np.sqrt(2 / n) * np.cos(np.outer(np.arange(n) + 0.5, half_periods * np.pi / n))
    Y = Y / np.maximum(Y.std(axis=0), 1e-100)
    powers = np.sum([(y[orders] @ cosines) ** 2 for y in Y.T], axis=0)
    # By chance each power is chi-squared. This is Bonferroni's test of the largest.
    if powers.max() < max(chdtri(c, _COSINE_LEVEL / powers.size), _LEAST_COSINE_SHARE * n * c):
        return None
    column, cosine = np.unravel_index(powers.argmax(), powers.shape)
    return int(column), int(half_periods[cosine])


def ridge_directions(X: np.ndarray, Y: np.ndarray, least_correlation: float) -> np.ndarray:
    """Ridge coefficients for each contrast of `Y` that is so well predicted for rows left out."""
    X, Y = X - X.mean(axis=0), Y - Y.mean(axis=0)
    left, sizes, right = np.linalg.svd(X, full_matrices=False)

    def left_out(ridge: float) -> np.ndarray:
        shares = sizes**2 / (sizes**2 + ridge)
        residuals = Y - left @ (shares[:, None] * (left.T @ Y))
        return Y - residuals / (1 - 1 / len(Y) - left**2 @ shares)[:, None]

    ridges = np.mean(sizes**2) * np.logspace(-2, 2, 9)
    ridge = min(ridges, key=lambda ridge: np.sum((Y - left_out(ridge)) ** 2))
    contrasts = leading_eigenpairs(left_out(ridge).T @ left_out(ridge))[1]
    predicted, actual = left_out(ridge) @ contrasts, Y @ contrasts
    lengths = np.linalg.norm(predicted, axis=0) * np.linalg.norm(actual, axis=0)
    kept = actual[:, np.sum(predicted * actual, axis=0) > least_correlation * lengths]
    return right.T @ ((sizes / (sizes**2 + ridge))[:, None] * (left.T @ kept))


def partial_whitening(variances: np.ndarray, n_rows: float) -> np.ndarray:
    """Column factors that equalise the variances, but less so the fewer rows each column has."""
    return (variances + variances.mean() * (0.1 + len(variances) / n_rows)) ** -0.5
