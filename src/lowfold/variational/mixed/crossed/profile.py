"""The objective as a function of the variance parameters alone, with β and q profiled out."""

from dataclasses import replace

import numpy as np

from lowfold.variational.mixed.crossed.layout import Layout
from lowfold.variational.mixed.crossed.posterior import (
    EffectsDesign,
    EffectsPosterior,
    PrecisionFactor,
    Sites,
    condition,
)
from lowfold.variational.mixed.crossed.sites import (
    FIRST_SOLVER_TOL,
    Rule,
    SiteFit,
    converge_sites,
    first_sites,
)
from lowfold.variational.mixed.newton import Point
from lowfold.variational.mixed.problem import MixedProblem, free_entries, unpack_root

# Differences of gradients take this step, in standard errors, between sites settled this well.
STEP = 0.01
SETTLED = 1e-11

# Limits on a trial step, as logarithms. Past them the prior or the residuals are lost to rounding.
_WIDEST_ANGLE = 17.0
_WIDEST_NOISE = 25.0
_WIDEST_ROOT = 25.0


class Profile:
    """Evaluates one rule's objective at coordinates in which a unit is about a standard error.

    A root's entry is noise · floor · sinh(coordinate / √levels), where `floor` is the error with
    which a level's rows measure its effect. That is linear through the boundary, and logarithmic
    where the effects are well measured. A Gaussian model's last coordinate is √(2n) log noise.
    """

    def __init__(self, problem: MixedProblem, layout: Layout, rule: Rule) -> None:
        self.problem, self.layout, self.rule = problem, layout, rule
        self.is_gaussian = problem.family == "gaussian"
        n = len(problem.y)
        self._entries = [free_entries(term.blocks) for term in problem.terms]
        self._counts = [len(rows) for rows, _ in self._entries]
        levels = np.repeat([term.n_levels for term in problem.terms], self._counts)
        information = n if self.is_gaussian else first_sites(problem).precision.sum()
        self._floors, self._units = np.sqrt(levels / information), np.sqrt(levels)
        self._noise_unit = np.sqrt(2 * n)
        self.is_diagonal = np.concatenate([rows == columns for rows, columns in self._entries])

    def start(self) -> np.ndarray:
        """Uncorrelated effects that share a variance of about one."""
        spread = 1 / np.sqrt(self.is_diagonal.sum())
        x = self._units * np.arcsinh(spread * self.is_diagonal / self._floors)
        if not self.is_gaussian:
            return x
        q = self.fit(np.r_[x, 0.0], None, SETTLED).posterior
        squares = np.sum((self.problem.y - q.mean) ** 2) + q.effects @ q.effects
        return np.r_[x, self._noise_unit * np.log(max(squares / len(q.mean), 1e-20)) / 2]

    def parameters(self, x: np.ndarray) -> tuple[np.ndarray, float, np.ndarray]:
        """The roots' entries, the noise, and the Jacobian of both in the coordinates."""
        angles = np.clip(x[: len(self._units)] / self._units, -_WIDEST_ANGLE, _WIDEST_ANGLE)
        log_noise = x[-1] / self._noise_unit if self.is_gaussian else 0.0
        noise = float(np.exp(np.clip(log_noise, -_WIDEST_NOISE, _WIDEST_NOISE)))
        entries = noise * self._floors * np.sinh(angles)
        slopes = noise * self._floors * np.cosh(angles) / self._units
        if not self.is_gaussian:
            return entries, noise, np.diag(slopes)
        jacobian = np.diag(np.r_[slopes, 0.0])
        jacobian[:, -1] = np.r_[entries, noise] / self._noise_unit
        return entries, noise, jacobian

    def roots(self, entries: np.ndarray) -> tuple[np.ndarray, ...]:
        parts = np.split(entries, np.cumsum(self._counts)[:-1])
        return tuple(map(unpack_root, parts, (term.blocks for term in self.problem.terms)))

    def pack(self, roots: list[np.ndarray]) -> np.ndarray:
        return np.concatenate([root[free] for root, free in zip(roots, self._entries, strict=True)])

    def has_diverged(self, x: np.ndarray) -> bool:
        """Whether a standard deviation is too large for the digits, or for a log or logit scale."""
        if np.abs(x[: len(self._units)] / self._units).max() > _WIDEST_ANGLE:
            return True
        return not self.is_gaussian and np.abs(self.parameters(x)[0]).max() > _WIDEST_ROOT

    def signs(self, entries: np.ndarray) -> np.ndarray:
        """The sign for each entry that makes the diagonals positive and leaves each Σ as it is."""
        roots = self.roots(entries)
        return self.pack([np.where(np.diag(root) < 0, -1.0, np.ones_like(root)) for root in roots])

    def fit(self, x: np.ndarray, near: EffectsPosterior | None, tol: float) -> SiteFit:
        """Fit q and β to within `tol` nats, starting from a posterior nearby if there is one."""
        problem = self.problem
        entries, noise, _ = self.parameters(x)
        design = EffectsDesign(problem, self.layout, self.roots(entries))
        coef = np.zeros(problem.X.shape[1]) if near is None else near.coef
        effects = np.zeros(self.layout.size) if near is None else near.effects
        if not self.is_gaussian:
            sites = first_sites(problem) if near is None else near.sites
            return converge_sites(design, self.rule, sites, coef, effects, tol)
        sites = Sites(np.full_like(problem.y, noise**-2), problem.y / noise**2)
        q = condition(design, sites, coef, effects, FIRST_SOLVER_TOL)
        deviance = np.sum(((problem.y - q.mean) / noise) ** 2 + np.log(2 * np.pi * noise**2))
        return SiteFit(q, float(-deviance / 2 - q.complexity), sites, 0.0)

    def factor(self, x: np.ndarray, near: EffectsPosterior) -> PrecisionFactor:
        """The factor of q's precision alone, for which a Gaussian model needs no fit."""
        if not self.is_gaussian:
            return self.fit(x, near, 1e-8).posterior.factor
        entries, noise, _ = self.parameters(x)
        design = EffectsDesign(self.problem, self.layout, self.roots(entries))
        return PrecisionFactor(design, np.full_like(self.problem.y, noise**-2))

    def gradient(self, x: np.ndarray, q: EffectsPosterior) -> np.ndarray:
        _, noise, jacobian = self.parameters(x)
        gradient = self.pack(q.root_gradients())
        if self.is_gaussian:
            squares = (self.problem.y - q.mean) ** 2 + q.variance
            gradient = np.r_[gradient, np.sum(squares / noise**2 - 1) / noise]
        return gradient @ jacobian

    def point(self, x: np.ndarray, fit: SiteFit) -> Point:
        """The objective with its curvature. Its state is the fit and the derivative of β."""
        q, gradient = fit.posterior, self.gradient(x, fit.posterior)

        def differences(step: np.ndarray) -> np.ndarray:
            moved = self.fit(x + step, q, SETTLED).posterior
            return np.r_[gradient - self.gradient(x + step, moved), moved.coef - q.coef] / STEP

        columns = np.transpose([differences(step) for step in STEP * np.eye(len(x))])
        curvature, drift = np.split(columns, [len(x)])
        return Point(x, fit.value, gradient, (curvature + curvature.T) / 2, (fit, drift))

    def hold(self, parameters: np.ndarray, near: EffectsPosterior) -> SiteFit:
        """Fit q alone, for β followed by the coordinates. Not for Gaussian models."""
        problem = self.problem
        coef, x = np.split(parameters, [problem.X.shape[1]])
        held = replace(problem, X=problem.X[:, :0], offset=problem.offset + problem.X @ coef)
        design = EffectsDesign(held, self.layout, self.roots(self.parameters(x)[0]))
        return converge_sites(design, self.rule, near.sites, coef[:0], near.effects, SETTLED)

    def coef_axes(self, q: EffectsPosterior) -> np.ndarray:
        """Columns that move β by a standard error of the Gaussian model that the sites define."""
        values, axes = np.linalg.eigh(q.factor.information(self.problem.X))
        return axes / np.sqrt(np.maximum(values, 1e-15 * values.max(initial=0)))

    def coef_covariance(self, x: np.ndarray, q: EffectsPosterior) -> np.ndarray:
        """The inverse curvature in β at fixed variances, with the sites free to respond."""
        axes = self.coef_axes(q)
        if self.is_gaussian:
            return axes @ axes.T
        whitened = self.problem.X @ axes
        gradient = q.sites.slope(q.mean) @ whitened

        def difference(axis: np.ndarray) -> np.ndarray:
            step = STEP / max(1, np.abs(self.problem.X @ axis).max())
            moved = self.hold(np.r_[q.coef + step * axis, x], q).posterior
            return (gradient - moved.sites.slope(moved.mean) @ whitened) / step

        curvature = np.reshape([difference(axis) for axis in axes.T], axes.shape)
        return axes @ np.linalg.solve((curvature + curvature.T) / 2, axes.T)
