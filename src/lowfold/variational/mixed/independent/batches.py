"""Groups of similar size, padded into dense arrays so that a group is summed along an axis."""

from dataclasses import dataclass

import numpy as np

from lowfold.numerics.parallel import CHUNK_ENTRIES
from lowfold.variational.mixed.families import log_constant
from lowfold.variational.mixed.problem import FamilyName, MixedProblem

# Padding this many rows costs less than the calls that another batch would need.
_FREE_PADDING = 2000


@dataclass(frozen=True)
class Batch:
    """Arrays whose last two axes are (row within group, group). Padding is zero throughout.

    `trials` is 1 for a Gaussian or Poisson row, and `constant` is the part of each group's log
    density that is free of η. A batch `is_pooled` if it is Poisson and Z is constant within groups.
    """

    family: FamilyName
    levels: np.ndarray
    y: np.ndarray
    trials: np.ndarray
    offset: np.ndarray
    X: np.ndarray
    Z: np.ndarray
    constant: np.ndarray
    is_pooled: bool


@dataclass(frozen=True)
class BatchRows:
    """A batch at given coefficients, where η = base + z·u.

    Pooled counts depend on u only through their total, which is Poisson with the total rate. So one
    row stands for the group, and the multinomial law of the `shares` joins the `constant`.
    """

    batch: Batch
    y: np.ndarray
    trials: np.ndarray
    base: np.ndarray
    X: np.ndarray
    Z: np.ndarray
    constant: np.ndarray
    shares: np.ndarray | float

    def fixed_derivatives(
        self, fitted: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Xᵀ(y − fitted) and Xᵀ diag(weights) X, over the rows as they were before pooling."""
        X = self.batch.X.reshape(-1, self.batch.y.size)
        residuals = self.batch.y - fitted * self.shares
        return X @ residuals.ravel(), (X * (weights * self.shares).ravel()) @ X.T


def make_batches(problem: MixedProblem) -> list[Batch]:
    """Cut the groups, largest first, into batches of bounded size and little padding."""
    (term,) = problem.terms
    sizes = np.bincount(term.codes, minlength=term.n_levels)
    order, starts = np.argsort(term.codes, kind="stable"), np.cumsum(sizes) - sizes
    width = problem.X.shape[1] + term.Z.shape[1] ** 2
    most_rows = max(2 * CHUNK_ENTRIES // width, 2048)
    batches, waiting = [], np.argsort(-sizes, kind="stable")
    while len(waiting):
        longest = sizes[waiting[0]]
        candidates = sizes[waiting[: max(most_rows // longest, 1)]]
        count = np.count_nonzero(np.cumsum(longest - 1.2 * candidates) <= _FREE_PADDING)
        levels, waiting = waiting[:count], waiting[count:]
        position = np.arange(longest)[:, None]
        rows = order[starts[levels] + np.minimum(position, sizes[levels] - 1)]
        batches.append(_gather(problem, levels, rows, position < sizes[levels]))
    return batches


def rows_at(batch: Batch, coef: np.ndarray) -> BatchRows:
    """The batch with its fixed effects applied, and pooled if it can be."""
    base = batch.offset + np.tensordot(coef, batch.X, 1)
    if not batch.is_pooled:
        return BatchRows(batch, batch.y, batch.trials, base, batch.X, batch.Z, batch.constant, 1.0)
    base = np.where(batch.trials > 0, base, base[0])
    peak = base.max(axis=0, keepdims=True)
    base -= peak
    shares = np.exp(base) * batch.trials
    total = shares.sum(axis=0, keepdims=True)
    shares /= total
    counts, log_total = batch.y.sum(axis=0, keepdims=True), np.log(total)
    constant = batch.constant + np.einsum("ng,ng->g", batch.y, base) - (counts * log_total)[0]
    X = np.einsum("png,ng->pg", batch.X, shares)[:, None]
    one = np.ones_like(counts)
    return BatchRows(batch, counts, one, peak + log_total, X, batch.Z[:, :1], constant, shares)


def by_level(batches: list[Batch], stacks: list[np.ndarray]) -> np.ndarray:
    """Join one stack per batch, with the groups moved to the first axis in their own order."""
    joined = np.moveaxis(np.concatenate(stacks, axis=-1), -1, 0)
    result = np.empty(joined.shape)
    result[np.concatenate([batch.levels for batch in batches])] = joined
    return result


def _gather(
    problem: MixedProblem, levels: np.ndarray, rows: np.ndarray, is_real: np.ndarray
) -> Batch:
    def columns(matrix: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(np.moveaxis(matrix[rows], -1, 0))

    y, X, Z = problem.y[rows] * is_real, columns(problem.X), columns(problem.terms[0].Z)
    is_pooled = problem.family == "poisson" and len(rows) > 1 and bool(np.all(Z[:, :1] == Z))
    trials = None if problem.trials is None else problem.trials[rows] * is_real
    return Batch(
        problem.family,
        levels,
        y,
        trials=is_real.astype(float) if trials is None else trials,
        offset=problem.offset[rows] * is_real,
        X=X * is_real,
        Z=Z * is_real,
        constant=np.sum(log_constant(problem.family, y, trials) * is_real, axis=0),
        is_pooled=is_pooled,
    )
