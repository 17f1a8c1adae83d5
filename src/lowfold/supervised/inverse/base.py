"""The fit that every inverse regression shares: whiten, form a candidate matrix, decompose it."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
import pandas as pd

from lowfold.messages import N_COMPONENTS_IS, slot
from lowfold.model_selection.clustering import folds_of
from lowfold.numerics.parallel import threads
from lowfold.numerics.sampling import generator
from lowfold.spaces import Space
from lowfold.state import saved
from lowfold.supervised.base import MIN_ROWS, SupervisedReducer
from lowfold.supervised.inverse import held_out
from lowfold.supervised.inverse.dimension_tests import first_accepted
from lowfold.supervised.inverse.sample import Sample
from lowfold.supervised.inverse.training import Statistic, Survey, Table
from lowfold.supervised.inverse.whitening import (
    PLENTY,
    check_shrinkage,
    spectrum,
    unwhitened,
    whitening_factors,
)
from lowfold.supervised.screening import ScreeningMixin, takes_sparse
from lowfold.validation import all_or_nothing, check_positive, require_rows

# From the whitening factors to the candidate matrix. Work that every shrinkage shares comes before.
Candidate = Callable[[np.ndarray], np.ndarray]


@saved(fitted="classes_ dimension_tests_ n_outliers_ shrinkage_", added={"n_outliers_": None})
class InverseRegression(ScreeningMixin, SupervisedReducer):
    """A subclass gives its candidate matrix, and its dimension tests if theory has any."""

    n_components: int | str
    shrinkage: float | str
    target: str
    space: Space | None
    winsorize: bool
    random_state: Any
    n_jobs: int | None

    _has_negative_eigenvalues = False
    _needs_rows = False

    @all_or_nothing
    @takes_sparse
    def fit(self, X: Any, y: Any, *, groups: Any = None) -> Self:
        """Find the directions.

        Parameters
        ----------
        X : array, frame, sparse matrix or AnnData of shape (n_samples, n_features)
            `SIR`, `SAVE` and `PHD` read a tall Dask collection or memory map part by part, unless
            they have a `space`.
        y : array of shape (n_samples,) or (n_samples, n_targets)
            Numbers or class labels. With a `space`, a stack of its points.
        groups : array of shape (n_samples,), optional
            Labels of independent units, such as patients or blocks of time. Tests and choices then
            count a unit's rows for what they are worth, and hold out whole units.
        """
        dimension = check_positive("n_components", self.n_components, whole=True, auto=True)
        shrinkage = check_shrinkage(self.shrinkage)
        with threads(self.n_jobs):
            table = Table.read(
                self,
                X,
                y,
                groups,
                self.target,
                self.space,
                winsorize=self.winsorize,
                needs_rows=self._needs_rows,
            )
            require_rows(len(table.X), MIN_ROWS, type(self).__name__)
            sample, shrinkage = self._sample(table, shrinkage)
            targets, coordinates = sample.targets, sample.coordinates
            coordinates.require_rank(dimension or 1)
            self._require_directions(sample, dimension or 1)
            candidate, count = self._candidate(sample), None
            if shrinkage is None:
                shrinkage, count = self._cross_validate(sample, held_out.SHRINKAGES, dimension)
            factors = whitening_factors(coordinates.variances, shrinkage)
            eigenvalues, vectors = spectrum(candidate(factors))
            directions = unwhitened(vectors, factors, coordinates.variances)
            # The tests compare every pair of response columns, and a space's are always few.
            has_tests = shrinkage == 0 and (self.space is not None or targets.columns.shape[1] == 1)
            if targets.clustering is not None:
                tests = self._grouped_tests(sample, factors, vectors)
            else:
                tests = self._tests(sample, eigenvalues, directions) if has_tests else None
            if tests is not None:
                count = first_accepted(tests)
            elif count is None:
                count = self._cross_validate(sample, [shrinkage], dimension)[1]

        components = coordinates.in_columns(directions[:, : dimension or max(count, 1)].T)
        self._set_fit(components, coordinates, sample.survey.clipping)
        self.n_outliers_ = targets.n_outliers
        self.eigenvalues_, self.dimension_tests_ = eigenvalues, tests
        self.shrinkage_, self.structure_found_ = shrinkage, count > 0
        self.target_type_, self.classes_ = targets.kind, targets.classes
        return self

    def _candidate(self, sample: Sample) -> Candidate:
        raise NotImplementedError

    def _tests(
        self, sample: Sample, eigenvalues: np.ndarray, directions: np.ndarray
    ) -> pd.DataFrame | None:
        """Tests of each dimension, for a fit without shrinkage."""
        return None

    def _grouped_tests(
        self, sample: Sample, factors: np.ndarray, vectors: np.ndarray
    ) -> pd.DataFrame | None:
        """Tests of each dimension for clustered rows, given the whitening and the eigenvectors."""
        return None

    def _max_directions(self, sample: Sample) -> int:
        """A bound on the rank of the candidate matrix."""
        return sample.shape[1]

    def _statistic(self, table: Table) -> Statistic:
        """What the first pass over a tall table adds up, beside the moments of X."""
        raise NotImplementedError

    def _sample(self, table: Table, shrinkage: float | None) -> tuple[Sample, float | None]:
        """The rows in coordinates that suit the shrinkage, which becomes 0 if they are plenty."""
        p, rng = table.X.shape[1], generator(self.random_state)
        if table.is_tall:
            survey = Survey.of_sums(table, rng, self._statistic(table), winsorize=self.winsorize)
        else:
            survey = Survey.of_rows(table, rng, winsorize=self.winsorize)
        is_plain = not shrinkage and survey.effective_size >= PLENTY * p
        coordinates = survey.table.coordinates(by_range=not is_plain)
        n, rank = survey.n_distinct, len(coordinates.variances)
        if shrinkage == 0 and rank >= n - 1:
            raise ValueError(
                f"With shrinkage=0, {n} distinct rows of {p} columns fit any y perfectly. "
                "Use shrinkage='auto', or a positive number."
            )
        if shrinkage is None and survey.effective_size >= PLENTY * rank:
            shrinkage = 0.0
        return Sample(survey, coordinates, is_shrunk=shrinkage != 0), shrinkage

    def _require_directions(self, sample: Sample, dimension: int) -> None:
        if dimension > 1 and dimension > (most := self._max_directions(sample)):
            raise ValueError(
                N_COMPONENTS_IS + f"{dimension}, but with these slices or classes "
                f"{type(self).__name__} can find at most {most}. Ask for fewer, "
                + slot(
                    "more_slices", "raise n_slices if y is continuous, or use SAVE or LocalizedSIR"
                )
                + "."
            )

    def _cross_validate(
        self, sample: Sample, shrinkages: list[float], dimension: int | None
    ) -> tuple[float, int]:
        rows, targets = sample.drawn()
        strata = targets.columns[:, 0] if targets.kind == "classes" else None
        count = max(dimension, 4) if dimension else held_out.MAX_DIMENSION
        splits = folds_of(len(rows), held_out.N_FOLDS, strata, targets.clustering)
        fitted = []
        for training, rest in splits:
            part = Sample.of_fold(rows[training], targets.take(training), sample.is_shrunk)
            if len(part.coordinates.variances):
                fitted.append(held_out.Fold(training, rest, self._scorer(part, rows[rest], count)))
        return held_out.cross_validate(fitted, targets, shrinkages, dimension)

    def _scorer(self, sample: Sample, others: np.ndarray, count: int) -> held_out.Scorer:
        """A map from a shrinkage to `count` scores of the sample's own rows and of `others`."""
        candidate, variances = self._candidate(sample), sample.coordinates.variances
        queries = sample.coordinates(others)
        count = max(1, min(count, self._max_directions(sample)))

        def scores(shrinkage: float) -> tuple[np.ndarray, np.ndarray]:
            factors = whitening_factors(variances, shrinkage)
            wanted = None if self._has_negative_eigenvalues else count
            vectors = spectrum(candidate(factors), wanted)[1][:, :count]
            directions = unwhitened(vectors, factors, variances)
            return sample.rows @ directions, queries @ directions

        return scores


def count_slices(n_slices: Any, natural: int, most: int) -> int:
    """The setting `n_slices`, where "auto" is the `natural` number, kept between 2 and `most`."""
    count = check_positive("n_slices", n_slices, whole=True, auto=True)
    if count == 1:
        raise ValueError("n_slices must be at least 2, or 'auto': one slice says nothing of y.")
    return count or max(2, min(natural, most))
