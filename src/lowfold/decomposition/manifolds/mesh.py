"""A polyline, or a sheet of bilinear patches, with coordinates that measure length along it."""

from dataclasses import dataclass
from functools import partial
from itertools import product

import numpy as np

from lowfold.numerics.parallel import map_rows, row_chunks
from lowfold.state import saved

# Each sweep over a patch's two axes cuts the error by the squared cosine of the angle between them.
_SWEEPS = 10


@saved("mesh")
@dataclass(frozen=True)
class Mesh:
    """A grid of `vertices`, of shape (m, p) or (m₁, m₂, p), at the coordinates in `ticks`.

    A `closed` mesh is a polyline whose last vertex repeats its first.
    """

    vertices: np.ndarray
    ticks: list[np.ndarray]
    closed: bool = False

    @classmethod
    def through(cls, vertices: np.ndarray, closed: bool = False) -> "Mesh":
        """The mesh whose ticks are arc lengths, averaged over the parallel lines of a sheet."""
        ticks = []
        for axis in range(vertices.ndim - 1):
            edges = np.linalg.norm(np.diff(np.moveaxis(vertices, axis, 0), axis=0), axis=-1)
            ticks.append(np.append(0, edges.reshape(len(edges), -1).mean(axis=1).cumsum()))
        return cls(vertices, ticks, closed)

    @property
    def extent(self) -> np.ndarray:
        """The largest coordinate on each axis. The smallest is zero."""
        return np.array([ticks[-1] for ticks in self.ticks])

    def at(self, coordinates: np.ndarray) -> np.ndarray:
        """The points at these coordinates, going straight on past an edge, or round a ring."""
        if self.closed:
            coordinates = coordinates % self.extent
        cells, shares = [], []
        for ticks, values in zip(self.ticks, coordinates.T, strict=True):
            cells.append(np.searchsorted(ticks[1:-1], values))
            shares.append(_ratio(values - ticks[cells[-1]], np.diff(ticks)[cells[-1]]))
        return _blend(self._corners(cells), shares)

    def locate(self, points: np.ndarray, *, past_edges: bool = False) -> np.ndarray:
        """The coordinates of each point's nearest place among the cells at its nearest vertex."""
        return map_rows(partial(self._locate, past_edges=past_edges), points)

    def nearest(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The coordinates of each point's nearest place, and that place."""
        coordinates = self.locate(points)
        return coordinates, self.at(coordinates)

    def covering(self, points: np.ndarray) -> "Mesh":
        """The mesh cut back, or continued straight, to end where the outermost points project."""
        located = self.locate(points, past_edges=True)
        kept = []
        for ticks, low, high in zip(self.ticks, located.min(0), located.max(0), strict=True):
            # A sliver of a cell at the edge would have no reliable direction to go on in.
            margin = 1e-6 * (high - low)
            kept.append(np.r_[low, ticks[(low + margin < ticks) & (ticks < high - margin)], high])
        grid = np.stack(np.meshgrid(*kept, indexing="ij"), axis=-1)
        return self.through(self.at(grid.reshape(-1, len(kept))).reshape(*grid.shape[:-1], -1))

    def flipped(self, axis: int) -> "Mesh":
        """The same mesh with one coordinate running the other way."""
        return self.through(np.flip(self.vertices, axis), self.closed)

    def starting_at(self, coordinate: float) -> "Mesh":
        """The same ring with its zero moved to `coordinate`."""
        ticks, ring = self.ticks[0][:-1], self.vertices[:-1]
        first = self.at(np.array([[coordinate]]))
        after, before = ring[ticks > coordinate], ring[ticks < coordinate]
        return self.through(np.vstack([first, after, before, first]), closed=True)

    def _locate(self, points: np.ndarray, past_edges: bool) -> np.ndarray:
        nearest = np.unravel_index(self._nearest_vertices(points), self.vertices.shape[:-1])
        n_cells = np.array(self.vertices.shape[:-1])[:, None] - 1
        best, least = np.empty((len(self.ticks), len(points))), np.full(len(points), np.inf)
        for sides in product((-1, 0), repeat=len(self.ticks)):
            cells = np.array(nearest) + np.array(sides)[:, None]
            cells = cells % n_cells if self.closed else np.clip(cells, 0, n_cells - 1)
            low = np.where(past_edges & (cells == 0), -np.inf, 0)
            high = np.where(past_edges & (cells == n_cells - 1), np.inf, 1)
            shares, errors = _nearest_in_cells(self._corners(list(cells)) - points, low, high)
            found = [
                ticks[cell] + share * np.diff(ticks)[cell]
                for ticks, cell, share in zip(self.ticks, cells, shares, strict=True)
            ]
            best, least = np.where(errors < least, found, best), np.minimum(errors, least)
        return best.T % self.extent if self.closed else best.T

    def _nearest_vertices(self, points: np.ndarray) -> np.ndarray:
        flat = self.vertices.reshape(-1, points.shape[1])
        partner = np.vstack([flat.T, -np.vecdot(flat, flat) / 2])
        lifted = np.column_stack([points, np.ones(len(points))])
        chunks = row_chunks(len(points), len(flat))
        return np.concatenate([(lifted[rows] @ partner).argmax(axis=1) for rows in chunks])

    def _corners(self, cells: list[np.ndarray]) -> np.ndarray:
        """The vertices of some cells, of shape (2, n, p) or (2, 2, n, p)."""
        steps = np.indices((2,) * len(cells))[..., None]
        return self.vertices[tuple(cell + step for cell, step in zip(cells, steps, strict=True))]


def _nearest_in_cells(
    corners: np.ndarray, low: np.ndarray, high: np.ndarray
) -> tuple[list[np.ndarray], np.ndarray]:
    """How far across each cell its point nearest to the origin lies, and its squared distance."""
    if len(low) == 1:
        edge = corners[1] - corners[0]
        shares = [np.clip(_ratio(-_dot(corners[0], edge), _dot(edge, edge)), low[0], high[0])]
    else:
        shares = list(np.full(low.shape, 0.5))
        sections = [_sections(corners), _sections(corners.swapaxes(0, 1))]
        for axis in [0, 1] * _SWEEPS:
            (constant, linear, square), other = sections[axis], shares[1 - axis]
            top, bottom = constant + other * (linear + other * square)
            shares[axis] = np.clip(_ratio(-top, bottom), low[axis], high[axis])
    nearest = _blend(corners, shares)
    return shares, _dot(nearest, nearest)


def _sections(corners: np.ndarray) -> np.ndarray:
    """A patch's line start + s · edge, at share t of its second axis, in terms that ignore p.

    These are the coefficients of 1, t and t² in start · edge and edge · edge, of shape (3, 2, n).
    """
    start, edge = corners[0, 0], corners[1, 0] - corners[0, 0]
    drift, twist = corners[0, 1] - start, corners[1, 1] - corners[0, 1] - edge
    return np.array(
        [
            [_dot(start, edge), _dot(edge, edge)],
            [_dot(start, twist) + _dot(drift, edge), 2 * _dot(edge, twist)],
            [_dot(drift, twist), _dot(twist, twist)],
        ]
    )


def _blend(corners: np.ndarray, shares: list[np.ndarray]) -> np.ndarray:
    for share in shares:
        corners = corners[0] + share[:, None] * (corners[1] - corners[0])
    return corners


def _dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", a, b)  # on short rows, several times as fast as vecdot


def _ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return np.divide(top, bottom, out=np.zeros_like(top), where=bottom > 0)
