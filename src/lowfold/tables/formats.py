"""The formats that are read, by suffix, and what to say of those that are not."""

import re
from pathlib import Path
from typing import IO

from lowfold.tables.messages import TableError

TEXT_SUFFIXES = (".csv", ".tsv", ".tab", ".psv")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET_SUFFIXES = (".parquet", ".pq")
FEATHER_SUFFIXES = (".feather", ".ftr", ".arrow", ".arrows", ".ipc")
JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
STATISTICAL_SUFFIXES = (".dta", ".sav", ".zsav", ".por", ".sas7bdat", ".xpt")
# The formats whose columns have types of their own.
TYPED_FORMATS = {
    **dict.fromkeys(PARQUET_SUFFIXES, "Parquet"),
    **dict.fromkeys(FEATHER_SUFFIXES, "Feather"),
    **dict.fromkeys(JSON_SUFFIXES, "JSON"),
    **dict.fromkeys((".sav", ".zsav", ".por"), "SPSS"),
    **dict.fromkeys((".sas7bdat", ".xpt"), "SAS"),
    ".dta": "Stata",
    ".orc": "ORC",
}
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
    ("an HDF5 file", rb"\x89HDF", (".h5", ".hdf", ".hdf5", ".h5ad", ".loom"), EXPORT),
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
    ("a workbook or a zip archive", rb"PK\x03\x04", (), "End its name in .xlsx or .zip."),
    ("an Excel workbook", rb"\xd0\xcf\x11\xe0", (), "End its name in .xls."),
    ("a Parquet file", rb"PAR1\x15", (), "End its name in .parquet."),
    ("a Feather file", rb"(ARROW1|FEA1)\0", (), "End its name in .feather."),
    ("a NumPy file", rb"\x93NUMPY", (), "End its name in .npy."),
    ("a Stata file", rb"<stata_dta>", (), "End its name in .dta."),
    ("an SPSS file", rb"\$FL[23]@", (), "End its name in .sav."),
    ("JSON", rb'\s*(\[\s*)?\{\s*"', (), "End its name in .json."),
]


def require_text(file: IO[bytes], suffix: str, path: Path) -> None:
    """Name the format of a file that would otherwise fail, or be misread, as delimited text."""
    start = file.read(512)
    file.seek(0)
    for name, mark, suffixes, remedy in NOT_TEXT:
        if suffix in suffixes or (mark and re.match(mark, start, re.DOTALL)):
            if not path.is_file():
                remedy = f"Only delimited text can come through a pipe. {remedy}"
                remedy = remedy.replace("End its name in", "Save it as")
            raise TableError(f"{path if path.is_file() else 'The input'} is {name}. {remedy}")
