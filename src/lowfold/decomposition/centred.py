"""Dense or sparse rows, centred and scaled without losing digits and without densifying."""

from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csc_array, csr_array, issparse

from lowfold.arrays import beside, is_on_device, namespace, to_host
from lowfold.messages import THE_X
from lowfold.numerics.coordinates import Scaling
from lowfold.numerics.moments import Moments, moments
from lowfold.numerics.parallel import CHUNK_ENTRIES, row_chunks, threads
from lowfold.numerics.sparse import canonical, column_scatter, column_sums, entry_columns
from lowfold.validation import require_finite

# Up to this size a Gram matrix and its eigenvectors are cheap, whatever is asked for.
SMALL_SIDE = 1000
# A mean within this many deviations of zero may come off after squaring: it costs about one digit.
_HARMLESS_MEAN = 4
# From this many stored entries, a compiled product repays the loading of Numba.
_COMPILED_ENTRIES = 2**22


@dataclass(frozen=True)
class Centred:
    """The matrix Z = body − offset, whose columns have mean zero.

    The offset is never large beside a column's spread, so products may subtract it last. Methods
    speak of the tall matrix T, which is Z, or Zᵀ if that has fewer columns. TᵀT has the
    non-zero eigenvalues of ZᵀZ. Body and offset may be on a device; methods take and give NumPy.
    """

    body: Any
    offset: Any

    @classmethod
    def of(cls, X: Any, columns: Scaling) -> "Centred":
        """The rows of `X` under this scaling, which are copied only if they must be."""
        if is_on_device(X):
            body = columns.rows(X)
            return cls(body, namespace(X).mean(body, axis=0))
        if issparse(X):
            body = _shift_full_columns(X, columns.factors)[0]
        else:
            is_near = np.all(np.abs(columns.mean) <= _HARMLESS_MEAN * columns.deviations)
            if is_near and np.all(columns.scale == 1) and X.dtype == np.float64 and X.flags.forc:
                return cls(X, columns.mean)
            body = columns.rows(X)
        return cls(body, np.ones(X.shape[0]) @ body / X.shape[0])

    @property
    def is_wide(self) -> bool:
        return self.body.shape[1] > self.body.shape[0]

    def times(self, V: np.ndarray) -> np.ndarray:
        """T V."""
        return to_host(self._times(V))

    def gram_times(self, V: np.ndarray) -> np.ndarray:
        """TᵀT V."""
        tall = self._transposed if self.is_wide else self.body
        if V.ndim == 1 and issparse(tall) and tall.format == "csr" and tall.nnz > _COMPILED_ENTRIES:
            from lowfold.decomposition.sparse_products import gram_times

            if not self.is_wide:
                return gram_times(tall, V, np.full(tall.shape[0], self.offset @ V))
            image = gram_times(tall, V - V.mean(), np.zeros(tall.shape[0]))
            return image - image.mean()
        image = self._times(V)
        return to_host(self._across_columns(image) if self.is_wide else self._across_rows(image))

    def gram_within(self, V: np.ndarray) -> np.ndarray:
        """VᵀTᵀT V, squared only after the product, so that small directions keep their digits."""
        gram = np.zeros((V.shape[1], V.shape[1]))
        body = self.body
        if issparse(body):
            body = body.tocsc() if self.is_wide else body.tocsr()
        V = beside(V, self.offset)
        for part in row_chunks(max(body.shape), V.shape[1], min_rows=2048, like=V):
            if self.is_wide:
                image = Centred(body[:, part], self.offset[part])._across_rows(V)
            else:
                image = Centred(body[part, :], self.offset)._across_columns(V)
            gram += to_host(image.T @ image)
        return gram

    @cached_property
    def gram(self) -> np.ndarray:
        """TᵀT."""
        body, offset = self.body, to_host(self.offset)
        gram = body @ body.T if self.is_wide else body.T @ body
        gram = gram.toarray() if issparse(gram) else to_host(gram)
        if self.is_wide:
            gram -= gram.mean(axis=0)
            gram -= gram.mean(axis=1, keepdims=True)
        else:
            gram -= body.shape[0] * np.outer(offset, offset)
        return gram

    @property
    def has_gram(self) -> bool:
        return "gram" in vars(self)

    def rough_gram(self) -> np.ndarray:
        """TᵀT of a dense table on the host, in single precision and so in half the time."""
        tall = self.body.T if self.is_wide else self.body
        offsets = np.broadcast_to(self.offset, self.body.shape)
        offsets = offsets.T if self.is_wide else offsets
        gram = np.zeros((tall.shape[1],) * 2, np.float32)
        for rows in row_chunks(len(tall), len(gram), min_rows=1024):
            part = np.empty_like(tall[rows], np.float32)
            np.subtract(tall[rows], offsets[rows], out=part, casting="same_kind")
            gram += part.T @ part
        return gram

    def largest_cell(self) -> float:
        """The largest size of an entry of Z, or for a sparse table a bound on it."""
        if issparse(self.body):
            data = self.body.data
            return float(max(data.max(initial=0), -data.min(initial=0)) + np.abs(self.offset).max())
        xp = namespace(self.body)
        ends = xp.stack([xp.min(self.body, axis=0), xp.max(self.body, axis=0)])
        return float(xp.max(xp.abs(ends - self.offset)))

    def _times(self, V: np.ndarray) -> Any:
        V = beside(V, self.offset)
        return self._across_rows(V) if self.is_wide else self._across_columns(V)

    def _across_columns(self, V: Any) -> Any:
        return _product(self.body, V) - self.offset @ V

    def _across_rows(self, U: Any) -> Any:
        return _product(self._transposed, U - namespace(U).sum(U, axis=0) / U.shape[0])

    @cached_property
    def _transposed(self) -> Any:
        """A view, kept because making a sparse one costs as much as a small product."""
        return self.body.T


