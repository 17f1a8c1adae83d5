"""Stacks of a space's points, and the weights of their means."""

from collections.abc import Callable
from typing import Any

import numpy as np

from lowfold.arrays import alike, as_floats, is_on_device, namespace, to_host
from lowfold.messages import slot
from lowfold.validation.rows import require_finite


def check_points(points: Any, point_ndim: int, space: str, *, keep_device: bool = False) -> Any:
    """Return a stack of a space's points as finite float64, without copying one that already is.

    A device's array is copied to the host, unless `keep_device`.
    """
    stays = keep_device and is_on_device(points)
    array = _device_doubles(points) if stays else _read_points(to_host(points), space)
    if array.ndim != point_ndim + 1 or 0 in array.shape:
        raise ValueError(
            f"{space} needs a stack of shape (n{', size' * point_ndim}), with one point for each "
            f"observation, but got shape {tuple(array.shape)}. Put the observations on the first "
            "axis."
        )
    require_finite(namespace(array).reshape(array, (array.shape[0], -1)), "The stack of points")
    return array


def _device_doubles(array: Any) -> Any:
    xp = namespace(array)
    return xp.astype(as_floats(array), xp.float64, copy=False)


def _read_points(points: Any, space: str) -> np.ndarray:
    try:
        array = np.asarray(points)
        if array.dtype == object:  # such as a column that holds an array in each cell
            array = np.array(array.tolist())
        if array.dtype.kind in "cmM":
            raise TypeError(f"Complex data not supported, nor times; got {array.dtype}")
        array = array.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        shapes = [np.shape(np.asarray(point, dtype=object)) for point in points]
        odd = next((i for i, shape in enumerate(shapes) if shape != shapes[0]), None)
        cause = error if odd is None else f"point {odd} has shape {shapes[odd]}, not {shapes[0]}"
        raise ValueError(f"{space} needs arrays of numbers, all of one shape: {cause}.") from error
    return array


def refuse_points(excess: Any, complaint: Callable[[int], str]) -> None:
    """Raise an error about the first point for which `excess` is true.

    ``complaint(index)`` goes on from "Point 3" to give the size of the violation and a remedy.
    """
    if (invalid := np.flatnonzero(to_host(excess))).size:
        others = (
            f" {len(invalid) - 1} later points have the same fault." if len(invalid) > 1 else ""
        )
        first = int(invalid[0])
        point = slot("point", f"Point {first}", position=first)
        raise ValueError(point + " " + complaint(first) + others)


def check_mean_weights(weights: Any, n_points: int, like: Any = None) -> Any:
    """Return the signed weights of one or more means as an m × n matrix whose rows sum to 1.

    They are put where the array `like` is: on its device, or on the host.
    """
    if is_on_device(weights):
        array = _device_doubles(weights)
    else:
        array = np.ones(n_points) if weights is None else np.asarray(to_host(weights), np.float64)
    if array.ndim not in (1, 2) or array.shape[-1] != n_points or 0 in array.shape:
        raise ValueError(
            f"weights has shape {tuple(array.shape)}. For {n_points} points give ({n_points},), or "
            f"(m, {n_points}) for m means."
        )
    array = alike(array, like)
    require_finite(array, "weights")
    xp = namespace(array)
    array = xp.reshape(array, (-1, n_points))
    totals = xp.sum(array, axis=1)
    if (empty := to_host(totals <= 1e-12 * xp.sum(xp.abs(array), axis=1))).any():
        raise ValueError(
            f"Row {empty.argmax()} of weights sums to {to_host(totals)[empty][0]:.3g}. Weights may "
            "be negative, but their sum must be positive."
        )
    return array / totals[:, None]
