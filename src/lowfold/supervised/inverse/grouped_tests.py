"""Tests that d directions are enough, for rows that depend on the others of their group.

Each asks whether the moments from which its method is built vanish beyond d directions.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from lowfold.model_selection.cluster_tests import association_pvalue, rank_pvalues
from lowfold.supervised.inverse.dimension_tests import MAX_TESTS, frame_of_tests
from lowfold.supervised.inverse.sample import VALIDATION_ROWS, Sample
from lowfold.supervised.inverse.slicing import Slicing
from lowfold.supervised.inverse.targets import Targets

# The most entries in one group's matrices of second moments.
_MAX_ENTRIES = 100_000

# From the coordinates of some rows and their response to functions of the response.
Functions = Callable[[np.ndarray, Targets], np.ndarray]


def slice_functions(slicing: Slicing, rows: np.ndarray, targets: Targets) -> np.ndarray:
    """Class indicators, or whether each row lies below each edge of the slices.

    These span the slices' indicators, but give the broad contrasts most weight, which few groups
    need. A single slice gives a column of zeros.
    """
    if targets.kind == "classes":
        return targets.numbers()
    below = [y[:, None] <= edges for y, edges in zip(targets.columns.T, slicing.edges, strict=True)]
    return np.hstack(below) * 1.0 if slicing.n_contrasts else np.zeros((len(rows), 1))


def mean_tests(sample: Sample, factors: np.ndarray, slicing: Slicing) -> pd.DataFrame:
    """For the rank of the whitened rows' means in the slices."""
    rows, targets, groups = _drawn(sample)
    count = min(rows.shape[1], slicing.n_contrasts)
    functions = slice_functions(slicing, rows, targets)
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


def _drawn(sample: Sample) -> tuple[np.ndarray, Targets, np.ndarray]:
    rows, targets = sample.drawn(VALIDATION_ROWS)
    assert targets.clustering is not None
    return rows, targets, targets.clustering.groups
