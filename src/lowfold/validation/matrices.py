"""SciPy's sparse matrices and AnnData objects, as one kind of table. AnnData is never imported."""

from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from lowfold.arrays import is_lazy
from lowfold.messages import listing

# A sparse matrix of up to this many cells is worked on as its dense copy, of at most 32 MB.
MAX_DENSE_CELLS = 2**22


@dataclass(frozen=True, eq=False)
class MatrixTable:
    """A sparse or dense `matrix`, the `names` of its columns, and its rows' annotations, `obs`.

    The table's columns are the matrix's, followed by the `covariates`, which name columns of `obs`.
    One that `streams` is read by `Partitions`, a few dense rows at a time. `straight` has the
    positions of columns in which a model must be linear.
    """

    matrix: Any
    names: list[Any] | None = None
    obs: pd.DataFrame | None = None
    covariates: tuple[Any, ...] = ()
    streams: bool = False
    straight: tuple[int, ...] = ()

    @classmethod
    def of(cls, X: Any) -> "MatrixTable":
        """The table of anything that `is_matrix_table`, which is not copied."""
        if isinstance(X, MatrixTable):
            return X
        table = cls(X) if issparse(X) else cls(_matrix_of(X), list(X.var_names), X.obs)
        if table.matrix.ndim != 2 or table.matrix.dtype.kind == "c" or 0 in table.shape:
            raise ValueError(
                f"X holds {table.matrix.dtype} in the shape {table.matrix.shape}. Give real "
                "numbers, in at least one row and one column."
            )
        return table

    def __len__(self) -> int:
        return self.matrix.shape[0]

    def __getitem__(self, rows: Any) -> "MatrixTable":
        obs = None if self.obs is None else self.obs.iloc[rows]
        return replace(self, matrix=self.in_rows().matrix[rows], obs=obs)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.matrix.shape[1] + len(self.covariates)

    @property
    def dtype(self) -> np.dtype:
        return self.matrix.dtype

    @property
    def columns(self) -> list[Any] | None:
        return None if self.names is None else [*self.names, *self.covariates]

    @property
    def is_large(self) -> bool:
        """Whether the matrix is sparse, and too large to be made dense."""
        return issparse(self.matrix) and len(self) * self.matrix.shape[1] > MAX_DENSE_CELLS

    def in_rows(self) -> "MatrixTable":
        """The table in a format whose rows are quick to take."""
        return replace(self, matrix=self.matrix.tocsr()) if issparse(self.matrix) else self

    def with_covariates(self, wanted: Any) -> "MatrixTable":
        """The table with any columns of `obs` that `wanted`, such as a model's `adjust`, names."""
        if self.obs is None or wanted is None:
            return self
        given, own = np.atleast_1d(np.array(wanted, object)), set(self.columns or ())
        names = [name for name in given if isinstance(name, str) and name not in own]
        for name in names:
            from_obs(self, name)
        return replace(self, covariates=(*self.covariates, *dict.fromkeys(names)))

    def select(self, wanted: list[Any] | None) -> "MatrixTable":
        """The `wanted` columns, if both they and the table's have names. `obs` has the last."""
        if wanted is None or self.names is None or wanted == self.columns:
            return self
        require_unique_names(self.names)
        places = pd.Index(self.names).get_indexer(wanted)
        others = [name for name, place in zip(wanted, places, strict=True) if place < 0]
        obs = self.obs if others == wanted[len(wanted) - len(others) :] else None
        if absent := [name for name in others if obs is None or name not in obs]:
            raise ValueError(
                f"Columns seen at fit time, yet now missing: {listing(map(repr, absent))}. Fit to "
                "the var_names that both tables have."
            )
        places, matrix = places[places >= 0], self.matrix
        if not np.array_equal(places, np.arange(matrix.shape[1])):
            matrix = self.in_rows().matrix[:, places]
        return MatrixTable(matrix, wanted[: len(places)], self.obs, tuple(others))

    def dense(self) -> Any:
        """An array, or a frame if the columns have names."""
        values = self.matrix.toarray(order="C") if issparse(self.matrix) else self.matrix
        if self.names is None:
            return values
        require_unique_names(self.names)
        frame = pd.DataFrame(values, columns=self.names, copy=False)
        if self.obs is None or not self.covariates:
            return frame
        return pd.concat([frame, self.obs[list(self.covariates)].reset_index(drop=True)], axis=1)


def is_anndata(X: Any) -> bool:
    """Whether this is an AnnData object, or one of a subclass."""
    classes = type(X).__mro__
    return any(c.__name__ == "AnnData" and c.__module__.startswith("anndata") for c in classes)


def is_matrix_table(X: Any) -> bool:
    """Whether this is a sparse matrix, an AnnData object or a `MatrixTable`."""
    return issparse(X) or isinstance(X, MatrixTable) or is_anndata(X)


def is_large_sparse(X: Any) -> bool:
    """Whether this is, or holds, a sparse matrix that is too large to be made dense."""
    return is_matrix_table(X) and MatrixTable.of(X).is_large


def require_unique_names(names: list[Any]) -> None:
    """Refuse `var_names` that repeat, since they could not be matched."""
    if (index := pd.Index(names)).has_duplicates:
        raise ValueError(
            f"X has several columns named {index[index.duplicated()][0]!r}. Call "
            "var_names_make_unique() first."
        )


def from_obs(X: Any, value: Any) -> Any:
    """For an AnnData `X`, the column of `obs` that a `value` names, or a frame of several.

    Any other value, such as a label for each row, comes back as it is.
    """
    names = list(value) if isinstance(value, list | tuple) else [value]
    if not (names and all(isinstance(name, str) for name in names)):
        return value
    obs = X.obs if is_anndata(X) or isinstance(X, MatrixTable) else None
    if obs is None or (len(names) == len(obs) and not set(names) <= set(obs)):
        return value
    for name in names:
        if name not in obs:
            close = get_close_matches(name, list(map(str, obs)), n=1)
            held = f"It has {listing(map(repr, obs), 12) or 'none'}."
            raise ValueError(
                f"obs has no column {name!r}. " + (f"Did you mean {close[0]!r}?" if close else held)
            )
    return obs[value if isinstance(value, str) else names]


def _matrix_of(adata: Any) -> Any:
    if adata.isbacked:
        raise ValueError(
            "This AnnData object is backed, so its X is still in the file. Pass adata.to_memory(), "
            "which keeps a sparse X sparse, or adata[rows].to_memory() for some of the rows."
        )
    if (matrix := adata.X) is None:
        layers = listing(repr(name) for name in adata.layers if name is not None)
        raise ValueError(
            "This AnnData object has no X. Assign one to adata.X"
            + (f", such as one of its layers: {layers}." if layers else ".")
        )
    if is_lazy(matrix):
        raise ValueError("This AnnData object holds a Dask array. Pass adata.to_memory().")
    if not issparse(matrix):
        return np.asarray(matrix)
    # A view's matrix is of a subclass that copies its AnnData object when it is changed.
    plain = next(c for c in type(matrix).__mro__ if c.__module__.startswith("scipy."))
    return plain(matrix)
