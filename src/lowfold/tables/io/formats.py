"""The formats that are read, by suffix, and what to say of those that are not.

A new format is a function and a row of `TYPED`. Compression, folders and `read_table` follow.
"""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

import pyarrow as pa

from lowfold.tables.io.annotated import read_annotated
from lowfold.tables.io.columnar import Typed, from_arrow
from lowfold.tables.io.json_tables import read_json
from lowfold.tables.io.statistical import read_statistical
from lowfold.tables.messages import TableError

TEXT_SUFFIXES = (".csv", ".tsv", ".tab", ".psv")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
# Spark's timestamps have 96 bits. As nanoseconds, 9999-12-31 would wrap round to 1816.
PARQUET_SETTINGS = {"coerce_int96_timestamp_unit": "us"}


class TypedFormat(NamedTuple):
    """A format whose columns have types of their own.

    Attributes
    ----------
    name : str
    suffixes : tuple of str
    read : callable
        Takes the open file, and the text encoding unless that is UTF-8. It raises `ValueError`,
        or one of Arrow's errors, if the file is damaged.
    mark : tuple of (str, bytes), optional
        What to call such a file when it has another suffix, and a pattern for its first bytes.
    """

    name: str
    suffixes: tuple[str, ...]
    read: Callable[[IO[bytes], str | None], Typed]
    mark: tuple[str, bytes] | None = None


def _parquet(file: IO[bytes], encoding: str | None) -> Typed:
    from pyarrow.parquet import ParquetFile

    return from_arrow(ParquetFile(file, **PARQUET_SETTINGS).read())


def _feather(file: IO[bytes], encoding: str | None) -> Typed:
    from pyarrow.feather import read_table

    # Arrow's stream format goes by the same suffixes.
    is_stream = file.read(4) == b"\xff\xff\xff\xff"
    file.seek(0)
    return from_arrow(pa.ipc.open_stream(file).read_all() if is_stream else read_table(file))


def _orc(file: IO[bytes], encoding: str | None) -> Typed:
    from pyarrow.orc import read_table

    return from_arrow(read_table(file))


def _json(file: IO[bytes], encoding: str | None) -> Typed:
    return from_arrow(read_json(file))


PARQUET = TypedFormat("Parquet", (".parquet", ".pq"), _parquet, ("a Parquet file", rb"PAR1\x15"))
ANNDATA = TypedFormat("AnnData", (".h5ad",), read_annotated)
TYPED = (
    PARQUET,
    ANNDATA,
    TypedFormat(
        "Feather",
        (".feather", ".ftr", ".arrow", ".arrows", ".ipc"),
        _feather,
        ("a Feather file", rb"(ARROW1|FEA1)\0"),
    ),
    TypedFormat("ORC", (".orc",), _orc),
    TypedFormat("JSON", (".json", ".jsonl", ".ndjson"), _json, ("JSON", rb'\s*(\[\s*)?\{\s*"')),
    TypedFormat(
        "Stata", (".dta",), partial(read_statistical, "dta"), ("a Stata file", rb"<stata_dta>")
    ),
    TypedFormat(
        "SPSS", (".sav", ".zsav"), partial(read_statistical, "sav"), ("an SPSS file", rb"\$FL[23]@")
    ),
    TypedFormat("SPSS", (".por",), partial(read_statistical, "por")),
    TypedFormat("SAS", (".sas7bdat",), partial(read_statistical, "sas7bdat")),
    TypedFormat("SAS", (".xpt",), partial(read_statistical, "xport")),
)
TYPED_FORMATS = {suffix: kind for kind in TYPED for suffix in kind.suffixes}
TABLE_SUFFIXES = (*TEXT_SUFFIXES, *WORKBOOK_SUFFIXES, *TYPED_FORMATS)

EXPORT = "lowfold does not read that. Save the table as CSV or Parquet."
UNPACK = "Unpack it first."
# What a file is, a pattern for its first bytes, its suffixes if it has no such mark, and a remedy.
NOT_TEXT: list[tuple[str, bytes | None, tuple[str, ...], str]] = [
    (
        "a Python pickle",
        rb"\x80[\x02-\x05]",
        (".pkl", ".pickle", ".joblib"),
        "Loading one can run code, so lowfold never does. Save the table with to_parquet.",
    ),
    (
        "an R data file (RDS or RData)",
        rb"(RD[AXB][23]\n)?X\n\0\0\0",
        (".rds", ".rdata", ".rda", ".qs", ".fst"),
        "lowfold does not read that. In R, save the table with write.csv.",
    ),
    ("an HDF5 file", rb"\x89HDF", (".h5", ".hdf", ".hdf5", ".loom"), EXPORT),
    ("a MATLAB file", rb"MATLAB \d\.\d MAT", (), EXPORT),
    ("a NetCDF file", rb"CDF[\x01\x02\x05]", (), EXPORT),
    ("a Matrix Market file", rb"%%MatrixMarket", (), EXPORT),
    ("an SQLite database", rb"SQLite format 3\0", (), EXPORT),
    ("a DuckDB database", rb".{8}DUCK.\0", (), EXPORT),
    ("an Access database", rb"\0\x01\0\0Standard ", (), EXPORT),
    ("a dBASE file", None, (".dbf",), EXPORT),
    ("an Avro file", rb"Obj\x01", (), EXPORT),
    ("a JMP table", None, (".jmp",), EXPORT),
    ("a Numbers document", None, (".numbers",), EXPORT),
    ("a Word document", None, (".doc", ".docx"), EXPORT),
    ("a PDF document", rb"%PDF-", (), EXPORT),
    ("HTML or XML", rb"(?i)(\xef\xbb\xbf)?\s*<(\?xml|!doctype|html|table)[\s>]", (), EXPORT),
    ("a lowfold model", None, (".lowfold",), "FILE must be a table."),
    ("a tar archive", rb".{257}ustar(\0|  \0)", (".tgz",), UNPACK),
    ("a 7-Zip or RAR archive", rb"7z\xbc\xaf|Rar!\x1a", (), UNPACK),
    ("compressed by Zstandard", rb"\x28\xb5\x2f\xfd", (), UNPACK),
    ("compressed by gzip", rb"\x1f\x8b", (), "Unpack it, or end its name in one .gz."),
    ("compressed by bzip2", rb"BZh\d1AY&SY", (), "Unpack it, or end its name in .bz2."),
    ("compressed by xz", rb"\xfd7zXZ", (), "Unpack it, or end its name in .xz."),
    ("a workbook or a zip archive", rb"PK\x03\x04", (), "{rename} .xlsx or .zip."),
    ("an Excel workbook", rb"\xd0\xcf\x11\xe0", (), "{rename} .xls."),
    ("a NumPy file", rb"\x93NUMPY", (), "{rename} .npy."),
    *((*kind.mark, (), f"{{rename}} {kind.suffixes[0]}.") for kind in TYPED if kind.mark),
]


def require_text(file: IO[bytes], suffix: str, path: Path) -> None:
    """Name the format of a file that would otherwise fail, or be misread, as delimited text."""
    start = file.read(512)
    file.seek(0)
    for name, mark, suffixes, remedy in NOT_TEXT:
        if suffix in suffixes or (mark and re.match(mark, start, re.DOTALL)):
            if path.is_file():
                raise TableError(f"{path} is {name}. " + remedy.format(rename="End its name in"))
            raise TableError(
                f"The input is {name}. Only delimited text can come through a pipe. "
                + remedy.format(rename="Save it as")
            )
