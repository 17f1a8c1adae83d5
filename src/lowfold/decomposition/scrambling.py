"""Count the components that stand above those of the same table with its columns scrambled."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.sparse import csc_array, issparse

from lowfold.decomposition.centred import Centred
from lowfold.decomposition.spectrum import Spectrum, table_variances
from lowfold.numerics.iteration import iterate, progress

# Independent columns beat all of 19 scrambles one time in 20.
_MAX_SCRAMBLES = 19
_MIN_SCRAMBLES = 3
# A lead of this many times the scrambles' range is not going to be lost to a later one.
_SAFE_LEAD = 10


@dataclass(frozen=True)
class Comparison:
    """A table's leading variances, and for each the largest that any scramble reached."""

    variances: np.ndarray
    reference: np.ndarray

    @property
    def count(self) -> int:
        """The number of variances before the first that fails to exceed its reference."""
        exceeds = self.variances > self.reference * (1 + 1e-9)
        return int(np.append(exceeds, False).argmin())


def compare_with_scrambled(spectrum: Spectrum) -> Comparison:
    """Parallel analysis by permutation (Buja and Eyuboglu, 1992)."""
    for count in spectrum.counts_to_try():
        comparison = _compare(spectrum, spectrum.variances(count))
        if comparison.count < count:
            break
    return comparison


def _compare(spectrum: Spectrum, variances: np.ndarray) -> Comparison:
    table, rng = spectrum.table, spectrum.rng
    # Columns are contiguous in the copy, which is then shuffled in place.
    body = csc_array(table.body) if issparse(table.body) else np.array(table.body, order="F")

    def step(draws: list[np.ndarray]) -> tuple[list[np.ndarray], float]:
        _scramble(body, rng)
        draws = [*draws, table_variances(Centred(body, table.offset), len(variances), rng)]
        reference = np.max(draws, axis=0)
        count = Comparison(variances, reference).count
        is_safe = variances - reference > _SAFE_LEAD * np.ptp(draws, axis=0)
        # Further scrambles can only lower the count. If every variance still leads, the caller
        # is about to look at more.
        is_open = count < len(variances) and not is_safe[:count].all()
        return draws, float(is_open or len(draws) < _MIN_SCRAMBLES)

    start: list[np.ndarray] = []
    with progress("Scrambling"):
        run = iterate(step, start, tol=0, max_iter=_MAX_SCRAMBLES)
    return Comparison(variances, np.max(run.state, axis=0))


def _scramble(body: Any, rng: np.random.Generator) -> None:
    """Permute each column on its own, in place. A sparse `body` is in CSC form."""
    if not issparse(body):
        rng.permuted(body, axis=0, out=body)
        return
    for start, end in pairwise(body.indptr.tolist()):
        body.indices[start:end] = rng.choice(body.shape[0], end - start, replace=False)
    body.has_sorted_indices = False
