"""Write results so that a spreadsheet runs none of them and a crash spoils none of them."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

import pandas as pd

FORMULA = re.compile(r"^(?=\s*[-+=@])(?![-+]?[\d.]*$)")


def csv_bytes(frame: pd.DataFrame) -> bytes:
    """Format a frame, without its index, as UTF-8 CSV.

    Text that a spreadsheet would run as a formula, such as ``=1+1``, gets a leading apostrophe.
    """
    safe = frame.rename(columns=_as_text)
    for position, dtype in enumerate(frame.dtypes):
        if dtype.kind == "O":
            safe.isetitem(position, frame.iloc[:, position].map(_as_text))
    return safe.to_csv(index=False, lineterminator="\n").encode()


def write_files(folder: Path, contents: Mapping[str, bytes]) -> None:
    """Write files into a folder, replacing earlier ones only when all the new ones are whole."""
    drafts = {name: folder / f".{name}.{os.getpid()}.tmp" for name in contents}
    try:
        for name, draft in drafts.items():
            draft.write_bytes(contents[name])
        for name, draft in drafts.items():
            draft.replace(folder / name)
    finally:
        for draft in drafts.values():
            draft.unlink(missing_ok=True)


def _as_text(cell: object) -> object:
    return FORMULA.sub("'", cell) if isinstance(cell, str) else cell
