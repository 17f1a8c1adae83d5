"""Frames and arrays in temporary files, which any process that sees the folder can read back."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np
import pyarrow as pa

from lowfold.paths import writing_to
from lowfold.tables.io.writing import csv_bytes


@dataclass(frozen=True)
class Spilled:
    """A frame or an array in a file. `empty` is like it, but has no rows. A call reads it."""

    path: Path
    n_rows: int
    empty: Any

    def __call__(self) -> Any:
        if isinstance(self.empty, np.ndarray):
            return np.load(self.path).astype(self.empty.dtype, copy=False)
        with pa.OSFile(str(self.path)) as file:
            return pa.ipc.open_file(file).read_pandas(use_threads=False)

    def as_csv(self, is_first: bool, header: list[str]) -> Path:
        """Write a frame as a piece of a CSV file that has these columns."""
        path = self.path.with_suffix(".csv")
        content = csv_bytes(self().reindex(columns=header), header=is_first)
        with writing_to(path):
            path.write_bytes(content)
        return path


@dataclass(frozen=True)
class Spill:
    """A folder for such files. They are not compressed, since each is read several times."""

    folder: Path

    def put(self, value: Any) -> Spilled:
        """Write a frame with its index, or an array of numbers or text."""
        # A task that is repeated after a worker's death must not write where the first one did.
        path = self.folder / uuid4().hex
        with writing_to(path), path.open("wb") as file:
            if isinstance(value, np.ndarray):
                np.save(file, value.astype(str) if value.dtype == object else value)
                return Spilled(path, len(value), value[:0].copy())
            table = pa.Table.from_pandas(value, preserve_index=True, nthreads=1)
            with pa.ipc.new_file(file, table.schema) as writer:
                writer.write_table(table)
        # Unlike a slice, this keeps none of the frame's memory alive.
        return Spilled(path, len(value), value.take([]))
