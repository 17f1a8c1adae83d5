"""From a file or a folder to a `Table`, and from results back to CSV."""

from lowfold.tables.io.annotated import Annotated
from lowfold.tables.io.arrays import ArrayFile, is_array_file, read_array
from lowfold.tables.io.folders import Member, members
from lowfold.tables.io.formats import WORKBOOK_SUFFIXES
from lowfold.tables.io.parts import Part, read_folder, read_parts
from lowfold.tables.io.reading import read_table
from lowfold.tables.io.sizes import has_parts, size_in_memory
from lowfold.tables.io.sources import STANDARD_INPUT, format_of
from lowfold.tables.io.transposing import transposed_table
from lowfold.tables.io.writing import csv_bytes, write_files

__all__ = [
    "STANDARD_INPUT",
    "WORKBOOK_SUFFIXES",
    "Annotated",
    "ArrayFile",
    "Member",
    "Part",
    "csv_bytes",
    "format_of",
    "has_parts",
    "is_array_file",
    "members",
    "read_array",
    "read_folder",
    "read_parts",
    "read_table",
    "size_in_memory",
    "transposed_table",
    "write_files",
]
