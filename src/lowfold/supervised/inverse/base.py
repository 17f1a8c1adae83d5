"""The fit that every inverse regression shares: whiten, form a candidate matrix, decompose it."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from lowfold.messages import N_COMPONENTS_IS, slot
from lowfold.model_selection.clustering import folds_of
from lowfold.numerics.coordinates import PrincipalCoordinates
from lowfold.numerics.parallel import threads
from lowfold.numerics.sampling import generator
from lowfold.preprocessing.outliers import Clipping, winsorized
from lowfold.preprocessing.shuffle import Shuffle
from lowfold.spaces import Space
from lowfold.state import saved
from lowfold.supervised.base import SupervisedReducer
from lowfold.supervised.inverse import held_out
from lowfold.supervised.inverse.dimension_tests import first_accepted
from lowfold.supervised.inverse.sample import VALIDATION_ROWS, Sample
from lowfold.supervised.inverse.slicing import Slicing
from lowfold.supervised.inverse.survey import Summary, Survey
from lowfold.supervised.inverse.table import Table, is_tall
from lowfold.supervised.inverse.tall_sample import TallSample
from lowfold.supervised.inverse.whitening import (
    PLENTY,
    check_shrinkage,
    range_coordinates,
    range_coordinates_of_moments,
    spectrum,
    unwhitened,
    whitening_factors,
)
from lowfold.validation import all_or_nothing, check_positive, require_rows

MIN_ROWS = 5

# From the whitening factors to the candidate matrix. Work that every shrinkage shares comes before.
Candidate = Callable[[np.ndarray], np.ndarray]


@saved(fitted="classes_ dimension_tests_ n_outliers_ shrinkage_", added={"n_outliers_": None})
class InverseRegression(SupervisedReducer):
    """A subclass gives its candidate matrix, and its dimension tests if theory has any."""

    n_components: int | str
    shrinkage: float | str
    target: str
    space: Space | None
    winsorize: bool
    random_state: Any
    n_jobs: int | None

    _has_negative_eigenvalues = False
    _needs_only_sums = True

    @all_or_nothing
    def fit(self, X: Any, y: Any, *, groups: Any = None) -> Self:
        """Find the directions.

        Parameters
        ----------
        X : array or frame of shape (n_samples, n_features)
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
                may_stream=self._needs_only_sums,
            )
            require_rows(len(table.X), MIN_ROWS, type(self).__name__)
            sample, shrinkage, clipping = self._sample(table, shrinkage)
            targets = table.targets
            coordinates = sample.coordinates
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
            if sample.targets.clustering is not None:
                tests = self._grouped_tests(sample, factors, vectors)
            else:
                tests = self._tests(sample, eigenvalues, directions) if has_tests else None
            if tests is not None:
                count = first_accepted(tests)
            elif count is None:
                count = self._cross_validate(sample, [shrinkage], dimension)[1]

        components = coordinates.in_columns(directions[:, : dimension or max(count, 1)].T)
        self._set_fit(components, coordinates, clipping)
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

    def _first_sums(self, table: Table) -> tuple[Slicing | None, Summary]:
        """The slices, if any, of the first pass over a tall table, and what it adds up."""
        raise NotImplementedError

    def _sample(
        self, table: Table, shrinkage: float | None
    ) -> tuple[Sample, float | None, Clipping]:
        """The rows in coordinates that suit the shrinkage, which becomes 0 if they are plenty."""
        p = table.X.shape[1]
        sample: Sample
        if isinstance(table.X, np.ndarray) and not (
            self._needs_only_sums and is_tall(*table.X.shape)
        ):
            X, clipping = winsorized(table.X, table.winsorize)
            targets = table.targets.clustered(table.groups, X, slice(None))
            shuffle = Shuffle.of(X, targets.key(), generator(self.random_state))
            is_plain = not shrinkage and targets.effective_size(shuffle.n_distinct) >= PLENTY * p
            found = (
                PrincipalCoordinates.of(X, standardise=True) if is_plain else range_coordinates(X)
            )
            sample = Sample(X, found, targets, shuffle=shuffle)
        else:
            sample = self._tall_sample(table, shrinkage)
            clipping = sample.survey.clipping
        n, rank = sample.shape
        if shrinkage == 0 and rank >= n - 1:
            raise ValueError(
                f"With shrinkage=0, {n} distinct rows of {p} columns fit any y perfectly. "
                "Use shrinkage='auto', or a positive number."
            )
        if shrinkage is None and sample.effective_size >= PLENTY * rank:
            shrinkage = 0.0
        return replace(sample, is_shrunk=shrinkage != 0), shrinkage, clipping

    def _tall_sample(self, table: Table, shrinkage: float | None) -> TallSample:
        p, dtype = table.X.shape[1], table.X.dtype
        rows = table.random_rows(VALIDATION_ROWS, generator(self.random_state))
        slicing, summary = self._first_sums(table)
        survey = Survey.of(table, summary, rows)
        targets = table.targets.clustered(table.groups, survey.held(rows), rows)
        if not shrinkage and targets.effective_size(survey.n_distinct) >= PLENTY * p:
            found = PrincipalCoordinates.of_moments(survey.moments, dtype, standardise=True)
        else:
            found = range_coordinates_of_moments(survey.moments, survey.table.ranges(), dtype)
        return TallSample(
            survey.table.X, found, targets, survey=survey, surveyed=slicing, order=rows
        )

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
        rows, targets = sample.drawn(VALIDATION_ROWS)
        strata = targets.columns[:, 0] if targets.kind == "classes" else None
        count = max(dimension, 4) if dimension else held_out.MAX_DIMENSION
        splits = folds_of(len(rows), held_out.N_FOLDS, strata, targets.clustering)
        fitted = []
        for training, rest in splits:
            coordinates = PrincipalCoordinates.of(rows[training], standardise=False)
            if len(coordinates.variances):
                part = Sample(rows[training], coordinates, targets.take(training), sample.is_shrunk)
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
