"""Cluster-robust tests that functions of X are uncorrelated with functions of y.

Each group adds up its rows' products, and the test asks whether those independent totals have a
mean of zero. So it assumes nothing of how a group's rows depend on each other.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.special import fdtrc, stdtr

# More groups are pooled into this many, which are as independent and cost almost no power.
_MAX_TOTALS = 100
_ROUNDING = 1e-16

# From the two tables' rows in one group to a sum over those rows, which is linear in the second.
Product = Callable[[np.ndarray, np.ndarray], np.ndarray]


def association_pvalue(
    A: np.ndarray,
    B: np.ndarray,
    groups: np.ndarray,
    product: Product = lambda a, b: a.T @ b,
    *,
    positive: bool = False,
) -> float:
    """A test that the `product` of two tables has mean zero, or with `positive`, at most zero.

    Where rows vary within groups it is made twice, with Bonferroni's correction: on `B` less its
    mean, and less each group's. The second sees a relationship within groups, however much they
    differ from each other.
    """
    codes = pd.factorize(groups)[0]
    count = min(codes.max() + 1, _MAX_TOTALS)
    pools = [np.flatnonzero(codes % count == pool) for pool in range(count)]
    A, means = A - A.mean(axis=0), pd.DataFrame(B).groupby(codes).transform("mean").to_numpy()
    overall, within = (
        np.array([np.ravel(product(A[rows], centred[rows])) for rows in pools])
        for centred in (B - B.mean(axis=0), B - means)
    )
    floor = _ROUNDING * np.vdot(overall, overall)
    pvalue = _zero_mean_pvalue(overall, floor, positive)
    # A few groups can line up by chance, so they prove no more than their signs could.
    if np.vdot(within, within) <= floor:
        return min(1.0, max(pvalue, 2.0 ** (2 - count)))
    # These may be blocks of one drifting series, in which neighbours share their signs.
    pvalue = max(pvalue, 2.0 ** (-count / 2))
    return min(1.0, 2 * pvalue, 2 * _zero_mean_pvalue(within, floor, positive))


def rank_pvalues(A: np.ndarray, B: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    """For each d below `count`, a test that the tables' covariance has rank d.

    It is `association_pvalue` for what its first d pairs of singular vectors leave.
    """
    A, B = A - A.mean(axis=0), B - B.mean(axis=0)
    left, _, right = np.linalg.svd(A.T @ B, full_matrices=False)
    pvalues = np.ones(count)
    for d in range(min(count, len(right))):
        pvalues[d] = association_pvalue(A, B, groups)
        A = A - np.outer(A @ left[:, d], left[:, d])
        B = B - np.outer(B @ right[d], right[d])
    return pvalues


def within_pvalue(columns: np.ndarray, outputs: np.ndarray, groups: np.ndarray) -> float:
    """A test that no column is correlated with any output within the groups.

    It is Ibragimov and Müller's (2010) t test of the groups' own estimates, here Fisher's z, with
    Bonferroni's correction. It holds for the blocks of a random walk, whose levels drop out.
    """
    codes = pd.factorize(groups)[0]
    count = min(codes.max() + 1, _MAX_TOTALS)
    sums, squares, floors, counts = np.zeros((4, columns.shape[1], outputs.shape[1]))
    for rows in (np.flatnonzero(codes == group) for group in range(count)):
        if len(rows) > 3:
            x, y = _unit_columns(columns[rows]), _unit_columns(outputs[rows])
            z, varies = np.arctanh(0.9999 * x.T @ y), np.outer(x.any(axis=0), y.any(axis=0))
            sums, squares, counts = sums + z, squares + z**2, counts + varies
            floors += varies / (len(rows) - 3)
    freedom, counts = np.maximum(counts - 1, 1), np.maximum(counts, 1)
    # A few estimates can agree by chance, so they count as no closer than independent rows' are.
    variances = np.maximum((squares - sums**2 / counts) * counts / freedom, floors)
    pvalues = 2 * stdtr(freedom, -np.abs(sums) / np.sqrt(variances + 1e-300))
    return float(min(1, pvalues.min() * pvalues.size))


def _unit_columns(table: np.ndarray) -> np.ndarray:
    """Centred columns of length 1, or exact zeros where they are constant."""
    table = (table - table[0]).astype(float)
    table -= table.mean(axis=0)
    return table / np.maximum(np.linalg.norm(table, axis=0), 1e-100)


def _zero_mean_pvalue(totals: np.ndarray, floor: float, positive: bool) -> float:
    """Dempster's test: the rows' squared sum over its sandwich variance, referred to an F.

    The degrees of freedom are Huynh and Feldt's, for columns of any covariance.
    """
    (n, size), total = totals.shape, totals.sum(axis=0)
    if n < 2 or total @ total <= floor or (positive and total.sum() < 0):
        return 1.0
    centred = totals - total / n
    gram = centred @ centred.T / (total @ total)
    if (spread := gram.trace()) < _ROUNDING:
        return 0.0
    freedom = spread**2 / np.vdot(gram, gram)
    if n > 3:
        freedom = np.clip((n * freedom - 2) / max(n - 1 - freedom, _ROUNDING), 1, size)
    return float(fdtrc(freedom, freedom * (n - 1), (n - 1) / n / spread))
