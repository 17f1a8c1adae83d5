"""Tables in which it is known which columns matter."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr


class Design(NamedTuple):
    """Columns are correlated at 0.6: in a "chain", in "blocks" of ten, or by one "factor"."""

    n: int
    p: int
    n_true: int = 10
    signal: float = 0.7  # the share of the variance that the columns explain
    correlation: str = "chain"
    unit_size: int = 1
    classes: bool = False
    straight: bool = False


SHAPES = [
    lambda z: z,
    lambda z: np.tanh(2 * z),
    np.abs,
    lambda z: np.exp(z / 2),
    lambda z: np.sin(2 * z),
    lambda z: z > 0.5,
    lambda z: z**2,
]


def correlated(rng, n, p, kind):
    z = rng.normal(size=(n, p))
    if kind == "chain":
        for j in range(1, p):
            z[:, j] = 0.6 * z[:, j - 1] + 0.8 * z[:, j]
        return z
    blocks = np.arange(p) // (10 if kind == "blocks" else p)
    return np.sqrt(0.4) * z + np.sqrt(0.6) * rng.normal(size=(n, blocks[-1] + 1))[:, blocks]


def draw(design, seed):
    """X, y, the groups and a mask of the true columns.

    A third of the columns are lognormal and a tenth are labels. With units, a fifth are constant
    within a unit, and half the variance of the others and of the noise lies between units.
    """
    n, p, n_true, signal, kind, unit_size, classes, straight = design
    rng = np.random.default_rng(seed)
    z, noise, groups = correlated(rng, n, p, kind), rng.normal(size=n), None
    if unit_size > 1:
        groups = np.arange(n) // unit_size
        between = correlated(rng, groups[-1] + 1, p, kind)[groups]
        z = np.where(np.arange(p) % 5 == 2, between, (z + between) / np.sqrt(2))
        noise = (noise + rng.normal(size=groups[-1] + 1)[groups]) / np.sqrt(2)
    true, mean, columns = rng.choice(p, n_true, replace=False), np.zeros(n), {}
    codes = (4 * ndtr(z)).astype(int).clip(0, 3)
    for j in range(p):
        number = np.exp(z[:, j]) if j % 3 == 1 and not straight else z[:, j]
        is_label = j % 10 == 9 and not straight
        columns[f"x{j}"] = pd.Categorical.from_codes(codes[:, j], [*"abcd"]) if is_label else number
    for k, j in enumerate(true):
        effect = SHAPES[0 if straight else k % len(SHAPES)](z[:, j])
        if j % 10 == 9 and not straight:
            effect = rng.normal(size=4)[codes[:, j]]
        mean += rng.choice([-1, 1]) * (effect - effect.mean()) / effect.std()
    if n_true:
        mean *= np.sqrt(signal / (1 - signal)) / mean.std()
    y = mean + noise
    if classes:
        y = np.where(ndtr(noise) < expit(1.7 * mean - 1), "case", "control")
    return pd.DataFrame(columns), y, groups, np.isin(np.arange(p), true)


def trap(name, seed, n=400):
    """As `draw`, for a table in which a useless column is easily taken for a true one."""
    rng = np.random.default_rng(seed)
    X, noise, groups = correlated(rng, n, 12, "chain"), rng.normal(size=n), None
    a, b, c, jitter = X[:, 0], X[:, 4], X[:, 8], 0.3 * rng.normal(size=(3, n))
    if name == "functions of true columns":
        X[:, 1:4] = np.c_[a**2, np.sin(2 * b), np.exp(c)] + jitter.T
        y = a**2 + np.sin(2 * b) + np.exp(c) / 2 + noise
    elif name == "product of true columns":
        X[:, 2], y = a * b + 2 * jitter[0], a * b + c + noise
    elif name == "pure interaction":
        y = a * b + c + noise
    elif name == "heteroscedastic":
        X[:, 2], y = np.exp(X[:, 2]), a + b + c + noise * np.exp((X[:, 2] + X[:, 6]) / 2)
    elif name == "skewed, heavy-tailed y":
        y = np.exp((a + b + c) / 2 + rng.standard_t(4, size=n) / 2)
    elif name == "rare class, rare flags":
        X[:, 1:4], y = X[:, 1:4] > 2, np.where(a + b + c + 2 * noise > 4.5, "case", "control")
    elif name == "20 unequal units":
        groups = np.sort(np.append(np.arange(20), rng.choice(20, n - 20, p=np.arange(1, 21) / 210)))
        X[:, 1:4], slopes = X[groups, 1:4], rng.normal(size=(2, 20))[:, groups]
        y = a + b + c + slopes[0] + slopes[1] * X[:, 6] / 2 + noise
    elif name == "censoring follows a column":
        time, end = rng.exponential(np.exp(-(a + b + c) / 2)), rng.exponential(np.exp(X[:, 1]))
        y = np.rec.fromarrays([time <= end, np.minimum(time, end)], names="event,time")
    return pd.DataFrame(X).add_prefix("x"), y, groups, np.isin(np.arange(12), [0, 4, 8])


TRAPS = [
    "functions of true columns",
    "product of true columns",
    "pure interaction",
    "heteroscedastic",
    "skewed, heavy-tailed y",
    "rare class, rare flags",
    "20 unequal units",
    "censoring follows a column",
]
