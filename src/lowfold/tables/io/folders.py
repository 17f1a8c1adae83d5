"""The files of a folder that make up one table."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from urllib.parse import unquote

from lowfold.messages import listing
from lowfold.tables.io.formats import PARQUET, TEXT_SUFFIXES, TYPED_FORMATS
from lowfold.tables.io.sources import plain_suffix
from lowfold.tables.messages import TableError
from lowfold.tables.names import tidy

# A folder's table is its files of the first of these kinds that it has. Beside those, a file of a
# later kind is more likely to describe them, or to be a copy, than to hold more rows.
KINDS = (
    (*TEXT_SUFFIXES, *PARQUET.suffixes),
    tuple(suffix for suffix in TYPED_FORMATS if suffix != ".json"),
    (".txt",),
    (".zip",),
    (".json",),
)
# Formats that keep superseded and deleted rows in their folders: the file that marks each, and what
# reads the current rows.
VERSIONED = {
    "a Delta Lake": ("_delta_log", "deltalake.DeltaTable(path).to_pandas()"),
    "an Iceberg": ("metadata/*.metadata.json*", "PyIceberg's table.scan().to_pandas()"),
    "a Hudi": (".hoodie", "Spark"),
    "a Paimon": ("snapshot/snapshot-*", "Spark"),
}
HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class Member:
    """A file of a table.

    Attributes
    ----------
    path : Path
    name : str
        Its path within the folder, or nothing for a file that is the whole table.
    keys : dict
        The columns that subfolders such as ``year=2024`` give it.
    """

    path: Path
    name: str = ""
    keys: dict[str, str | None] = field(default_factory=dict)


def members(path: Path, skip: Callable[[Path], bool]) -> tuple[list[Member], list[str]]:
    """List a folder's tables in natural order, and name its other files. A file stands alone.

    Hidden files, those such as ``_SUCCESS``, and the subfolders that `skip` picks are passed over.
    """
    if not path.is_dir():
        return [Member(path)], []
    _refuse_versioned(*_enclosing(path))
    names = []
    for parent, folders, files in os.walk(path, onerror=_raise, followlinks=True):
        here = Path(parent)
        if folders:
            _refuse_versioned(here)
        folders[:] = [
            name
            for name in folders
            if _is_visible(name) and not _leads_back(here / name) and not skip(here / name)
        ]
        names += [(here / name).relative_to(path) for name in files if _is_visible(name)]
    names.sort(key=lambda name: [_natural(part) for part in name.parts])
    kinds = ([name for name in names if plain_suffix(name) in kind] for kind in KINDS)
    tables: list[Path] = next(filter(None, kinds), [])
    others = [name.as_posix() for name in sorted(set(names).difference(tables))]
    if not tables:
        found = f", only {listing(others)}" if others else ""
        raise TableError(f"The folder {path} holds no .csv, .tsv or .parquet file{found}.")
    return [Member(path / name, name.as_posix(), _keys(name)) for name in tables], others


def _enclosing(folder: Path) -> list[Path]:
    """The folders of which this one may be a partition, or the data."""
    folder, found = folder.resolve(), []
    while "=" in folder.name or folder.name == "data":
        found.append(folder := folder.parent)
    return found


def _refuse_versioned(*folders: Path) -> None:
    for folder, (name, (mark, reader)) in product(folders, VERSIONED.items()):
        if any(folder.glob(mark)):
            raise TableError(
                f"{folder} is {name} table, whose files also hold rows that were replaced or "
                f"deleted. Read its current rows with {reader}, and save them as Parquet."
            )


def _raise(error: OSError) -> None:
    raise error


def _is_visible(name: str) -> bool:
    return not name.startswith(".") and (not name.startswith("_") or "=" in name)


def _leads_back(folder: Path) -> bool:
    return folder.is_symlink() and any(map(folder.samefile, folder.absolute().parents))


def _natural(name: str) -> tuple[list[int | str], str]:
    """A key by which part-2 comes before part-10."""
    pieces = re.split("([0-9]+)", name.casefold())
    return [int(piece) if place % 2 else piece for place, piece in enumerate(pieces)], name


def _keys(name: Path) -> dict[str, str | None]:
    pairs = (part.split("=", 1) for part in name.parent.parts if "=" in part[1:])
    return {
        tidy(unquote(key)): None if value == HIVE_NULL else unquote(value) for key, value in pairs
    }
