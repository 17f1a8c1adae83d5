"""Draw a sequence of any space's points, in the figure that suits the space."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from lowfold import spaces
from lowfold.plot.distributions import quantile_fan
from lowfold.plot.held_out import coordinate_profiles
from lowfold.plot.matrices import matrix_heatmaps
from lowfold.plot.networks import networks
from lowfold.plot.shapes import shapes
from lowfold.plot.sphere import sphere_path

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MAX_PANELS = 6


def objects(
    space: spaces.Space,
    points: Any,
    values: Any,
    *,
    label: str = "",
    names: Sequence[Any] | None = None,
    observed: Any = None,
) -> Figure:
    """Draw distributions, directions, shapes, networks or matrices against a number or a label.

    Parameters
    ----------
    space : Space
    points : array of shape (n, ...)
        Of matrices or networks along a number, six are drawn. Of a vector, the six entries that
        change most.
    values : array of shape (n,)
    label : str, optional
        The name of the values.
    names : sequence, optional
        Those of a matrix's variables, a network's nodes or a vector's entries, or the one name of
        what a distribution measures.
    observed : array, optional
        Directions to draw faintly behind.
    """
    points, values = np.asarray(points, float), np.asarray(values)
    if isinstance(space, spaces.Wasserstein):
        name = str(names[0]) if names is not None and len(names) == 1 else ""
        return quantile_fan(points, values, space, label=label, name=name)
    if isinstance(space, spaces.Sphere) and points.shape[1] == 3:
        join = values.dtype.kind in "iuf"
        return sphere_path(points, values, label=label, observed=observed, join=join)
    if isinstance(space, spaces.KendallShape):
        return shapes(points, values, label=label)
    if isinstance(space, spaces.Angle):  # a line would jump where it wraps around
        points = np.unwrap(points, period=space.turn)
    if points.ndim < 3:
        rows = points.reshape(len(points), -1)
        names = [f"entry {j + 1}" for j in range(rows.shape[1])] if names is None else names
        chosen = np.sort(np.argsort(-np.ptp(rows, axis=0), kind="stable")[:_MAX_PANELS])
        figure = coordinate_profiles(
            rows[:, chosen], values, [names[j] for j in chosen], label=label
        )
        if isinstance(space, spaces.Angle):
            low = -space.turn / 2 if space.signed else 0
            figure.axes[0].yaxis.set_major_formatter(
                lambda angle, _: f"{(angle - low) % space.turn + low:.6g}"
            )
        return figure
    if values.dtype.kind in "iuf" or isinstance(space, spaces.Grassmann):
        shown = np.unique(np.linspace(0, len(points) - 1, _MAX_PANELS).round().astype(int))
        points, values = points[shown], values[shown]
    if isinstance(space, spaces.GraphLaplacian):
        return networks(points, values, label=label, names=names)
    matrices = points @ points.mT if isinstance(space, spaces.Grassmann) else points
    return matrix_heatmaps(matrices, values, label=label, names=names)
