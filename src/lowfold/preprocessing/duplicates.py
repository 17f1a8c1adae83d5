"""Find the rows that are copies of others, as in a bootstrap sample or a file pasted twice."""

import numpy as np
import pandas as pd

from lowfold.numerics.parallel import row_chunks
from lowfold.numerics.sampling import are_copies


def copy_groups(values: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Number the observations from 0, in order of appearance, giving copies of a row one number.

    Rows of a few discrete columns repeat by chance, and are then separate observations.
    """
    points = _row_hashes(values)
    responses = pd.util.hash_array(y + 0.0)
    groups = pd.factorize(points ^ (responses << np.uint64(1)))[0]
    counts = groups.max() + 1, len(pd.unique(points)), len(pd.unique(responses))
    return groups if are_copies(*counts, least=0) else np.arange(len(y))


def _row_hashes(values: np.ndarray) -> np.ndarray:
    multipliers = pd.util.hash_array(np.arange(1, values.shape[1] + 1)) | np.uint64(1)

    def of(rows: slice) -> np.ndarray:
        # Zero has two bit patterns, and NaN many.
        cells = np.where(np.isnan(values[rows]), np.inf, values[rows] + 0.0)
        return pd.util.hash_array(cells.ravel()).reshape(cells.shape) @ multipliers

    return np.concatenate([of(rows) for rows in row_chunks(*values.shape)])
