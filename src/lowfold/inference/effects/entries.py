"""Which entries of a matrix, or edges of a network, an effect lies in."""

from math import isqrt

import numpy as np
import pandas as pd

from lowfold import spaces
from lowfold.inference.effects.flips import SignFlips
from lowfold.inference.resampling import monte_carlo_pvalue
from lowfold.numerics.linalg import project_out

_MATRIX_SPACES = (
    spaces.Cholesky,
    spaces.Correlation,
    spaces.GraphLaplacian,
    spaces.LogCholesky,
    spaces.LogEuclidean,
    spaces.OffLogCorrelation,
    spaces.PowerEuclidean,
)


def entry_space(space: spaces.Space) -> spaces.Space | None:
    """The flat space whose embedding gives the entries to test, or None for other than matrices.

    Tangents' entries belong to no pair of variables, so a curved space gives its flat counterpart.
    """
    if isinstance(space, spaces.AffineInvariant):
        return spaces.LogEuclidean()
    if isinstance(space, spaces.BuresWasserstein):
        return spaces.PowerEuclidean(0.5)
    return space if isinstance(space, _MATRIX_SPACES) else None


def entry_scale(flat: spaces.Space | None) -> str:
    """What an `entry_space` takes the entries of, or nothing where that is the matrix itself."""
    if isinstance(flat, spaces.LogEuclidean):
        return "matrix logarithm"
    if isinstance(flat, spaces.Cholesky | spaces.LogCholesky):
        return "log-" * isinstance(flat, spaces.LogCholesky) + "Cholesky factor"
    power = getattr(flat, "power", 1)
    return "" if power == 1 else f"matrix to the power {power:g}"


def standard_entries(
    space: spaces.Space, points: np.ndarray, embedded: np.ndarray, given: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The entries on or below the diagonal, over their spread about the `given` basis, and that.

    No entry's units then bear on the test of another.
    """
    size = points.shape[1]
    rows, columns = np.tril_indices(size)
    table = embedded[:, rows * size + columns]
    table = table - table[0]
    scales = np.linalg.norm(project_out(given, table), axis=0)
    # Studentising would magnify the rounding error in an entry that never varies.
    scales[scales <= 1e-13 * _rounding_scales(space, points, embedded)[rows, columns]] = 0
    if isinstance(space, spaces.GraphLaplacian):
        table *= np.where(rows == columns, 1, -1)  # a Laplacian holds its edges' weights negated
    return table / np.where(scales > 0, scales, np.inf), scales


def _rounding_scales(space: spaces.Space, points: np.ndarray, embedded: np.ndarray) -> np.ndarray:
    """For each entry, the size of the numbers that it was computed from, in its own units."""
    size = points.shape[1]
    lengths = np.sqrt(np.einsum("ij,ij->j", embedded, embedded)).reshape(size, size)
    diagonal = lengths.diagonal()
    if isinstance(space, spaces.LogCholesky | spaces.LogEuclidean | spaces.OffLogCorrelation):
        diagonal = diagonal + len(points) ** 0.5  # a logarithm near 0 is no more exact
    if not isinstance(space, spaces.Cholesky | spaces.LogCholesky):
        return np.maximum(lengths, np.outer(diagonal**0.5, diagonal**0.5))
    # A row of a factor has the units of its own variable.
    deviations = np.sqrt(np.einsum("ijj->j", points))[:, None]
    return np.where(np.eye(size, dtype=bool), diagonal, deviations)


def entry_effects(
    residuals: np.ndarray, scales: np.ndarray, predictors: pd.DataFrame, flips: SignFlips
) -> pd.DataFrame:
    """The slopes and statistic of each of the `standard_entries`, with an adjusted p-value.

    Each statistic is compared with the largest over all entries in each resample (Westfall and
    Young, 1993). `residuals` and `predictors` have had the given terms taken out.
    """
    rows, columns = np.tril_indices(isqrt(2 * len(scales)))
    statistics, largest = flips.column_squares(residuals)
    lengths = np.linalg.norm(predictors, axis=0)
    lengths[lengths == 0] = 1
    slopes = np.linalg.pinv(predictors.to_numpy() / lengths, 1e-6) @ residuals
    slopes *= scales / lengths[:, None]
    return pd.DataFrame(
        {
            "row": rows,
            "column": columns,
            **{f"slope[{name}]": slope for name, slope in zip(predictors, slopes, strict=True)},
            "statistic": statistics,
            "adjusted_pvalue": monte_carlo_pvalue(statistics, largest[1:]),
        }
    )
