"""Write results so that a spreadsheet runs none of them and a crash spoils none of them."""

import os
import shutil
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lowfold.paths import writing_to

BLOCK_ROWS = 2**15

# A spreadsheet that splits on semicolons or tabs misses our quotes, which then lie inside its
# cells. So it also starts a cell after any of those, or after a line break, within one of ours.
_INNER_FORMULA = r'([;\t\r\n][\s\pZ"]*)([-+=@])'


def csv_bytes(frame: pd.DataFrame, *, header: bool = True) -> bytes:
    """Format a frame, without its index, as UTF-8 CSV.

    Numbers keep all their digits. Text that a spreadsheet would run as a formula, such as
    ``=1+1``, gets a leading apostrophe. So does such text after a semicolon, tab or line break.
    """
    names = _text(pa.array(map(str, frame.columns), pa.string())).to_pylist()
    columns = [_to_arrow(column) for _, column in frame.items()]

    def block(start: int) -> pa.Buffer:
        return _lines([column[start : start + BLOCK_ROWS] for column in columns])

    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        blocks = pool.map(block, range(0, len(frame) if columns else 0, BLOCK_ROWS))
        return b"\n".join([*[",".join(names).encode()] * header, *blocks, b""])


def write_files(folder: Path, contents: Mapping[str, bytes | list[Path]]) -> None:
    """Write files into a folder, replacing all the earlier ones or none.

    A file too long to hold in memory is given as a list of the files that hold its pieces.
    """
    drafts = {folder / name: folder / f".{name}.{os.getpid()}.tmp" for name in contents}
    try:
        for (path, draft), content in zip(drafts.items(), contents.values(), strict=True):
            with writing_to(path):
                _write(draft, content)
                if path.is_file():
                    path.replace(path)  # fails on Windows if a spreadsheet has the file open
        _put_in_place(drafts)
    finally:
        for draft in drafts.values():
            draft.unlink(missing_ok=True)


def _put_in_place(drafts: dict[Path, Path]) -> None:
    """Rename each draft to its path. If one fails, or the user interrupts, undo the others."""
    earlier = {path: draft.with_suffix(".old") for path, draft in drafts.items() if path.is_file()}
    with ExitStack() as undo:
        for path, draft in drafts.items():
            with writing_to(path):
                if path in earlier:
                    path.replace(earlier[path])
                    undo.callback(earlier[path].replace, path)
                draft.replace(path)
                undo.callback(path.unlink)
        undo.pop_all()
    for aside in earlier.values():
        aside.unlink()


def _write(path: Path, content: bytes | list[Path]) -> None:
    if isinstance(content, bytes):
        path.write_bytes(content)
        return
    with path.open("wb") as whole:
        for piece in content:
            with piece.open("rb") as file:
                shutil.copyfileobj(file, whole)


def _to_arrow(column: pd.Series) -> pa.Array:
    if column.dtype.kind in "iuf":
        values = pa.array(column, from_pandas=True)
    else:
        values = pa.array(column.astype("string"), from_pandas=True).cast(pa.string())
    return values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values


def _lines(columns: list[pa.Array]) -> pa.Buffer:
    """Join cells into lines. Arrow's own CSV writer would quote all text and write 2.0 as 2."""
    cells = [_text(part) if part.type == pa.string() else _number(part) for part in columns]
    # A row of one empty cell is quoted, or it would be an empty line.
    empty = '""' if len(cells) == 1 else ""
    rows = pc.binary_join_element_wise(*(part.fill_null(empty) for part in cells), ",")
    joined = pc.binary_join(pa.ListArray.from_arrays([0, len(rows)], rows), "\n")
    return joined[0].as_buffer()


def _number(values: pa.Array) -> pa.Array:
    digits = values.cast(pa.string())
    if pa.types.is_floating(values.type) and pc.any(pc.equal(pc.floor(values), values)).as_py():
        return pc.replace_substring_regex(digits, r"^(-?\d+)$", r"\1.0")
    return digits


def _text(cells: pa.Array) -> pa.Array:
    formula = pc.and_not(
        pc.match_substring_regex(cells, r"^[\s\pZ]*[-+=@]"),
        pc.match_substring_regex(cells, r"^[-+]?[\d.]*([\d.][eE][-+]?\d+)?$"),
    )
    cells = pc.if_else(formula, pc.binary_join_element_wise("'", cells, ""), cells)
    cells = pc.replace_substring_regex(cells, _INNER_FORMULA, r"\1'\2")
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(cells, '"', '""'), '"', "")
    return pc.if_else(pc.match_substring_regex(cells, '[",;\t\r\n]'), quoted, cells)
