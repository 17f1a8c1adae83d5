"""Diagnostics of a Gaussian approximation: importance sampling, Pareto k and line profiles."""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln, logsumexp, softmax

from lowfold.messages import listing
from lowfold.variational.black_box.target import Target

_N_DRAWS = 4000
_STUDENT_DF = 3  # of the Student draws, which reach where the Gaussian's do not
_STOPS = np.array([0.5, 1, 1.5, 2, 3, 4, 5, 6, 8, 10, 12, 15, 20, 30, 50, 100, 300, 1000])
_NEGLIGIBLE = -60
_SD_RATIO = 1.2
_MEAN_SHIFT = 0.3
_PRECISE = 0.04  # the relative error of an SD that is worth acting on


@dataclass(frozen=True)
class ImportanceCheck:
    """What importance sampling found. `sd_ratios` are NaN where it is too noisy to say."""

    log_evidence: float
    log_evidence_error: float
    tail_shape: float
    problems: list[str]
    sd_ratios: np.ndarray | float = np.nan


def importance_check(
    target: Target, mean: np.ndarray, root: np.ndarray, rng: np.random.Generator
) -> ImportanceCheck:
    """Importance sampling from an even mixture of N(mean, root rootᵀ) and a matching Student t."""
    d, half = len(mean), _N_DRAWS // 2
    z = rng.standard_normal((_N_DRAWS, d))
    z[half:] /= np.sqrt(rng.chisquare(_STUDENT_DF, (half, 1)) / _STUDENT_DF)
    squares, offsets, power = np.vecdot(z, z), z @ root.T, (_STUDENT_DF + d) / 2
    normal = -(squares + d * np.log(2 * np.pi)) / 2
    student = gammaln(power) - gammaln(_STUDENT_DF / 2) - d / 2 * np.log(_STUDENT_DF * np.pi)
    proposal = np.logaddexp(normal, student - power * np.log1p(squares / _STUDENT_DF))
    values = target.values(mean + offsets) + np.linalg.slogdet(root)[1]
    weights, ideal = softmax(values - proposal), softmax(normal - proposal)
    # Dividing by the same estimate of the Gaussian's own mass leaves no error on a Gaussian.
    log_evidence = logsumexp(values - proposal) - logsumexp(normal - proposal)
    shape = tail_shape(weights)
    gaps = (values - normal)[:half]
    possible = gaps > -np.inf
    problems, ratios = [], np.full(d, np.nan)
    if possible.mean() < 0.98:
        problems.append(
            f"The density is zero or undefined at {1 - possible.mean():.0%} of the Gaussian's "
            "draws. Give bounded parameters on a log or logit scale."
        )
    if 1 / (weights @ weights) > 30:
        standardised = offsets / np.linalg.norm(root, axis=1)
        problems += _moment_problems(standardised, weights, target.names)
        ratios = _sd_ratios(standardised, weights, ideal)
    # Small flaws add up over many dimensions and ruin the weights, but not the intervals.
    if not problems and shape > 0.7 and not gaps[possible].var() < d / 4:
        problems.append(
            f"A few draws carry most of the importance weight (tail shape {shape:.2f}, above "
            "0.7): the posterior is far from Gaussian, as in a funnel. Try a non-centred form of "
            "the model, or MCMC."
        )
    error = float(np.linalg.norm(weights - ideal))
    return ImportanceCheck(float(log_evidence), error, shape, problems, ratios)


def widening(sampled: np.ndarray | float, scanned: np.ndarray) -> np.ndarray:
    """The factors by which tails that linear response cannot see multiply the SDs.

    Importance sampling measures the marginals, so it is preferred wherever it is precise.
    """
    ratios = np.where(np.isnan(sampled), scanned, sampled)
    return np.where(ratios > 1 + _PRECISE, ratios, 1)


def _sd_ratios(draws: np.ndarray, weights: np.ndarray, ideal: np.ndarray) -> np.ndarray:
    """SDs under `weights` over those under the Gaussian's own, which share most of their noise."""
    variances, influences = [], []
    for shares in (weights, ideal):
        squares = (draws - shares @ draws) ** 2
        variances.append(shares @ squares)
        influences.append(shares[:, None] * (squares / variances[-1] - 1))
    errors = np.linalg.norm(influences[0] - influences[1], axis=0) / 2
    return np.where(errors < _PRECISE, np.sqrt(variances[0] / variances[1]), np.nan)


