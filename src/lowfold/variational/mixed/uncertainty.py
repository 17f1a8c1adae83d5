"""Estimates in the user's units, with intervals that allow for few groups."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.linalg import block_diag, pinvh
from scipy.special import chdtri, ndtri

from lowfold.state import saved
from lowfold.variational.mixed.analysis.errors import Errors, t_table
from lowfold.variational.mixed.analysis.working import AMPLE_LEVELS, Sampling
from lowfold.variational.mixed.problem import MixedProblem, Solution, Term
from lowfold.variational.mixed.standardise import UserUnits

# A variance below this share of its standard error is zero to within a solver's tolerance.
_NEGLIGIBLE = 1e-3


@saved("mixed_estimates")
@dataclass(frozen=True)
class Estimates:
    """What intervals at any level need, in the user's units.

    Attributes
    ----------
    coefficients : DataFrame
        "estimate", "standard_error", "df", and "scale", the unit of Student's t, which differs from
        the standard error only in files of format 1. A column that was left out has NaN, here and
        in `covariance`.
    variances : DataFrame
        By grouping and effect. The "estimate" plus the sampling "noise" of one level's effect is
        taken as a mean square over "count" levels with "df" degrees of freedom.
    correlations : DataFrame
        By grouping and pair of effects, "estimate" and "standard_error".
    roots : dict of ndarray
        By grouping, an L with Σ = L Lᵀ.
    boundary : list of str
        The groupings whose Σ is singular.
    excess : ndarray or float
        How much of each of the `variances` may be overdispersion in disguise.
    """

    coefficients: pd.DataFrame
    covariance: np.ndarray
    variances: pd.DataFrame
    correlations: pd.DataFrame
    roots: dict[str, np.ndarray]
    boundary: list[str]
    excess: np.ndarray | float = 0.0

    def fixed_intervals(self, level: float) -> pd.DataFrame:
        """Each coefficient's interval, and the p-value of zero that agrees with it."""
        table = self.coefficients
        estimate, scale, df = table[["estimate", "scale", "df"]].to_numpy().T
        tests = t_table(estimate, scale, df, level)
        return tests.set_axis(table.index).assign(standard_error=table["standard_error"])

    def random_intervals(self, level: float) -> pd.DataFrame:
        """Intervals from χ² for standard deviations, and from Fisher's z for correlations."""
        variance, noise, count, df = self.variances.to_numpy().T
        tails = np.array([[1 - level], [1 + level]]) / 2
        lower, upper = (variance + noise) * count / chdtri(df, tails) - noise
        deviations = np.sqrt([variance, np.clip(lower - self.excess, 0, variance), upper.clip(0)])
        r, error = self.correlations.to_numpy(dtype=float).T
        with np.errstate(divide="ignore", invalid="ignore"):
            ends = np.tanh(np.arctanh(r) + ndtri(tails) * error / (1 - r**2))
        ends = np.where(np.abs(r) < 1 - 1e-12, ends, [[-1], [1]])
        table = pd.DataFrame(
            np.hstack([deviations, [r, *ends]]).T,
            pd.MultiIndex.from_tuples(
                [*self.variances.index, *self.correlations.index], names=["grouping", "parameter"]
            ),
            ["estimate", "lower", "upper"],
        )
        return table.iloc[np.argsort(pd.factorize(table.index.codes[0])[0], kind="stable")]


