"""Changes in the natural parameters of all variables at once, in Fisher's metric."""

import numpy as np

from lowfold.variational.engine.family import Natural
from lowfold.variational.engine.graph import Beliefs, Variable

Direction = dict[Variable, Natural]


def natural(q: Beliefs) -> Direction:
    return {variable: belief.natural for variable, belief in q.items()}


def combine(*terms: tuple[float, Direction]) -> Direction:
    """The sum of some directions, each times its weight."""
    (weight, first), *others = terms
    return {
        variable: tuple(
            sum((w * other[variable][i] for w, other in others), weight * part)
            for i, part in enumerate(parts)
        )
        for variable, parts in first.items()
    }


def moved(q: Beliefs, direction: Direction, length: float) -> Beliefs:
    return {variable: belief.moved(direction[variable], length) for variable, belief in q.items()}


def whitened(q: Beliefs, direction: Direction) -> np.ndarray:
    """A vector for each direction u, such that dot products are covariances of u · T under `q`."""
    parts = (part for variable in q for part in q[variable].whiten(direction[variable]))
    return np.concatenate([np.ravel(part) for part in parts])


def size(q: Beliefs, direction: Direction) -> float:
    """The length of a direction, in standard deviations of `q`."""
    return float(np.linalg.norm(whitened(q, direction)))
