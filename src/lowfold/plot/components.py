"""Principal components: their variances, their loadings, and the rows and columns together."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from lowfold.plot.canvas import COLOUR, LITERAL, name_ticks, point_style, rows_to_draw, shorten
from lowfold.plot.series import check_length, item_colours, single_panel
from lowfold.validation import check_positive, require_finite

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_CONTRAST = "#b5442e"
_MAX_NUMBERED_COMPONENTS = 12


def scree(
    variances: ArrayLike,
    scrambled: ArrayLike | None = None,
    *,
    n_kept: int | None = None,
    log: bool = False,
    ax: Axes | None = None,
) -> Figure:
    """Plot the components' variances in order, beside those of scrambled data.

    Parameters
    ----------
    variances : array-like of shape (d,)
    scrambled : array-like of shape (d,), optional
        The reference, such as ``PCA("auto").fit(X).scrambled_spectrum_``.
    n_kept : int, optional
        Draws a line after this many components.
    log : bool, default=False
        Whether the variances have a logarithmic axis.
    ax : Axes, optional

    Examples
    --------
    >>> len(scree([5, 2, 0.5], [3, 2.5, 2]).axes[0].lines)
    2
    """
    from matplotlib.ticker import MaxNLocator

    heights = _as_array(variances, "variances", 1)
    check_length("scrambled", scrambled, len(heights), "variances")
    figure, ax = single_panel(ax, (6, 4))
    numbers = np.arange(1, len(heights) + 1)
    style: dict[str, Any] = {"marker": "o", "markersize": 5 if len(heights) <= 40 else 2}
    ax.plot(numbers, heights, color=COLOUR, label="data", zorder=3, **style)
    if scrambled is not None:
        reference = _as_array(scrambled, "scrambled", 1)
        ax.plot(numbers, reference, color=_CONTRAST, label="columns scrambled", **style)
    if n_kept is not None:
        ax.axvline(n_kept + 0.5, color="0.4", linestyle=":", label=f"{n_kept} kept")
    if scrambled is not None or n_kept is not None:
        ax.legend(frameon=False, loc="upper right")
    if log:
        ax.set_yscale("log", nonpositive="mask")
    else:
        ax.set_ylim(bottom=0)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.set(xlabel="component", ylabel="variance")
    ax.spines[["top", "right"]].set_visible(False)
    return figure


def biplot(
    scores: ArrayLike,
    directions: ArrayLike | None,
    names: Any = None,
    *,
    values: Any = None,
    label: str | None = None,
    ratios: ArrayLike | None = None,
    pair: tuple[int, int] = (0, 1),
    max_arrows: int = 12,
    ax: Axes | None = None,
) -> Figure:
    """Plot the rows as points, and the columns as arrows, on two components (Gabriel, 1971).

    The arrows share one stretch that fits them to the points, so only their directions and
    relative lengths have meaning.

    Parameters
    ----------
    scores : array-like of shape (n, d)
        At most 10,000 rows are drawn.
    directions : array-like of shape (d, p) or None
        The axes: a PCA's ``components_ * scale_``. None draws no arrows.
    names : sequence of length p, optional
    values : array-like of shape (n,), optional
        Numbers or labels that colour the points, under a key titled `label`.
    label : str, optional
    ratios : array-like of shape (d,), optional
        Shares of the variance, for the axis labels.
    pair : (int, int), default=(0, 1)
        The components to draw, counting from 0.
    max_arrows : int, default=12
        Only the longest arrows are drawn.
    ax : Axes, optional

    Examples
    --------
    >>> biplot([[1, 0], [0, 2], [-1, -2]], np.eye(2), ["a", "b"]).axes[0].get_xlabel()
    'component 1'
    """
    points = _as_array(scores, "scores", 2)
    axes = points.T[:, :0] if directions is None else _as_array(directions, "directions", 2)
    check_length("directions", axes, points.shape[1], "columns of scores")
    check_length("ratios", ratios, len(axes), "components")
    check_positive("max_arrows", max_arrows, whole=True)
    if len(pair) != 2 or not all(0 <= k < len(axes) for k in pair):
        raise ValueError(
            f"pair is {pair}, but there are {len(axes)} components. Fit at least two, and choose "
            "two of them, counting from 0."
        )
    labels = _column_labels(names, axes.shape[1])
    figure, ax = single_panel(ax, (6.8, 5))
    rows = rows_to_draw(len(points))
    colours = item_colours(ax, len(points), values, label)[rows]
    points, tips = points[rows][:, pair], axes[list(pair)].T
    ax.scatter(points[:, 0], points[:, 1], c=colours, **point_style(len(rows)))

    lengths = np.linalg.norm(tips, axis=1)
    shown = _largest(lengths, max_arrows)
    reach = np.quantile(np.linalg.norm(points, axis=1), 0.95) or 1
    tips = tips[shown] * reach / (lengths.max(initial=0) or 1)
    _draw_arrows(ax, tips, [labels[j] for j in shown], reach)
    for k, axis in zip(pair, (ax.xaxis, ax.yaxis), strict=True):
        share = "" if ratios is None else f" ({np.asarray(ratios)[k]:.1%})"
        axis.set_label_text(f"component {k + 1}{share}")
    _note_omitted(ax, len(shown), len(labels))
    ax.set_aspect("equal", adjustable="datalim")
    ax.spines[["top", "right"]].set_visible(False)
    return figure


def loadings(
    directions: ArrayLike, names: Any = None, *, max_columns: int = 20, ax: Axes | None = None
) -> Figure:
    """Plot a table of loadings in colour, with exact zeros left blank.

    Parameters
    ----------
    directions : array-like of shape (d, p)
        One direction in each row, such as any reducer's ``loadings_``.
    names : sequence of length p, optional
    max_columns : int, default=20
        Only the columns with the largest loadings are drawn, in their own order.
    ax : Axes, optional

    Examples
    --------
    >>> [text.get_text() for text in loadings([[0.6, 0, -0.8]]).axes[0].texts]
    ['0.60', '−0.80']
    """
    table = _as_array(np.atleast_2d(directions), "directions", 2).T
    labels = _column_labels(names, len(table))
    check_positive("max_columns", max_columns, whole=True)
    shown = _largest(np.abs(table).max(axis=1), max_columns)
    table, count = table[shown], table.shape[1]
    size = (3.2 + 0.6 * min(count, _MAX_NUMBERED_COMPONENTS), min(1.6 + 0.28 * len(shown), 40))
    figure, ax = single_panel(ax, size)
    limit = np.abs(table).max() or 1
    image = ax.imshow(
        np.ma.masked_equal(table, 0), cmap="RdBu_r", vmin=-limit, vmax=limit, aspect="auto"
    )
    ax.figure.colorbar(image, ax=ax, label="loading")
    if count <= _MAX_NUMBERED_COMPONENTS:
        for j, k in np.argwhere(table):
            colour = "white" if abs(table[j, k]) > 0.6 * limit else "black"
            text = format(table[j, k], "z.2f" if 0.1 <= limit < 100 else ".2g").replace("-", "−")
            ax.text(k, j, text, ha="center", va="center", color=colour, fontsize=9)
    name_ticks(ax.xaxis, range(1, count + 1))
    ax.set_yticks(range(len(shown)), [labels[j] for j in shown], **LITERAL)
    ax.set_xlabel("component")
    _note_omitted(ax, len(shown), len(labels))
    return figure


def _draw_arrows(ax: Axes, tips: np.ndarray, labels: list[str], reach: float) -> None:
    arrow = {"arrowstyle": "-|>", "color": "0.15", "shrinkA": 0, "shrinkB": 0}
    box = {"facecolor": "white", "alpha": 0.7, "linewidth": 0, "pad": 0.8}
    places = 1.04 * tips
    # Correlated columns point the same way, so each label moves outward until it is clear.
    order = np.argsort(np.abs(tips[:, 1]))
    for rank, j in enumerate(order):
        placed = places[order[:rank]]
        while np.any(np.all(np.abs(placed - places[j]) < reach * np.array([0.6, 0.11]), axis=1)):
            places[j, 1] += np.copysign(0.02 * reach, tips[j, 1])
    for tip, place, text in zip(tips, places, labels, strict=True):
        ax.annotate("", tuple(tip), (0, 0), arrowprops=arrow)
        ax.plot(*np.transpose([tip, place]), color="0.4", linewidth=0.5)
        side = "left" if tip[0] >= 0 else "right"
        ax.text(place[0], place[1], text, ha=side, va="center", fontsize=9, bbox=box, **LITERAL)
    ax.update_datalim(places * [1.4, 1.1])
    ax.autoscale_view()


def _as_array(values: ArrayLike, name: str, ndim: int) -> np.ndarray:
    array = np.asarray(values, dtype=np.float64)
    if array.ndim != ndim or array.size == 0:
        kind = "a vector" if ndim == 1 else "a matrix"
        raise ValueError(f"{name} has shape {array.shape}. Give {kind} of numbers.")
    require_finite(array, name)
    return array


def _column_labels(names: Any, count: int) -> list[str]:
    check_length("names", names, count, "columns")
    return [f"x{j}" for j in range(count)] if names is None else [shorten(name) for name in names]


def _largest(sizes: np.ndarray, count: int) -> np.ndarray:
    """The positions of the `count` largest sizes, in their own order."""
    return np.sort(np.argsort(-sizes, kind="stable")[:count])


def _note_omitted(ax: Axes, n_shown: int, n_columns: int) -> None:
    if n_shown < n_columns:
        ax.set_title(f"The leading {n_shown} of {n_columns:,} columns", loc="left", fontsize=10)
