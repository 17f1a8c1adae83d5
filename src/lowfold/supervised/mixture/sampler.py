"""A blocked Gibbs sampler for the mixture of inverses.

The priors are: the frame uniform, atoms N(m, Ψ) with m and Ψ as in `BaseMeasure`, the precision
Wishart(D + 2, 2Ψ⁻¹), each group's weights Dirichlet(α/K, …, α/K), and α Gamma(2, rate ½). The
whitened coordinates outside the frame are one Gaussian regression on those inside it, which
integrates to a constant.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from types import ModuleType
from typing import Any, Self

import numpy as np
from scipy.linalg import lapack
from scipy.special import gammaln

from lowfold.numerics.iteration import progress
from lowfold.numerics.neighbours import nearest_rows
from lowfold.supervised.mixture.model import Mixture, Rows

_PROPOSALS = 4
_REDRAW_EVERY = 4
_LEAST_LOG_WEIGHT = -15.0
# The prior's factor exp(−ridge · tr Ψ⁻¹ / 2) keeps Ψ from vanishing along a constant response.
_BASE_RIDGE = 0.01


@dataclass(frozen=True)
class BaseMeasure:
    """The Dirichlet process's base measure N(centre, Ψ), for Ψ = root · rootᵀ.

    Ψ has one block for u and one for a continuous y.
    Whitening fixes the rows' total covariance, which says little of Ψ when a few clusters hold most
    rows. Taking Ψ = I then makes chance clusters too cheap, and the posterior too narrow. So the
    centre and each block have the prior that no affine change alters.
    """

    centre: np.ndarray
    root: np.ndarray
    inverse_root: np.ndarray

    @classmethod
    def standard(cls, size: int) -> "BaseMeasure":
        return cls(np.zeros(size), np.eye(size), np.eye(size))

    def rotated(self, rotation: np.ndarray) -> "BaseMeasure":
        """The same law for the coordinates w · rotation."""
        root, inverse = (rotation.T @ part @ rotation for part in (self.root, self.inverse_root))
        return BaseMeasure(self.centre @ rotation, root, inverse)

    def redrawn(
        self, atoms: np.ndarray, precision: np.ndarray, d: int, rng: np.random.Generator
    ) -> "BaseMeasure":
        """A Gibbs step on the centre and a Metropolis step on Ψ, given the occupied `atoms`."""
        count, size = atoms.shape
        centre = (atoms.sum(axis=0) + self.root @ rng.normal(0, math.sqrt(count), size)) / count
        offsets = atoms - centre
        scatter = offsets.T @ offsets + _BASE_RIDGE * np.eye(size)

        def energy(root: np.ndarray, inverse: np.ndarray) -> float:
            return np.vdot(inverse @ scatter, inverse) / 2 + np.vdot(precision @ root, root) / 4

        # Multiplying the root by exp(step) is a symmetric proposal under the invariant prior.
        step = rng.normal(0, 0.7 / (size * math.sqrt(count + size + 2)), (size, size))
        step[:d, d:] = step[d:, :d] = 0
        logs, axes, _ = lapack.dsyev(step + step.T)
        scales = np.exp(logs)
        root = self.root @ (axes * scales) @ axes.T
        inverse = (axes / scales) @ axes.T @ self.inverse_root
        loss = energy(root, inverse) - energy(self.root, self.inverse_root)
        if loss + (count - size - 2) * logs.sum() < rng.exponential():
            return BaseMeasure(centre, root, inverse)
        return BaseMeasure(centre, self.root, self.inverse_root)


class Chain:
    """One chain, started from the orthonormal rows of `frame`.

    `guarded` holds, in orthonormal rows, directions along which X is not Gaussian for reasons of
    its own. Along those the frame follows the gradient of log p(y | u), not of log p(u, y), so that
    explaining X earns nothing. With none, the chain leaves the joint posterior exactly invariant.

    Without `learns_base` the base measure stays N(0, I), which is steadier for short or guarded
    chains, but understates the spread of a direction that barely bears on y.
    """

    labels: np.ndarray
    atoms: np.ndarray
    log_weights: np.ndarray  # up to a constant for each group, which no label's law depends on
    precision: np.ndarray

    def __init__(
        self,
        rows: Rows,
        frame: np.ndarray,
        guarded: np.ndarray,
        rng: np.random.Generator,
        n_atoms: int | None = None,
        learns_base: bool = False,
    ) -> None:
        self.rows, self.rng, self.frame = rows, rng, np.array(frame, order="C")
        self.guard = guarded.T @ guarded if len(guarded) else None
        self.n_atoms = n_atoms or rows.target.n_atoms
        self.sizes = np.bincount(rows.target.groups, minlength=rows.target.n_groups)
        # A class that a subsample lacks keeps a little weight, so that its rows stay possible.
        self.log_shares = np.log(np.maximum(self.sizes, 0.5) / len(rows.z))[:, None]
        self.points = np.hstack([rows.z @ frame.T, rows.target.y])
        self.identity = np.eye(self.points.shape[1])
        self.lower = np.tril(np.ones_like(self.identity), -1)
        self.base, self.learns_base = BaseMeasure.standard(len(self.identity)), learns_base
        self.concentration, self.n_sweeps = 4.0, 0
        self._seed_clusters()
        self._draw_parameters()

    @cached_property
    def kernels(self) -> ModuleType:
        from lowfold.supervised.mixture import kernels

        return kernels

    def __getstate__(self) -> dict[str, Any]:
        """A chain moves between processes without the rows, which all the chains share."""
        return {name: part for name, part in vars(self).items() if name not in ("rows", "kernels")}

    def resume(self, rows: Rows, n_draws: int, thin: int) -> tuple[Self, list[Mixture]]:
        """As `run`, for a chain that may be a copy in another process, and so is returned too."""
        self.rows = rows
        return self, self.run(n_draws, thin)

    def run(self, n_draws: int, thin: int) -> list[Mixture]:
        """Keep the state after every `thin` sweeps."""
        self._align_with_precision()
        draws = []
        with progress() as tick:
            for _ in range(n_draws):
                for _ in range(thin):
                    self.sweep()
                draws.append(self.state())
                tick()
        return draws

    def state(self) -> Mixture:
        totals = np.logaddexp.reduce(self.log_weights, axis=1, keepdims=True)
        log_weights = self.log_weights - totals + self.log_shares
        return Mixture(self.frame.copy(), self.atoms, log_weights, self.precision)

    def sweep(self) -> None:
        slopes = self.atoms @ self.precision
        self._draw_labels(slopes)
        if len(self.frame) < self.frame.shape[1]:
            self._draw_frame(slopes)
        self._draw_parameters()
        self.n_sweeps += 1

    def _seed_clusters(self) -> None:
        """Gather each group's rows round some of its members."""
        self.labels = np.zeros(len(self.points), np.intp)
        for group in np.flatnonzero(self.sizes):
            members = np.flatnonzero(self.rows.target.groups == group)
            count = np.clip(len(members) // 5, 1, self.n_atoms)
            seeds = self.points[self.rng.choice(members, count, replace=False)]
            nearest = nearest_rows(self.points[members], seeds, 1)[0][:, 0]
            self.labels[members] = group * self.n_atoms + nearest
        counts, sums = self._totals()
        self.atoms = sums / np.maximum(counts, 1)[:, None]

    def _align_with_precision(self) -> None:
        """Rotate within the subspace, so that the frame's rows, drawn in turn, are uncorrelated."""
        d = len(self.frame)
        rotation = self.identity.copy()
        axes = np.linalg.eigh(self.precision[:d, :d])[1]
        rotation[:d, :d] = axes * np.where(axes.sum(axis=0) < 0, -1, 1)
        self.frame = rotation[:d, :d].T @ self.frame
        self.points, self.atoms = self.points @ rotation, self.atoms @ rotation
        self.precision = rotation.T @ self.precision @ rotation
        self.base = self.base.rotated(rotation)

    def _totals(self) -> tuple[np.ndarray, np.ndarray]:
        size = self.rows.target.n_groups * self.n_atoms
        sums = np.zeros((size, self.points.shape[1]))
        self.kernels.add_by_label(self.points, self.labels, sums)
        return np.bincount(self.labels, minlength=size), sums

    def _draw_labels(self, slopes: np.ndarray) -> None:
        shape = self.log_weights.shape
        offsets = self.log_weights - np.vecdot(slopes, self.atoms).reshape(shape) / 2
        by_group = slopes.reshape(*shape, -1).mT.copy()
        uniforms, scratch = self.rng.random(len(self.points)), _scratch(self.n_atoms)
        self.kernels.draw_labels(
            self.points, self.rows.target.groups, by_group, offsets, uniforms, *scratch, self.labels
        )

    def _draw_frame(self, slopes: np.ndarray) -> None:
        (d, q), z, rng = self.frame.shape, self.rows.z, self.rng
        row_gradients = slopes.take(self.labels, axis=0)[:, :d]
        if self.rows.target.is_continuous:
            row_gradients = row_gradients - self.rows.target.y * self.precision[d, :d]
        gradients = row_gradients.T @ z
        if self.guard is not None:
            gradients -= self._off_frame(self._off_frame(self._marginal_gradients()) @ self.guard)
        # Given the labels, the frame barely moves. Overrelaxation doubles its step.
        if self.guard is None and self.n_sweeps % _REDRAW_EVERY:
            self.kernels.reflect_frame(self.frame, gradients)
        else:
            betas = rng.beta((q - d) / 2, (q - d) / 2, (d, _PROPOSALS))
            normals, uniforms = rng.standard_normal((d, q)), rng.random((d, _PROPOSALS))
            self.kernels.turn_frame(self.frame, gradients, normals, betas, uniforms)
        self.points[:, :d] = z @ self.frame.T

    def _marginal_gradients(self) -> np.ndarray:
        """The gradient of Σ log p(uᵢ) in the frame, up to a term that lies within the frame."""
        mixture = self.state()
        slopes, offsets = mixture.gates()
        alive = mixture.log_weights.ravel() > _LEAST_LOG_WEIGHT
        u = self.points[:, : len(self.frame)].copy()
        row_gradients, offsets = np.zeros_like(u), offsets[alive]
        self.kernels.add_mean_slopes(
            u, slopes[alive].T.copy(), offsets, *_scratch(len(offsets)), row_gradients
        )
        return row_gradients.T @ self.rows.z

    def _off_frame(self, vectors: np.ndarray) -> np.ndarray:
        return vectors - vectors @ self.frame.T @ self.frame

    def _draw_parameters(self) -> None:
        counts, sums = self._totals()
        self._draw_precision()
        # The base measure's step integrates the empty atoms out, so they must be drawn after it.
        if self.learns_base and self.n_sweeps % _REDRAW_EVERY == 1:
            occupied = self.atoms[counts > 0]
            self.base = self.base.redrawn(occupied, self.precision, len(self.frame), self.rng)
        self._draw_atoms(counts, sums)
        # The concentration's step integrates the weights out, so they must be drawn after it.
        if self.n_sweeps % _REDRAW_EVERY == 0:
            self._draw_concentration(counts[counts > 0])
        self._draw_weights(counts.reshape(-1, self.n_atoms))

    def _draw_precision(self) -> None:
        """Bartlett's decomposition. LAPACK is called directly, as wrappers would cost more."""
        n, size = self.points.shape
        residuals = self.points - self.atoms.take(self.labels, axis=0)
        root = lapack.dpotrf(residuals.T @ residuals + self.base.root @ self.base.root.T / 2)[0]
        factor = self.rng.standard_normal((size, size)) * self.lower
        for j in range(size):
            factor[j, j] = math.sqrt(self.rng.chisquare(n + size + 2 - j))
        factor = lapack.dtrtrs(root, factor)[0]
        self.precision = factor @ factor.T

    def _draw_atoms(self, counts: np.ndarray, sums: np.ndarray) -> None:
        """In the coordinates in which the base measure is N(0, I)."""
        base = self.base
        values, axes, _ = lapack.dsyev(base.root.T @ self.precision @ base.root)
        sums = (sums - counts[:, None] * base.centre) @ base.inverse_root.T
        precisions = 1 + counts[:, None] * values
        # Rotating the noise too makes the draw independent of the eigenvectors' signs.
        noise = self.rng.standard_normal(sums.shape) @ axes
        standard = (sums @ axes * values + noise * np.sqrt(precisions)) / precisions
        self.atoms = base.centre + standard @ (base.root @ axes).T

    def _draw_concentration(self, counts: np.ndarray) -> None:
        """One Metropolis step on log α."""

        def log_density(alpha: float) -> float:
            share = alpha / self.n_atoms
            clusters = gammaln(counts + share).sum() - len(counts) * math.lgamma(share)
            groups = sum(math.lgamma(alpha) - math.lgamma(alpha + n) for n in self.sizes.tolist())
            return 2 * math.log(alpha) - alpha / 2 + clusters + groups

        proposal = self.concentration * math.exp(self.rng.normal(0, 0.5))
        if log_density(self.concentration) - log_density(proposal) < self.rng.exponential():
            self.concentration = proposal

    def _draw_weights(self, counts: np.ndarray) -> None:
        shapes = counts + self.concentration / self.n_atoms
        # Gamma(a) is Gamma(a + 1) · Uniform^(1/a), whose logarithm cannot underflow.
        logs = np.log(self.rng.standard_gamma(shapes + 1))
        logs -= self.rng.standard_exponential(shapes.shape) / shapes
        self.log_weights = logs


def _scratch(size: int) -> tuple[np.ndarray, np.ndarray]:
    return np.empty(size), np.empty(size, np.intp)
