"""Heavy-tailed priors on the weights, approximated by a Gaussian prior for each column.

One Gaussian prior for all pulls a large weight among small ones far beyond its error bar. Here the
weights are instead Gaussian, Student's t or Cauchy, with unknown scale. Each is then given the
Gaussian prior that leaves it the same posterior mean square: expectation propagation (Minka, 2001)
with sites centred on zero, whose precisions cannot be negative.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import softmax

from lowfold.numerics.coordinates import PrincipalCoordinates
from lowfold.numerics.iteration import iterate
from lowfold.numerics.linalg import inverse_cholesky

# The shared prior is kept unless some weight would move by this many of its standard deviations.
_NOTICEABLE = 0.5

# Where few rows are left to measure the noise, weights with a variance each would absorb it. So
# those that keep less than this share of their estimates have one between them. The first stage is
# lenient, so that weights can emerge.
_LEAST_SHARES = 0.1, 0.7

_STEP = 0.5  # between the logarithms of the variances that are summed over
_DEGREES_OF_FREEDOM = 3, 1


@dataclass(frozen=True)
class Likelihood:
    """exp(−|target − root · w|² / 2 noise), for the weights w of the standardised columns.

    Given `n_rows`, the noise is unknown, and `residual` is the squared error that no w removes.
    """

    root: np.ndarray
    target: np.ndarray
    noise: float = 1.0
    n_rows: int | None = None
    residual: float = 0.0

    def cavities(self, variances: np.ndarray) -> tuple[np.ndarray, np.ndarray, "Likelihood"]:
        """Each weight's estimate and its variance without its own prior, and a better noise."""
        scaled = self.root * np.sqrt(variances)
        gram = scaled @ scaled.T
        # Less noise than this would leave no digits in 1 − share.
        noise = max(self.noise, 1e-9 * np.trace(gram))
        whitener = inverse_cholesky(gram + noise * np.eye(len(gram)))
        columns, target = whitener @ self.root, whitener @ self.target
        precisions = np.einsum("ij,ij->j", columns, columns)
        shares = variances * precisions
        if self.n_rows is not None:
            squares = self.residual + np.sum((noise * target @ whitener) ** 2)
            noise = (squares + noise) / max(self.n_rows - shares.sum(), 1)
        errors = np.maximum(1 - shares, 1e-12) / precisions
        return target @ columns / precisions, errors, replace(self, noise=noise)


def prior_variances(
    likelihood: Likelihood, shared: float, typical: float, largest: float
) -> np.ndarray | None:
    """A variance of at most `largest` for each weight, or None if `shared` serves them all.

    The weights' common scale is half-Cauchy, with the median `typical`.
    """
    grid = shared * np.exp(np.arange(-14, np.log(largest / shared) + _STEP / 2, _STEP))
    log_priors, mixing = _priors(grid, typical)

    def matched(estimates: np.ndarray, errors: np.ndarray) -> np.ndarray:
        """The share of each estimate that a Gaussian prior of equal effect leaves it."""
        squares, kept = estimates**2 / errors, grid[:, None] / errors
        kept *= (lost := 1 / (1 + kept))
        fits = np.exp((lost[-1] - lost) * (squares / 2)) * np.sqrt(lost) + 1e-100
        evidence = mixing @ fits
        posterior = softmax(np.log(evidence).sum(axis=1) + log_priors)
        likely = posterior > 1e-12  # with many weights, only a few tails and scales are
        fits *= kept * ((mixing[likely].T * posterior[likely]) @ (1 / evidence[likely]))
        mean_squares = fits.sum(axis=0) + squares * np.einsum("gj,gj->j", fits, kept)
        return 2 * mean_squares / (1 + np.sqrt(1 + 4 * squares * mean_squares))

    def step(state: tuple, least: float) -> tuple[tuple, float]:
        variances, likelihood, last, length = state
        estimates, errors, likelihood = likelihood.cavities(variances)
        old, new = variances / (variances + errors), matched(estimates, errors)
        wanted = np.clip(errors * new / np.maximum(1 - new, 1e-15), grid[0], grid[-1])
        if (is_weak := new < least).any():
            wanted[is_weak] = wanted[is_weak].mean()
            new = wanted / (wanted + errors)
        shift = np.abs(new - old) * np.abs(estimates) / np.sqrt(errors * np.maximum(old, new))
        move = np.log(wanted / variances)
        if move @ last < -(last @ last) / 2:  # in wide tables the scale and the noise can oscillate
            length /= 2
        return (variances * np.exp(length * move), likelihood, move, length), shift.max()

    p = likelihood.root.shape[1]
    state, shift = step((np.full(p, shared), likelihood, np.zeros(p), 0.7), least=0)
    if shift < _NOTICEABLE:
        return None
    is_crowded = likelihood.n_rows is not None and 2 * p > likelihood.n_rows
    for least in _LEAST_SHARES if is_crowded else [0]:
        state = iterate(partial(step, least=least), (*state[:3], 0.7), tol=0.05, max_iter=15).state
    return state[0]


def rescaled(
    coordinates: PrincipalCoordinates, variances: np.ndarray
) -> tuple[PrincipalCoordinates, np.ndarray]:
    """Coordinates in which a shared prior is in proportion to the varying columns' `variances`.

    The median column keeps its scale. Also gives the rotation from the old whitened coordinates.
    """
    widths = np.ones(len(coordinates.scale))
    widths[coordinates.deviations > 0] = np.sqrt(variances / np.median(variances))
    root = coordinates.axes * np.sqrt(coordinates.variances) * widths[:, None]
    axes, deviations, rotation = np.linalg.svd(root, full_matrices=False)
    axes[coordinates.deviations == 0] = 0
    scale = coordinates.scale / widths
    return replace(coordinates, scale=scale, axes=axes, variances=deviations**2), rotation


def _priors(grid: np.ndarray, typical: float) -> tuple[np.ndarray, np.ndarray]:
    """The log chance of each tail and scale, and how it mixes the variances of the `grid`."""
    ratios = grid[:, None] / grid
    tails = [softmax(df / 2 * (np.log(ratios) - ratios), axis=1) for df in _DEGREES_OF_FREEDOM]
    log_priors = np.tile(log_half_cauchy(grid, typical), 1 + len(tails))
    return log_priors, np.vstack([np.eye(len(grid)), *tails])


def log_half_cauchy(variances: np.ndarray, scale: float) -> np.ndarray:
    """The log density of log s² for half-Cauchy s, up to a constant."""
    return np.log(variances) / 2 - np.log1p(variances / scale**2)
