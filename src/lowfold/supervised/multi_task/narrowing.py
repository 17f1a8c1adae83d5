"""Reassign to single tasks the directions that only seem to be shared."""

from dataclasses import replace

import numpy as np
from scipy.linalg import null_space

from lowfold.supervised.legacy.index_model import IndexModel, Start
from lowfold.supervised.legacy.optimise import optimise_round
from lowfold.supervised.legacy.search import margin
from lowfold.supervised.multi_task.candidates import Candidate, links_at, settled, with_own_models
from lowfold.supervised.multi_task.links import TaskProblem
from lowfold.supervised.multi_task.own_directions import (
    N_INDUCING,
    find_own_models,
    search_price,
    split_directions,
)

# With so few tasks, one task's own direction can pass for a shared one.
_FEW_TASKS = 3
# In each round an own curve is admitted if its log evidence falls short by at most this much, since
# the shared link masks it at first.
_LEEWAYS = (10, 5, 0)
# With more rows than this, a blend of own directions no longer passes for a shared one.
_TANGLED_ROWS = 1000


def may_be_confused(candidate: Candidate) -> bool:
    """Whether the tasks are few, and one of them has a direction to itself."""
    problem = candidate.problem
    return len(problem.parts) <= _FEW_TASKS and bool(split_directions(problem, candidate.model)[1])


def without_private(wider: Candidate) -> Candidate:
    """Hand back to the tasks the shared directions that only one of them uses."""
    problem, model = wider.problem, wider.model
    shared, private = split_directions(problem, model)
    if not 0 < shared.shape[1] < model.dimension:
        return wider
    scores = problem.X @ model.basis @ shared
    fitted = model.smoother(scores @ shared.T @ model.stretch)
    problem = replace(problem, own_models=find_own_models(problem, fitted, private)[0])
    stretch = np.linalg.qr(model.stretch.T @ shared).R.T
    start = Start(model.basis @ shared, stretch, model.ridge, model.n_landmarks)
    return with_own_models(*settled(problem, optimise_round(problem, start)))


def untangled(best: Candidate, wider: Candidate | None, dimension: int | None) -> Candidate:
    """Drop shared directions while the tasks' own curves explain as much.

    A few small tasks can pass off a blend of their own directions as a shared one, or bend a shared
    one towards it. The `wider` model, which has a direction more, holds both of them apart.
    """
    problem = best.problem
    if not 1 < len(problem.parts) <= _FEW_TASKS or len(problem.X) > _TANGLED_ROWS:
        return best
    best = _backfitted(problem, best.model, {}, _LEEWAYS)
    if wider is not None and best.own_models:
        best = max(best, _narrowed(wider), key=lambda alternative: alternative.evidence)
    while best.model.dimension > (dimension or 1):
        alternative = _narrowed(best)
        is_worse = (
            alternative.hides_shared
            or alternative.evidence + margin(alternative.model) < best.evidence
        )
        if is_worse and alternative.model.dimension != dimension:
            break
        best = alternative
    return best


def _narrowed(wider: Candidate) -> Candidate:
    """The best model that leaves one of the shared directions to the tasks.

    Each way of leaving one gets a round, and the leader is seen through.
    """
    problem, model, alternatives = replace(wider.problem, own_models={}), wider.model, []
    axes = np.eye(model.dimension)  # the blend lies near the plane of the two gentlest directions
    for dropped in [axes[-1], axes[-2], axes[-1] + axes[-2], axes[-1] - axes[-2]]:
        start = Start.along(model.basis @ null_space(dropped[None]), problem)
        narrow = optimise_round(problem, replace(start, n_landmarks=N_INDUCING), max_iter=1)
        known = dict.fromkeys(range(len(problem.parts)), model.basis @ dropped[:, None])
        alternatives.append((_backfitted(problem, narrow, known, _LEEWAYS[:1]), known))
    leader, known = max(alternatives, key=lambda alternative: alternative[0].evidence)
    return _backfitted(leader.problem, leader.model, known, _LEEWAYS[1:])


def _backfitted(
    problem: TaskProblem, model: IndexModel, known: dict[int, np.ndarray], leeways: tuple[int, ...]
) -> Candidate:
    """Backfit the tasks' own curves and the shared directions, and give their joint evidence."""
    for leeway in leeways:
        links = links_at(problem, model)
        known = known | {t: own.basis[:, :1] for t, own in problem.own_models.items()}
        own_models = find_own_models(problem, links, known, leeway=leeway)[0]
        price = search_price(problem, links, own_models)
        problem, model = settled(replace(problem, own_models=own_models), model)
    return Candidate(problem, model, own_models, -price)
