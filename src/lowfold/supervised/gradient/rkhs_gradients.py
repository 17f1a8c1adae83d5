"""Mukherjee and Zhou's gradient estimator, and the choice of its bandwidths and penalty."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import numpy as np

from lowfold.model_selection.clustering import Clustering, folds_of, of_rows
from lowfold.numerics.gradient_field import FieldSolver, evaluate_field
from lowfold.numerics.iteration import Run
from lowfold.numerics.kernels import KERNEL_NAMES, Kernel, KernelFeatures
from lowfold.numerics.lattice import descend
from lowfold.numerics.local_sums import AllPairs, LocalSums, Neighbourhoods
from lowfold.numerics.neighbours import nearest_rows, squared_distances
from lowfold.numerics.parallel import row_chunks
from lowfold.state import saved
from lowfold.validation import check_choice, check_positive

# Up to this many rows every pair and every kernel function is used. Beyond it the first rows,
# which are a random sample, serve as centres and inducing points, and the cost is linear in n.
EXACT_ROWS = 2000
_INDUCING = 400
# Each centre keeps its nearest twentieth of the rows, or as many as fit in this many numbers.
_NEIGHBOURHOOD_SIZE = 2**13
_TUNING_CENTRES = 500
_TUNING_INDUCING = 150
_HELD_ROWS = 1000


@dataclass(frozen=True)
class Settings:
    """The estimator's settings. None leaves one to be chosen."""

    kernel: str
    degree: int
    bandwidth: float | None
    kernel_bandwidth: float | None
    penalty: float | None
    task_penalty: float | None = None

    @classmethod
    def checked(cls, given: Mapping[str, Any]) -> "Settings":
        """The settings among an estimator's parameters, whose two switches are checked too."""
        for switch in ("refine", "scale"):
            check_choice(switch, given[switch], [True, False])
        check_choice("kernel", given["kernel"], KERNEL_NAMES)
        names = ("bandwidth", "kernel_bandwidth", "penalty", "task_penalty")
        sizes = [check_positive(name, given.get(name, "auto"), auto=True) for name in names]
        return cls(given["kernel"], check_positive("degree", given["degree"], whole=True), *sizes)


@dataclass(frozen=True, kw_only=True)
class TaskKernel(Kernel):
    """The kernel of a shared function plus one for each task, on rows that end with their task.

    `own_share` is the penalty on the shared function over that on a task's own.
    """

    own_share: float

    def __call__(self, A: np.ndarray, B: np.ndarray) -> np.ndarray:
        same_task = A[:, -1:] == B[:, -1]
        return super().__call__(A[:, :-1], B[:, :-1]) * (1 + self.own_share * same_task)


@saved("gradient_field")
@dataclass(frozen=True)
class GradientField:
    """A field of gradients with `kernel_coefficients` (m × n_outputs × p) in a kernel's basis."""

    features: KernelFeatures
    kernel_coefficients: np.ndarray

    @property
    def basis(self) -> np.ndarray:
        return np.eye(self.kernel_coefficients.shape[2])

    def gradients(self, X: np.ndarray) -> np.ndarray:
        heights = evaluate_field(self.features.whitening, self.kernel_coefficients)
        kernel, inducing = self.features.kernel, self.features.inducing
        chunks = row_chunks(len(X), len(inducing))
        return np.concatenate([evaluate_field(kernel(X[s], inducing), heights) for s in chunks])


