"""Simulated trees, and shapes that have no branch."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

STEPS = np.linspace(0, 1, 101)


@dataclass
class Problem:
    X: np.ndarray
    time: np.ndarray
    branch: np.ndarray
    root: np.ndarray
    n_ends: int


def unit(vector):
    return vector / np.linalg.norm(vector)


def arm(rng, start, heading, turn, bend):
    """An arc of length 0.6 to 1.4 that leaves at the angle `turn` to the `heading`."""

    def across(direction):
        other = rng.normal(size=len(direction))
        return unit(other - (other @ direction) * direction)

    first = np.cos(turn) * heading + np.sin(turn) * across(heading)
    angles = bend * rng.random() * STEPS[1:, None]
    steps = (np.cos(angles) * first + np.sin(angles) * across(first)) * rng.uniform(0.6, 1.4) / 100
    return np.vstack([start, start + steps.cumsum(axis=0)])


def grow(rng, n_ends, n_axes, bend):
    """Arms and their parents. Forks are nested or shared, and unrelated arms keep apart."""
    arms, parents = [arm(rng, np.zeros(n_axes), np.eye(n_axes)[0], 0, bend)], [-1]
    for _ in range(50 * n_ends):
        if len(arms) - len(set(parents)) + 1 == n_ends:
            return arms, parents
        parent = int(rng.integers(len(arms)))
        heading, new = unit(arms[parent][-1] - arms[parent][-2]), []
        for _ in range(1 if parent in parents else 2):
            new.append(arm(rng, arms[parent][-1], heading, rng.uniform(0.3, 1.4), bend))
        others = [np.vstack(arms + new[:i]) for i in range(len(new))]
        if all(cdist(a[60:], b).min() > 0.4 for a, b in zip(new, others, strict=True)):
            arms, parents = arms + new, parents + [parent] * len(new)
    return grow(rng, n_ends, n_axes, bend)


def random_tree(rng, n_ends, n_rows, n_columns, noise, bend=1.2):
    """Rows on curved arms of unequal lengths and densities, with Gaussian noise on every column."""
    n_axes = int(rng.integers(min(n_columns, 3), min(n_columns, 10) + 1))
    arms, parents = grow(rng, n_ends, n_axes, bend)
    lengths = np.array([100 * np.linalg.norm(points[1] - points[0]) for points in arms])
    starts = np.zeros(len(arms))
    for child, parent in enumerate(parents[1:], 1):
        starts[child] = starts[parent] + lengths[parent]
    masses = lengths * rng.uniform(1, 3, len(arms))
    branch = rng.choice(len(arms), n_rows, p=masses / masses.sum())
    share = rng.random(n_rows)
    cell, rest = np.divmod(100 * share, 1)
    before, after = (np.array(arms)[branch, cell.astype(int) + step] for step in (0, 1))
    basis = np.linalg.qr(rng.normal(size=(n_columns, n_axes)))[0]
    X = (before + rest[:, None] * (after - before)) @ basis.T
    X += noise * rng.normal(size=X.shape)
    return Problem(X, starts[branch] + share * lengths[branch], branch, np.zeros(n_columns), n_ends)


def varied_tree(rng, n_ends):
    n_rows, n_columns = rng.choice([300, 600, 1000, 3000]), rng.choice([2, 3, 10, 20, 50])
    return random_tree(rng, n_ends, n_rows, n_columns, rng.choice([0.02, 0.04, 0.06]))


def unbranched(rng, name, n_rows, n_columns):
    u = rng.random(n_rows)
    circle = np.column_stack([np.cos(4 * np.pi * u), np.sin(4 * np.pi * u)])
    arc = np.column_stack([np.cos(4 * u), np.sin(4 * u)])
    noise = rng.normal(size=(n_rows, n_columns))
    shape, noise = {
        "spiral": ((1 + 4 * u)[:, None] * circle, 0.15 * noise),
        "noisy arc": (arc, 0.2 * noise),
        "widening arc": (arc, (0.02 + 0.2 * u[:, None]) * noise),
        "heavy tails": (arc, 0.06 * rng.standard_t(3, noise.shape)),
        "thinning wave": (np.column_stack([6 * u**2, np.sin(9 * u**2)]), 0.1 * noise),
        "ribbon": (arc * rng.uniform(0.8, 1.2, (n_rows, 1)), 0.02 * noise),
        "Gaussian cloud": (0 * arc, noise * rng.uniform(0.3, 2, n_columns)),
        "square": (rng.random((n_rows, 2)), 0.02 * noise),
        "skewed cloud": (rng.exponential(size=(n_rows, 2)), 0.1 * noise),
    }[name]
    return np.pad(shape, ((0, 0), (0, n_columns - 2))) + noise


UNBRANCHED = [
    *("spiral", "noisy arc", "widening arc", "heavy tails", "thinning wave", "ribbon"),
    *("Gaussian cloud", "square", "skewed cloud"),
]


def expression_tree(rng, n_ends, n_rows=800, n_columns=40):
    """Lineages that split at random times, whose genes drift smoothly and saturate."""
    grid, waves = STEPS[:, None], np.arange(1, 4)

    def drift():
        return grid * rng.normal(size=n_columns) + np.sin(np.pi * grid * waves) @ (
            0.25 * rng.normal(size=(3, n_columns)) / waves[:, None] ** 2
        )

    courses = [drift()]
    for _ in range(n_ends - 1):
        parent, birth = rng.integers(len(courses)), rng.integers(15, 65)
        own = drift()
        courses.append(courses[parent] + (grid > STEPS[birth]) * (own - own[birth]))
    branch, step = rng.integers(n_ends, size=n_rows), (101 * rng.beta(1.2, 1, n_rows)).astype(int)
    levels = 2 * np.tanh(np.array(courses) / 2)
    arcs = np.linalg.norm(np.diff(levels, axis=1, prepend=0), axis=2).cumsum(axis=1)
    X = levels[branch, step] + rng.uniform(0.1, 0.3, n_columns) * rng.normal(
        size=(n_rows, n_columns)
    )
    return Problem(X, arcs[branch, step], branch, np.zeros(n_columns), n_ends)


def star(rng, n_ends, n_rows=600):
    """Straight arms from a central root, with heavy-tailed noise and 1% of outliers."""
    n_columns = rng.choice([10, 30, 50])
    tips = np.array(
        [rng.uniform(0.7, 1.5) * unit(rng.normal(size=n_columns)) for _ in range(n_ends)]
    )
    branch, share = rng.integers(n_ends, size=n_rows), rng.random(n_rows)
    X = share[:, None] * tips[branch] + 0.03 * rng.standard_t(5, (n_rows, n_columns))
    X[: n_rows // 100] = 0.3 * rng.normal(size=(n_rows // 100, n_columns))
    time = share * np.linalg.norm(tips, axis=1)[branch]
    return Problem(X, time, branch, np.zeros(n_columns), n_ends)
