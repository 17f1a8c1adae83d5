"""Matrices as heat maps on one colour scale."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from lowfold.plot.canvas import LITERAL, name_ticks
from lowfold.plot.series import check_length, check_stack, item_panels

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def matrix_heatmaps(
    matrices: Any,
    values: Any = None,
    *,
    label: str | None = None,
    names: Sequence[Any] | None = None,
    scale_label: str | None = None,
) -> Figure:
    """Draw a heat map of each matrix, all on one colour scale.

    The scale diverges about zero if the entries have both signs.

    Parameters
    ----------
    matrices : array of shape (n, k, k) or (k, k)
    values : array of shape (n,), optional
        Each matrix's predictor value or label, for its title.
    label : str, optional
        The predictor's name.
    names : sequence of length k, optional
        The variables' names.
    scale_label : str, optional
        What the entries measure.

    Examples
    --------
    >>> figure = matrix_heatmaps([[[1, 0], [0, 1]], [[2, -1], [-1, 2]]], [20, 60], label="age")
    >>> figure.axes[1].get_title()
    'age = 60'
    """
    from matplotlib.colors import Normalize

    stack = check_stack(matrices, "matrix_heatmaps", square=True)
    k = stack.shape[1]
    check_length("names", names, k, "variables")
    low, high = stack.min(), stack.max()
    reach = max(-low, high)
    # An entry that is negative by rounding alone must not halve the scale.
    if min(-low, high) > 1e-9 * reach:
        scale, colours = Normalize(-reach, reach), "RdBu_r"
    else:
        scale, colours = Normalize(low, high), "viridis"

    figure, panels = item_panels(len(stack), values, label)
    ticks = range(k) if names is None else names
    is_crowded = k > 20 or max(len(str(tick)) for tick in ticks) > 2
    for panel, matrix in zip(panels, stack, strict=True):
        image = panel.imshow(matrix, norm=scale, cmap=colours, interpolation="nearest")
        name_ticks(panel.xaxis, ticks, rotation=90 if is_crowded else 0)
        name_ticks(panel.yaxis, ticks)
        panel.tick_params(length=0, labelsize=8)
        panel.spines[:].set_visible(False)
        if len(stack) > 6:  # a report has no more, and may show each panel apart
            panel.label_outer()
    bar = figure.colorbar(image, ax=panels, shrink=0.8, aspect=28)
    bar.set_label(scale_label or "", **LITERAL)
    return figure
