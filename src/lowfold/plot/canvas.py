"""What all figures share: a grid of panels, literal text, and points that stay legible."""

from __future__ import annotations

import io
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis
    from matplotlib.figure import Figure

COLOUR = "#2a6fa8"
MAX_POINTS = 10_000
# Users' names are not markup: "$x_{$" would otherwise stop the drawing.
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}


def panel_grid(count: int, title: str) -> tuple[Figure, list[Axes]]:
    """Make a figure of `count` panels, up to three abreast, that pyplot knows nothing of."""
    from matplotlib.figure import Figure

    rows = -(-count // 3)
    columns = -(-count // rows)
    # Three such panels fit a report's page, and the text of one can be read on a phone.
    size = (max(4 * columns, 4.8), 3.3 * rows + 0.4 * bool(title))
    figure = Figure(figsize=size, layout="constrained")
    figure.suptitle(title, fontweight="bold", **LITERAL)
    panels = [figure.add_subplot(rows, columns, index + 1) for index in range(count)]
    for panel in panels:
        panel.spines[["top", "right"]].set_visible(False)
    return figure, panels


def png_bytes(figure: Figure) -> bytes:
    """Render a figure as a PNG file's contents."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=120, pil_kwargs={"compress_level": 3})
    return buffer.getvalue()


def shorten(name: object, width: int = 24) -> str:
    """Cut the middle out of a long name, since similar names tend to differ at their ends."""
    text = str(name)
    half = (width - 1) // 2
    return text if len(text) <= width else f"{text[:half]}…{text[-half:]}"


def name_ticks(axis: Axis, names: Iterable[object], **style: Any) -> None:
    """Put names at 0, 1, 2, … along an axis, skipping evenly if there are too many to read."""
    labels = ["\n".join(map(shorten, str(name).split("\n")[:3])) for name in names]
    step = -(-len(labels) // 20)
    axis.set_ticks(range(0, len(labels), step), labels[::step], **LITERAL, **style)


def rows_to_draw(n_rows: int) -> NDArray[np.intp]:
    """Choose at most `MAX_POINTS` rows, shuffled so that no class always lies on top."""
    return np.random.default_rng(0).permutation(n_rows)[:MAX_POINTS]


def point_style(n_points: int) -> dict[str, Any]:
    """Return ``scatter`` arguments that make points smaller and fainter as they multiply."""
    crowding = np.sqrt(max(n_points, 200) / 200)
    return {"s": max(26 / crowding, 5), "alpha": max(0.9 / crowding**0.4, 0.4), "linewidths": 0}
