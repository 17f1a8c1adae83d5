"""The regression of X on a basis f(y), reduced to the moments that every fit needs."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from lowfold.messages import slot
from lowfold.numerics.coordinates import MAX_SHORTER_SIDE, PrincipalCoordinates
from lowfold.numerics.moments import Moments
from lowfold.numerics.sampling import generator
from lowfold.preprocessing.outliers import Clipping
from lowfold.preprocessing.shuffle import Shuffle
from lowfold.supervised.fitted_components.basis import Basis
from lowfold.supervised.inverse.grouped_tests import rank_functions
from lowfold.supervised.inverse.joint import block, joint_moments
from lowfold.supervised.inverse.sample import VALIDATION_ROWS
from lowfold.supervised.inverse.survey import Survey
from lowfold.supervised.inverse.table import MAX_HELD_ENTRIES, MAX_INSPECTED_ROWS, Table
from lowfold.supervised.inverse.targets import Targets

# Past this size, holding each row's functions would cost more than the fit.
_MAX_EXAMINED_ENTRIES = 10_000_000


def _are_few(n_rows: int, n_functions: int) -> bool:
    return n_rows <= MAX_INSPECTED_ROWS and n_rows * n_functions <= _MAX_EXAMINED_ENTRIES


def _require_narrow(basis: Basis, n: int) -> None:
    if basis.size > (most := min(n - 2, MAX_SHORTER_SIDE)):
        raise ValueError(
            f"The basis has {basis.size:,} functions of y, but {n:,} rows allow at most {most:,}. "
            "Use a lower degree, or fewer slices or classes."
        )


@dataclass(frozen=True)
class BasisRegression:
    """The principal `coordinates` of the standardised columns, and their relation to the basis.

    `cross` (p × r) holds each standardised column's covariance with r orthonormal functions that
    span the centred basis. A constant y has one function, which is zero. Otherwise they are the
    principal coordinates `functions` of the basis, scaled to unit variance.

    Moments are enough to fit. The tests are sharper for knowing `n_distinct`, the number of rows
    that are not copies, and `rows`, each row's principal coordinates and orthonormal functions.
    Rows that cluster have a `design_effect`, and the `groups` of those `rows`.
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
    def of_rows(cls, X: np.ndarray, Y: np.ndarray, basis: Basis) -> "BasisRegression":
        n, p = X.shape
        _require_narrow(basis, n)
        if p <= min(n, MAX_SHORTER_SIDE):
            return cls.of_moments(*joint_moments(basis, X, Y), X.dtype)
        coordinates = PrincipalCoordinates.of(X, standardise=True)
        functions = basis(Y)
        total = Moments.of(functions)
        covariance = (X - coordinates.mean).T @ (functions - total.mean) / n
        return cls._standardised(coordinates, covariance, total)

    @classmethod
    def of_tall(cls, table: Table, basis: Basis) -> tuple["BasisRegression", Clipping]:
        """From a survey. Where `examined` would hold every row, this holds a sample of them."""
        (n, p), Y = table.X.shape, table.targets.columns
        _require_narrow(basis, n)
        count = min(n, MAX_HELD_ENTRIES // (2 * p)) if _are_few(n, basis.size) else 0
        if table.groups is not None:
            count = count or min(n, VALIDATION_ROWS)
        rows = table.random_rows(count, generator(0))
        survey = Survey.of(table, partial(joint_moments, basis), rows)
        found = cls.of_moments(survey.moments, survey.sums, table.X.dtype)
        held = found._rows(survey.held(rows), basis(Y[rows])) if count else None
        found = replace(found, n_distinct=survey.n_distinct, rows=held)
        if table.groups is not None:
            targets = table.targets.clustered(table.groups, survey.held(rows), rows)
            found = found.clustered(targets, basis, survey.held(rows), rows)
        return found, survey.clipping

    @classmethod
    def of_moments(cls, columns: Moments, joint: Moments, dtype: np.dtype) -> "BasisRegression":
        """From the moments of X and of [X, basis(y)], where X was stored as `dtype`."""
        p = len(columns.mean)
        coordinates = PrincipalCoordinates.of_moments(columns, dtype, standardise=True)
        return cls._standardised(
            coordinates, joint.covariance()[:p, p:], block(joint, slice(p, None))
        )

    @classmethod
    def _standardised(
        cls, coordinates: PrincipalCoordinates, covariance: np.ndarray, functions: Moments
    ) -> "BasisRegression":
        n = functions.weight
        if not functions.scatter.any():
            return cls(n, n, coordinates, None, np.zeros((len(covariance), 1)))
        span = PrincipalCoordinates.of_moments(functions, np.dtype(np.float64), standardise=True)
        cross = covariance / span.scale @ (span.axes / np.sqrt(span.variances))
        cross *= ((coordinates.deviations > 0) / coordinates.scale)[:, None]
        return cls(n, n, coordinates, span, cross)

    def examined(
        self, X: np.ndarray, Y: np.ndarray, basis: Basis, key: np.ndarray
    ) -> "BasisRegression":
        """Fill in `n_distinct`, and `rows` if they are few. `key` tells the rows of `Y` apart."""
        if (span := self.functions) is None:
            return self
        n_distinct = Shuffle.of(X, key, generator(0)).n_distinct
        rows = self._rows(X, basis(Y)) if _are_few(len(X), len(span.mean)) else None
        return replace(self, n_distinct=n_distinct, rows=rows)

    def clustered(
        self, targets: Targets, basis: Basis, X: np.ndarray, rows: np.ndarray
    ) -> "BasisRegression":
        """Allow for any clustering of the `targets`, in tests on these `rows`, which `X` holds."""
        clustering, some = targets.clustering, targets.take(rows)
        if clustering is None or (held := self._rows(X, basis(some.columns))) is None:
            return self
        # The same functions, weighted as the cluster-robust tests need them.
        weighted = rank_functions(basis.size, X, some)
        held = held[0], held[1] @ np.linalg.lstsq(held[1], weighted - weighted.mean(axis=0))[0]
        groups = clustering.groups[rows]
        return replace(self, rows=held, design_effect=clustering.design_effect, groups=groups)

    def _rows(self, X: np.ndarray, functions: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        if (span := self.functions) is None:
            return None
        return self.coordinates(X), span(functions) / np.sqrt(span.variances)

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
