"""Coordinate descent over a few tuning settings."""

from collections.abc import Callable, Sequence

Point = tuple[int, ...]


def descend(
    error: Callable[[Point], float],
    start: Point,
    limits: Sequence[tuple[int, int]],
    stride: int = 1,
    rtol: float = 1e-6,
    axes: Sequence[int] | None = None,
) -> Point:
    """Coordinate descent on the integers, while `error` falls by `rtol`.

    The `axes` are taken in turn, by default the last first. Points are revisited, so a costly
    `error` should be cached.
    """
    point, previous = start, None
    while point != previous:
        previous = point
        for axis in reversed(range(len(start))) if axes is None else axes:
            low, high = limits[axis]
            for step in (-stride, stride):
                while low <= point[axis] + step <= high:
                    moved = (*point[:axis], point[axis] + step, *point[axis + 1 :])
                    if not error(moved) < (1 - rtol) * error(point):
                        break
                    point = moved
    return point
