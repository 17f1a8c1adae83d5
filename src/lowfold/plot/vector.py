"""Render a figure once as SVG, and say where a narrow page may cut it into panels."""

from __future__ import annotations

import io
import re
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.transforms import Bbox

# Above this many points in a panel, an image of them is smaller than their outlines.
DENSE_POINTS = 1_500
# A figure of three panels shrinks to a journal's page, where this makes over 300 dots an inch.
DPI = 200
# The widest panel, in inches, whose text can be read on a phone.
MAX_PANEL_WIDTH = 5.3
# Text stays text, so that it can be edited, and the viewer finds a font for any script.
_SETTINGS: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "lowfold",
    "svg.image_inline": True,
    "savefig.bbox": None,
}
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")

Box = tuple[float, float, float, float]


class VectorFigure(NamedTuple):
    """An SVG file's contents, with its `size` and the `parts` that can stand alone.

    All are in points. A part is a left edge, a top edge, a width and a height. The parts are the
    panels in reading order, and then any keys that they share. The figure's title is in none.
    """

    svg: bytes
    size: tuple[float, float]
    parts: list[Box]


def vector_figure(figure: Figure) -> VectorFigure:
    """Render a figure as SVG, with dense clouds of points as images. Its layout is then fixed.

    A figure of one panel cannot be cut, so it is made at most 5.3 inches wide.

    Examples
    --------
    >>> from lowfold.plot import scree
    >>> vector_figure(scree([5, 2, 0.5])).svg.endswith(b"</svg>\\n")
    True
    """
    from matplotlib import rc_context

    shown = [ax for ax in figure.axes if ax.get_visible()]
    bars = [ax for ax in shown if ax.get_label() == "<colorbar>"]
    panels = [ax for ax in shown if ax not in bars]
    if engine := figure.get_layout_engine():
        if len(panels) == 1:
            figure.set_figwidth(min(figure.get_figwidth(), MAX_PANEL_WIDTH))
        # Left to `savefig`, the layout would cost a further drawing for each format.
        engine.execute(figure)
        with rc_context({"figure.autolayout": False, "figure.constrained_layout.use": False}):
            figure.set_layout_engine(None)
    for panel in panels:
        for points in panel.collections:
            if len(points.get_offsets()) > DENSE_POINTS:  # type: ignore[arg-type]
                points.set_rasterized(True)
    scale, top = 72 / figure.dpi, figure.bbox.height
    parts = [
        (box.x0 * scale, (top - box.y1) * scale, box.width * scale, box.height * scale)
        for box in (_parts(figure, panels, bars) if len(panels) > 1 else [figure.bbox])
    ]
    text = io.StringIO()
    with rc_context(_SETTINGS):
        figure.savefig(text, format="svg", dpi=DPI, metadata={"Date": None})
    svg = _NOT_XML.sub("\ufffd", text.getvalue()).encode(errors="replace")
    return VectorFigure(svg, (figure.bbox.width * scale, top * scale), parts)


def _parts(figure: Figure, axes: list[Axes], bars: list[Axes]) -> list[Bbox]:
    """Cut along the gutters that cross the whole figure, so that the parts line up."""
    from matplotlib.transforms import Bbox

    panels = [ax.get_tightbbox() or ax.bbox for ax in axes]
    keys = [legend.get_window_extent() for legend in figure.legends]
    for bar in (ax.get_tightbbox() or ax.bbox for ax in bars):
        beside = Bbox.from_extents(0, bar.y0, bar.x0, bar.y1)
        left = [k for k, box in enumerate(panels) if box.fully_overlaps(beside)]
        if len(_spans([panels[k].intervaly for k in left])) == 1:
            nearest = max(left, key=lambda k: panels[k].x0)
            panels[nearest] = Bbox.union([panels[nearest], bar])
        else:
            keys.append(bar)
    cells = [
        Bbox.from_extents(left, bottom, right, top)
        for bottom, top in _spans([box.intervaly for box in panels])[::-1]
        for left, right in _spans([box.intervalx for box in panels])
    ]
    filled = [cell for cell in cells if any(map(cell.fully_overlaps, panels))]
    return [box.padded(2) for box in filled + keys]


def _spans(intervals: list) -> list[tuple[float, float]]:
    """Merge the intervals that overlap."""
    spans: list[tuple[float, float]] = []
    for low, high in sorted(map(tuple, intervals)):
        if spans and low < spans[-1][1]:
            spans[-1] = (spans[-1][0], max(high, spans[-1][1]))
        else:
            spans.append((low, high))
    return spans
