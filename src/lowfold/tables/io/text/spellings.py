"""The text of cells that were read as numbers, for columns that turn out to be labels.

As numbers 1.1 and 1.10 are one plot, and 007 and 7 one patient. Which columns are labels is known
only after the file is read, and keeping every cell's text would slow all other uses.
"""

import io
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import TextIO

import pandas as pd

from lowfold.tables.io.text.delimited import read_as_text
from lowfold.tables.io.text.layout import Layout

Reopen = Callable[[], AbstractContextManager[TextIO]]


@dataclass
class Spellings:
    """A call reads some columns of a text once more, and gives them indexed by line."""

    reopen: Reopen
    layout: Layout
    decimal: str
    names: list[str]
    _read: dict[str, pd.Series] = field(default_factory=dict)

    def __call__(self, names: list[str]) -> dict[str, pd.Series]:
        if new := [name for name in names if name in self.names and name not in self._read]:
            with self.reopen() as file:
                places = [self.names.index(name) for name in new]
                cells = read_as_text(file, self.layout, self.decimal, places)
            self._read |= cells.set_axis(new, axis=1).items()
        return {name: self._read[name] for name in names if name in self._read}


def held_text(file: TextIO) -> Reopen:
    """Keep a file's text in memory, for use after it has been closed."""
    file.seek(0)
    # As bytes, since a StringIO takes four for each character.
    held = file.read().encode()
    return lambda: io.TextIOWrapper(io.BytesIO(held), "utf-8")
