"""Coordinate descent over a few tuning settings."""

from collections.abc import Callable, Sequence

Point = tuple[int, ...]


def descend(
    error: Callable[[Point], float],
    start: Point,
    limits: Sequence[tuple[int, int]],
    stride: int = 1,
    rtol: float = 1e-6,
) -> Point:
    """Coordinate descent on the integers, last coordinate first, while `error` falls by `rtol`.

    Points are revisited, so a costly `error` should be cached.
    """
    point, previous = start, None
    while point != previous:
        previous = point
        for axis, (low, high) in reversed(list(enumerate(limits))):
            for step in (-stride, stride):
                while low <= point[axis] + step <= high:
                    moved = (*point[:axis], point[axis] + step, *point[axis + 1 :])
                    if not error(moved) < (1 - rtol) * error(point):
                        break
                    point = moved
    return point
