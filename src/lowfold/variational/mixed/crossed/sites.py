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
from lowfold.variational.mixed.families import cumulant, expected_cumulant, log_constant
from lowfold.variational.mixed.problem import MixedProblem

Rule = Callable[[MixedProblem, EffectsPosterior], tuple[Sites, float]]

# The least count of Gauss–Hermite nodes for each range of η's variance.
_VARIANCES = (0.003, 0.05, 0.3, 1.0, 3.0)
_NODE_COUNTS = (5, 7, 10, 16, 32, 64)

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
    if problem.family == "poisson":
        precision, eta = problem.y + 0.5, np.log(problem.y + 0.5)
    else:
        trials = _trials(problem)
        probability = (problem.y + 0.5) / (trials + 1)
        precision = trials * probability * (1 - probability)
        eta = np.log(probability / (1 - probability))
    return _sites(precision, np.zeros_like(eta), eta)


def elbo_rule(problem: MixedProblem, q: EffectsPosterior) -> tuple[Sites, float]:
    """The Gaussian ELBO, whose sites have the likelihood's expected gradient and curvature."""
    trials = _trials(problem)
    b, rate, curvature = expected_cumulant(problem.family, q.mean, q.variance)
    expected = problem.y * q.mean - trials * b + _constant(problem)
    share = expected.sum() + q.sites.precision @ q.variance / 2
    return _sites(trials * curvature, problem.y - trials * rate, q.mean), float(share)


def propagation_rule(problem: MixedProblem, q: EffectsPosterior) -> tuple[Sites, float]:
    """Minka's expectation propagation, whose sites give q each tilted mean and variance."""
    tilted = tilted_moments(problem, q)
    return _sites(tilted.curvature, tilted.slope, tilted.mean), float(tilted.log_mass.sum())


def tilted_moments(problem: MixedProblem, q: EffectsPosterior) -> Tilted:
    """Integrate each row's tilted density, on nodes placed by q."""
    trials, slopes = _trials(problem), q.sites.slope(q.mean)
    spread = np.sqrt(np.maximum(q.variance, 1e-12))
    leverage = q.sites.precision * spread**2
    # A factorised q can put a leverage above 1. Only a power of such a site can be taken out.
    power = 1 / np.maximum(leverage, 1)
    log_mass, rate, rate_moment = np.empty((3, len(spread)))
    moments = np.empty((4, len(spread)))
    tiers = np.searchsorted(_VARIANCES, q.variance)
    for tier, count in enumerate(_NODE_COUNTS):
        nodes, weights = hermite_rule(count)
        powers = nodes ** np.arange(1, 5)[:, None]
        chosen = np.flatnonzero(tiers == tier)
        for chunk in row_chunks(len(chosen), 8 * count):
            rows = chosen[chunk]
            moves = nodes[:, None] * spread[rows]
            b, rates = cumulant(problem.family, q.mean[rows] + moves, order=1)
            tilt = (problem.y[rows] - slopes[rows]) * moves - trials[rows] * b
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
        log_mass=log_mass / power + problem.y * q.mean + _constant(problem),
        mean=q.mean + first * spread,
        slope=problem.y - trials * rate,
        # By Stein's lemma this is the tilted precision less the cavity's, but it keeps its digits.
        curvature=trials * (rate_moment - first * rate) / (variance * spread),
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
    return np.r_[slope * np.sqrt(variance), change[0] * variance]


def _sites(precision: np.ndarray, slope: np.ndarray, eta: np.ndarray) -> Sites:
    precision = np.maximum(precision, _LEAST_PRECISION)
    return Sites(precision, slope + precision * eta)


def _trials(problem: MixedProblem) -> np.ndarray:
    return np.ones_like(problem.y) if problem.trials is None else problem.trials


def _constant(problem: MixedProblem) -> np.ndarray:
    return log_constant(problem.family, problem.y, problem.trials)
