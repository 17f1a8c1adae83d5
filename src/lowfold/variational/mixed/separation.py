"""Detect separation: columns along which the likelihood keeps rising, so no estimate exists."""

import numpy as np
from scipy.optimize import nnls

from lowfold.messages import listing, row_at
from lowfold.numerics.iteration import iterate

# Rounding in a row of X, whose entries are near 1. A row that crosses a boundary by less is on it.
_SLACK = 1e-9
_MOVED = 1e-6
_MAX_NAMED = 5


def refuse_separation(
    X: np.ndarray, factor: np.ndarray, names: list[str], signs: np.ndarray
) -> None:
    """Raise an error that names the few of the columns ``X @ factor`` that separate, if any do.

    `signs` is 1 where a row's likelihood always rises with its linear predictor, −1 where it
    always falls, and otherwise 0. The columns of `X` are orthogonal, with a mean square of 1.
    """
    if (direction := _separating_direction(X, signs)) is None:
        return
    direction = _sparsest(X, factor, signs, direction, names)
    culprits = [repr(names[j]) for j in sorted(_support(factor, direction, names))]
    culprit = listing(culprits, _MAX_NAMED, separator=" with ") or "'Intercept'"
    rows = np.flatnonzero(np.abs(X @ direction) > _MOVED)
    raise ValueError(
        f"Separation: {culprit} predicts the response perfectly in {len(rows)} of "
        f"{len(X)} rows (the first is "
        + row_at(rows[0])
        + "), so the likelihood is highest at an infinite "
        "coefficient. Drop the column or those rows, merge levels, or make it a random effect."
    )


def _support(factor: np.ndarray, direction: np.ndarray, names: list[str]) -> list[int]:
    """The user's columns in a direction, the intercept aside, with the least needed first."""
    inverse = np.linalg.inv(factor)
    needs = np.abs(inverse @ direction) / np.linalg.norm(inverse, axis=1)  # what no others supply
    return [j for j in np.argsort(needs).tolist() if needs[j] > _MOVED and names[j] != "Intercept"]


def _sparsest(
    X: np.ndarray, factor: np.ndarray, signs: np.ndarray, direction: np.ndarray, names: list[str]
) -> np.ndarray:
    """Take columns out of a separating direction for as long as the rest still separate."""
    support = _support(factor, direction, names)
    kept = support + [j for j, name in enumerate(names) if name == "Intercept"]
    still = X[np.abs(X @ direction) <= _MOVED] @ np.linalg.qr(factor[:, kept])[0]
    if np.sum(np.linalg.eigvalsh(still.T @ still) < _SLACK * len(X)) <= 1:
        return direction  # the only one that leaves those rows still
    for dropped in support:
        basis = np.linalg.qr(factor[:, [j for j in kept if j != dropped]])[0]
        if (simpler := _separating_direction(X @ basis, signs)) is not None:
            return _sparsest(X, factor, signs, basis @ simpler, names)
    return direction


def _separating_direction(X: np.ndarray, signs: np.ndarray) -> np.ndarray | None:
    """A unit direction that moves each row's predictor only the way of its sign, or None.

    Such directions form a cone, and the signed sum of rows is projected onto it by non-negative
    least squares on a few rows at a time. Unless the cone is a point, the projection is at least
    √n long.
    """
    n, p = X.shape
    total = signs @ X

    def step(state: tuple[np.ndarray, np.ndarray]) -> tuple[tuple[np.ndarray, np.ndarray], float]:
        constraints, projection = state
        if (length := np.linalg.norm(projection)) < np.sqrt(n) / 2:
            return (constraints, np.zeros(p)), 0
        moved = X @ (projection / length)
        wrong = np.flatnonzero((np.abs(moved) > _SLACK) & (moved * signs <= 0))
        if not wrong.size:
            return state, 0
        rows = wrong[:: -(-len(wrong) // (2 * p + 50))]
        constraints = np.vstack([constraints, -np.sign(moved[rows, None]) * X[rows]])
        # The ridge stops huge weights from building a direction out of rounding errors.
        system = np.vstack([constraints.T, _SLACK * np.eye(len(constraints))])
        target = np.r_[-total, np.zeros(len(constraints))]
        weights = nnls(system, target, maxiter=30 * len(constraints))[0]
        return (constraints[weights > 0], total + weights @ constraints), len(wrong)

    run = iterate(step, (np.empty((0, p)), total), tol=0, max_iter=100)
    projection = run.state[1]
    return projection / np.linalg.norm(projection) if run.converged and projection.any() else None
