"""Lay out sections of plain text, tables and pictures as one HTML file."""

from base64 import b64encode
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.resources import files
from itertools import groupby
from typing import Any

import pandas as pd

from lowfold.report.markup import Markup, element

MAX_ROWS = 30
MAX_COLUMNS = 12
# Should markup ever slip through, the browser still runs nothing and fetches nothing.
POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


@dataclass(frozen=True)
class Picture:
    """The contents of a PNG file, and what it shows."""

    png: bytes
    caption: str


@dataclass(frozen=True)
class Excerpt:
    """A table, shown without its index and cut to 30 rows and 12 columns.

    Numbers get four significant digits. For any other format, pass text.
    """

    frame: pd.DataFrame
    caption: str


Block = str | Excerpt | Picture


@dataclass(frozen=True)
class Section:
    """Blocks under a heading. A string is a paragraph, or after two spaces an item of a list."""

    heading: str
    blocks: Sequence[Block]


def page(title: str, headline: str, source: str, sections: Sequence[Section]) -> bytes:
    """Make an HTML file that holds no script and needs no other file.

    Parameters
    ----------
    title, headline, source : str
        The heading, the result in one line below it, and a small line above it.
    sections : sequence of Section
        Those without blocks are left out.

    Examples
    --------
    >>> b"<p>a &lt; b</p>" in page("Title", "", "", [Section("Found", ["a < b"])])
    True
    """
    head = element(
        "head",
        element("meta", charset="utf-8"),
        element("meta", http_equiv="Content-Security-Policy", content=POLICY),
        element("meta", name="viewport", content="width=device-width, initial-scale=1"),
        element("title", title),
        element("style", Markup(files("lowfold.report").joinpath("style.css").read_text("utf-8"))),
    )
    header = element(
        "header",
        element("p", source, class_="source"),
        element("h1", title),
        element("p", headline, class_="headline"),
    )
    parts = [
        element("section", element("h2", section.heading), *_blocks(section.blocks))
        for section in sections
        if section.blocks
    ]
    html = element("html", head, element("body", element("main", header, *parts)), lang="en")
    # A file's name may hold bytes that are not text in any encoding.
    return f"<!DOCTYPE html>\n{html}".encode(errors="replace")


def _blocks(blocks: Sequence[Block]) -> Iterator[Markup]:
    for are_items, run in groupby(
        blocks, lambda block: isinstance(block, str) and block[:2] == "  "
    ):
        if are_items:
            yield element("ul", *(element("li", str(item).strip()) for item in run))
        else:
            yield from map(_block, run)


def _block(block: Block) -> Markup:
    if isinstance(block, Excerpt):
        return _table(block)
    if isinstance(block, Picture):
        source = f"data:image/png;base64,{b64encode(block.png).decode()}"
        return _figure(element("img", src=source, alt=block.caption), block.caption)
    return element("p", block)


def _figure(content: Markup, caption: str) -> Markup:
    # What is too wide for a phone scrolls by itself, and leaves the text in place.
    return element("figure", element("div", content, class_="wide"), element("figcaption", caption))


def _table(excerpt: Excerpt) -> Markup:
    shown, caption = excerpt.frame.iloc[:MAX_ROWS, :MAX_COLUMNS], excerpt.caption
    for noun, count, total in zip(
        ("rows", "columns"), shown.shape, excerpt.frame.shape, strict=True
    ):
        if count < total:
            caption += f" The first {count} of {total:,} {noun} are shown."
    kinds = ["number" if dtype.kind in "iuf" else "text" for dtype in shown.dtypes]

    def row(tag: str, cells: Any) -> Markup:
        pairs = zip(cells, kinds, strict=True)
        return element("tr", *(element(tag, _cell(cell), class_=kind) for cell, kind in pairs))

    head = element("thead", row("th", map(str, shown.columns)))
    body = element("tbody", *(row("td", cells) for cells in shown.itertuples(index=False)))
    return _figure(element("table", head, body), caption)


def _cell(value: Any) -> str:
    if pd.isna(value):
        return ""
    if not pd.api.types.is_float(value):
        return str(value)
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e12 else f"{value:.4g}"