def _product(matrix: Any, thin: Any) -> Any:
    # BLAS is faster with the thin factor on the left.
    return matrix @ thin if issparse(matrix) or thin.ndim == 1 else (thin.T @ matrix.T).T


def table_moments(X: Any, *, diagonal: bool) -> Moments:
    """The moments of dense or sparse rows. NaN and infinity pass into them without a warning."""
    with np.errstate(invalid="ignore", over="ignore"):
        if issparse(X):
            return _sparse_moments(X, diagonal)
        if is_on_device(X):
            return moments(X, diagonal=diagonal).on_host()
        with threads() if X.size > CHUNK_ENTRIES else nullcontext():
            return moments(X, diagonal=diagonal)


def checked_moments(X: Any, names: Any, *, diagonal: bool) -> Moments:
    """The `table_moments`, or an error that locates a value that is not finite."""
    total = table_moments(X, diagonal=diagonal)
    if not np.isfinite(total.scatter).all():
        require_finite(X, "X", names)
        require_finite_squares(total)
    return total


def require_finite_squares(total: Moments) -> None:
    """Raise an error if the moments of finite rows have overflowed."""
    if not np.isfinite(total.scatter).all():
        raise ValueError(
            "The squares of " + THE_X + " overflow. Divide it by a large number first."
        )


def _sparse_moments(X: Any, diagonal: bool) -> Moments:
    n, p = X.shape
    if diagonal:
        return Moments(n, *column_scatter(canonical(X)))
    # Dense products on short chunks are faster unless the table is very sparse.
    if X.nnz > n * p / 25:
        X = X.tocsr()
        parts = (Moments.of(X[rows].toarray()) for rows in row_chunks(n, p, min_rows=1024))
        return sum(parts, next(parts))
    body, shift = _shift_full_columns(X)
    offset = np.ones(n) @ body / n
    return Moments(n, shift + offset, (body.T @ body).toarray() - n * np.outer(offset, offset))


def _shift_full_columns(X: Any, factors: np.ndarray | None = None) -> tuple[Any, np.ndarray]:
    """`X` in float64 with its columns that have no zero centred, and the shift that it took.

    A zero keeps any other column's mean within √n deviations. The columns are then multiplied by
    the `factors`. Only the values are copied: the result shares the indices of `X`.
    """
    (n, p), X = X.shape, canonical(X)
    kind = csr_array if X.format == "csr" else csc_array
    body = kind((X.data.astype(np.float64), X.indices, X.indptr), shape=X.shape)
    shift, (counts, sums) = np.zeros(p), column_sums(body)
    # The second round removes the rounding of the first, so a constant becomes exactly zero.
    for _ in range(2 * bool(np.any(counts == n))):
        step = sums / n * (counts == n)
        for span, columns in entry_columns(body):
            body.data[span] -= step[columns]
        shift, sums = shift + step, np.ones(n) @ body
    if factors is not None and np.any(factors[counts > 0] != 1):
        for span, columns in entry_columns(body):
            body.data[span] *= factors[columns]
    return body, shift
