"""Rules of rising accuracy for integrating a nearly standard normal function of k variables."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.special import ndtri, roots_hermitenorm

# Fewer than five nodes misjudge the curvature of large groups, though they get the value right.
_ORDERS = (5, 7, 10, 14, 20, 30, 45, 68, 102, 153, 230, 345)
_MOST_NODES = 20_000
_MOST_EVALUATIONS = 2e9  # rows times nodes in one pass, were every group to need the rule
_SOBOL_SIZES = (2**10, 2**12, 2**14)


@dataclass(frozen=True)
class Rule:
    """∫ f(x) dx / (2π)^(k/2) ≈ Σ exp(log_weights) f(nodes), with `nodes` of shape (k, count)."""

    nodes: np.ndarray
    log_weights: np.ndarray


def rule_sequence(k: int, n_rows: int) -> tuple[list[Rule], bool]:
    """Two or more rules, each of which checks the one before it, and whether they are grids.

    They are Gauss–Hermite product grids for up to five variables, and Sobol' points beyond.
    """
    if is_grid := _ORDERS[1] ** k <= _MOST_NODES:
        # On a line, ten nodes cost no more than finding out which groups could do with fewer.
        orders = _ORDERS[2:] if k == 1 else _ORDERS
        rules = [_grid(k, order) for order in orders if order**k <= _MOST_NODES]
    else:
        rules = [_sobol(k, size) for size in _SOBOL_SIZES]
    affordable = [rule for rule in rules[2:] if n_rows * len(rule.log_weights) <= _MOST_EVALUATIONS]
    return rules[:2] + affordable, is_grid


@lru_cache(maxsize=32)
def _grid(k: int, order: int) -> Rule:
    nodes, weights = roots_hermitenorm(order)
    log_weights = np.log(weights / weights.sum()) + nodes**2 / 2
    index = np.indices((order,) * k).reshape(k, -1)
    return Rule(nodes[index], log_weights[index].sum(axis=0))


def _sobol(k: int, size: int) -> Rule:
    """Mirrored and whitened, so that they are exact for polynomials up to cubics.

    One fixed scrambling moves the first point from its corner, where its weight would be huge.
    """
    from scipy.stats import qmc

    half = ndtri(qmc.Sobol(k, seed=0).random(size // 2) + 2.0**-31).T
    half = np.linalg.solve(np.linalg.cholesky(half @ half.T / half.shape[1]), half)
    nodes = np.hstack([half, -half])
    return Rule(nodes, np.sum(nodes**2, axis=0) / 2 - np.log(size))
