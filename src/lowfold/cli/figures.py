"""A report's figures, and their files beside it."""

import hashlib
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lowfold.plot import png_bytes, vector_figure
from lowfold.report import Drawing

PATTERN = "figure-*.svg"


@dataclass(frozen=True)
class Chart:
    """A Matplotlib figure for the report, which is also saved as ``figure-NAME.svg``.

    The `name` must not come from the user's text. With a `file`, a PNG is written too.
    """

    figure: Any
    caption: str
    file: str | None = None
    name: str | None = None


def render(chart: Chart, files: dict[str, Any]) -> Drawing:
    """Draw a chart for the page, and add its files to `files`."""
    number = 1 + sum(Path(name).match(PATTERN) for name in files)
    name = PATTERN.replace(
        "*", chart.name or (Path(chart.file).stem if chart.file else str(number))
    )
    assert name not in files, f"Two charts are named {name}."
    with _any_letters():
        svg, size, parts = vector_figure(chart.figure)
    files[name] = svg + _signature(name, svg)
    if chart.file:
        files[chart.file] = render_png(chart.figure)
    return Drawing(svg, size, parts, chart.caption, name)


def render_png(figure: Any) -> bytes:
    """Draw a figure as a PNG file's contents."""
    with _any_letters():
        return png_bytes(figure)


def remove_stale(folder: Path, current: dict[str, Any]) -> None:
    """Delete the figures of earlier runs, but none that the user has made, renamed or edited."""
    for path in folder.glob(PATTERN):
        with suppress(OSError):  # the results are in place, and a locked figure does not undo them
            if path.name not in current and path.is_file():
                content, length = path.read_bytes(), len(_signature("", b""))
                if content[-length:] == _signature(path.name, content[:-length]):
                    path.unlink()


def _signature(name: str, svg: bytes) -> bytes:
    digest = hashlib.sha256(name.encode(errors="replace") + svg).hexdigest()
    return f"<!-- lowfold {digest} -->\n".encode()


@contextmanager
def _any_letters() -> Iterator[None]:
    with warnings.catch_warnings():
        # A browser finds the letters that Matplotlib's font lacks, and a PNG shows them as boxes.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield
