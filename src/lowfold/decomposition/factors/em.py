"""EM for a factor model on the observed cells, with quasi-Newton acceleration.

The parameters form one p × (d + 2) array: each column's loadings, mean and noise variance. Only
the factors count as missing data. Missing cells are integrated out, and never imputed.
"""

from dataclasses import dataclass
from functools import partial, reduce
from operator import add

import numpy as np

from lowfold.decomposition.factors.model import FactorModel, Posterior, outer_rows
from lowfold.numerics.iteration import Run, iterate
from lowfold.numerics.optimise import SecantPairs, lbfgs_direction
from lowfold.numerics.parallel import thread_map

_MEMORY = 20

# The shares of a corrected step that are given up, in turn, before plain EM takes over.
_BACKTRACKS = (0.0, 0.7, 0.9)

# Noise that collapses before the loadings have settled traps the fit at a poor maximum.
_LARGEST_NOISE_CUT = 4


@dataclass(frozen=True)
class Expectations:
    """The E-step at some parameters. Sums run over a column's observed cells, and z̃ = (z, 1)."""

    parameters: np.ndarray
    log_likelihood: float
    latent_moments: np.ndarray  # the mean over all rows of E[z̃ z̃ᵀ]
    grams: np.ndarray  # Σ E[z̃ z̃ᵀ]
    cross: np.ndarray  # Σ E[z̃ ε], for the noise ε
    squares: np.ndarray  # Σ E[ε²]
    uncertainty: np.ndarray  # Σ Var[ε]

    @property
    def counts(self) -> np.ndarray:
        return self.grams[:, -1, -1]

    @property
    def noise(self) -> np.ndarray:
        return self.parameters[:, -1]


