"""Users' files: from a saved spreadsheet to arrays, and from results back to CSV."""

from lowfold.tables.account import Account
from lowfold.tables.arrays import read_array
from lowfold.tables.design import Design, apply_recipe, build_design
from lowfold.tables.messages import TableError
from lowfold.tables.reading import read_table
from lowfold.tables.selection import Selection, apply_selection, select_columns
from lowfold.tables.table import Table
from lowfold.tables.writing import csv_bytes, write_files

__all__ = [
    "Account",
    "Design",
    "Selection",
    "Table",
    "TableError",
    "apply_recipe",
    "apply_selection",
    "build_design",
    "csv_bytes",
    "read_array",
    "read_table",
    "select_columns",
    "write_files",
]
