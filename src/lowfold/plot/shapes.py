"""Landmark shapes, overlaid."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from lowfold.plot.canvas import point_style, rows_to_draw
from lowfold.plot.series import check_stack, item_colours, single_panel
from lowfold.spaces.procrustes import align
from lowfold.validation import refuse_points

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def shapes(
    landmarks: Any,
    values: Any = None,
    *,
    label: str | None = None,
    observed: Any = None,
    outline: Sequence[int] | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Overlay landmark outlines, coloured by their predictor.

    Only shape is shown: each configuration is centred, scaled to unit size and rotated, never
    reflected, to fit the average of `landmarks`, which lies as the first of them does. Shapes in
    three dimensions are seen along each principal axis of that average, in three panels.

    Parameters
    ----------
    landmarks : array of shape (n, k, d) or (k, d)
        Configurations of k landmarks in d = 2 or 3 dimensions.
    values : array of shape (n,), optional
        Each shape's predictor value or label.
    label : str, optional
        The predictor's name.
    observed : array of shape (m, k, d), optional
        Configurations whose landmarks are drawn faintly behind.
    outline : sequence of int, optional
        The landmarks to join, in order. By default all are, and the outline is closed. An empty
        sequence draws landmarks alone.
    ax : Axes, optional
        Where to draw. It takes the broadest view of three-dimensional shapes.

    Examples
    --------
    >>> triangles = [[[0, 0], [2, 0], [1, 1]], [[0, 0], [2, 0], [1, 2]]]
    >>> len(shapes(triangles, [7, 150], label="age").axes[0].lines)
    2
    """
    drawn = _standardised(landmarks)
    _, k, d = drawn.shape
    average = align(drawn, drawn[0], reflect=False).aligned.mean(axis=0)
    if d == 3:
        axes = np.linalg.svd(average)[2].T
        average = average @ (axes * np.linalg.det(axes))
    drawn = align(drawn, average, reflect=False).aligned
    order = [*range(k), 0] if outline is None else list(outline)
    if not set(order) <= set(range(k)):
        raise ValueError(f"outline must list landmarks from 0 to {k - 1}, but got {order}.")
    cloud = np.empty((0, d))
    if observed is not None:
        seen = _standardised(observed)
        if seen.shape[1:] != (k, d):
            raise ValueError(f"observed holds shapes of size {seen.shape[1:]}, not {(k, d)}.")
        cloud = align(seen, average, reflect=False).aligned.reshape(-1, d)[
            rows_to_draw(len(seen) * k)
        ]

    figure, panels = _panels(d, ax)
    colours = item_colours(figure if ax is None else ax, len(drawn), values, label)
    for panel, view in zip(panels, ([0, 1], [0, 2], [1, 2]), strict=False):
        panel.scatter(*cloud[:, view].T, color="0.75", **point_style(8 * len(cloud)))
        for shape, colour in zip(drawn[:, :, view], colours, strict=True):
            panel.plot(*shape[order].T, color=colour, linewidth=1.4)
            panel.scatter(shape[:, 0], shape[:, 1], color=colour, s=16, linewidths=0, zorder=3)
        if d == 3:
            panel.set_title(f"Principal axes {view[0] + 1} and {view[1] + 1}", fontsize=10)
        panel.set_aspect("equal")
        panel.set_axis_off()
    return figure


def _panels(d: int, ax: Axes | None) -> tuple[Figure, list[Axes]]:
    from matplotlib.figure import Figure

    if d == 2 or ax is not None:
        figure, panel = single_panel(ax, (6.4, 4))
        return figure, [panel]
    figure = Figure(figsize=(11, 3.6), layout="constrained")
    return figure, list(figure.subplots(1, 3, sharex=True, sharey=True))


def _standardised(landmarks: Any) -> np.ndarray:
    stack = check_stack(landmarks, "shapes")
    if stack.shape[2] not in (2, 3):
        raise ValueError(
            f"shapes needs 2 or 3 coordinates on the last axis, but got shape {stack.shape}."
        )
    refuse_points(
        ~np.ptp(stack, axis=1).any(axis=1),
        lambda i: "has no shape, since all its landmarks coincide. Drop it.",
    )
    centred = stack - stack.mean(axis=1, keepdims=True)
    return centred / np.linalg.norm(centred, axis=(1, 2), keepdims=True)
