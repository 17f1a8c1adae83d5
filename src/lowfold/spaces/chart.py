"""Linear coordinates near a point: a flat space's embedding, or a curved one's tangents."""

import numpy as np

from lowfold.numerics.parallel import map_rows
from lowfold.spaces.base import Space
from lowfold.spaces.curved import CurvedSpace
from lowfold.spaces.embedded import EmbeddedSpace


def has_coordinates(space: Space) -> bool:
    """Whether the space has an embedding or a `log` map."""
    return isinstance(space, EmbeddedSpace | CurvedSpace)


def require_coordinates(space: Space, purpose: str) -> None:
    """Refuse a space that has neither. `purpose`, such as "A partial test", opens the error."""
    if not has_coordinates(space):
        raise ValueError(
            f"{purpose} needs a space with an embedding or a log map, but {type(space).__name__} "
            "has only distances. Subclass EmbeddedSpace or CurvedSpace, or use a built-in space."
        )


def linearise(
    space: Space, points: np.ndarray, purpose: str, base: np.ndarray | None = None
) -> np.ndarray:
    """A stack of arrays that stand for the validated `points`, and can be averaged.

    In a flat space they are the embedding. In a curved one they are the tangents from the point
    `base`, by default the Fréchet mean, where they average to zero.
    """
    require_coordinates(space, purpose)
    if isinstance(space, EmbeddedSpace):
        return map_rows(space.embed, points)
    assert isinstance(space, CurvedSpace)
    centre = space.lift((space.mean(points) if base is None else base)[None])
    return map_rows(lambda chunk: space.log(centre, space.lift(chunk)), points)


def delinearise(space: Space, arrays: np.ndarray, base: np.ndarray) -> np.ndarray:
    """The points that `linearise` takes to these arrays, or the nearest valid ones."""
    if isinstance(space, EmbeddedSpace):
        return space.restored(arrays, "row").points
    assert isinstance(space, CurvedSpace)
    centre = space.lift(base[None])

    def follow(tangents: np.ndarray) -> np.ndarray:
        bases = np.repeat(centre, len(tangents), axis=0)
        with np.errstate(over="ignore", invalid="ignore"):
            return space.lower(space.exp(bases, tangents), centre[0])

    points = map_rows(follow, arrays)
    if not (finite := np.isfinite(points).reshape(len(points), -1).all(axis=1)).all():
        raise ValueError(
            f"The point for row {finite.argmin()} overflows, being far beyond the data. Check its "
            "values and their units."
        )
    return points


def packed(space: Space, arrays: np.ndarray) -> np.ndarray:
    """A row for each linearised array, of equal length, without entries that repeat or are zero."""
    if space.free_entries == "all":
        return arrays.reshape(len(arrays), -1)
    rows, columns, weights = _free_entries(space, arrays.shape[1])
    return arrays[:, rows, columns] * weights


def unpacked(space: Space, coordinates: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Undo `packed`, for arrays of this `shape`."""
    if space.free_entries == "all":
        return coordinates.reshape(len(coordinates), *shape)
    rows, columns, weights = _free_entries(space, shape[0])
    arrays = np.zeros((len(coordinates), *shape))
    arrays[:, rows, columns] = coordinates / weights
    if space.free_entries != "lower":
        arrays[:, columns, rows] = arrays[:, rows, columns]
    return arrays


def _free_entries(space: Space, size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The lower triangle, and √2 for each entry that stands for its mirror image too."""
    rows, columns = np.tril_indices(size, -1 if space.free_entries == "off-diagonal" else 0)
    is_mirrored = (rows != columns) & (space.free_entries != "lower")
    return rows, columns, np.where(is_mirrored, np.sqrt(2), 1.0)