def learn_gradients(
    X: np.ndarray,
    Y: np.ndarray,
    settings: Settings,
    n_distinct: int,
    tasks: np.ndarray | None = None,
    clustering: Clustering | None = None,
) -> tuple[GradientField, Run, tuple[float, ...]]:
    """Minimise Σᵢⱼ wᵢⱼ |yᵢ − yⱼ − f(xⱼ)·(xᵢ − xⱼ)|² + penalty · |f|² over the kernel's space.

    The weights are proportional to exp(−|xᵢ − xⱼ|² / 2 bandwidth²) and sum to 1 over i ≠ j. Also
    returns the solver's run, and the bandwidth, kernel bandwidth and penalty that were used, which
    the first `n_distinct` rows choose, holding out whole groups of any `clustering`.

    With `tasks`, only rows of one task are paired, and its weights sum to its share of the centres.
    The field is then of a `TaskKernel`, and the task penalty follows the other three settings.
    """
    rows = _Rows(X, Y, tasks)
    bandwidth, *chosen = _choose(
        *_split(rows[:n_distinct], of_rows(clustering, slice(n_distinct))), settings
    )
    inducing = rows[: len(X) if len(X) <= EXACT_ROWS else _INDUCING].kernel_inputs.copy()
    features = KernelFeatures.at(inducing, _kernel(settings, *chosen))
    sums = _pair_sums(rows, EXACT_ROWS)(bandwidth)
    solver = FieldSolver(sums, features(rows[:EXACT_ROWS].kernel_inputs))
    run = solver.solve(chosen[1], tol=1e-10, max_iter=5000, name="The gradient solver")
    return GradientField(features, run.state), run, (bandwidth, *chosen)


@dataclass(frozen=True)
class _Rows:
    X: np.ndarray
    Y: np.ndarray
    tasks: np.ndarray | None

    def __getitem__(self, rows: slice | np.ndarray) -> "_Rows":
        return _Rows(self.X[rows], self.Y[rows], None if self.tasks is None else self.tasks[rows])

    @property
    def kernel_inputs(self) -> np.ndarray:
        return self.X if self.tasks is None else np.column_stack([self.X, self.tasks])

    def groups(self) -> list[np.ndarray]:
        tasks = np.zeros(len(self.X)) if self.tasks is None else self.tasks
        return [np.flatnonzero(tasks == task) for task in np.unique(tasks)]

    def nearest(self, n_centres: int, k: int) -> tuple[np.ndarray, np.ndarray]:
        """The first rows' neighbours in their tasks. A short list ends with the row, far away."""
        if self.tasks is None:
            return nearest_rows(self.X[:n_centres], self.X, k)
        members = np.tile(np.arange(min(n_centres, len(self.X)))[:, None], k)
        distances = np.full(members.shape, np.inf)
        for group in self.groups():
            if len(centres := group[group < n_centres]):
                count = min(k, len(group))
                near, gaps = nearest_rows(self.X[centres], self.X[group], count)
                members[centres, :count], distances[centres, :count] = group[near], gaps
        return members, distances


def _kernel(
    settings: Settings, bandwidth: float, penalty: float, task_penalty: float | None = None
) -> Kernel:
    if task_penalty is None:
        return Kernel(settings.kernel, bandwidth, settings.degree)
    return TaskKernel(settings.kernel, bandwidth, settings.degree, own_share=penalty / task_penalty)


