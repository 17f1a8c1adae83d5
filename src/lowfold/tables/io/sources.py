"""The bytes of a file, of standard input, or of what a compressed file holds."""

import bz2
import gzip
import io
import lzma
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath
from typing import IO, Any
from zipfile import BadZipFile, ZipFile

from lowfold.messages import listing
from lowfold.tables.io.formats import TABLE_SUFFIXES
from lowfold.tables.messages import TableError

STANDARD_INPUT = Path("-")
DECOMPRESSORS: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
}
COMPRESSED_SUFFIXES = (*DECOMPRESSORS, ".zip")


def format_of(path: Path) -> str:
    """Return the suffix that gives the format: that of ``a.csv.gz``, or a zipped CSV, is .csv."""
    if path.suffix.lower() == ".zip":
        with path.open("rb") as file, _refusing_damage(path):
            return PurePath(_table_in(ZipFile(file), path)).suffix.lower()
    return plain_suffix(path)


def plain_suffix(path: Path) -> str:
    """As `format_of`, by the name alone, so without looking into a zip archive."""
    name = PurePath(path.name.lower())
    return (name.with_suffix("") if name.suffix in DECOMPRESSORS else name).suffix


@contextmanager
def opened(path: Path) -> Iterator[IO[bytes]]:
    """Open a table's bytes, which can be read more than once."""
    # A pipe cannot be rewound.
    if path == STANDARD_INPUT:
        yield io.BytesIO(sys.stdin.buffer.read())
        return
    raw = path.open("rb") if path.is_file() else io.BytesIO(path.read_bytes())
    with raw, decompressed(raw, path) as file:
        yield file


@contextmanager
def decompressed(raw: IO[bytes], path: Path) -> Iterator[IO[bytes]]:
    """Give the content of the open file at `path`, which is the file itself unless compressed."""
    suffix = path.suffix.lower()
    if suffix not in COMPRESSED_SUFFIXES:
        yield raw
        return
    with _refusing_damage(path):
        file = DECOMPRESSORS[suffix](raw) if suffix in DECOMPRESSORS else _unzipped(raw, path)
        with file:
            yield file


@contextmanager
def _refusing_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, zlib.error, lzma.LZMAError, BadZipFile) as error:
        if getattr(error, "errno", None):  # the system's error, such as a full disk
            raise
        kind = path.suffix.lower()[1:].replace("gz", "gzip")
        raise TableError(f"{path} is not a whole {kind} file: {error}.") from None


def _unzipped(raw: IO[bytes], path: Path) -> IO[bytes]:
    archive = ZipFile(raw)
    try:
        return archive.open(_table_in(archive, path))
    except RuntimeError as error:  # a password, or a method that Python lacks
        raise TableError(f"{path} cannot be unpacked ({error}). Unpack it first.") from None


def _table_in(archive: ZipFile, path: Path) -> str:
    """Name an archive's one table, passing over a "read me" and the files that macOS adds."""
    names = [name for name in archive.namelist() if name.split("/")[-1][:1] not in ("", ".")]
    tables = [name for name in names if name.lower().endswith(TABLE_SUFFIXES)] or names
    if len(tables) != 1:
        raise TableError(
            f"{path} holds {listing(tables) or 'nothing'}, and not one table. Unpack it, and name "
            "a file or the folder."
        )
    return tables[0]