def tail_shape(weights: np.ndarray) -> float:
    """The shape k of a generalised Pareto law for the largest weights (Zhang and Stephens).

    The weights have 1/k finite moments.
    """
    largest = np.sort(weights)[-int(3 * np.sqrt(len(weights))) - 1 :]
    excess = largest[1:] - largest[0]
    quartile = excess[len(excess) // 4]
    if not quartile > 1e-100 * excess[-1]:
        return 0.0 if largest[0] > excess[-1] else np.inf
    rates = 1 / excess[-1] + (1 - np.sqrt(40 / (np.arange(40) + 0.5))) / (3 * quartile)
    shapes = np.log1p(-np.outer(rates, excess)).mean(axis=1)
    rate = softmax(len(excess) * (np.log(-rates / shapes) - shapes)) @ rates
    return float(np.log1p(-rate * excess).mean())


def _moment_problems(draws: np.ndarray, weights: np.ndarray, names: list[str]) -> list[str]:
    """Means and variances that the weights contradict, beyond their Monte Carlo error."""
    margin = np.sqrt(1 + 2 * np.log(len(names)))  # the largest of many errors
    shifts = weights @ draws
    squares = (draws - shifts) ** 2
    variances = weights @ squares
    errors = np.sqrt(weights**2 @ (squares / variances - 1) ** 2)
    excess = np.abs(np.log(variances)) - margin * errors - 2 * np.log(_SD_RATIO)
    if excess.max() > 0:
        worst = excess.argmax()
        return [
            f"Importance sampling puts the SD of {names[worst]} at {variances[worst] ** 0.5:.2g} "
            "times the one reported: the posterior is far from Gaussian (a funnel, heavy tails or "
            "several modes). Try another parametrisation, or MCMC."
        ]
    excess = np.abs(shifts) - margin * np.sqrt(weights**2 @ squares) - _MEAN_SHIFT
    if excess.max() > 0:
        worst = excess.argmax()
        return [
            f"Importance sampling moves the mean of {names[worst]} by {shifts[worst]:.2g} SDs. "
            "Try another parametrisation, or MCMC."
        ]
    return []


def line_checks(
    target: Target, mean: np.ndarray, covariance: np.ndarray
) -> tuple[list[str], np.ndarray]:
    """Profile the density along each parameter, with the others at their regression on it.

    Gives the problems, and the SD along each line over the Gaussian's. Unlike importance sampling,
    this loses no power in many dimensions.
    """
    found: dict[str, list[str]] = {}
    centre, stops = target(mean)[0], np.concatenate([-_STOPS[::-1], [0], _STOPS])
    lines = covariance / np.sqrt(covariance.diagonal())[:, None]
    ratios = []
    for name, line in zip(target.names, lines, strict=True):
        left, right = (_log_density_along(target, mean, sign * line, centre) for sign in (-1, 1))
        heights = np.concatenate([left[::-1], [0], right])
        density = np.exp(heights - heights.max())
        ratios.append(_line_sd(stops, density) / _line_sd(stops, np.exp(-(stops**2) / 2)))
        if complaint := _line_problem(stops, density, ratios[-1]):
            found.setdefault(complaint, []).append(name)
    return [complaint.format(listing(names, 3)) for complaint, names in found.items()], np.array(
        ratios
    )


def _log_density_along(
    target: Target, mean: np.ndarray, line: np.ndarray, centre: float
) -> np.ndarray:
    heights = np.full(len(_STOPS), -np.inf)
    for index, stop in enumerate(_STOPS):
        heights[index] = target(mean + stop * line)[0] - centre
        if heights[index] < _NEGLIGIBLE:
            break
    return heights


def _line_sd(stops: np.ndarray, density: np.ndarray) -> float:
    return float(np.sqrt(np.cov(stops, aweights=density * np.gradient(stops), ddof=0)))


def _line_problem(stops: np.ndarray, density: np.ndarray, sd_ratio: float) -> str | None:
    if max(density[0], density[-1]) * stops[-1] > 0.1:
        return (
            "The density does not die away along {}: the posterior is probably improper. Give "
            "every parameter a proper prior."
        )
    left, right = np.maximum.accumulate(density), np.maximum.accumulate(density[::-1])[::-1]
    rim = np.minimum(left, right)
    if np.any((rim > 1.5 * density) & (rim > 0.01)):
        return (
            "The density has more than one mode along {}, which no Gaussian can describe. Fit "
            "from several starts, or use MCMC."
        )
    if sd_ratio > _SD_RATIO:
        return (
            "The tails are heavy along {}, so the SDs and intervals are too small. Transform "
            "those parameters, or use MCMC."
        )
    return None
