"""Linear-response covariances (Giordano, Broderick and Jordan, 2015).

Adding t·x to the log joint density moves an exact posterior's means by t times their covariance
with x. The variational means move almost as far, even though q has no such covariance. With V the
covariance of the statistics under q and H the Hessian of E[log p] in their means, a tilt e moves
the natural parameters by the u that solves (I − HV) u = e. The operator is symmetric in the inner
product aᵀVb, and positive at a maximum, so conjugate gradients solve it without forming a matrix.
"""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from math import prod

import numpy as np

from lowfold.numerics.linalg import conjugate_gradients
from lowfold.variational.engine.directions import Direction, combine, moved, size, whitened
from lowfold.variational.engine.graph import Beliefs, FactorGraph, Variable

MAX_ENTRIES = 5_000

# In standard deviations of q, so that the central differences suit any units.
_STEP = 1e-3


def linear_response(model: FactorGraph, q: Beliefs, variables: Sequence[Variable]) -> np.ndarray:
    """The joint covariance of the entries of `variables`, each flattened, at a maximum `q`."""
    entries = [(v, index) for v in variables for index in np.ndindex(np.shape(q[v].mean))]
    if len(entries) > MAX_ENTRIES:
        raise ValueError(
            f"These variables have {len(entries):,} entries, but a covariance may have at most "
            f"{MAX_ENTRIES:,}. Name fewer; the others are still accounted for."
        )
    still = {v: tuple(np.zeros(np.shape(part)) for part in q[v].statistics) for v in q}
    asked = {v: q[v] for v in variables}
    tilts, responses = [], []
    covariance = np.zeros((len(entries), len(entries)))
    for row, (variable, index) in enumerate(entries):
        weights = np.zeros(np.shape(q[variable].mean))
        weights[index] = 1
        tilt = {**still, variable: q[variable].tilt(weights)}
        tilts.append(whitened(asked, tilt))
        responses.append(whitened(asked, _respond(model, q, tilt)))
        own = [other is variable for other, _ in entries]
        covariance[row, own] = np.ravel(q[variable].unexplained(weights))
    covariance += np.array(tilts) @ np.array(responses).T
    return (covariance + covariance.T) / 2


def _respond(model: FactorGraph, q: Beliefs, tilt: Direction) -> Direction:
    """Solve (I − HV) u = tilt."""
    shapes = {v: [np.shape(part) for part in q[v].statistics] for v in q}
    ends = list(accumulate(prod(shape) for v in q for shape in shapes[v]))

    def flatten(direction: Direction) -> np.ndarray:
        return np.concatenate([part for v in q for part in direction[v]], axis=None)

    def unflatten(vector: np.ndarray) -> Direction:
        parts = (vector[start:end] for start, end in pairwise([0, *ends]))
        return {v: tuple(next(parts).reshape(shape) for shape in shapes[v]) for v in q}

    def apply(u: np.ndarray) -> np.ndarray:
        return u - flatten(_change_in_messages(model, q, unflatten(u)))

    def fisher_inner(a: np.ndarray, b: np.ndarray) -> float:
        left = whitened(q, unflatten(a))
        return float(left @ (left if b is a else whitened(q, unflatten(b))))

    run = conjugate_gradients(
        apply,
        flatten(tilt),
        tol=1e-6,
        max_iter=1000,
        inner=fisher_inner,
        if_indefinite="The bound is not at a strict maximum, so it has no linear response. Lower "
        "tol, start elsewhere, or give a prior to what the data do not determine.",
        name="Linear response",
        remedy="Centre and scale the data, and check each factor's messages.",
    )
    return unflatten(run.state)


def _change_in_messages(model: FactorGraph, q: Beliefs, direction: Direction) -> Direction:
    """HV times a direction, by central differences, so that factors need give no Hessian."""
    step = _STEP / size(q, direction)
    ahead, behind = (
        {variable: model.incoming(variable, near) for variable in q}
        for near in (moved(q, direction, step), moved(q, direction, -step))
    )
    return combine((0.5 / step, combine((1, ahead), (-1, behind))))
