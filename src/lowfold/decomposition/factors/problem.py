"""Maximum likelihood for a factor model: the units, the closed form and the start."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lowfold.decomposition.factors.em import FactorEM
from lowfold.decomposition.factors.model import FactorModel
from lowfold.memory import require_room
from lowfold.numerics.coordinates import PrincipalCoordinates
from lowfold.numerics.iteration import Run
from lowfold.numerics.linalg import leading_eigenpairs
from lowfold.numerics.parallel import threads

# The least noise variance: of the mean column variance if isotropic, else of the column's own.
_ISOTROPIC_FLOOR = 1e-12
_DIAGONAL_FLOOR = 1e-6
_LEAST_STARTING_NOISE = 1e-3

# Of runs that end within this many nats the first is kept, so that rounding never chooses.
_SAME_MAXIMUM = 0.01


@dataclass(frozen=True)
class FactorFit:
    """A model in the user's units, and how it was reached."""

    model: FactorModel
    deviations: np.ndarray
    is_at_floor: np.ndarray
    log_likelihoods: np.ndarray
    converged: bool


def with_means(X: np.ndarray) -> np.ndarray:
    """A copy of `X` with each missing value replaced by its column's mean."""
    missing = np.isnan(X)
    # Measuring from a value that occurs keeps a constant column exactly constant.
    origin = np.fmax.reduce(X).astype(np.float64)
    mean = origin + np.nansum(X - origin, axis=0) / (len(X) - missing.sum(axis=0))
    return np.where(missing, mean.astype(X.dtype), X)


