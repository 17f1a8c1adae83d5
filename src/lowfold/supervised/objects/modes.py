"""Principal modes of variation of a space's points, in memory that is linear in their number."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from lowfold.numerics.coordinates import PrincipalCoordinates
from lowfold.numerics.linalg import leading_eigenpairs, leading_signs
from lowfold.numerics.parallel import row_chunks, thread_map
from lowfold.preprocessing.outliers import FAR_OUT, RadialScale, clip_rows
from lowfold.spaces import CurvedSpace, EmbeddedSpace, Space

_MAX_MODES = 128
_LANDMARKS = 128
_CENTRE_POINTS = 64
# The axes come from a sample of about this many numbers, 64 MB, within these counts of points.
_SAMPLE_ENTRIES, _SAMPLE_POINTS = 2**23, (128, 2000)
# Modes with less of the first's variance than this are rounding error.
_FAINTEST = 1e-10

# From a stack of points to a row of numbers for each, whose distances are close to the space's.
Chart = Callable[[np.ndarray], np.ndarray]


def principal_modes(
    space: Space, points: np.ndarray, order: np.ndarray, winsorize: bool = True
) -> tuple[np.ndarray, int]:
    """Uncorrelated scores in units of distance, from the widest down. Equal points score equally.

    Samples are taken from the front of the random `order`. Points that do not vary have no modes.
    Also gives the number of outlying points that were winsorized.
    """
    chart = _chart(space, points, order)
    width = max(chart(points[:1]).shape[1], points[:1].size)
    sample = order[: np.clip(_SAMPLE_ENTRIES // width, *_SAMPLE_POINTS)]
    table = _charted(chart, points, sample, width)
    if not np.ptp(table, axis=0).any():
        return np.empty((len(points), 0)), 0
    scale = RadialScale.of(table)

    def clipped(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        outlyingness = scale.outlyingness(rows) if winsorize else np.zeros(len(rows))
        return clip_rows(rows, outlyingness, scale.centre), outlyingness > FAR_OUT

    leading = PrincipalCoordinates.of(clipped(table)[0], standardise=False)
    leading = replace(leading, axes=leading.axes[:, :_MAX_MODES].copy())
    mixing = np.random.default_rng(0).normal(size=table.shape[1])

    def scored(chunk: np.ndarray) -> np.ndarray:
        rows, is_far = clipped(chart(chunk))
        return np.column_stack([is_far, np.vecdot(rows - leading.mean, mixing), leading(rows)])

    signed = _charted(scored, points, np.arange(len(points)), width)
    n_outliers, signed = int(signed[:, 0].sum()), signed[:, 1:]
    if signed.shape[1] == 1:
        return signed[:, 1:], n_outliers
    final = PrincipalCoordinates.of(signed[order, 1:], standardise=False)
    scores = final(signed[:, 1:])[:, final.variances > _FAINTEST * final.variances[0]]
    # Matrix products round equal rows differently, which would hide ties and duplicate rows.
    _, firsts, copies = np.unique(signed[:, 0], return_index=True, return_inverse=True)
    return (scores * leading_signs(scores[order].T))[firsts[copies]], n_outliers


def _charted(chart: Chart, points: np.ndarray, rows: np.ndarray, width: int) -> np.ndarray:
    chunks = row_chunks(len(rows), width, min_rows=16)
    return np.vstack(list(thread_map(lambda chunk: chart(points[rows[chunk]]), chunks)))


def _chart(space: Space, points: np.ndarray, order: np.ndarray) -> Chart:
    """A flat space's embedding, a curved one's tangents at a mean, or else distances alone."""
    if isinstance(space, EmbeddedSpace):
        return space.coordinates
    if isinstance(space, CurvedSpace):
        centre = space.find_means(points[order[:_CENTRE_POINTS]]).points
        base = space.lift(centre)
        # Tangents tear apart neighbours on the far side of a compact space.
        if (
            np.isinf(space.cut_distance)
            or space.metric(centre, points).max() < 0.75 * space.cut_distance
        ):
            return lambda chunk: space.log(base, space.lift(chunk)).reshape(len(chunk), -1)
    return _landmark_chart(space, points[order[:_LANDMARKS]])


def _landmark_chart(space: Space, landmarks: np.ndarray) -> Chart:
    """Landmark MDS: classical scaling, then triangulation (de Silva and Tenenbaum 2004)."""

    def squares(chunk: np.ndarray) -> np.ndarray:
        return np.column_stack([space.metric(one, chunk) for one in landmarks[:, None]]) ** 2

    among = squares(landmarks)
    typical = among.mean(axis=0)
    inner = (typical - among) / 2
    values, vectors = leading_eigenpairs(inner - inner.mean(axis=1, keepdims=True))
    # Negative eigenvalues measure how far the metric is from flat; modes far below are artefacts.
    is_real = values > max(_FAINTEST * values[0], -values[-1] / 10, 0)
    vectors = vectors - vectors.mean(axis=0)  # or rounding would leak into the faint modes
    axes = (vectors[:, is_real] / np.sqrt(values[is_real])).T
    return lambda chunk: np.vecdot((typical - squares(chunk))[:, None] / 2, axes)
