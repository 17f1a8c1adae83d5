"""The regression of X on a basis f(y), reduced to the moments that every fit needs."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from lowfold.messages import slot
from lowfold.numerics.coordinates import MAX_SHORTER_SIDE, PrincipalCoordinates
from lowfold.numerics.moments import Moments
from lowfold.numerics.sampling import generator
from lowfold.partitions import max_sample_rows
from lowfold.preprocessing.outliers import Clipping
from lowfold.supervised.fitted_components.basis import Basis
from lowfold.supervised.inverse.grouped_tests import rank_functions
from lowfold.supervised.inverse.training import (
    VALIDATION_ROWS,
    Statistic,
    Survey,
    Table,
    block,
    joint_moments,
)


def _require_narrow(basis: Basis, n: int) -> None:
    if basis.size > (most := min(n - 2, MAX_SHORTER_SIDE)):
        raise ValueError(
            f"The basis has {basis.size:,} functions of y, but {n:,} rows allow at most {most:,}. "
            "Use a lower degree, or fewer slices or classes."
        )


def _moments(
    table: Table, basis: Basis, joint: Statistic
) -> tuple[PrincipalCoordinates, np.ndarray, Moments]:
    """The coordinates of X, its covariances with the basis, and the moments of the basis."""
    n, p = table.X.shape
    if p > min(n, MAX_SHORTER_SIDE):
        coordinates, functions = table.coordinates(), basis(table.targets.columns)
        total = Moments.of(functions)
        centred = table.X.whole() - coordinates.mean
        return coordinates, centred.T @ (functions - total.mean) / n, total
    total = table.total(joint)
    columns = block(total, slice(p))
    coordinates = PrincipalCoordinates.of_moments(columns, table.X.dtype, standardise=True)
    return coordinates, total.covariance()[:p, p:], block(total, slice(p, None))


@dataclass(frozen=True)
class BasisRegression:
    """The principal `coordinates` of the standardised columns, and their relation to the basis.

    `cross` (p × r) holds each standardised column's covariance with r orthonormal functions that
    span the centred basis. A constant y has one function, which is zero. Otherwise they are the
    principal coordinates `functions` of the basis, scaled to unit variance.

    Moments are enough to fit. The tests are sharper for knowing `n_distinct`, the number of rows
    that are not duplicates, and `rows`: the principal coordinates and the orthonormal functions of
    all the rows or of a sample. Clustered rows have a `design_effect`, and the `groups` of those.
    """

    n_rows: float
    n_distinct: float
    coordinates: PrincipalCoordinates
    functions: PrincipalCoordinates | None
    cross: np.ndarray
    rows: tuple[np.ndarray, np.ndarray] | None = None
    design_effect: float = 1
    groups: np.ndarray | None = None

    @property
    def effective_size(self) -> float:
        return min(self.n_distinct, self.n_rows / self.design_effect)

    @classmethod
    def of(
        cls, table: Table, basis: Basis, *, winsorize: bool, drop_rare: bool
    ) -> tuple["BasisRegression", Clipping]:
        """The regression of the winsorized table, and the account of what was clipped."""
        n, p = table.X.shape
        _require_narrow(basis, n)
        statistic, rng = partial(joint_moments, basis), generator(0)
        # The rows' leverages matter less as they grow many, and would then cost more than the fit.
        has_leverages = n <= max_sample_rows(basis.size)
        if table.is_tall:
            n_for_groups = 0 if table.groups is None else VALIDATION_ROWS
            count = max_sample_rows(p) if has_leverages else n_for_groups
            survey = Survey.of_sums(table, rng, statistic, count, winsorize=winsorize)
        else:
            survey = Survey.of_rows(table, rng, winsorize=winsorize, drop_rare=drop_rare)
        table = survey.table
        found = cls._of_moments(*_moments(table, basis, statistic), survey.n_distinct)
        if table.targets.clustering is not None:
            found = found._clustered(survey, basis)
        elif has_leverages:
            rows = survey.order if table.is_tall else None
            found = replace(found, rows=found._rows(survey, basis, rows))
        return found, survey.clipping

    @classmethod
    def _of_moments(
        cls,
        coordinates: PrincipalCoordinates,
        covariances: np.ndarray,
        functions: Moments,
        n_distinct: int,
    ) -> "BasisRegression":
        n = functions.weight
        if not functions.scatter.any():
            return cls(n, n, coordinates, None, np.zeros((len(covariances), 1)))
        span = PrincipalCoordinates.of_moments(functions, np.dtype(np.float64), standardise=True)
        cross = covariances / span.scale @ (span.axes / np.sqrt(span.variances))
        cross *= coordinates.scaling.factors[:, None]
        return cls(n, n_distinct, coordinates, span, cross)

    def _clustered(self, survey: Survey, basis: Basis) -> "BasisRegression":
        """With the rows, groups and design effect that the cluster-robust tests need."""
        drawn, targets = survey.drawn(), survey.table.targets
        if targets.clustering is None or (rows := self._rows(survey, basis, drawn)) is None:
            return self
        # The same functions, weighted as those tests need them.
        z, functions = rows
        weighted = rank_functions(basis.size, z, targets.take(drawn))
        functions = functions @ np.linalg.lstsq(functions, weighted - weighted.mean(axis=0))[0]
        effect, groups = targets.clustering.design_effect, targets.clustering.groups[drawn]
        return replace(self, rows=(z, functions), design_effect=effect, groups=groups)

    def _rows(
        self, survey: Survey, basis: Basis, rows: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray] | None:
        if (span := self.functions) is None:
            return None
        Y = survey.table.targets.columns
        functions = span(basis(Y if rows is None else Y[rows])) / np.sqrt(span.variances)
        return self.coordinates(survey.held, rows), functions

    def whitened(self, factors: np.ndarray) -> np.ndarray:
        """`cross` for the principal coordinates, each multiplied by its whitening factor."""
        return factors[:, None] * (self.coordinates.axes.T @ self.cross)

    def require_dimension(self, n_components: int) -> None:
        """Raise an error unless both X and the basis have `n_components` dimensions."""
        self.coordinates.require_rank(n_components)
        if n_components > (r := self.cross.shape[1]):
            raise ValueError(
                f"{n_components} directions were asked for, but "
                + slot("basis_of_y", "the basis of y")
                + f" has only {r} independent functions. Ask for at most {r}"
                + slot("larger_basis", ", or raise degree or n_slices")
                + ": k classes or distinct values allow k − 1."
            )
