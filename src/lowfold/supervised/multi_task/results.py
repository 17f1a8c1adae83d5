"""The shared and the tasks' own functions and gradients, in the user's units."""

from dataclasses import dataclass, replace

import numpy as np

from lowfold.numerics.coordinates import PrincipalCoordinates
from lowfold.numerics.linalg import leading_signs
from lowfold.state import saved
from lowfold.supervised.gradient.outer_product import Field, GradientSummary
from lowfold.supervised.index_model.function import IndexFunction
from lowfold.supervised.multi_task.analysis import TaskAnalysis
from lowfold.supervised.multi_task.functions import SumFunction
from lowfold.supervised.multi_task.pooling import SMALL_ROWS, level_shifts, robust_weights
from lowfold.supervised.multi_task.tasks import TaskResponse

# A direction is a task's own if it holds this much of the task's squared gradient.
_MIN_SHARE = 0.02


@saved("task_results")
@dataclass(frozen=True)
class TaskResults:
    """The T + 1 functions and summaries of their gradients, in the order of the tasks' labels."""

    coordinates: PrincipalCoordinates
    shared_function: IndexFunction | SumFunction
    own_functions: list[SumFunction]
    shared: GradientSummary
    own: list[GradientSummary]
    to_user: np.ndarray
    offsets: np.ndarray
    scales: np.ndarray

    @classmethod
    def of(
        cls,
        analysis: TaskAnalysis,
        fields: tuple[Field, list[Field]],
        frames: tuple[PrincipalCoordinates, PrincipalCoordinates],
        response: TaskResponse,
        X: np.ndarray,
        order: np.ndarray,
        tasks: np.ndarray,
        fitted: np.ndarray,
    ) -> "TaskResults":
        """Summarise the shared and the `fitted` tasks' fields, in `frames`. Others are flat."""
        shared_frame, coordinates = frames
        scores, c = coordinates(X, order), len(response.common.to_user)
        typical = response.in_units(response.scales[fitted].mean(axis=0))
        shared = GradientSummary.of(fields[0], shared_frame(X, order), shared_frame, typical)
        functions, own = [], []
        for t, scale in enumerate(response.scales):
            field: Field
            if t in fitted:
                number = int(np.argmax(fitted == t))
                function, field = analysis.own[number], fields[1][number]
                rows = scores[tasks[order] == t]
            else:
                function = SumFunction.zero(len(analysis.coordinates.variances), c)
                field, rows = SumFunction.zero(scores.shape[1], c), scores[:1]
            functions.append(function)
            own.append(GradientSummary.of(field, rows, coordinates, response.in_units(scale)))
        analysis, to_user = replace(analysis, own=functions), response.common.to_user
        offsets = _pooled_offsets(analysis, response, X, tasks)
        return cls(
            analysis.coordinates,
            analysis.shared,
            functions,
            shared,
            own,
            to_user,
            offsets,
            response.scales,
        )

    def own_directions(self, task: int) -> tuple[np.ndarray, float]:
        """The task's own directions, and their part of its squared gradient."""
        summary = self.own[task]
        spectrum = summary.eigenpairs(0, standard=True)[0]
        total = spectrum.sum() + self.shared.eigenpairs(0, standard=True)[0].sum()
        count = int(np.sum(spectrum > _MIN_SHARE * total))
        directions = summary.eigenpairs(count, standard=True)[1]
        signs = leading_signs(directions * summary.coordinates.deviations)
        return directions * signs[:, None], float(spectrum.sum() / (total or 1))

    def functions(self, X: np.ndarray, tasks: np.ndarray | None, part: str) -> np.ndarray:
        scores = self.coordinates(X)
        values = self.shared_function(scores) * (part != "own")
        if tasks is None:
            values = values @ self.shared.to_user + self.offsets.mean(axis=0)
        else:
            for t in np.unique(tasks) if part != "shared" else []:
                values[tasks == t] += self.own_functions[t](scores[tasks == t])
            values = values @ self.to_user * self.scales[tasks]
            values += self.offsets[tasks] * (part != "shared")
        return values[:, 0] if self.shared.is_single else values

    def gradients(self, X: np.ndarray, tasks: np.ndarray | None, part: str) -> np.ndarray:
        if tasks is None:
            return self.shared.gradients(X)
        targets = () if self.shared.is_single else self.to_user.shape[1:]
        gradients = np.zeros((len(X), *targets, X.shape[1]))
        for t in np.unique(tasks):
            rows, own = tasks == t, self.own[t]
            if part != "own":
                gradients[rows] += replace(self.shared, to_user=own.to_user).gradients(X[rows])
            if part != "shared":
                gradients[rows] += own.gradients(X[rows])
        return gradients


def _pooled_offsets(
    analysis: TaskAnalysis, response: TaskResponse, X: np.ndarray, tasks: np.ndarray
) -> np.ndarray:
    """The tasks' offsets, moved so that a small task's level leans on those of the others."""
    counts, Y, to_user = np.bincount(tasks), response.common.outputs, response.common.to_user
    if counts.min() >= SMALL_ROWS or not response.varies.any():
        return response.offsets
    scores = analysis.coordinates(X)
    shared = analysis.shared(scores)
    fitted, offsets, levels = shared.copy(), response.offsets.copy(), response.offsets.copy()
    for t, function in enumerate(analysis.own):
        rows, units = tasks == t, to_user * response.scales[t]
        own = function(scores[rows])
        fitted[rows] += own
        if not response.varies[t]:  # it has no function to carry its level
            offsets[t] += (Y[rows] - shared[rows]).mean(axis=0) @ units
        levels[t] = offsets[t] + own.mean(axis=0) @ units
    seen = response.varies[tasks]
    squares = ((Y - fitted)[seen] @ to_user) ** 2
    noise = np.average(squares, axis=0, weights=robust_weights(Y[seen], fitted[seen]))
    noise = noise * response.scales**2 * seen.sum() / (seen.sum() - response.varies.sum())
    shifts = [level_shifts(*target, counts) for target in zip(levels.T, noise.T, strict=True)]
    return offsets + np.column_stack(shifts)