def _pair_sums(rows: _Rows, n_centres: int) -> Callable[[float], LocalSums]:
    """Find the distances once, and return the local sums as a function of the bandwidth."""
    X, Y, groups = rows.X, rows.Y, rows[:n_centres].groups()
    if len(X) <= EXACT_ROWS:
        distances = squared_distances(X[:n_centres], X)
        np.fill_diagonal(distances, np.inf)
        if rows.tasks is not None:
            distances[rows.tasks[:n_centres, None] != rows.tasks] = np.inf
        return lambda bandwidth: AllPairs(X, Y, _gaussian_weights(distances, groups, bandwidth))
    n_neighbours = max(16, min(len(X) // 20, _NEIGHBOURHOOD_SIZE // (X.shape[1] + 5)))
    members, distances = rows.nearest(n_centres, n_neighbours)
    distances[:, 0] = np.inf
    return lambda bandwidth: Neighbourhoods(
        X, Y, members, _gaussian_weights(distances, groups, bandwidth), centred=False
    )


def _gaussian_weights(
    distances: np.ndarray, groups: list[np.ndarray], bandwidth: float
) -> np.ndarray:
    weights = np.zeros_like(distances)
    for group in groups:
        # Measured from the closest pair, the weights cannot all underflow in high dimensions.
        if np.isfinite(closest := distances[group].min()):
            part = np.exp((closest - distances[group]) / (2 * bandwidth**2))
            weights[group] = part / part.sum() * (len(group) / len(weights))
    return weights


def _split(rows: _Rows, clustering: Clustering | None) -> tuple[_Rows, _Rows]:
    """Rows to fit, and about a quarter to hold out."""
    if clustering is None:
        n_held = min(max(2, len(rows.X) // 4), _HELD_ROWS)
        return rows[:-n_held], rows[-n_held:]
    # A row's neighbours would otherwise be the rest of its group, which say little of a gradient.
    kept = clustering.thinned()
    training, held = folds_of(len(kept), 4, None, of_rows(clustering, kept))[-1]
    return rows[kept[training]], rows[kept[held[:_HELD_ROWS]]]


def _choose(rows: _Rows, held: _Rows, settings: Settings) -> tuple[float, ...]:
    """Walk a lattice of the free settings downhill in held-out error.

    The error is that of the trapezoid rule for yᵢ − yⱼ between neighbouring held-out rows. Both
    ends are held out because the field learns part of each training row's own noise.
    """
    X, sums_for = rows.X, lru_cache(2)(_pair_sums(rows, _TUNING_CENTRES))
    near = held.nearest(len(held.X), min(6, len(held.X)))[0][:, 1:]
    steps, rises = held.X[near] - held.X[:, None], held.Y[near] - held.Y[:, None]

    # Distances within a neighbourhood differ by about this much, in any number of dimensions.
    local = rows.nearest(_TUNING_CENTRES, min(20, len(X)))[1]
    local = np.maximum.accumulate(np.nan_to_num(local, posinf=0), axis=1)
    spread = float(np.sqrt(np.sum(X[:EXACT_ROWS].var(axis=0)))) or 1.0
    reach = float(np.sqrt(np.mean(local[:, -1] - local[:, 1]))) or spread
    typical_square = float(np.mean(local[:, -1])) / X.shape[1] or 1.0
    count = 3 if rows.tasks is None else 4

    def values(point: tuple[int, ...]) -> tuple[float, ...]:
        penalty = settings.penalty or typical_square * 4.0 ** point[2] / 256
        return (
            settings.bandwidth or reach * 2.0 ** point[0] / 2,
            settings.kernel_bandwidth or spread * 2.0 ** point[1] / 2,
            penalty,
            settings.task_penalty or penalty * 4.0 ** point[3],
        )[:count]

    @lru_cache(2)
    def prepare(bandwidth: float, kernel: Kernel) -> tuple[FieldSolver, np.ndarray]:
        features = KernelFeatures.at(rows[:_TUNING_INDUCING].kernel_inputs, kernel)
        at_centres = features(rows[:_TUNING_CENTRES].kernel_inputs)
        return FieldSolver(sums_for(bandwidth), at_centres), features(held.kernel_inputs)

    @cache
    def held_out_error(bandwidth: float, *chosen: float) -> float:
        solver, held_features = prepare(bandwidth, _kernel(settings, *chosen))
        field = evaluate_field(held_features, solver.solve(chosen[1], tol=1e-3, max_iter=50).state)
        predicted = np.einsum("jicp,jip->jic", field[near] + field[:, None], steps) / 2
        return float(np.sum((rises - predicted) ** 2))

    start = (0, 0, 0, 0)
    given = (settings.bandwidth, settings.kernel_bandwidth, settings.penalty, settings.task_penalty)
    if all(given[:count]):
        return values(start)
    limits = [(-3, 3), (-3, 3), (-7, 7), (-2, 4)]
    return values(descend(lambda at: held_out_error(*values(at)), start, limits, rtol=0.002))
