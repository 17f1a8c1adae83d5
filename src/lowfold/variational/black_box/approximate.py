"""`approximate_posterior`: check the input, maximise the ELBO, correct the covariance, diagnose."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import solve_triangular

from lowfold.messages import listing
from lowfold.numerics.sampling import generator
from lowfold.validation import check_choice, check_positive, warn_caller
from lowfold.variational.black_box.diagnosis import (
    ImportanceCheck,
    importance_check,
    line_checks,
    widening,
)
from lowfold.variational.black_box.elbo import (
    UNBOUNDED,
    FixedDrawElbo,
    maximise,
    normal_draws,
    times,
    warm_start,
)
from lowfold.variational.black_box.posterior import ApproximatePosterior
from lowfold.variational.black_box.response import response_factor
from lowfold.variational.black_box.target import LogDensity, Target

_FULL_BY_DEFAULT = 50
_MOST_PARAMETERS = {"full": 100, "diagonal": 5000}


def approximate_posterior(
    log_density: LogDensity,
    start: Any,
    *,
    family: str = "auto",
    names: Sequence[str] | None = None,
    n_draws: int | str = "auto",
    tol: float = 1e-6,
    max_iter: int = 300,
    random_state: Any = 0,
) -> ApproximatePosterior:
    """Approximate a density p, known up to a constant, by a Gaussian.

    Maximises E_q[log p] + entropy(q) over Gaussians q, with the expectation taken on fixed draws
    (Giordano, Ingram and Broderick, 2024). Unlike theirs, the draws match three moments of the
    normal law, which makes the ELBO exact for a Gaussian p. The covariance is then corrected by
    linear response (Giordano, Broderick and Jordan, 2015), and widened for mildly heavy tails. A
    fit that fails its checks gives a RuntimeWarning.

    Parameters
    ----------
    log_density : callable
        Takes an array of shape (d,), and returns the log density and its gradient.
    start : array-like of shape (d,)
        Any point where both are finite. A pandas Series also names the parameters.
    family : {"auto", "full", "diagonal"}
        The covariance of q: full for at most 100 parameters, diagonal for at most 5,000. "auto"
        is full up to 50.
    names : sequence of str, optional
    n_draws : int or "auto"
        The calls in one evaluation of the ELBO, at least 4d. "auto" is 4d for the diagonal family
        and 16d for the full one, and at least 1,024.
    tol : float
        Stop when a Newton step promises less than this gain in the ELBO.
    max_iter : int
    random_state : int, Generator or None
        Fixes the draws.

    Examples
    --------
    >>> precision = np.linalg.inv([[1, 0.9], [0.9, 1]])
    >>> fit = approximate_posterior(lambda x: (-x @ precision @ x / 2, -precision @ x), [3, -2])
    >>> fit.mean_field_covariance.diagonal().round(3), fit.covariance[0].round(3)
    (array([0.19, 0.19]), array([1. , 0.9]))
    >>> fit.diagnostic
    'No problem found.'
    """
    start, labels = _check_start(start, names)
    family, n_pairs = _check_size(len(start), family, n_draws)
    check_positive("tol", tol)
    check_positive("max_iter", max_iter, whole=True)
    target, rng = Target(log_density, labels), generator(random_state)
    with np.errstate(all="ignore"):  # trial steps overflow as a matter of course
        target.check_start(start)
        elbo = FixedDrawElbo(target, normal_draws(n_pairs, len(start), rng), family == "full")
        posterior = _fit(elbo, start, rng, tol, max_iter)
    if posterior.problems:
        warn_caller(posterior.diagnostic, RuntimeWarning)
    return posterior


def _fit(
    elbo: FixedDrawElbo, start: np.ndarray, rng: np.random.Generator, tol: float, max_iter: int
) -> ApproximatePosterior:
    target = elbo.target
    near, scales = warm_start(target, start)
    # A wrong gradient can pass the check at a mode or far from one, but not half a scale from it.
    target.check_gradient(near + scales * rng.choice([-0.5, 0.5], len(near)), scales)
    point, history = maximise(elbo, near, scales, tol=tol, max_iter=max_iter)
    mean, factor = elbo.split(point.position)
    root = factor if elbo.full else np.diag(factor)
    widths = 1 / np.linalg.norm(solve_triangular(root, np.eye(len(mean)), lower=True), axis=0)
    covariance = variational = root @ root.T
    # A kink or rounding can halt the ascent a small fraction of an SD from the top.
    converged = bool(point.decrement / 2 <= max(tol, 1e-3))
    diverged = np.flatnonzero(np.abs(mean) + np.sqrt(variational.diagonal()) > UNBOUNDED)
    check, problems = ImportanceCheck(np.nan, np.nan, np.nan, []), []
    if diverged.size:
        converged = False
        problems.append(
            f"The fit grows without limit along {listing((target.names[i] for i in diverged), 3)}: "
            "the posterior is probably improper. Give every parameter a proper prior."
        )
    else:
        target.check_gradient(mean + times(elbo.draws[0], factor.T) / 2, widths)
        response = response_factor(elbo, mean, factor) if converged else None
        if response is None:
            problems.append(
                "No maximum of the bound was reached, so the covariance is uncorrected. The "
                "posterior may be improper (add proper priors) or end at a wall (give bounded "
                "parameters on a log or logit scale)."
            )
        else:
            root, covariance = response, response @ response.T
        check = importance_check(target, mean, root, rng)
        complaints, scanned = line_checks(target, mean, covariance)
        problems += complaints + check.problems
        if not problems:
            factors = widening(check.sd_ratios, scanned)
            covariance = covariance * np.outer(factors, factors)
    return ApproximatePosterior(
        mean=mean,
        covariance=covariance,
        variational_covariance=variational,
        mean_field_covariance=np.diag(widths**2),
        elbo_history=np.array(history),
        log_evidence=check.log_evidence,
        log_evidence_error=check.log_evidence_error,
        tail_shape=check.tail_shape,
        problems=problems,
        names=target.names,
        family="full" if elbo.full else "diagonal",
        converged=converged,
        n_calls=target.n_calls,
    )


def _check_start(start: Any, names: Sequence[Any] | None) -> tuple[np.ndarray, list[str]]:
    point = np.array(start, dtype=float, ndmin=1)
    if point.ndim > 1 or point.size == 0:
        raise ValueError(
            f"start must be a vector with one number for each parameter, but has shape "
            f"{point.shape}. Flatten it, and reshape inside log_density."
        )
    if names is None:
        is_named = isinstance(start, pd.Series)
        names = list(start.index) if is_named else [f"x[{i}]" for i in range(len(point))]
    if len(names) != len(point):
        raise ValueError(f"There are {len(names)} names for the {len(point)} numbers in start.")
    for axis in np.flatnonzero(~np.isfinite(point)).tolist():
        raise ValueError(f"start is {point[axis]} for {names[axis]}. Give a finite first guess.")
    return point, [str(name) for name in names]


def _check_size(d: int, family: str, n_draws: int | str) -> tuple[str, int]:
    """The family, and the number of pairs of draws."""
    check_choice("family", family, ["auto", *_MOST_PARAMETERS])
    if family == "auto":
        family = "full" if d <= _FULL_BY_DEFAULT else "diagonal"
    if d > _MOST_PARAMETERS[family]:
        remedy = 'Use family="diagonal".' if family == "full" else "Integrate some of them out."
        raise ValueError(
            f"The {family} family takes at most {_MOST_PARAMETERS[family]:,} parameters, but start "
            f"has {d:,}. {remedy}"
        )
    count = check_positive("n_draws", n_draws, whole=True, auto=True)
    count = count or max(1024, d * (16 if family == "full" else 4))
    if count < 4 * d:
        raise ValueError(f"n_draws must be at least {4 * d} for {d} parameters, but got {count}.")
    return family, (count + 1) // 2
