"""The laws that every space must obey, written once."""

import warnings
from typing import Any

import numpy as np
from sklearn.base import clone

from lowfold.arrays import to_host
from lowfold.spaces.base import Space
from lowfold.spaces.embedded import EmbeddedSpace


def check_space(space: Space, points: Any, *, rtol: float = 1e-6, random_state: int = 0) -> None:
    """Check a space's distance, mean, variance and median on some of its points.

    Parameters
    ----------
    space : Space
    points : array of shape (n, ...)
        At least four distinct points. In a positively curved space they should lie close enough
        together to have a unique mean.
    rtol : float, default=1e-6
        The error allowed, as a fraction of the largest distance between the points.
    random_state : int, default=0

    Raises
    ------
    AssertionError
        Names the first law that is broken, and by how much.

    Examples
    --------
    >>> from lowfold.spaces import Euclidean
    >>> check_space(Euclidean(), [[0, 0], [1, 0], [0, 2], [3, 3]])
    """
    space = clone(space)
    points = space.validate(to_host(points))
    n, rng = len(points), np.random.default_rng(random_state)
    if n < 4:
        raise ValueError(f"check_space needs at least 4 points, but got {n}.")
    untouched = points.copy()

    def distances(stack: np.ndarray) -> np.ndarray:
        return np.array([space.metric(stack[[i]], points) for i in range(len(stack))])

    table = distances(points)
    if (unit := table.max()) == 0:
        raise ValueError("check_space needs distinct points, but these are all the same.")

    def require(law: str, violation: Any, power: int = 1) -> None:
        size = np.max(violation) / unit**power
        if not size <= rtol:
            raise AssertionError(f"{space!r} breaks the law that {law}, by {size:.2g} (relative).")

    require("a point is at distance zero from itself", np.abs(table.diagonal()))
    require("distances are symmetric", np.abs(table - table.T))
    require(
        "distances obey the triangle inequality", table - np.min(table[:, None] + table, axis=2)
    )
    require(
        "stacks are compared pair by pair",
        np.abs(space.metric(points[1:], points[:-1]) - table.diagonal(1)),
    )

    weights = rng.dirichlet(np.ones(n), size=3)
    weights[2] = 1.2 * weights[0] - 0.2 * np.eye(n)[weights[0].argmin()]
    order, twice = rng.permutation(n), np.tile(np.arange(n), 2)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        means = space.validate(space.mean(points, weights))
        same = {
            "a single weight selects its point": (space.mean(points, np.eye(n)), points),
            "the order of points is immaterial": (
                space.mean(points[order], weights[:, order]),
                means,
            ),
            "weights count only by their shares": (
                space.mean(points[twice], 7 * weights[:, twice]),
                means,
            ),
            "a mean is the same alone as in a batch": (space.mean(points, weights[2:]), means[2:]),
            "copies of a point average to it": (
                space.mean(points[[0, 0, 0]], [[2, -1, 1]]),
                points[:1],
            ),
        }
        variances = space.variance(points, weights)
        median = space.validate([space.median(points, weights[0])])
    for law, (found, expected) in same.items():
        require(law, space.metric(found, expected))

    # Small changes in the weights give means that are close enough to expose a rough answer.
    perturbed = weights[:, None] + 0.01 * rng.dirichlet(np.ones(n), size=(3, 8))
    trials = np.vstack([table, distances(space.mean(points, perturbed.reshape(-1, n)))])
    costs = np.sum(weights * distances(means) ** 2, axis=1)
    require("the mean minimises the weighted squared distances", costs - trials**2 @ weights.T, 2)
    require("the variance is that minimum", np.abs(variances - costs), 2)
    require(
        "the median minimises the weighted distances",
        (distances(median) - trials) @ weights[0],
    )
    if isinstance(space, EmbeddedSpace):
        # Only weights that lead far out of the space put its projection to work.
        beyond = 2.5 * np.eye(n) - 1.5 * np.roll(np.eye(n), 1, axis=1)
        try:
            projected = space.validate(space.mean(points, beyond))
        except ValueError as error:
            raise AssertionError(
                f"{space!r} breaks the law that means are points: {error}"
            ) from error
        if space.projects_exactly:
            # Seen from the nearest point of a convex set, no other lies towards the outside.
            flat, nearest = space.coordinates(points), space.coordinates(projected)
            others = np.vstack([flat, nearest])[:, None] - nearest
            require(
                "restore gives the nearest point", np.vecdot(others, beyond @ flat - nearest), 2
            )
    require("points are never modified", space.metric(points, untouched))
