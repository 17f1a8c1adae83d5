"""A Gaussian model with several terms, by maximum likelihood and REML.

The steps use the average information of Gilmour, Thompson and Cullis, which costs one more solve.
The observed information, which degrees of freedom need, is taken once at the end.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag

from lowfold.numerics.iteration import Run
from lowfold.variational.mixed.crossed import finish
from lowfold.variational.mixed.crossed.determinant import maximise_corrected
from lowfold.variational.mixed.crossed.layout import Layout, arrange
from lowfold.variational.mixed.crossed.posterior import (
    EffectsPosterior,
    PrecisionFactor,
    Sites,
    condition,
)
from lowfold.variational.mixed.crossed.profile import SETTLED, Profile
from lowfold.variational.mixed.crossed.sites import FIRST_SOLVER_TOL, SiteFit
from lowfold.variational.mixed.newton import Point, ascend, error_axes, snap_to_boundary
from lowfold.variational.mixed.problem import (
    Linear,
    MixedProblem,
    Solution,
    covariance_changes,
    free_entries,
)

DENSE_LIMIT = 1500  # the most effects in the dense block
_OFF_BOUNDARY, _EXACT_STEP = 0.3, 1e-4  # in standard errors


def solve_gaussian(
    problem: MixedProblem, *, reml: bool, refine: bool, tol: float, max_iter: int
) -> Solution:
    """Fit to within `tol` nats.

    That is exact if the terms are nested, or hold at most `DENSE_LIMIT` effects besides the
    largest. Otherwise the layout drops covariances, and `refine` restores their part of the
    likelihood. As in lme4, β is taken to be uncorrelated with the variances, which is true of the
    expected curvature.
    """
    layout, steps = arrange(problem.terms, DENSE_LIMIT), min(max_iter, finish.NEWTON_STEPS)
    profile = GaussianProfile(problem, layout, is_restricted=False)
    run = bound = profile.maximise(profile.start(), None, tol, max_iter)
    restores = refine and not layout.is_exact

    def finished(profile: GaussianProfile, point: Point) -> Run[Point]:
        top = profile.finish(point.parameters, point.state[0], tol, steps)
        if restores and top.converged:
            return replace(top, state=maximise_corrected(profile, top.state, steps))
        return top

    top = best = (
        bound if reml and bound.converged and not restores else finished(profile, run.state)
    )
    if reml:
        profile = GaussianProfile(problem, layout, is_restricted=True)
        # A zero variance is stationary, so start beside it.
        x, diagonal = best.state.parameters.copy(), np.flatnonzero(profile.coordinates.is_diagonal)
        x[diagonal] = np.copysign(np.maximum(np.abs(x[diagonal]), _OFF_BOUNDARY), x[diagonal])
        run = profile.maximise(x, best.state.state[0].posterior, tol, max_iter)
        top = finished(profile, run.state)

    x, q = top.state.parameters, top.state.state[0].posterior
    spread, axes = q.factor.fixed.spread, error_axes(top.state.curvature)
    moves = profile.coordinates.parameters(x)[2] @ axes
    changes = np.tensordot(moves, profile.changes(x, q), (0, 0))
    unrestricted = best.state.state[0].posterior.factor.fixed.spread
    method = "REML" if reml else "maximum likelihood"
    estimate = finish.Estimate(
        q.coef,
        x,
        block_diag(spread @ spread.T, axes @ axes.T),
        q,
        best.state.value,
        method if layout.is_exact else f"{method} from the Gaussian variational bound",
        is_exact=layout.is_exact,
        converged=best.converged and top.converged,
    )
    n_iter = bound.n_iter + reml * run.n_iter
    return replace(
        finish.solution(profile, estimate, bound.history, n_iter, restores),
        linear=Linear(spread @ changes @ spread.T, unrestricted @ unrestricted.T),
    )


class GaussianProfile(Profile):
    """The likelihood, or the restricted one. The sites are the rows' own densities."""

    def __init__(self, problem: MixedProblem, layout: Layout, *, is_restricted: bool) -> None:
        super().__init__(problem, layout, np.ones(len(problem.y)))
        self.is_restricted = is_restricted
        if layout.is_exact:  # no solver's error then limits the differences
            self.step = _EXACT_STEP

    def start(self) -> np.ndarray:
        x = self.coordinates.start()
        if self.problem.family.has_dispersion:
            q = self.fit(x, None, SETTLED).posterior
            squares = np.sum((self.problem.y - q.mean) ** 2) + q.effects @ q.effects
            variance = max(squares / self.problem.size, 1e-20)
            x[-1] = self.coordinates.dispersion_unit * np.log(variance) / 2
        return x

    def fit(self, x: np.ndarray, near: EffectsPosterior | None, tol: float) -> SiteFit:
        y, noise = self.problem.y, self.coordinates.parameters(x)[1]
        sites = Sites(np.full_like(y, noise**-2), y / noise**2)
        q = condition(self.design(x, self.problem), sites, *self.origin(near), FIRST_SOLVER_TOL)
        misfit = np.sum((y - q.mean) ** 2) / noise**2
        value = -(misfit + self.problem.size * np.log(2 * np.pi * noise**2)) / 2 - q.complexity
        if self.is_restricted:
            value += np.linalg.slogdet(q.factor.fixed.spread)[1]
        return SiteFit(q, float(value), sites, 0.0)

    def factor(self, x: np.ndarray, near: EffectsPosterior) -> PrecisionFactor:
        weights = np.full_like(self.problem.y, self.coordinates.parameters(x)[1] ** -2)
        return PrecisionFactor(self.design(x, self.problem), weights)

    def gradient(self, x: np.ndarray, q: EffectsPosterior) -> np.ndarray:
        return self._gradient(x, q, self._root_gradients(q))

    def changes(self, x: np.ndarray, q: EffectsPosterior) -> np.ndarray:
        """The derivatives of β's covariance in the entries and σ, where it is the identity."""
        noise, H = self.coordinates.parameters(x)[1], _influence(q)
        changes = covariance_changes(self.problem.terms, q.factor.design.roots, H)
        return np.array([*changes, 2 * noise * H.T @ H][: len(x)])

    def maximise(
        self, x: np.ndarray, near: EffectsPosterior | None, tol: float, max_iter: int
    ) -> Run[Point]:
        def objective(x: np.ndarray, near: Point, _: float) -> Point:
            if not self.coordinates.has_diverged(x):
                fit = self.fit(x, near.state[0].posterior, SETTLED)
                if fit.value >= near.value - tol:
                    return self._scored(x, fit)
            return replace(near, value=-np.inf)

        start = self._scored(x, self.fit(x, near, SETTLED))
        run = ascend(objective, start, tol=tol, max_iter=max_iter)
        top = snap_to_boundary(objective, run.state, 0, self.coordinates.is_diagonal, tol)
        return replace(run, state=top)

    def _root_gradients(self, q: EffectsPosterior) -> list[np.ndarray]:
        gradients = q.root_gradients()
        if self.is_restricted:
            H, roots = _influence(q), q.factor.design.roots
            for gradient, term, root in zip(gradients, self.problem.terms, roots, strict=True):
                sums = term.level_sums(H)
                gradient += np.einsum("lip,ljp->ij", sums, sums) @ root
        return gradients

    def _gradient(self, x: np.ndarray, q: EffectsPosterior, roots: list[np.ndarray]) -> np.ndarray:
        _, noise, jacobian = self.coordinates.parameters(x)
        squares = np.sum((self.problem.y - q.mean) ** 2 + q.variance) / noise**2
        if self.is_restricted:
            squares += noise**2 * np.sum(_influence(q) ** 2)
        gradient = np.append(self.coordinates.pack(roots), (squares - self.problem.size) / noise)
        return gradient[: len(x)] @ jacobian

    def _scored(self, x: np.ndarray, fit: SiteFit) -> Point:
        """The objective, with the average information for its curvature."""
        q, (_, noise, jacobian) = fit.posterior, self.coordinates.parameters(x)
        design, slopes, gradients = q.factor.design, q.sites.slope(q.mean), self._root_gradients(q)
        pulls, bends = [], np.zeros((len(x), len(x)))
        for t, (term, root) in enumerate(zip(self.problem.terms, design.roots, strict=True)):
            (rows, columns), span = free_entries(term.blocks), self.coordinates.spans[t]
            scores = term.level_sums(slopes[:, None])[term.codes, :, 0]
            effects, loadings = q.effects[design.layout.effects[t]][term.codes], term.Z @ root
            pulls.append(
                term.Z[:, rows] * effects[:, columns] + loadings[:, columns] * scores[:, rows]
            )
            # Σ = L Lᵀ bends. Where the data press Σ to its boundary, that is all the curvature.
            in_covariance = gradients[t] @ np.linalg.pinv(root)
            values, axes = np.linalg.eigh(-(in_covariance + in_covariance.T) / 2)
            pressure = axes[rows] * np.maximum(values, 0) @ axes[rows].T
            bends[span, span] = pressure * (columns[:, None] == columns)
        moves = np.column_stack([*pulls, 2 * noise * slopes])[:, : len(x)] @ jacobian
        information = q.factor.smooth(moves, tol=1e-6)[2]
        if self.layout.is_exact or self.is_restricted:
            absorbed = _influence(q).T @ moves
            information -= absorbed.T @ absorbed
        curvature = information / 2 + jacobian.T @ bends @ jacobian
        return Point(x, fit.value, self._gradient(x, q, gradients), curvature, (fit, None))


def _influence(q: EffectsPosterior) -> np.ndarray:
    """V⁻¹ X, with β in units in which its covariance is the identity."""
    _, residuals, spread = q.factor.fixed
    return residuals @ (q.sites.precision[0] * spread)
