"""The rows that the sampler sees, and one value of the model's parameters."""

from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp, softmax

from lowfold.state import saved
from lowfold.supervised.mixture.target import MixtureTarget

_SIMULATED_ROWS = 500


@dataclass(frozen=True)
class Rows:
    """Whitened rows, and their response."""

    z: np.ndarray
    target: MixtureTarget

    def take(self, rows: slice | np.ndarray) -> "Rows":
        return Rows(self.z[rows], self.target.take(rows))

    def head(self, count: int) -> "Rows":
        """The first rows, whitened again by the least change that does so."""
        if count >= len(self.z):
            return self
        z = self.z[:count] - self.z[:count].mean(axis=0)
        left, _, right = np.linalg.svd(z, full_matrices=False)
        return Rows(left @ right * np.sqrt(count), self.target.take(slice(count)))


@saved("inverse_mixture")
@dataclass(frozen=True)
class Mixture:
    """The law Σₖ weightₖ N(atomₖ, precision⁻¹) of w = (frame · z, y).

    Attributes
    ----------
    frame : ndarray of shape (d, q)
        Orthonormal rows.
    atoms : ndarray of shape (n_groups * K, D)
        Each group's K components in turn.
    log_weights : ndarray of shape (n_groups, K)
        Normalised over all the groups together.
    precision : ndarray of shape (D, D)
    """

    frame: np.ndarray
    atoms: np.ndarray
    log_weights: np.ndarray
    precision: np.ndarray

    def gates(self) -> tuple[np.ndarray, np.ndarray]:
        """The slopes and offsets of the components' log shares, which are linear in u."""
        d, precision = len(self.frame), self.precision
        if len(precision) > d:
            precision = precision[:d, :d] - precision[:d, d:] * precision[d, :d] / precision[d, d]
        slopes = self.atoms[:, :d] @ precision
        return slopes, self.log_weights.ravel() - np.vecdot(slopes, self.atoms[:, :d]) / 2

    def shares(self, z: np.ndarray) -> np.ndarray:
        """Each component's probability for each row, without its response."""
        slopes, offsets = self.gates()
        # With the components along the first axis, each reduction is a few long vector operations.
        shares = slopes @ (self.frame @ z.T)
        shares += offsets[:, None]
        shares -= shares.max(axis=0)
        np.exp(np.maximum(shares, -100, out=shares), out=shares)
        shares /= shares.sum(axis=0)
        return shares.T

    def probabilities(self, z: np.ndarray) -> np.ndarray:
        """Each class's probability for each row."""
        return self.shares(z).T.reshape(*self.log_weights.shape, len(z)).sum(axis=1).T.copy()

    @property
    def noise(self) -> float:
        """The standard deviation of a continuous response, given u and the component."""
        return self.precision[-1, -1] ** -0.5

    def means(self, z: np.ndarray) -> np.ndarray:
        """Each component's mean of a continuous response, at each row."""
        slope = self.precision[-1] * self.noise**2
        return np.subtract.outer(self.atoms @ slope, z @ (slope[:-1] @ self.frame)).T

    def densities(self, z: np.ndarray, y: np.ndarray) -> np.ndarray:
        """p(y | z) at the values in each row of `y`."""
        heights = _normal_density(y[:, :, None] - self.means(z)[:, None], self.noise)
        return np.vecdot(heights, self.shares(z)[:, None])

    def conditional(self, rows: Rows) -> np.ndarray:
        """p(yᵢ | zᵢ) for each row."""
        if rows.target.is_continuous:
            return self.densities(rows.z, rows.target.y)[:, 0]
        return self.probabilities(rows.z)[np.arange(len(rows.z)), rows.target.groups]

    def marginal(self, rows: Rows) -> np.ndarray:
        """p(yᵢ) for each row."""
        weights = np.exp(self.log_weights)
        if not rows.target.is_continuous:
            return weights.sum(axis=1)[rows.target.groups]
        deviation = np.sqrt(np.linalg.inv(self.precision)[-1, -1])
        return _normal_density(rows.target.y - self.atoms[:, -1], deviation) @ weights[0]

    def log_joint(self, rows: Rows) -> np.ndarray:
        """log p(wᵢ, k), up to a constant, for each row and each component k of its group."""
        points, groups = np.hstack([rows.z @ self.frame.T, rows.target.y]), rows.target.groups
        slopes = self.atoms @ self.precision
        logits = points @ slopes.T + (self.log_weights.ravel() - np.vecdot(slopes, self.atoms) / 2)
        own = logits.reshape(len(points), *self.log_weights.shape)[np.arange(len(points)), groups]
        common = np.linalg.slogdet(self.precision)[1] - np.vecdot(points @ self.precision, points)
        return own + common[:, None] / 2

    def noise_covariance(self, rng: np.random.Generator) -> np.ndarray:
        """The inverse of Fisher's information for a shift of u, given y, from simulated rows.

        Several narrow components can stand for a wide one, so their own covariance says little.
        This depends on the density alone, and is the same where the components lie well apart.
        """
        d, size = len(self.frame), len(self.precision)
        root, weights = np.linalg.cholesky(self.precision), np.exp(self.log_weights)
        groups, labels = np.divmod(
            rng.choice(weights.size, _SIMULATED_ROWS, p=weights.ravel()), weights.shape[1]
        )
        # In these coordinates the components have unit covariance, and so has the noise, exactly.
        atoms = (self.atoms @ root).reshape(*weights.shape, size)[groups]
        noise = np.linalg.qr(rng.standard_normal((len(groups), size))).Q * np.sqrt(len(groups))
        residuals = (atoms[np.arange(len(groups)), labels] + noise)[:, None] - atoms
        shares = softmax(self.log_weights[groups] - np.vecdot(residuals, residuals) / 2, axis=1)
        scores = (shares[:, None] @ residuals)[:, 0] @ root[:d].T
        return np.linalg.inv(scores.T @ scores / len(scores))

    def log_likelihood(self, rows: Rows) -> float:
        """Σ log p(wᵢ), up to a constant."""
        return logsumexp(self.log_joint(rows), axis=1).sum()


def log_gains(draws: list[Mixture], rows: Rows) -> np.ndarray:
    """log p(yᵢ | zᵢ) − log p(yᵢ) for each row, with each probability averaged over the draws."""
    return np.log(sum(draw.conditional(rows) for draw in draws)) - np.log(
        sum(draw.marginal(rows) for draw in draws)
    )


def _normal_density(residuals: np.ndarray, deviation: float) -> np.ndarray:
    # The floor keeps one outlier from giving an infinite loss.
    exponents = np.minimum((residuals / deviation) ** 2 / 2, 300)
    return np.exp(-exponents) / (deviation * np.sqrt(2 * np.pi))
