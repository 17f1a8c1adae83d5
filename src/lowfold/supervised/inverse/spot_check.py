"""Whether a tall table can be fitted from its moments, without a search through all its rows."""

import numpy as np

from lowfold.numerics.sampling import Shuffle, generator
from lowfold.supervised.inverse.targets import Targets
from lowfold.supervised.noise import without_wild_cells

# Past this, looking at every row for wild cells and copies would cost more than a fit from moments.
MAX_INSPECTED_ROWS = 100_000

_SPREAD_RATIO = 1.5


def passes_spot_check(X: np.ndarray, targets: Targets, deviations: np.ndarray) -> bool:
    """Whether 10 √n random rows show no sign of wild cells or of copied rows.

    If every row has a copy, about 50 pairs are drawn. Wild cells are either drawn too, or leave
    the sample's spread far short of the whole columns' `deviations`.
    """
    rng = generator(0)
    rows = np.sort(rng.choice(len(X), int(10 * np.sqrt(len(X))), replace=False))
    sample = X[rows]
    return bool(
        np.all(deviations <= _SPREAD_RATIO * sample.std(axis=0, dtype=np.float64))
        and without_wild_cells(sample) is sample
        and Shuffle.of(sample, targets.take(rows).key(), rng).n_distinct == len(rows)
    )
