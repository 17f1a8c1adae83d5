"""Inverse regressions on local means, which follow clusters and curved relationships."""

from typing import Any

import numpy as np

from lowfold.spaces import Space
from lowfold.state import saved
from lowfold.supervised.inverse.base import Candidate, InverseRegression, count_slices
from lowfold.supervised.inverse.candidates import average, localized_candidate
from lowfold.supervised.inverse.sample import Sample
from lowfold.supervised.inverse.sections import sectioned_candidate
from lowfold.supervised.inverse.slices import slices_of
from lowfold.supervised.inverse.whitening import whitening_factors
from lowfold.validation import check_positive


@saved("LocalizedSIR")
class LocalizedSIR(InverseRegression):
    """Localized sliced inverse regression (Wu, Liang and Mukherjee 2010).

    It is `SIR` with each row's slice mean replaced by the mean of its nearest rows in the slice,
    itself included. It can therefore give more directions than there are classes, and keeps the
    clusters within a class apart. Distances are between whitened rows, or, with shrinkage, between
    columns divided by their ranges. A slice of over 2,000 rows is searched in random blocks of at
    most that size, so the cost is linear in n. Where rows cluster in `groups`, a row's other
    neighbours come from other groups.

    Parameters
    ----------
    n_components, shrinkage, target, space, winsorize, random_state, n_jobs
        As for `SIR`, whose attributes this has too.
    n_slices : int or "auto", default="auto"
        "auto" gives each slice 40 rows, with between 2 and 10 slices.
    n_neighbors : int, default=10
        As many as a slice has rows gives `SIR`.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(1000, 6))
    >>> reducer = LocalizedSIR(2).fit(X, X[:, 0] * X[:, 1] > 0)
    >>> bool(abs(reducer.loadings_[:, 2:]).max() < 0.3)
    True
    """

    _needs_rows = True

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        n_slices: int | str = "auto",
        n_neighbors: int = 10,
        shrinkage: float | str = "auto",
        target: str = "auto",
        space: Space | None = None,
        winsorize: bool = True,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.n_slices = n_slices
        self.n_neighbors = n_neighbors
        self.shrinkage = shrinkage
        self.target = target
        self.space = space
        self.winsorize = winsorize
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _candidate(self, sample: Sample) -> Candidate:
        n_neighbors = check_positive("n_neighbors", self.n_neighbors, whole=True)
        rows, targets = sample.shuffled()
        columns = slices_of(targets, count_slices(self.n_slices, sample.shape[0] // 40, 10))
        positions = rows
        if not sample.is_shrunk:
            positions = rows * whitening_factors(sample.coordinates.variances, 0)
        groups = targets.clustering.groups if targets.clustering else None
        local = average(
            localized_candidate(rows, codes, n_neighbors, positions, groups) for codes in columns
        )
        return lambda factors: local * np.outer(factors, factors)


@saved("SectionedSIR")
class SectionedSIR(InverseRegression):
    """The gradient outer product from a sliced inverse regression in each section of the rows.

    Where y is nearly linear in every section, E[∇f ∇fᵀ] ≈ Σ_i m_i σ_i² Σ_i⁻¹ Ω_i Σ_i⁻¹ (Wu,
    Guinney, Maggioni and Mukherjee 2010). Section i holds a share m_i of the rows, in which y has
    variance σ_i², X has covariance Σ_i, and the slice means have covariance Ω_i. The directions are
    the leading eigenvectors of that sum for whitened rows, so `eigenvalues_` are in the squared
    units of y. Sections are cut across the directions of an earlier round, three times over, and
    each Σ_i is pooled with a quarter of a row of the overall covariance, to keep it invertible.
    Where y jumps between two parts of a cut, as between classes that lie far apart, no section
    shows the gradient. So their sum is raised to that of a plane through both, where it is less.

    Parameters
    ----------
    n_components, shrinkage, target, space, winsorize, random_state, n_jobs
        As for `SIR`, whose attributes this has too.
    n_sections : int or "auto", default="auto"
        "auto" gives each section five rows for each column, and at least 25, with at most 32
        sections. One section gives the directions of `SIR`.
    n_slices : int or "auto", default="auto"
        The slices in each section. "auto" gives each 10 rows, with between 2 and 10 slices.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(1000, 6))
    >>> reducer = SectionedSIR().fit(X, np.abs(X[:, 3]))
    >>> reducer.n_components_, int(reducer.loadings_.argmax())
    (1, 3)
    """

    _needs_rows = True

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        n_sections: int | str = "auto",
        n_slices: int | str = "auto",
        shrinkage: float | str = "auto",
        target: str = "auto",
        space: Space | None = None,
        winsorize: bool = True,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.n_sections = n_sections
        self.n_slices = n_slices
        self.shrinkage = shrinkage
        self.target = target
        self.space = space
        self.winsorize = winsorize
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _counts(self, sample: Sample) -> tuple[int, int]:
        """The number of sections, and of slices in each."""
        n, q = sample.shape
        wanted = check_positive("n_sections", self.n_sections, whole=True, auto=True)
        n_sections = (
            min(wanted, n)
            if wanted
            else max(1, min(int(sample.survey.effective_size) // max(5 * q, 25), 32))
        )
        return n_sections, count_slices(self.n_slices, n // (10 * n_sections), 10)

    def _candidate(self, sample: Sample) -> Candidate:
        (rows, targets), counts = sample.shuffled(), self._counts(sample)
        return lambda factors: sectioned_candidate(rows * factors, targets, *counts)

    def _max_directions(self, sample: Sample) -> int:
        n_sections, n_slices = self._counts(sample)
        contrasts = sample.table.slicing(n_slices).n_contrasts
        return min(sample.shape[1], n_sections * contrasts)
