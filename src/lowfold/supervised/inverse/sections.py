"""The gradient outer product from a linear inverse regression in each section of the rows."""

import numpy as np

from lowfold.numerics.linalg import leading_eigenpairs
from lowfold.numerics.moments import moments
from lowfold.supervised.inverse.candidates import (
    SliceMeans,
    SliceMoments,
    average,
    save_candidate,
    sir_candidate,
)
from lowfold.supervised.inverse.targets import Targets

_N_ROUNDS = 3
# This many rows, in a random order, are enough to place a cut.
_AXIS_ROWS = 5000
# Sections are thin along the very directions that matter, so more than this would flatten them.
_POOLED_ROWS = 0.25


def sectioned_candidate(
    z: np.ndarray, targets: Targets, n_sections: int, n_slices: int
) -> np.ndarray:
    """`outer_product` over sections that are cut across the directions on which y depends.

    Cuts in other directions would leave y as curved in each section as it is overall. The first
    directions come from slice means and covariances, and later ones from the last round.
    """
    if n_sections == 1:
        return outer_product(z, targets, [np.arange(len(z))], n_slices)
    # Cutting the codes again keeps many classes from costing a covariance each.
    coarse = Targets("continuous", targets.columns).slices(max(n_slices, 5))
    slices = (SliceMoments.of(z, codes) for codes in coarse)
    metric = average(sir_candidate(each) + save_candidate(each) for each in slices)
    for _ in range(_N_ROUNDS):
        values, vectors = leading_eigenpairs(metric, rtol=1e-10)
        if len(values) == 0:  # y is constant, overall or in every section
            break
        # The low power lets weak directions be cut too, and so be found.
        sections = bisect(z @ (vectors * values**0.25), n_sections)
        metric = outer_product(z, targets, sections, n_slices)
    return metric


def bisect(positions: np.ndarray, n_sections: int) -> list[np.ndarray]:
    """The rows of each section, from cutting the largest in turn across its longest axis."""
    sections = [np.arange(len(positions))]
    for _ in range(n_sections - 1):
        # Equal sizes are settled by the first row, as the sign of an axis is arbitrary.
        sections.sort(key=lambda rows: (len(rows), rows[0]))
        rows = sections.pop()
        total = moments(positions[rows[:_AXIS_ROWS]])
        axis = leading_eigenpairs(total.scatter)[1][:, 0]
        above = (positions @ axis)[rows] > total.mean @ axis
        sections += [part for part in (rows[above], rows[~above]) if len(part)]
    return sections


def outer_product(
    z: np.ndarray, targets: Targets, sections: list[np.ndarray], n_slices: int
) -> np.ndarray:
    """Σ_i m_i σ_i² Σ_i⁻¹ Ω_i Σ_i⁻¹, averaged over the columns of the response.

    Each Σ_i is pooled with a fraction of a row of the overall covariance, since a column may be
    constant in a section. It also gets the ridge that the whitening gave the overall covariance.
    """
    n, q = z.shape
    overall, total = z.T @ z / n, np.zeros((q, q))
    for rows in sections:
        part, local = z[rows], targets.take(rows)
        section = moments(part)
        trust = len(rows) / (len(rows) + _POOLED_ROWS)
        covariance = np.eye(q) + trust * (section.covariance() - overall)
        variances = local.numbers().var(axis=0)
        if local.kind == "classes":
            variances = variances.sum(keepdims=True)
        for codes, variance in zip(local.slices(n_slices), variances, strict=True):
            slices = SliceMeans.about(part, codes, section.mean)
            slopes = np.linalg.solve(covariance, slices.means.T).T
            total += len(rows) / n * variance * sir_candidate(SliceMeans(slices.shares, slopes))
    return total / targets.columns.shape[1]
