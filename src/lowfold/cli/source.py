"""A command's FILE, and any second table, read as the options ask."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import Any, Self

from lowfold.cli.arguments import Options
from lowfold.cli.capacity import input_files, require_room, surely_read_whole
from lowfold.cli.saved import Record
from lowfold.cli.unformatted import Respelling, respelling
from lowfold.cli.wording import DECIMAL_MARKS
from lowfold.tables import Table, TableError, read_table
from lowfold.tables.io import WORKBOOK_SUFFIXES, format_of, read_folder, transposed_table
from lowfold.tables.schema import join_samples

AHEAD_BYTES = 2**22


@dataclass(frozen=True)
class Source:
    """Where a command's rows come from.

    Attributes
    ----------
    options : Options
    cleanup : ExitStack
        Holds what must last until the results are written, such as a stream's temporary files.
    rows : callable, optional
        Gives FILE's table if it was read ahead, or its sample if it is streamed.
    model, record : optional
        What was saved, if FILE is read for ``lowfold apply``.
    """

    options: Options
    cleanup: ExitStack
    rows: Callable[[], Table] | None = None
    model: Any = None
    record: Record | None = None

    @property
    def settings(self) -> dict[str, Any]:
        """The arguments that every reader takes, whether of a file, a folder or a stream."""
        options = self.options
        return {
            "encoding": options.encoding,
            "decimal": DECIMAL_MARKS.get(options.decimal),
            "with_totals": options.with_totals,
        }

    def read_ahead(self) -> Self:
        """Start parsing a long text, which needs little of the GIL, while the libraries load."""
        path = self.options.file
        # The other formats' readers import libraries of their own, and an array may not be a table.
        is_text = path.suffix.lower() in (".csv", ".tsv", ".txt", ".gz")
        if not (is_text and surely_read_whole(self.options) and path.stat().st_size > AHEAD_BYTES):
            return self
        pool = ThreadPoolExecutor(1)
        parsing = pool.submit(self._file)
        pool.shutdown(wait=False)
        import_module("matplotlib.figure")
        return replace(self, rows=parsing.result)

    def table(self) -> Table:
        """FILE's rows, joined to any ``--samples``, and spelt as any saved model needs them."""
        table = (self.rows or self._file)()
        if path := self.options.samples:
            try:
                sheet = self.read(path)
            except TableError as error:
                raise TableError(f"--samples {path}: " + str(error)) from None
            table = join_samples(table, sheet, path)
        return self.respelling(table)(table)

    def read(self, path: Path, *, transpose: bool = False, **choice: Any) -> Table:
        """Read a file or a folder whole. `choice` may name its sheet or its array."""
        files, _ = input_files(self.options, path)
        require_room(path, files, "It must be read whole here, so use fewer rows.")
        if not path.is_dir():
            return read_table(path, **self.settings, transpose=transpose, **choice)
        table = read_folder(files, **self.settings)
        return transposed_table(table, self.options.with_totals) if transpose else table

    def respelling(self, table: Table) -> Respelling:
        """Find what must change in FILE's table for the saved model, if any, to read it."""
        if self.record is None:
            return Respelling()
        is_workbook = format_of(self.options.file) in WORKBOOK_SUFFIXES
        return respelling(table, self.model, self.record, is_workbook)

    def passed_over(self) -> list[str]:
        """Name the files that are no part of a table, in the folders that are read."""
        paths = (vars(self.options).get(name) for name in ("predictor_file", "file", "samples"))
        return [name for path in paths if path for name in input_files(self.options, path)[1]]

    def _file(self) -> Table:
        options = self.options
        return self.read(
            options.file, transpose=options.transpose, sheet=options.sheet, array=options.array
        )
