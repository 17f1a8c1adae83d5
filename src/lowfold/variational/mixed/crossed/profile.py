"""The objective as a function of the variance parameters alone, with β and q profiled out."""

from dataclasses import replace

import numpy as np

from lowfold.numerics.iteration import Run
from lowfold.variational.mixed.crossed.coordinates import Coordinates
from lowfold.variational.mixed.crossed.layout import Layout
from lowfold.variational.mixed.crossed.posterior import (
    EffectsDesign,
    EffectsPosterior,
    PrecisionFactor,
)
from lowfold.variational.mixed.crossed.sites import Rule, SiteFit, converge_sites, first_sites
from lowfold.variational.mixed.newton import DISPERSION_STEP, Point, ascend, snap_to_boundary
from lowfold.variational.mixed.problem import MixedProblem

# Differences of gradients take this step, in standard errors, between sites settled this well.
STEP = 0.01
SETTLED = 1e-11


class Profile:
    """An objective at some `Coordinates`. A subclass says how q is fitted."""

    step = STEP

    def __init__(self, problem: MixedProblem, layout: Layout, information: np.ndarray) -> None:
        self.problem, self.layout = problem, layout
        self.coordinates = Coordinates(problem, information)

    def fit(self, x: np.ndarray, near: EffectsPosterior | None, tol: float) -> SiteFit:
        """Fit q and β to within `tol` nats, starting from a posterior nearby if there is one."""
        raise NotImplementedError

    def gradient(self, x: np.ndarray, q: EffectsPosterior) -> np.ndarray:
        raise NotImplementedError

    def factor(self, x: np.ndarray, near: EffectsPosterior) -> PrecisionFactor:
        """The factor of q's precision alone."""
        return self.fit(x, near, 1e-8).posterior.factor

    def design(self, x: np.ndarray, problem: MixedProblem) -> EffectsDesign:
        roots = self.coordinates.roots(self.coordinates.parameters(x)[0])
        problem = problem.at(x[-1] / self.coordinates.dispersion_unit)
        return EffectsDesign(problem, self.layout, roots)

    def origin(self, near: EffectsPosterior | None) -> tuple[np.ndarray, np.ndarray]:
        """The coefficients and effects from which a fit starts."""
        if near is None:
            return np.zeros(self.problem.X.shape[1]), np.zeros(self.layout.size)
        return near.coef, near.effects

    def point(self, x: np.ndarray, fit: SiteFit) -> Point:
        """The objective with its curvature. Its state is the fit and the derivative of β."""
        q, gradient = fit.posterior, self.gradient(x, fit.posterior)

        def differences(step: np.ndarray) -> np.ndarray:
            moved = self.fit(x + step, q, SETTLED).posterior
            return np.append(gradient - self.gradient(x + step, moved), moved.coef - q.coef)

        columns = np.transpose([differences(step) for step in self.step * np.eye(len(x))])
        columns /= self.step
        curvature, drift = np.split(columns, [len(x)])
        return Point(x, fit.value, gradient, (curvature + curvature.T) / 2, (fit, drift))

    def finish(self, x: np.ndarray, fit: SiteFit, tol: float, max_iter: int) -> Run[Point]:
        """Newton's ascent, which also leaves saddles, ending on the boundary if that is as good."""
        settled = max(tol, SETTLED)

        def objective(x: np.ndarray, near: Point, _: float) -> Point:
            if self.coordinates.has_diverged(x):
                return replace(near, value=-np.inf)
            fit = self.fit(x, near.state[0].posterior, SETTLED)
            if fit.error > settled or fit.value < near.value - tol:  # refused: spare its curvature
                return replace(near, value=-np.inf)
            return self.point(x, fit)

        start = self.point(x, fit if fit.error <= SETTLED else self.fit(x, fit.posterior, SETTLED))
        run = ascend(objective, start, tol=tol, max_iter=max_iter)
        top = snap_to_boundary(objective, run.state, 0, self.coordinates.is_diagonal, tol)
        return Run(top, run.history, converged=run.converged and top.state[0].error <= settled)


class SiteProfile(Profile):
    """The objective of one rule for the sites."""

    def __init__(self, problem: MixedProblem, layout: Layout, rule: Rule) -> None:
        super().__init__(problem, layout, first_sites(problem).precision)
        self.rule = rule

    def fit(self, x: np.ndarray, near: EffectsPosterior | None, tol: float) -> SiteFit:
        design = self.design(x, self.problem)
        sites = first_sites(design.problem) if near is None else near.sites
        return converge_sites(design, self.rule, sites, *self.origin(near), tol)

    def gradient(self, x: np.ndarray, q: EffectsPosterior) -> np.ndarray:
        gradient = self.coordinates.pack(q.root_gradients())
        if self.problem.family.has_dispersion:
            at = x[-1] / self.coordinates.dispersion_unit + DISPERSION_STEP * np.array([1, -1])
            up, down = (self.rule(self.problem.at(coordinate), q)[1] for coordinate in at)
            gradient = np.append(gradient, (up - down) / (2 * DISPERSION_STEP))
        return gradient @ self.coordinates.parameters(x)[2]

    def hold(self, parameters: np.ndarray, near: EffectsPosterior, tol: float = SETTLED) -> SiteFit:
        """Fit q alone, for β followed by the coordinates."""
        coef, x = np.split(parameters, [self.problem.X.shape[1]])
        design = self.design(x, self.problem.holding(coef))
        return converge_sites(design, self.rule, near.sites, coef[:0], near.effects, tol)

    def coef_covariance(self, x: np.ndarray, q: EffectsPosterior) -> np.ndarray:
        """The inverse curvature in β at fixed variances, with the sites free to respond."""
        axes = q.factor.fixed.spread
        whitened = self.problem.X @ axes
        gradient = q.sites.slope(q.mean) @ whitened

        def difference(axis: np.ndarray) -> np.ndarray:
            step = STEP / max(1, np.abs(self.problem.X @ axis).max())
            moved = self.hold(np.r_[q.coef + step * axis, x], q).posterior
            return (gradient - moved.sites.slope(moved.mean) @ whitened) / step

        curvature = np.reshape([difference(axis) for axis in axes.T], axes.shape)
        return axes @ np.linalg.solve((curvature + curvature.T) / 2, axes.T)
