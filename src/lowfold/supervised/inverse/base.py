"""The fit that every inverse regression shares: whiten, form a candidate matrix, decompose it."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils import Tags

from lowfold.numerics.coordinates import PrincipalCoordinates
from lowfold.numerics.parallel import threads
from lowfold.numerics.sampling import Shuffle, folds, generator
from lowfold.reducer import LinearReducer
from lowfold.spaces import Space
from lowfold.supervised.inverse import held_out
from lowfold.supervised.inverse.dimension_tests import first_accepted
from lowfold.supervised.inverse.sample import Sample
from lowfold.supervised.inverse.spot_check import MAX_INSPECTED_ROWS, passes_spot_check
from lowfold.supervised.inverse.targets import Targets
from lowfold.supervised.inverse.whitening import (
    PLENTY,
    check_shrinkage,
    range_coordinates,
    spectrum,
    unwhitened,
    whitening_factors,
)
from lowfold.supervised.noise import without_wild_cells
from lowfold.supervised.objects.columns import read_targets
from lowfold.validation import check_features, check_positive, require_rows

MIN_ROWS = 5
_VALIDATION_ROWS = 20_000

# From the whitening factors to the candidate matrix. Work that every shrinkage shares comes before.
Candidate = Callable[[np.ndarray], np.ndarray]


class InverseRegression(LinearReducer):
    """A subclass gives its candidate matrix, and its dimension tests if theory has any."""

    n_components: int | str
    shrinkage: float | str
    target: str
    space: Space | None
    random_state: Any
    n_jobs: int | None

    _has_negative_eigenvalues = False
    _needs_only_moments = False

    def fit(self, X: Any, y: Any) -> Self:
        """Find the directions.

        Parameters
        ----------
        X : array or frame of shape (n_samples, n_features)
        y : array of shape (n_samples,) or (n_samples, n_targets)
            Numbers or class labels. With a `space`, a stack of its points.
        """
        dimension = check_positive("n_components", self.n_components, whole=True, auto=True)
        shrinkage = check_shrinkage(self.shrinkage)
        X = check_features(self, X, reset=True)
        with threads(self.n_jobs):
            targets = read_targets(X, y, self.target, self.space)
            require_rows(len(X), MIN_ROWS, type(self).__name__)
            sample, shrinkage = self._sample(X, targets, shrinkage)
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
            tests = self._tests(sample, eigenvalues, directions) if has_tests else None
            if tests is not None:
                count = first_accepted(tests)
            elif count is None:
                count = self._cross_validate(sample, [shrinkage], dimension)[1]

        components = coordinates.in_columns(directions[:, : dimension or max(count, 1)].T)
        self._set_directions(components, coordinates.mean, coordinates.deviations)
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

    def _max_directions(self, sample: Sample) -> int:
        """A bound on the rank of the candidate matrix."""
        return sample.shape[1]

    def _shuffle(self, X: np.ndarray, targets: Targets) -> Shuffle:
        return Shuffle.of(X, targets.key(), generator(self.random_state))

    def _sample(
        self, X: np.ndarray, targets: Targets, shrinkage: float | None
    ) -> tuple[Sample, float | None]:
        """The rows in coordinates that suit the shrinkage, which becomes 0 if they are plenty."""
        is_tall = len(X) > max(MAX_INSPECTED_ROWS, PLENTY * X.shape[1])
        if self._needs_only_moments and is_tall and not shrinkage:
            coordinates = PrincipalCoordinates.of(X, standardise=True)
            if passes_spot_check(X, targets, coordinates.deviations):
                return Sample(X, coordinates, targets), 0.0
        X = without_wild_cells(X)
        shuffle = self._shuffle(X, targets)
        n = shuffle.n_distinct
        if not shrinkage and n >= PLENTY * X.shape[1]:
            coordinates = PrincipalCoordinates.of(X, standardise=True)
            return Sample(X, coordinates, targets, shuffle=shuffle), 0.0
        sample = Sample(X, range_coordinates(X), targets, shuffle=shuffle)
        rank = sample.shape[1]
        if shrinkage == 0 and rank >= n - 1:
            raise ValueError(
                f"With shrinkage=0, {n} distinct rows of {X.shape[1]} columns fit any y perfectly. "
                "Use shrinkage='auto', or a positive number."
            )
        if shrinkage is None and n >= PLENTY * rank:
            shrinkage = 0.0
        return replace(sample, is_shrunk=shrinkage != 0), shrinkage

    def _require_directions(self, sample: Sample, dimension: int) -> None:
        if dimension > 1 and dimension > (most := self._max_directions(sample)):
            raise ValueError(
                f"n_components={dimension}, but with these slices or classes "
                f"{type(self).__name__} can find at most {most}. Ask for fewer, raise n_slices if "
                "y is continuous, or use SAVE or LocalizedSIR."
            )

    def _cross_validate(
        self, sample: Sample, shrinkages: list[float], dimension: int | None
    ) -> tuple[float, int]:
        X, targets = sample.X, sample.targets
        shuffle = sample.shuffle or self._shuffle(X, targets)
        order = shuffle.distinct[:_VALIDATION_ROWS]
        rows, targets = sample.coordinates(X, order), targets.take(order)
        strata = targets.columns[:, 0] if targets.kind == "classes" else None
        count = max(dimension, 4) if dimension else held_out.MAX_DIMENSION
        splits = folds(np.arange(len(order)), held_out.N_FOLDS, strata)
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

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.target_tags.multi_output = True
        return tags


def count_slices(n_slices: Any, natural: int, most: int) -> int:
    """The setting `n_slices`, where "auto" is the `natural` number, kept between 2 and `most`."""
    count = check_positive("n_slices", n_slices, whole=True, auto=True)
    if count == 1:
        raise ValueError("n_slices must be at least 2, or 'auto': one slice says nothing of y.")
    return count or max(2, min(natural, most))