class FactorProblem:
    """The data, centred and scaled so that their variances are 1, or 1 on average if isotropic."""

    def __init__(self, X: np.ndarray, is_isotropic: bool) -> None:
        self.is_isotropic, self.n_rows = is_isotropic, len(X)
        self.floor = _ISOTROPIC_FLOOR if is_isotropic else _DIAGONAL_FLOOR
        self.counts = len(X) - np.isnan(X).sum(axis=0)
        self.has_missing = bool(self.counts.min() < len(X))
        filled = with_means(X) if self.has_missing else X
        self.spectrum = PrincipalCoordinates.of(filled, standardise=not is_isotropic)
        del filled
        self.spectrum.require_rank(1)
        self.deviations = self.spectrum.deviations * np.sqrt(len(X) / self.counts)
        self.kept = (self.deviations > 0) | is_isotropic
        self.axes, self.variances = self.spectrum.axes[self.kept], self.spectrum.variances
        self.scale = self.deviations[self.kept]
        if is_isotropic:
            self.scale = np.full_like(self.scale, np.sqrt(np.mean(self.scale**2)))
            self.variances = self.variances / self.scale[0] ** 2
        self.row_counts = np.sum(~np.isnan(X), axis=1, where=self.kept)
        self.has_closed_form = is_isotropic and not self.has_missing
        if not self.has_closed_form:
            self.em = FactorEM(self._working_rows(X), is_isotropic, self.floor)

    def sound_count(self, wanted: int) -> int:
        """The most factors, up to `wanted`, that leave something to estimate the noise from.

        With more, some subspace passes through every cell, and the likelihood has no maximum.
        """
        counts = self.counts[self.deviations > 0]
        for d in range(1, min(wanted, len(self.variances) - 1) + 1 if self.has_missing else 0):
            # A column's loadings and mean can fit d + 1 cells, and a row's factors d, less what
            # an affine map of the factors would have fitted already.
            spare = np.maximum(counts - d - 1, 0).sum() - np.minimum(self.row_counts, d).sum()
            if spare + d * (d + 1) <= 0:
                return d - 1
        return min(wanted, len(self.variances) - 1)

    def _working_rows(self, X: np.ndarray) -> np.ndarray:
        rank = len(self.variances)
        if not self.has_missing and 2 * rank < len(X):
            # Complete rows matter only through their mean and covariance, which these few share.
            half = (self.axes * np.sqrt(rank * self.variances)).T
            return np.vstack([half, -half])
        return self.scaled(X)

    def scaled(self, X: np.ndarray) -> np.ndarray:
        """Rows in the units of the problem."""
        columns = X if self.kept.all() else X[:, self.kept]
        rows = np.subtract(columns, self.spectrum.mean[self.kept], order="C")
        rows /= self.scale
        return rows

    def closed_form(self, d: int) -> tuple[FactorModel, float]:
        """The isotropic maximum and its log-likelihood, for the mean-imputed rows."""
        p = len(self.axes)
        # The trace also holds the eigenvalues that were too small to be listed.
        total = np.sum((self.spectrum.deviations[self.kept] / self.scale) ** 2)
        discarded = max(total - self.variances[:d].sum(), 0)
        # All p − d directions count, including those in which too few rows cannot vary.
        noise = max(discarded / max(p - d, 1), self.floor)
        leading = np.maximum(self.variances[:d], noise)
        loadings = self.axes[:, :d] * np.sqrt(leading - noise)
        log_determinant = np.log(leading).sum() + (p - d) * np.log(noise)
        trace = np.sum(self.variances[:d] / leading) + discarded / noise
        log_likelihood = -self.n_rows / 2 * (p * np.log(2 * np.pi) + log_determinant + trace)
        return FactorModel(np.zeros(p), loadings, np.full(p, noise)), log_likelihood

    def solve(self, d: int, tol: float, max_iter: int) -> Run[FactorModel]:
        """The maximum with d factors, to `tol` nats, and the log-likelihood after each step."""
        if self.has_closed_form:
            model, log_likelihood = self.closed_form(d)
            return Run(model, [log_likelihood], converged=True)
        if self.has_missing:  # each column has a few d × d sums, and so has each row of a chunk
            p, remedy = len(self.axes), "Ask for fewer components."
            require_room(40 * (p + 32) * int(d) ** 2, f"{d:,} factors of {p:,} columns", remedy)
        weight = self.n_rows / len(self.em.X)
        tol /= weight
        with threads():
            runs = [self.em.run(start, tol=tol, max_iter=max_iter) for start in self._starts(d)]
        highest = max(run.history[-1] for run in runs)
        run = next(run for run in runs if run.history[-1] >= highest - _SAME_MAXIMUM / weight)
        return Run(run.state, [weight * height for height in run.history], run.converged)

    def _starts(self, d: int) -> Iterator[FactorModel]:
        """Where EM begins. It cannot leave zero loadings, and is slow to leave zero noise."""
        model, leading, p = self.closed_form(d)[0], self.variances[:d], len(self.axes)
        loadings = self.axes[:, :d] * np.sqrt(np.maximum(leading - model.noise[0] / 2, leading / 2))
        yield FactorModel(model.mean, loadings, np.maximum(model.noise, _LEAST_STARTING_NOISE))
        if not self.is_isotropic and len(self.variances) == p:
            # Equal noise misses maxima at which a few columns are nearly exact.
            unique, strengths, axes = self._partial_spectrum
            noise = unique * (1 - d / (2 * p))
            signal = np.maximum(strengths[:d] - 1, strengths[:d] / 10)
            yield FactorModel(model.mean, axes[:, :d] * np.sqrt(np.outer(unique, signal)), noise)

    @cached_property
    def _partial_spectrum(self) -> tuple[np.ndarray, ...]:
        """Each column's variance given the others, and the eigenpairs in units of those."""
        unique = np.maximum(1 / (self.axes**2 @ (1 / self.variances)), _LEAST_STARTING_NOISE)
        root = self.axes * np.sqrt(self.variances / unique[:, None])
        return unique, *leading_eigenpairs(root @ root.T)

    def in_users_units(self, run: Run[FactorModel]) -> FactorFit:
        """Undo the scaling, and put back the constant columns."""
        scaled, kept = run.state, self.kept
        mean, noise = self.spectrum.mean.copy(), np.zeros(len(kept))
        loadings = np.zeros((len(kept), scaled.loadings.shape[1]))
        mean[kept] += scaled.mean * self.scale
        loadings[kept] = scaled.loadings * self.scale[:, None]
        noise[kept] = scaled.noise * self.scale**2
        is_at_floor = ~kept
        is_at_floor[kept] = scaled.noise <= self.floor
        heights = np.array(run.history) - self.counts[kept] @ np.log(self.scale)
        model = FactorModel(mean, loadings, noise)
        return FactorFit(model, self.deviations, is_at_floor, heights, run.converged)
