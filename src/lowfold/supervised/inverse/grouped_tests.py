"""Tests that d directions are enough, for rows that depend on the others of their group.

Each asks whether the moments from which its method is built vanish beyond d directions.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from lowfold.model_selection.cluster_tests import association_pvalue, rank_pvalues
from lowfold.supervised.inverse.dimension_tests import MAX_TESTS, frame_of_tests
from lowfold.supervised.inverse.sample import Sample
from lowfold.supervised.inverse.slices import Slicing
from lowfold.supervised.inverse.targets import ClusteredTarget

# The most entries in one group's matrices of second moments.
_MAX_ENTRIES = 100_000

# From the coordinates of some rows and their response to functions of the response.
Functions = Callable[[np.ndarray, ClusteredTarget], np.ndarray]


def rank_functions(count: int, rows: np.ndarray, targets: ClusteredTarget) -> np.ndarray:
    """Class indicators, or cos(kπu) / k for k up to `count`, at each column's ranks u in (0, 1).

    These are the components of Cramér and von Mises's statistic. Unlike slices, they give the broad
    contrasts most weight, which few groups need, and they see y move within a group.
    """
    if targets.kind == "classes":
        return targets.numbers()
    ranks, k = (rankdata(targets.columns, axis=0) - 0.5) / len(rows), np.arange(1, count + 1)
    functions = (np.cos(np.pi * ranks[:, :, None] * k) / k).reshape(len(rows), -1)
    return functions - functions[0]  # so that a constant y gives exact zeros


def mean_tests(sample: Sample, factors: np.ndarray, slicing: Slicing) -> pd.DataFrame:
    """For the rank of the whitened rows' mean given y, as far as the slices could show it."""
    rows, targets, groups = _drawn(sample)
    count = min(rows.shape[1], slicing.n_contrasts)
    functions = rank_functions(slicing.n_slices - 1, rows, targets)
    return frame_of_tests(pvalue=rank_pvalues(rows * factors, functions, groups, count))


def spread_tests(
    sample: Sample, directions: np.ndarray, functions: Functions, *, with_means: bool
) -> pd.DataFrame | None:
    """For the products of the scores after the d-th, and `with_means` for those scores as well.

    None if the matrices would be too large.
    """
    rows, targets, groups = _drawn(sample)
    of_y, scores = functions(rows, targets), rows @ directions
    if of_y.shape[1] * scores.shape[1] ** 2 > _MAX_ENTRIES:
        return None
    pvalues = []
    for d in range(min(scores.shape[1], MAX_TESTS)):
        rest = scores[:, d:] - scores[:, d:].mean(axis=0)
        product = partial(_products, rest.T @ rest / len(rest), with_means)
        pvalues.append(association_pvalue(rest, of_y, groups, product))
    return frame_of_tests(pvalue=pvalues)


def _products(usual: np.ndarray, with_means: bool, z: np.ndarray, of_y: np.ndarray) -> np.ndarray:
    """Σ f (z zᵀ − `usual`) for each function f, beside 2 Σ f z if the means are wanted."""
    sums = [(z.T * f) @ z - f.sum() * usual for f in of_y.T]
    return np.append(sums, 2 * z.T @ of_y if with_means else [])


def _drawn(sample: Sample) -> tuple[np.ndarray, ClusteredTarget, np.ndarray]:
    rows, targets = sample.drawn()
    assert targets.clustering is not None
    return rows, targets, targets.clustering.groups
