"""How many independent observations weighted or grouped rows are worth."""

from typing import Any

import numpy as np

from lowfold.model_selection.cluster_tests import within_pvalue
from lowfold.model_selection.serial import serial_correlations
from lowfold.numerics.moments import group_sums

_WITHIN_LEVEL = 0.05


def effective_weights(weights: np.ndarray) -> np.ndarray:
    """Weights in the same proportions, which sum to Kish's (1965) effective sample size."""
    weights = weights / weights.max()
    return weights * weights.sum() / (weights @ weights)


def trimmed(weights: np.ndarray) -> np.ndarray:
    """Weights of which none is more than 1/√n of their sum, as in a survey.

    One row that outweighed the rest would leave an effective sample of one.
    """
    ordered = np.sort(weights[weights > 0])[::-1]
    # With the k heaviest held at a cap, the cap is the others' sum over √n − k.
    heavy = np.arange(int(np.ceil(len(ordered) ** 0.5)))
    caps = np.cumsum(ordered[::-1])[::-1][heavy] / (len(ordered) ** 0.5 - heavy)
    return np.minimum(weights, caps.min())


def variance_inflation(groups: np.ndarray, intraclass: Any, serial: Any = 0) -> Any:
    """The design effect of `groups` on the covariance of x and y: 1 + (m b − 1) ρₓ ρᵧ.

    This is Moulton's (1986) factor for groups of m rows, where `intraclass` is the product of the
    two intraclass correlations. If the means of successive groups have the autocorrelations rₓ and
    rᵧ, whose product is `serial`, then b = (1 + rₓ rᵧ) / (1 − rₓ rᵧ) groups count as one
    (Bartlett, 1935).
    """
    sizes = np.bincount(groups)
    return 1 + (sizes @ sizes / sizes.sum() * (1 + serial) / (1 - serial) - 1) * intraclass


def design_effects(columns: np.ndarray, outputs: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The `variance_inflation` of each column's slope.

    Only a column that clusters as the `outputs` do is affected. Bartlett's factor guards against
    unrelated drifts, and so is left out if the two tables are related within the groups as well.
    """
    weights = outputs.var(axis=0) + 1e-9
    intraclass, serial = (
        measure(columns, groups) * np.average(measure(outputs, groups), weights=weights)
        for measure in (intraclass_correlations, serial_correlations)
    )
    if serial.any() and within_pvalue(columns, outputs, groups) < _WITHIN_LEVEL:
        return variance_inflation(groups, intraclass)
    return variance_inflation(groups, intraclass, serial)


def intercept_gain(outputs: np.ndarray, groups: np.ndarray) -> float:
    """Twice the gain in log likelihood from a random intercept for each group."""
    share, others = (
        min(intraclass_correlations(outputs, groups).mean(), 0.999),
        np.bincount(groups) - 1,
    )
    return float(-(others * np.log1p(-share) + np.log1p(others * share)).sum())


def intraclass_correlations(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The analysis-of-variance estimate for each column, kept between 0 and 1."""
    sizes, groups = np.unique(groups, return_counts=True, return_inverse=True)[:0:-1]
    n, n_groups = len(groups), len(sizes)
    if not 1 < n_groups < n:
        return np.zeros(values.shape[1])
    centred = values - values.mean(axis=0)
    sums = group_sums(centred, groups, n_groups)
    between = (1 / sizes) @ sums**2
    within = (np.einsum("ij,ij->j", centred, centred) - between) / (n - n_groups)
    between /= n_groups - 1
    typical_size = (n - sizes @ sizes / n) / (n_groups - 1)
    total = between + (typical_size - 1) * within
    return np.clip((between - within) / np.maximum(total, 1e-300), 0, 1)
