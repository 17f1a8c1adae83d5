"""Each task's curve hₜ along directions of its own, by backfitting."""

from dataclasses import replace

import numpy as np

from lowfold.supervised.index_model.fit import Fit
from lowfold.supervised.index_model.link_posterior import LinkSettings
from lowfold.supervised.index_model.path import Path
from lowfold.supervised.index_model.starts import Starts
from lowfold.supervised.index_model.sweeps import converge
from lowfold.supervised.multi_task.noise import task_noise
from lowfold.supervised.multi_task.random_effects import task_parts
from lowfold.supervised.multi_task.sweeps import converge_tasks, started

MAX_OWN_DIRECTIONS = 3
# A task needs this many rows before a curve along a direction of its own can be told from noise.
_MIN_ROWS = 20
# Backfitting stops once a round gains fewer nats than this for each curve.
_TOLERANCE = 0.5
# A start is given up if two sweeps leave it this many nats behind the best fit.
_HOPELESS_NATS = 3


def with_own_curves(
    fit: Fit, hint: np.ndarray | None = None, *, rounds: int = 8, most: int = 1
) -> Fit:
    """Alternate between the tasks' curves and the rest of the model, while its merit rises.

    A curve has up to `most` directions. The search for one also starts from any `hint`.
    """
    best, parts = fit, task_parts(fit)[0].parts
    tasks = [t for t, part in enumerate(parts) if len(part.rows) >= _MIN_ROWS and len(parts) > 1]
    for _ in range(rounds):
        settings = task_parts(fit)[0]
        found = {t: _own_curve(fit, t, hint, most) for t in tasks}
        if not (curves := {t: curve for t, curve in found.items() if curve}):
            break
        fit = converge_tasks(replace(fit, settings=replace(settings, curves=curves)), max_iter=4)
        gain = fit.merit - best.merit
        best = fit if gain > 0 else best
        if gain < _TOLERANCE * len(curves):
            break
    return best


def partial_residuals(fit: Fit, task: int) -> Fit:
    """The constant model of what the fit, without the task's curve, leaves of the task's rows."""
    settings, noise = task_parts(fit)[0], task_noise(fit)
    rows = settings.parts[task].rows
    problem = fit.problem.take(rows)
    left = problem.y.T / noise.scale - fit.eta[:, rows]
    if task in settings.curves:
        left += settings.curves[task].eta
    own = replace(noise, scale=noise.scale**0, variances=noise.variances[:, rows], tasks=0 * rows)
    return Fit.constant(replace(problem, y=left.T), own)


def _own_curve(fit: Fit, task: int, hint: np.ndarray | None, most: int) -> Fit | None:
    """The task's best curve, if any beats a constant."""
    constant = partial_residuals(fit, task)
    known = task_parts(fit)[0].curves.get(task)
    best = converge(known.on(constant.problem), max_iter=3) if known else constant
    path = Path(constant, (best,))
    while (d := 0 if best is constant else best.dimension) < most:
        settings = LinkSettings.smooth(d + 1, 1)
        starts = [
            converge(started(best, np.vstack([best.coefficients[:d], new]), settings), max_iter=2)
            for new in _proposals(constant, best, hint)
        ]
        start = max(starts, key=lambda start: start.evidence)
        if start.evidence < best.evidence - _HOPELESS_NATS:
            break
        wider = converge(start, max_iter=6)
        if path.criterion(wider) <= path.criterion(best):
            break
        best = wider
    return best if path.criterion(best) > 0 else None


def _proposals(constant: Fit, fit: Fit, hint: np.ndarray | None) -> list[np.ndarray]:
    """The residuals' principal Hessian direction, a column that stands out, and the `hint`."""
    starts, columns = Starts(constant, constant), np.arange(len(fit.problem.features))
    axes = [1.0 * (columns == column) for column, _ in starts.missed_columns(fit)[:1]]
    return [starts.by_residuals(fit)[0].coefficients, *axes, *([] if hint is None else [hint])]
