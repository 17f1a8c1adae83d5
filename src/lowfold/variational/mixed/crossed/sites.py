"""Gaussian sites by variational message passing or expectation propagation, and their iteration.

A rule returns better sites, and the rows' share of its objective. The objective is that share less
`EffectsPosterior.complexity`. It is stationary in the sites once they have converged, so its
gradient in the parameters is that of the Gaussian model which the sites define.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lowfold.numerics.iteration import iterate
from lowfold.numerics.optimise import anderson_weights
from lowfold.numerics.parallel import row_chunks
from lowfold.variational.engine.gaussian import hermite_rule
from lowfold.variational.mixed.crossed.posterior import (
    EffectsDesign,
    EffectsPosterior,
    Sites,
    condition,
)
from lowfold.variational.mixed.families.base import NODE_COUNTS, VARIANCES
from lowfold.variational.mixed.problem import MixedProblem

Rule = Callable[[MixedProblem, EffectsPosterior], tuple[Sites, float]]

_LEAST_PRECISION = 1e-12
_MEMORY = 3
_MAX_SWEEPS = 100
_SHORTEST_STEP = 1e-3

# The first sweep is solved tightly: new roots move the means far, and with large counts it may be
# the only one. A later sweep starts from the last one's means, so a loose tolerance is enough.
FIRST_SOLVER_TOL = 1e-12
_LATER_SOLVER_TOL = 1e-4


@dataclass(frozen=True)
class SiteFit:
    """A posterior with its objective, the sites that it asks for, and how far off those are."""

    posterior: EffectsPosterior
    value: float
    proposal: Sites
    error: float


class Tilted(NamedTuple):
    """For each row, q(η) with the row's site replaced by its likelihood.

    `slope` and `curvature` are the mean of the log-likelihood's derivative, and minus its
    regression on η. `skewness` and `kurtosis` are Hermite moments under q, and so cumulants once
    the sites have converged.
    """

    log_mass: np.ndarray
    mean: np.ndarray
    slope: np.ndarray
    curvature: np.ndarray
    skewness: np.ndarray
    kurtosis: np.ndarray


def first_sites(problem: MixedProblem) -> Sites:
    """Each row's likelihood, expanded near its own maximum."""
    linear, scale, _, observed = problem.form
    return Sites(*problem.family.expansion(linear, scale, observed))


def elbo_rule(problem: MixedProblem, q: EffectsPosterior) -> tuple[Sites, float]:
    """The Gaussian ELBO, whose sites have the likelihood's expected gradient and curvature."""
    linear, scale, constant, observed = problem.form
    b, rate, curvature = problem.family.expected_cumulant(q.mean, q.variance, observed)
    share = np.sum(linear * q.mean - scale * b + constant) + q.sites.precision @ q.variance / 2
    return _sites(scale * curvature, linear - scale * rate, q.mean), float(share)


def propagation_rule(problem: MixedProblem, q: EffectsPosterior) -> tuple[Sites, float]:
    """Minka's expectation propagation, whose sites give q each tilted mean and variance."""
    tilted = tilted_moments(problem, q)
    return _sites(tilted.curvature, tilted.slope, tilted.mean), float(tilted.log_mass.sum())


