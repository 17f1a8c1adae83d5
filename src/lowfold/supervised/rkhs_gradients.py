"""Mukherjee and Zhou's gradient estimator, and the choice of its bandwidths and penalty."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np

from lowfold.numerics.kernels import Kernel, KernelFeatures
from lowfold.numerics.lattice import descend
from lowfold.numerics.neighbours import nearest_rows, squared_distances
from lowfold.numerics.parallel import row_chunks
from lowfold.supervised.gradient_field import FieldSolver, evaluate_field
from lowfold.supervised.local_sums import AllPairs, LocalSums, Neighbourhoods

# Up to this many rows every pair and every kernel function is used. Beyond it the first rows,
# which are a random sample, serve as centres and landmarks, and the cost is linear in n.
EXACT_ROWS = 2000
_LANDMARKS = 400
# Each centre keeps its nearest twentieth of the rows, or as many as fit in this many numbers.
_NEIGHBOURHOOD_SIZE = 2**13
_TUNING_CENTRES = 500
_TUNING_LANDMARKS = 150


@dataclass(frozen=True)
class Settings:
    """The estimator's settings. None leaves one to be chosen."""

    kernel: str
    degree: int
    bandwidth: float | None
    kernel_bandwidth: float | None
    penalty: float | None


@dataclass(frozen=True)
class GradientField:
    """A field of gradients with `kernel_coefficients` (m × n_outputs × p) in a kernel's basis."""

    features: KernelFeatures
    kernel_coefficients: np.ndarray
    n_iter: int
    converged: bool

    @property
    def basis(self) -> np.ndarray:
        return np.eye(self.kernel_coefficients.shape[2])

    def gradients(self, X: np.ndarray) -> np.ndarray:
        heights = evaluate_field(self.features.whitening, self.kernel_coefficients)
        kernel, landmarks = self.features.kernel, self.features.landmarks
        chunks = row_chunks(len(X), len(landmarks))
        return np.concatenate([evaluate_field(kernel(X[s], landmarks), heights) for s in chunks])


def learn_gradients(
    X: np.ndarray, Y: np.ndarray, settings: Settings, n_distinct: int
) -> tuple[GradientField, tuple[float, float, float]]:
    """Minimise Σᵢⱼ wᵢⱼ |yᵢ − yⱼ − f(xⱼ)·(xᵢ − xⱼ)|² + penalty · |f|² over the kernel's space.

    The weights are proportional to exp(−|xᵢ − xⱼ|² / 2 bandwidth²) and sum to 1 over i ≠ j. Also
    returns the bandwidth, kernel bandwidth and penalty that were used, which the first
    `n_distinct` rows choose.
    """
    bandwidth, kernel_bandwidth, penalty = chosen = _choose(
        X[:n_distinct], Y[:n_distinct], settings
    )
    kernel = Kernel(settings.kernel, kernel_bandwidth, settings.degree)
    features = KernelFeatures.at(X if len(X) <= EXACT_ROWS else X[:_LANDMARKS].copy(), kernel)
    solver = FieldSolver(_pair_sums(X, Y, EXACT_ROWS)(bandwidth), features(X[:EXACT_ROWS]))
    run = solver.solve(penalty, tol=1e-10, max_iter=5000, name="The gradient solver")
    return GradientField(features, run.state, run.n_iter, run.converged), chosen


def _pair_sums(X: np.ndarray, Y: np.ndarray, n_centres: int) -> Callable[[float], LocalSums]:
    """Find the distances once, and return the local sums as a function of the bandwidth."""
    if len(X) <= EXACT_ROWS:
        distances = squared_distances(X[:n_centres], X)
        np.fill_diagonal(distances, np.inf)
        return lambda bandwidth: AllPairs(X, Y, _gaussian_weights(distances, bandwidth))
    n_neighbours = max(16, min(len(X) // 20, _NEIGHBOURHOOD_SIZE // (X.shape[1] + 5)))
    members, distances = nearest_rows(X[:n_centres], X, n_neighbours)
    distances[:, 0] = np.inf
    return lambda bandwidth: Neighbourhoods(
        X, Y, members, _gaussian_weights(distances, bandwidth), centred=False
    )


def _gaussian_weights(distances: np.ndarray, bandwidth: float) -> np.ndarray:
    # Measured from the closest pair, the weights cannot all underflow in high dimensions.
    weights = np.exp((distances.min() - distances) / (2 * bandwidth**2))
    return weights / weights.sum()


def _choose(X: np.ndarray, Y: np.ndarray, settings: Settings) -> tuple[float, float, float]:
    """Walk a lattice of the free settings downhill in held-out error.

    The error is that of the trapezoid rule for yᵢ − yⱼ between neighbouring held-out rows. Both
    ends are held out because the field learns part of each training row's own noise.
    """
    n_held = min(max(2, len(X) // 4), 1000)
    X_held, Y_held, X, Y = X[-n_held:], Y[-n_held:], X[:-n_held], Y[:-n_held]
    sums_for = lru_cache(2)(_pair_sums(X, Y, _TUNING_CENTRES))
    near = nearest_rows(X_held, X_held, min(6, n_held))[0][:, 1:]
    steps, rises = X_held[near] - X_held[:, None], Y_held[near] - Y_held[:, None]

    # Distances within a neighbourhood differ by about this much, in any number of dimensions.
    local = nearest_rows(X[:_TUNING_CENTRES], X, min(20, len(X)))[1]
    spread = float(np.sqrt(np.sum(X[:EXACT_ROWS].var(axis=0)))) or 1.0
    reach = float(np.sqrt(np.mean(local[:, -1] - local[:, 1]))) or spread
    typical_square = float(np.mean(local[:, -1])) / X.shape[1] or 1.0

    def values(point: tuple[int, ...]) -> tuple[float, float, float]:
        return (
            settings.bandwidth or reach * 2.0 ** point[0] / 2,
            settings.kernel_bandwidth or spread * 2.0 ** point[1] / 2,
            settings.penalty or typical_square * 4.0 ** point[2] / 256,
        )

    @lru_cache(2)
    def prepare(bandwidth: float, kernel_bandwidth: float) -> tuple[FieldSolver, np.ndarray]:
        kernel = Kernel(settings.kernel, kernel_bandwidth, settings.degree)
        features = KernelFeatures.at(X[:_TUNING_LANDMARKS], kernel)
        return FieldSolver(sums_for(bandwidth), features(X[:_TUNING_CENTRES])), features(X_held)

    @cache
    def held_out_error(bandwidth: float, kernel_bandwidth: float, penalty: float) -> float:
        solver, held_features = prepare(bandwidth, kernel_bandwidth)
        field = evaluate_field(held_features, solver.solve(penalty, tol=1e-3, max_iter=50).state)
        predicted = np.einsum("jicp,jip->jic", field[near] + field[:, None], steps) / 2
        return float(np.sum((rises - predicted) ** 2))

    if settings.bandwidth and settings.kernel_bandwidth and settings.penalty:
        return values((0, 0, 0))
    limits = [(-3, 3), (-3, 3), (-7, 7)]
    return values(descend(lambda at: held_out_error(*values(at)), (0, 0, 0), limits, rtol=0.002))