@dataclass(frozen=True)
class FactorEM:
    """The likelihood of the rows of `X`, with noise variances of at least `floor`."""

    X: np.ndarray
    is_isotropic: bool
    floor: float

    def run(self, start: FactorModel, *, tol: float, max_iter: int) -> Run[FactorModel]:
        """Iterate until two steps gain at most `tol`. The history holds the log-likelihoods."""
        first = self.expect(np.column_stack([start.loadings, start.mean, start.noise]))
        history = [first.log_likelihood]

        def step(state: tuple[Expectations, SecantPairs]) -> tuple[tuple, float]:
            here, secants = state
            there = self.quasi_newton_step(here, secants) if len(history) > 2 else None
            if there is None:
                there, secants = self.expect(self.maximise(here)), []
            if there.log_likelihood < here.log_likelihood:  # EM can lose only by rounding
                history.append(here.log_likelihood)
                return state, 0.0
            secant = there.parameters - here.parameters, self.gradient(here) - self.gradient(there)
            history.append(there.log_likelihood)
            gain = history[-1] - history[-3] if len(history) > 2 else np.inf
            return (there, [*secants, secant][-_MEMORY:]), gain

        state: tuple[Expectations, SecantPairs] = (first, [])
        run = iterate(step, state, tol=tol, max_iter=max_iter)
        return Run(_model(run.state[0].parameters), history[1:], run.converged)

    def expect(self, parameters: np.ndarray) -> Expectations:
        """The E-step."""
        model = _model(parameters)
        d = model.loadings.shape[1]
        parts = thread_map(
            lambda rows: _sums(model.posterior(self.X[rows])), model.chunks(len(self.X))
        )
        log_likelihood, latent_moments, grams, spreads, cross, squares = reduce(
            lambda total, part: tuple(map(add, total, part)), parts
        )
        grams[:, :d, :d] += spreads
        weighted = np.vecdot(spreads, model.loadings[:, None])
        cross[:, :d] -= weighted
        uncertainty = np.vecdot(weighted, model.loadings)
        latent_moments /= len(self.X)
        squares += uncertainty
        return Expectations(
            parameters, log_likelihood, latent_moments, grams, cross, squares, uncertainty
        )

    def maximise(self, at: Expectations) -> np.ndarray:
        """The M-step: regress each column on the factors, then standardise the factors again.

        The second part is parameter expansion. Without it the scale of the loadings moves at a
        rate that vanishes with the noise.
        """
        change = _solve(at.grams, at.cross)
        noise = self._pool(at.squares - np.vecdot(change, at.cross)) / self._pool(at.counts)
        loadings, mean = (
            at.parameters[:, :-2] + change[:, :-1],
            at.parameters[:, -2] + change[:, -1],
        )
        centre = at.latent_moments[-1, :-1]
        root = np.linalg.cholesky(at.latent_moments[:-1, :-1] - np.outer(centre, centre))
        return np.column_stack(
            [loadings @ root, mean + loadings @ centre, np.maximum(noise, self.floor)]
        )

    def gradient(self, at: Expectations) -> np.ndarray:
        """The gradient of the log-likelihood, which by Fisher's identity the E-step gives."""
        by_noise = self._pool(at.squares - at.counts * at.noise) / (2 * at.noise**2)
        return np.column_stack([at.cross / at.noise[:, None], by_noise])

    def quasi_newton_step(self, here: Expectations, secants: SecantPairs) -> Expectations | None:
        """A better point along the L-BFGS direction that corrects EM's, if there is one."""
        gradient = self.gradient(here)
        lowest = np.maximum(here.noise / _LARGEST_NOISE_CUT, self.floor)
        # Noise that is heading past its limit goes to the limit, and stays out of the correction,
        # which would move the other parameters to suit a step that is not taken.
        is_held = here.noise + gradient[:, -1] / self._information(here) < lowest
        is_free = np.ones(gradient.shape, bool)
        is_free[is_held, -1] = False
        direction = lbfgs_direction(
            gradient * is_free,
            [(move * is_free, change * is_free) for move, change in secants],
            partial(self._precondition, here),
        )
        target = here.parameters + direction
        target[:, -1] = np.where(is_held, lowest, np.maximum(target[:, -1], lowest))
        for share in _BACKTRACKS:
            there = self.expect(target + share * (here.parameters - target))
            if there.log_likelihood > here.log_likelihood:
                return there
        return None

    def _precondition(self, at: Expectations, gradient: np.ndarray) -> np.ndarray:
        """The linear map that takes the gradient to the M-step's move, to first order.

        The noise alone is moved by Fisher scoring. That reaches the floor in a Heywood case,
        where EM's steps shrink as the square of the variance and never arrive.
        """
        loadings, n = at.parameters[:, :-2], len(self.X)
        move = _solve(at.grams, gradient[:, :-1]) * at.noise[:, None]
        latent = loadings.T @ gradient[:, :-1] / n
        latent[:, :-1] = (latent[:, :-1] + latent[:, :-1].T) / 4
        return np.column_stack([move + loadings @ latent, gradient[:, -1] / self._information(at)])

    def _information(self, at: Expectations) -> np.ndarray:
        """The Fisher information for each noise variance, exact if no cell is missing."""
        unexplained = np.maximum(1 - at.uncertainty / (at.counts * at.noise), self.floor)
        return self._pool(at.counts * (unexplained / at.noise) ** 2 / 2)

    def _pool(self, by_column: np.ndarray) -> np.ndarray:
        return np.full_like(by_column, by_column.mean()) if self.is_isotropic else by_column


def _sums(posterior: Posterior) -> tuple:
    """What a chunk adds to the E-step, with r its residuals.

    These are the log density and E[z̃ z̃ᵀ], then for each column E[z̃] E[z̃]ᵀ, Cov[z], r E[z̃] and r².
    """
    seen, covariances, residuals = posterior.seen, posterior.covariances, posterior.residuals
    n, d = posterior.means.shape
    means = np.column_stack([posterior.means, np.ones(n)])
    gram = means.T @ means
    if len(seen) == 1:
        products, covariances = gram.reshape(1, -1), covariances * n
    else:
        products = outer_rows(means, means)
    latent_moments = gram.copy()
    latent_moments[:d, :d] += covariances.sum(axis=0)
    return (
        posterior.log_densities.sum(),
        latent_moments,
        (seen.T @ products).reshape(-1, d + 1, d + 1),
        (seen.T @ covariances.reshape(len(seen), -1)).reshape(-1, d, d),
        residuals.T @ means,
        np.einsum("ij,ij->j", residuals, residuals),
    )


def _model(parameters: np.ndarray) -> FactorModel:
    return FactorModel(parameters[:, -2], parameters[:, :-2], parameters[:, -1])


def _solve(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    if (matrices == matrices[0]).all():  # as when no cell is missing
        return np.linalg.solve(matrices[0], vectors.T).T
    return np.linalg.solve(matrices, vectors[..., None])[..., 0]