def tilted_moments(problem: MixedProblem, q: EffectsPosterior) -> Tilted:
    """Integrate each row's tilted density, on nodes placed by q."""
    (linear, scale, constant, observed), slopes = problem.form, q.sites.slope(q.mean)
    spread = np.sqrt(np.maximum(q.variance, 1e-12))
    leverage = q.sites.precision * spread**2
    # A factorised q can put a leverage above 1. Only a power of such a site can be taken out.
    power = 1 / np.maximum(leverage, 1)
    log_mass, rate, rate_moment = np.empty((3, len(spread)))
    moments = np.empty((4, len(spread)))
    tiers = np.searchsorted(VARIANCES, q.variance)
    for tier in np.flatnonzero(np.bincount(tiers)):
        nodes, weights = hermite_rule(count := NODE_COUNTS[tier])
        powers = nodes ** np.arange(1, 5)[:, None]
        chosen = np.flatnonzero(tiers == tier)
        for chunk in row_chunks(len(chosen), 8 * count):
            rows = chosen[chunk]
            moves = nodes[:, None] * spread[rows]
            b, rates = problem.family.cumulant(q.mean[rows] + moves, observed[rows], order=1)
            tilt = (linear[rows] - slopes[rows]) * moves - scale[rows] * b
            tilt += nodes[:, None] ** 2 / 2 * leverage[rows]
            tilt = power[rows] * tilt + np.log(weights)[:, None]
            top = tilt.max(axis=0)
            mass = np.exp(tilt - top)
            total = mass.sum(axis=0)
            mass /= total
            log_mass[rows], moments[:, rows] = top + np.log(total), powers @ mass
            mass *= rates
            rate[rows], rate_moment[rows] = mass.sum(axis=0), nodes @ mass
    first, second, third, fourth = moments
    variance = np.maximum(second - first**2, 1e-3)
    return Tilted(
        log_mass=log_mass / power + linear * q.mean + constant,
        mean=q.mean + first * spread,
        slope=linear - scale * rate,
        # By Stein's lemma this is the tilted precision less the cavity's, but it keeps its digits.
        curvature=scale * (rate_moment - first * rate) / (variance * spread),
        skewness=third - 3 * first,
        kurtosis=fourth - 6 * second + 3,
    )


def converge_sites(
    design: EffectsDesign,
    rule: Rule,
    sites: Sites,
    coef: np.ndarray,
    effects: np.ndarray,
    tol: float,
) -> SiteFit:
    """Update all sites at once until they are within `tol` nats of their fixed point.

    Anderson's mixing speeds the iteration. A step that makes things worse is retried at half the
    length without it. The caller judges by `SiteFit.error` whether the sites did settle.
    """

    def assess(sites: Sites, coef: np.ndarray, effects: np.ndarray, solver_tol: float) -> SiteFit:
        q = condition(design, sites, coef, effects, solver_tol)
        proposal, share = rule(design.problem, q)
        residual = _in_nats(q, np.subtract(proposal, sites))
        return SiteFit(q, share - q.complexity, proposal, float(residual @ residual))

    def sweep(state: tuple[SiteFit | None, list[np.ndarray], float]) -> tuple[tuple, float]:
        fit, past, length = state
        if fit is None:
            fit = assess(sites, coef, effects, FIRST_SOLVER_TOL)
            return (fit, past, length), fit.error
        q = fit.posterior
        past = [*past[-_MEMORY:], np.array([q.sites, fit.proposal])]
        trial = assess(_mix(q, past, length), q.coef, q.effects, _LATER_SOLVER_TOL)
        gains = rule is elbo_rule and trial.value > fit.value
        if gains or trial.error < 2 * fit.error:
            return (trial, past, min(1.0, 1.5 * length)), trial.error
        is_stuck = length < _SHORTEST_STEP
        return (fit, [], length / 2), 0.0 if is_stuck else fit.error

    start: tuple = None, [], 1.0
    return iterate(sweep, start, tol=tol, max_iter=_MAX_SWEEPS).state[0]


def _mix(q: EffectsPosterior, past: list[np.ndarray], length: float) -> Sites:
    """A damped Anderson step. A site whose precision it would cut too far takes the plain step."""
    sites, proposal = past[-1]
    plain = sites + length * (proposal - sites)
    if len(past) == 1:
        return Sites(*plain)
    weights = anderson_weights(np.array([_in_nats(q, new - old) for old, new in past]), rcond=1e-10)
    mixed = plain.copy()
    for weight, (old, new) in zip(weights[:-1], past[:-1], strict=True):
        mixed += weight * (old + length * (new - old) - plain)
    return Sites(*np.where(mixed[0] > plain[0] / 4, mixed, plain))


def _in_nats(q: EffectsPosterior, change: np.ndarray) -> np.ndarray:
    """A change of sites, scaled so that its square is roughly the divergence that it causes."""
    slope = Sites(*change).slope(q.mean)
    variance = q.variance + (1 + len(q.coef)) / q.sites.precision.sum()  # β moves too
    return np.concatenate([slope * np.sqrt(variance), change[0] * variance])


def _sites(precision: np.ndarray, slope: np.ndarray, eta: np.ndarray) -> Sites:
    precision = np.maximum(precision, _LEAST_PRECISION)
    return Sites(precision, slope + precision * eta)
