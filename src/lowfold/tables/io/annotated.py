"""AnnData's .h5ad files: a matrix of measurements, and annotations of its rows."""

import warnings
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from lowfold.memory import require_room
from lowfold.messages import listing
from lowfold.tables.io.columnar import Typed
from lowfold.tables.messages import TableError
from lowfold.tables.names import ANNOTATION, column_names, role_by_name


@dataclass(frozen=True)
class Annotated:
    """A file's `matrix`, which is CSR or dense, the `names` of its columns, and its `obs`.

    The first column of `obs` names the rows, and its index counts them from 1.
    """

    matrix: Any
    names: list[str]
    obs: pd.DataFrame

    @classmethod
    def read(cls, file: Path | IO[bytes]) -> "Annotated":
        """Read X, obs and var_names alone. Layers and embeddings can be several times as large."""
        try:
            import h5py
            from anndata.io import read_elem
        except ImportError:
            raise TableError('.h5ad files need anndata: pip install "lowfold[anndata]"') from None
        name = getattr(file, "name", "The file") if not isinstance(file, Path) else file
        try:
            with h5py.File(file, "r") as store, warnings.catch_warnings(action="ignore"):
                obs, var = (read_elem(store[key]) for key in ("obs", "var"))
                if "X" not in store or not len(obs) * len(var):
                    layers = listing(map(repr, store.get("layers", ())))
                    raise TableError(
                        f"{name} has no values in X. Save it with some"
                        + (f", such as one of its layers: {layers}." if layers else ".")
                    )
                stored = store["X"].values() if isinstance(store["X"], h5py.Group) else [store["X"]]
                size = sum(array.nbytes for array in stored)
                require_room(2 * size, f"The X of {name} and a copy", "Save fewer cells.")
                matrix = read_elem(store["X"])
            obs = obs.reset_index(names=obs.index.name or "row name", allow_duplicates=True)
        except (OSError, KeyError, AttributeError) as error:
            raise TableError(
                f"{name} is not a whole AnnData file, or is older than anndata 0.7: {error}"
            ) from None
        names = column_names([*map(str, obs.columns), *map(str, var.index)])
        obs = obs.set_axis(names[: obs.shape[1]], axis=1).set_axis(pd.RangeIndex(1, len(obs) + 1))
        matrix = matrix if isinstance(matrix, np.ndarray) else matrix.tocsr()
        return cls(matrix, names[obs.shape[1] :], obs.apply(_plain))

    @property
    def header(self) -> list[str]:
        return [*self.obs, *self.names]

    @property
    def roles(self) -> dict[str, str]:
        """Annotations are used only if they are named, since they often give the target away.

        A measurement has no role, even if it is called ID2, as one gene is.
        """
        roles = {name: role_by_name(name) or ANNOTATION for name in self.obs}
        roles |= dict.fromkeys(filter(role_by_name, self.names), "")
        return roles | {self.obs.columns[0]: "identifier"}

    def rows(self, rows: np.ndarray | slice) -> "Annotated":
        return replace(self, matrix=self.matrix[rows], obs=self.obs.iloc[rows])

    def columns(self, places: Any) -> "Annotated":
        """The annotations, and the measurements at these positions."""
        places = np.unique(places).astype(int)
        return replace(self, matrix=self.matrix[:, places], names=[self.names[j] for j in places])

    def frame(self) -> pd.DataFrame:
        values = self.matrix.astype(float)
        values = values if isinstance(values, np.ndarray) else values.toarray()
        return pd.concat([self.obs, pd.DataFrame(values, self.obs.index, self.names)], axis=1)


def read_annotated(file: IO[bytes], encoding: str | None) -> Typed:
    """The whole of a file, made dense."""
    cells = Annotated.read(file)
    places = pd.Index(cells.header).get_indexer(list(cells.roles)).tolist()
    return Typed(cells.frame(), dict(zip(places, cells.roles.values(), strict=True)))


def annotated_cells(path: Path) -> int:
    """Count the cells of a file's matrix without reading them. 0 if the reader will object."""
    try:
        import h5py

        with h5py.File(path, "r") as store:
            matrix = store["X"]
            return int(np.prod(matrix.attrs.get("shape", getattr(matrix, "shape", 0)), dtype=float))
    except (ImportError, OSError, KeyError):
        return 0


def _plain(column: pd.Series) -> pd.Series:
    """Numbers or text, as a `Table` holds."""
    if column.dtype.kind in "iuf" and not isinstance(column.dtype, pd.CategoricalDtype):
        return column if isinstance(column.dtype, np.dtype) else column.astype(float)
    return column.astype("string")
