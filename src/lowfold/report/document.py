"""Lay out sections of plain text, tables and pictures as one HTML file."""

from base64 import b64encode
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.resources import files
from itertools import count, groupby
from typing import Any

import pandas as pd

from lowfold.report.markup import Markup, element
from lowfold.report.numbers import number

MAX_ROWS = 30
MAX_COLUMNS = 12
# How large figures are shown where there is room: a panel among others, and one alone.
PIXELS_PER_POINT, PIXELS_PER_POINT_ALONE = 1.15, 1.5
# Should markup ever slip through, the browser still runs nothing and fetches nothing.
POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


@dataclass(frozen=True)
class Picture:
    """The contents of a PNG file, and what it shows."""

    png: bytes
    caption: str


@dataclass(frozen=True)
class Drawing:
    """The contents of an SVG file, what it shows, and the name of a `file` that holds it too.

    The page lays out the `parts` as many abreast as fit. Each is a left edge, a top edge, a width
    and a height, in points like the `size`.
    """

    svg: bytes
    size: tuple[float, float]
    parts: Sequence[tuple[float, float, float, float]]
    caption: str
    file: str = ""


@dataclass(frozen=True)
class Excerpt:
    """A table, shown without its index and cut to 30 rows and 12 columns.

    Numbers get four significant digits. For any other format, pass text.
    """

    frame: pd.DataFrame
    caption: str


Block = str | Excerpt | Picture | Drawing


@dataclass(frozen=True)
class Section:
    """Blocks under a heading. A string is a paragraph, or after two spaces an item of a list."""

    heading: str
    blocks: Sequence[Any]


def page(
    title: str,
    headline: str,
    source: str,
    sections: Sequence[Section],
    *,
    lead: Sequence[Block] = (),
    appendix: Sequence[Section] = (),
) -> bytes:
    """Make an HTML file that holds no script and needs no other file.

    Parameters
    ----------
    title, headline, source : str
        The heading, the result in one line below it, and a small line above it.
    sections : sequence of Section
        Those without blocks are left out.
    lead : sequence of str, optional
        The finding in sentences, under the headline.
    appendix : sequence of Section, optional
        What comes last, in smaller type.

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
    numbers = count(1)

    def written(sections: Sequence[Section]) -> Iterator[Markup]:
        for part in sections:
            if part.blocks:
                yield element(
                    "section", element("h2", part.heading), *_blocks(part.blocks, numbers)
                )

    header = element(
        "header",
        element("p", source, class_="source"),
        element("h1", title),
        element("p", headline, class_="headline"),
        *_blocks(lead, numbers),
    )
    main = element("main", header, *written(sections), element("footer", *written(appendix)))
    html = element("html", head, element("body", main), lang="en")
    # A file's name may hold bytes that are not text in any encoding.
    return f"<!DOCTYPE html>\n{html}".encode(errors="replace")


def _blocks(blocks: Sequence[Block], numbers: Iterator[int]) -> Iterator[Markup]:
    for are_items, run in groupby(
        blocks, lambda block: isinstance(block, str) and block[:2] == "  "
    ):
        if are_items:
            yield element("ul", *(element("li", str(item).strip()) for item in run))
        else:
            yield from (_block(block, numbers) for block in run)


def _block(block: Block, numbers: Iterator[int]) -> Markup:
    if isinstance(block, Drawing):
        return _drawing(block, next(numbers))
    if isinstance(block, Excerpt):
        return _table(block)
    if isinstance(block, Picture):
        source = f"data:image/png;base64,{b64encode(block.png).decode()}"
        return _figure(element("img", src=source, alt=block.caption), block.caption)
    return element("p", block)


def _drawing(drawing: Drawing, place: int) -> Markup:
    """Embed the SVG once, as an image so that nothing in it can act, and show it in windows."""
    source = f"data:image/svg+xml;base64,{b64encode(drawing.svg).decode()}"
    width, height = (f"{length:.2f}" for length in drawing.size)
    image = element("image", id=f"figure-{place}", href=source, width=width, height=height)
    scale = PIXELS_PER_POINT if len(drawing.parts) > 1 else PIXELS_PER_POINT_ALONE
    windows = [
        element(
            "svg",
            element("use", href=f"#figure-{place}") if index else image,
            viewBox=" ".join(f"{length:.2f}" for length in part),
            width=f"{scale * part[2]:.0f}",
            height=f"{scale * part[3]:.0f}",
        )
        for index, part in enumerate(drawing.parts)
    ]
    caption = [element("b", f"Figure {place}."), drawing.caption]
    if drawing.file:
        caption += [" ", element("span", f"Saved as {drawing.file}.", class_="file")]
    # No more parts stand abreast than in the figure itself. The addition is for the gaps.
    style = f"max-width: {scale * drawing.size[0] + 40:.0f}px"
    panels = element(
        "div", *windows, class_="panels", style=style, role="img", aria_label=drawing.caption
    )
    return element("figure", panels, element("figcaption", *caption))


def _figure(content: Markup, caption: str) -> Markup:
    # What is too wide for a phone scrolls by itself, and leaves the text in place.
    return element("figure", element("div", content, class_="wide"), element("figcaption", caption))


def _table(excerpt: Excerpt) -> Markup:
    shown, caption = excerpt.frame.iloc[:MAX_ROWS, :MAX_COLUMNS], excerpt.caption
    for noun, n_shown, total in zip(
        ("rows", "columns"), shown.shape, excerpt.frame.shape, strict=True
    ):
        if n_shown < total:
            caption += f" The first {n_shown} of {total:,} {noun} are shown."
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
    return number(value, 4) if pd.api.types.is_float(value) else str(value)