def estimates(
    problem: MixedProblem,
    solution: Solution,
    units: UserUnits,
    sampling: Sampling,
    errors: Errors,
    *,
    is_restricted: bool,
) -> Estimates:
    """Map a solution to the user's units. The variances are REML's if it `is_restricted`."""
    p, joint = len(solution.coef), solution.parameter_covariance
    weights = np.broadcast_to(solution.information, problem.y.shape)
    variances, correlations, roots, boundary, excess = {}, {}, {}, [], []
    start, most_used = p, 0.0
    for term, root, grouping in zip(problem.terms, solution.roots, units.groupings, strict=True):
        m, (_, k), names = term.n_levels, term.Z.shape, grouping.columns
        information = (term.Z.T * weights) @ term.Z / m
        used = _between_levels(problem.X, np.linalg.cholesky(joint[:p, :p]), term, weights)
        df, most_used = max(m - used / k, 1), max(most_used, used)
        count = df if is_restricted else m

        negligible = root**2 * information.diagonal()[:, None] * np.sqrt(m) < _NEGLIGIBLE
        if negligible.diagonal().any():
            boundary.append(grouping.name)
        root = np.where(negligible & negligible.diagonal()[:, None], 0, root)
        roots[grouping.name] = root = grouping.to_user @ root

        free = block_diag(*map(np.tri, term.blocks)) > 0
        own = slice(start, start := start + free.sum())
        variance, error, r, r_error = _delta_method(root, grouping.to_user, free, joint[own, own])
        # At the boundary the curvature says nothing, but the rows' information gives a floor.
        floor = np.sum(grouping.to_user @ pinvh(information) * grouping.to_user, axis=1)
        noise = np.fmax(error * np.sqrt(count / 2) - variance, floor)
        excess += list(floor * (sampling.overdispersion.ratio(weights.mean()) - 1))
        for i, name in enumerate(names):
            variances[grouping.name, f"sd({name})"] = variance[i], noise[i], count, df
            for j in np.flatnonzero(free[i, :i]):
                correlations[grouping.name, f"corr({names[j]}, {name})"] = r[i, j], r_error[i, j]

    if solution.linear is not None:
        dispersion = solution.family.dispersion
        count = max(dispersion / (2 * joint[-1, -1]), 1)  # since var(σ) = σ² / 2 count
        df = count if is_restricted else max(count - p + most_used, 1)
        variances["Residual", "sd"] = units.scale**2 * dispersion, 0, count, df
        excess.append(0)
    is_kept = np.asarray(errors.spread.any(axis=1))
    spread = np.where(is_kept[:, None], errors.spread, np.nan)
    table = np.full((len(spread), 4), np.nan)
    table[is_kept, 0] = units.to_user @ (units.shift + solution.coef)
    table[:, 1] = table[:, 3] = np.linalg.norm(spread, axis=1)
    table[is_kept, 2] = errors.df(spread[is_kept])
    return Estimates(
        pd.DataFrame(table, units.columns, ["estimate", "standard_error", "df", "scale"]),
        spread @ spread.T,
        _table(variances, ["estimate", "noise", "count", "df"]),
        _table(correlations, ["estimate", "standard_error"]),
        roots,
        boundary,
        np.array(excess, dtype=float),
    )


def _between_levels(X: np.ndarray, spread: np.ndarray, term: Term, weights: np.ndarray) -> float:
    """How many coefficients, whose covariance has the root `spread`, compare a term's levels.

    Information is within levels if it would remain with each level's effects free.
    """
    if term.n_levels >= AMPLE_LEVELS * len(spread):
        return 0.0
    X = X @ spread
    weighted = X * weights[:, None]
    cross, gram = term.level_sums(weighted), term.level_sums(term.Z * weights[:, None])
    fitted = np.linalg.pinv(gram, rtol=1e-10, hermitian=True) @ cross
    within = weighted.T @ X - np.tensordot(cross, fitted, axes=([0, 1], [0, 1]))
    return float(np.clip(1 - np.linalg.eigvalsh(within), 0, 1).sum())


def _table(rows: dict, columns: list[str]) -> pd.DataFrame:
    values = np.array(list(rows.values()), dtype=float).reshape(-1, len(columns))
    return pd.DataFrame(values, pd.Index(list(rows), tupleize_cols=False), columns)


def _delta_method(
    root: np.ndarray, to_user: np.ndarray, free: np.ndarray, covariance: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Variances and correlations, each with standard errors, from those of a root's entries."""
    rows, columns = np.nonzero(free)
    half = np.einsum("if,jf->fij", to_user[:, rows], root[:, columns])
    changes = half + half.transpose(0, 2, 1)
    variance, variance_changes = np.sum(root**2, axis=1), np.einsum("fii->fi", changes)
    with np.errstate(divide="ignore", invalid="ignore"):  # no variance, no correlation
        scales = np.sqrt(np.outer(variance, variance))
        r = np.clip(root @ root.T / scales, -1, 1)
        relative = variance_changes / variance / 2
        r_changes = changes / scales - r * (relative[:, :, None] + relative[:, None, :])
        error, r_error = (
            np.sqrt(np.einsum("f...,fg,g...->...", change, covariance, change).clip(0))
            for change in (variance_changes, r_changes)
        )
    return variance, error, r, r_error
