"""Users' files: from a saved spreadsheet to arrays, and from results back to CSV.

`io` reads a file as a `Table`, `schema` chooses its columns and rows, and `streaming` passes over
one that is larger than memory. The modules beside them read names, cells and numbers for them all.
"""

from lowfold.tables.io import csv_bytes, read_array, read_table, write_files
from lowfold.tables.messages import TableError
from lowfold.tables.schema import (
    Account,
    Design,
    Selection,
    apply_recipe,
    apply_selection,
    build_design,
    select_columns,
)
from lowfold.tables.table import Table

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
