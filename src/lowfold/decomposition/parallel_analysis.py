"""Parallel analysis: count the components that exceed those of the table with columns permuted."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from array_api_compat import array_namespace
from scipy.sparse import csc_array, issparse

from lowfold.arrays import beside, is_on_device
from lowfold.decomposition.centred import Centred
from lowfold.decomposition.grouped import Grouped
from lowfold.decomposition.partitioned import Summed
from lowfold.decomposition.permuted_correlations import (
    large_cell_limit,
    large_cells,
    permuted_correlations,
)
from lowfold.decomposition.spectrum import Spectrum, leading_values, table_variances
from lowfold.memory import require_room
from lowfold.numerics.iteration import iterate, progress
from lowfold.partitions.limits import MAX_SMALL_ROWS

# A permutation test at 5%: independent columns exceed all of 19 permuted tables one time in 20.
_MAX_DRAWS = 19
_MIN_DRAWS = 3
# Sign flips of a few groups are only nearly exact, and 19 give a level of up to one in eight.
_MAX_GROUP_DRAWS = 49
# Drawing stops early once a variance exceeds the reference by this many times the draws' range,
# plus the variance from this many collisions of the largest cells in a row. The second term is for
# rare indicators, whose first few draws may have no collision, and so no range.
_SAFE_RANGES, _SAFE_COLLISIONS = 10, 4


@dataclass(frozen=True)
class Comparison:
    """A table's leading variances, and for each the largest that any permuted table reached."""

    variances: np.ndarray
    reference: np.ndarray

    @property
    def count(self) -> int:
        """The number of variances before the first that fails to exceed its reference."""
        exceeds = self.variances > self.reference * (1 + 1e-9)
        return int(np.append(exceeds, False).argmin())


def parallel_analysis(spectrum: Spectrum, groups: np.ndarray | None = None) -> Comparison:
    """Parallel analysis by permutation (Buja and Eyuboglu, 1992), of rows or of whole `groups`."""
    for count in spectrum.counts_to_try():
        comparison = _compare(spectrum, spectrum.variances(count), groups)
        if comparison.count < count:
            break
    return comparison


def _compare(spectrum: Spectrum, variances: np.ndarray, groups: np.ndarray | None) -> Comparison:
    X = spectrum.X
    is_long = (
        isinstance(X, np.ndarray) and len(X) > MAX_SMALL_ROWS and spectrum.total.scatter.ndim == 2
    )
    prepare = _simulator if is_long or isinstance(X, Summed) else _permuter
    if groups is None:
        draw, largest_cell = prepare(spectrum, len(variances))
    else:
        draw, largest_cell = _sign_flipper(spectrum, len(variances), groups)
    margin = _SAFE_COLLISIONS * largest_cell**2 / (spectrum.total.weight - 1)

    def step(draws: list[np.ndarray]) -> tuple[list[np.ndarray], float]:
        draws = [*draws, draw()]
        reference = np.max(draws, axis=0)
        count = Comparison(variances, reference).count
        is_safe = variances - reference > _SAFE_RANGES * np.ptp(draws, axis=0) + margin
        # Further draws can only lower the count. If every variance still leads, the caller
        # is about to look at more.
        is_undecided = count < len(variances) and not is_safe[:count].all()
        return draws, float(is_undecided or len(draws) < _MIN_DRAWS)

    start: list[np.ndarray] = []
    with progress("Scrambling"):
        most = _MAX_DRAWS if groups is None else _MAX_GROUP_DRAWS
        run = iterate(step, start, tol=0, max_iter=most)
    return Comparison(variances, np.max(run.state, axis=0))


def _permuter(spectrum: Spectrum, count: int) -> tuple[Callable[[], np.ndarray], float]:
    """A function that draws a permuted table's leading variances, and the largest cell's size."""
    table, rng = spectrum.table, spectrum.rng
    body = table.body
    if not is_on_device(body):
        # Columns are contiguous in the copy, which is then shuffled in place.
        body = csc_array(body, copy=True) if issparse(body) else np.array(body, order="F")

    def draw() -> np.ndarray:
        nonlocal body
        body = _permute_columns(body, rng)
        return table_variances(Centred(body, table.offset), count, rng)

    return draw, table.largest_cell()


def _sign_flipper(
    spectrum: Spectrum, count: int, groups: np.ndarray
) -> tuple[Callable[[], np.ndarray], float]:
    """The same for rows in groups, where a group's column stands for a cell."""
    X, (n, p) = spectrum.X, spectrum.X.shape
    require_room(32 * n * p, f"Sign flips of groups in {n:,} × {p:,} cells", "Give n_components.")
    table = Grouped.of(spectrum.columns.rows(X.toarray() if issparse(X) else X), groups)

    def draw() -> np.ndarray:
        rows = Centred(table.sign_flipped(spectrum.rng), np.zeros(p))
        return table_variances(rows, count, spectrum.rng)

    return draw, spectrum.table.largest_cell() * np.sqrt(table.sizes.max())


def _simulator(spectrum: Spectrum, count: int) -> tuple[Callable[[], np.ndarray], float]:
    """The same for a table that is too long to shuffle quickly, or that is in parts."""
    n, deviations = int(spectrum.total.weight), spectrum.columns.scaled_deviations
    large = large_cells(spectrum.X, spectrum.columns)

    def draw() -> np.ndarray:
        correlations = permuted_correlations(large, n, spectrum.rng)
        return leading_values(correlations * deviations * deviations[:, None], count)

    peaks = [np.abs(cells).max(initial=large_cell_limit(n)) for cells in large]
    return draw, float(np.max(peaks * deviations))


def _permute_columns(body: Any, rng: np.random.Generator) -> Any:
    """Permute each column on its own, in place unless on a device. A sparse `body` is CSC."""
    if is_on_device(body):
        rows = _permute_columns(np.tile(np.arange(body.shape[0]), (body.shape[1], 1)).T, rng)
        return array_namespace(body).take_along_axis(body, beside(rows, body), axis=0)
    if not issparse(body):
        return rng.permuted(body, axis=0, out=body)
    for start, end in pairwise(body.indptr.tolist()):
        body.indices[start:end] = rng.choice(body.shape[0], end - start, replace=False)
    body.has_sorted_indices = False
    return body
