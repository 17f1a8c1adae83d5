"""Users' files: from a saved spreadsheet to arrays, and from results back to CSV."""

from lowfold.tables.design import Design, build_design
from lowfold.tables.messages import TableError
from lowfold.tables.reading import Table, read_table
from lowfold.tables.writing import csv_bytes, write_files

__all__ = [
    "Design",
    "Table",
    "TableError",
    "build_design",
    "csv_bytes",
    "read_table",
    "write_files",
]
