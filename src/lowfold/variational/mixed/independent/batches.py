"""Groups of similar size, padded into dense arrays so that a group is summed along an axis."""

from dataclasses import dataclass, replace

import numpy as np

from lowfold.numerics.parallel import CHUNK_ENTRIES
from lowfold.variational.mixed.families import Family, Poisson
from lowfold.variational.mixed.problem import MixedProblem

# Padding this many rows costs less than the calls that another batch would need.
_FREE_PADDING = 2000


@dataclass(frozen=True)
class Batch:
    """Arrays whose last two axes are (row within group, group). Padding has no weight.

    They hold the family's `Form`, with the `constant` summed over each group. A batch `is_pooled`
    if it is Poisson and Z is constant within groups.
    """

    family: Family
    levels: np.ndarray
    linear: np.ndarray
    scale: np.ndarray
    observed: np.ndarray
    weights: np.ndarray
    offset: np.ndarray
    X: np.ndarray
    Z: np.ndarray
    constant: np.ndarray
    is_pooled: bool

    def at(self, parameters: np.ndarray) -> "Batch":
        """The batch at the dispersion whose coordinate is the last parameter, if it has one."""
        if not self.family.has_dispersion:
            return self
        family = self.family.at(parameters[-1])
        linear, scale, constant, _ = family.form(self.observed, None, self.weights)
        return replace(self, family=family, linear=linear, scale=scale, constant=constant.sum(0))


@dataclass(frozen=True)
class BatchRows:
    """A batch at given coefficients, where η = base + z·u.

    Pooled counts depend on u only through their total, which is Poisson with the total rate. So one
    row stands for the group, and the multinomial law of the `shares` joins the `constant`.
    """

    batch: Batch
    linear: np.ndarray
    scale: np.ndarray
    base: np.ndarray
    X: np.ndarray
    Z: np.ndarray
    constant: np.ndarray
    shares: np.ndarray | float

    def fixed_derivatives(
        self, fitted: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Xᵀ(linear − fitted) and Xᵀ diag(weights) X, over the rows as they were before pooling."""
        X = self.batch.X.reshape(-1, self.batch.linear.size)
        residuals = self.batch.linear - fitted * self.shares
        return X @ residuals.ravel(), (X * (weights * self.shares).ravel()) @ X.T


def make_batches(problem: MixedProblem) -> list[Batch]:
    """Cut the groups, largest first, into batches of bounded size and little padding."""
    (term,) = problem.terms
    sizes = np.bincount(term.codes, minlength=term.n_levels)
    # The narrowest type lets NumPy sort by radix.
    order = np.argsort(term.codes.astype(np.min_scalar_type(term.n_levels)), kind="stable")
    starts = np.cumsum(sizes) - sizes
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
        own = batch.linear, batch.scale, base, batch.X, batch.Z, batch.constant
        return BatchRows(batch, *own, 1.0)
    base = np.where(batch.scale > 0, base, base[0])
    peak = base.max(axis=0, keepdims=True)
    base -= peak
    shares = np.exp(base) * batch.scale
    total = shares.sum(axis=0, keepdims=True)
    shares /= total
    counts, log_total = batch.linear.sum(axis=0, keepdims=True), np.log(total)
    constant = batch.constant + np.einsum("ng,ng->g", batch.linear, base) - (counts * log_total)[0]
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
        return np.ascontiguousarray(np.moveaxis(matrix.take(rows, axis=0), -1, 0))

    family, X, Z = problem.family, columns(problem.X), columns(problem.terms[0].Z)
    is_pooled = isinstance(family, Poisson) and len(rows) > 1 and bool(np.all(Z[:, :1] == Z))
    trials = None if problem.trials is None else problem.trials[rows]
    weights = is_real * (1.0 if problem.weights is None else problem.weights[rows])
    form = family.form(problem.y[rows], trials, weights)
    return Batch(
        family,
        levels,
        form.linear,
        form.scale,
        form.observed,
        weights,
        offset=problem.offset[rows],
        X=X * is_real,
        Z=Z * is_real,
        constant=form.constant.sum(axis=0),
        is_pooled=is_pooled,
    )
