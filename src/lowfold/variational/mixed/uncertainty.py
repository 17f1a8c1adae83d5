"""Estimates in the user's units, with intervals that allow for few groups.

Maximum likelihood treats estimated variances as known, and shrinks them: with m groups and q
coefficients that compare groups, by (m − q) / m. Intervals undo that factor and use Student's t on
m − q degrees of freedom, which is exact in a balanced Gaussian design.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.linalg import block_diag, pinvh
from scipy.special import chdtri, expit, ndtri, stdtr, stdtrit

from lowfold.variational.mixed.problem import Problem, Solution, Term
from lowfold.variational.mixed.standardise import Units

# With this many levels for each coefficient, the allowance would widen an interval by under 0.4%.
_AMPLE_LEVELS = 500
# A variance below this share of its standard error is zero to within a solver's tolerance.
_NEGLIGIBLE = 1e-3


@dataclass(frozen=True)
class Estimates:
    """What intervals at any level need, in the user's units.

    Attributes
    ----------
    coefficients : DataFrame
        "estimate", "standard_error", "df", and "scale", the unit of Student's t.
    variances : DataFrame
        By grouping and effect. The "estimate" plus the sampling "noise" of one level's effect is
        taken as a mean square over "count" levels with "df" degrees of freedom.
    correlations : DataFrame
        By grouping and pair of effects, "estimate" and "standard_error".
    roots : dict of ndarray
        By grouping, an L with Σ = L Lᵀ.
    boundary : list of str
        The groupings whose Σ is singular.
    """

    coefficients: pd.DataFrame
    covariance: np.ndarray
    variances: pd.DataFrame
    correlations: pd.DataFrame
    roots: dict[str, np.ndarray]
    boundary: list[str]

    def fixed_intervals(self, level: float) -> pd.DataFrame:
        """Each coefficient's interval, and the p-value of zero that agrees with it."""
        table = self.coefficients
        estimate, scale, df = table["estimate"], table["scale"], table["df"]
        reach = scale * stdtrit(df, (1 + level) / 2)
        pvalue = 2 * stdtr(df, -np.abs(estimate / scale))
        return table.drop(columns="scale").assign(
            lower=estimate - reach, upper=estimate + reach, pvalue=pvalue
        )

    def random_intervals(self, level: float) -> pd.DataFrame:
        """Intervals from χ² for standard deviations, and from Fisher's z for correlations."""
        variance, noise, count, df = self.variances.to_numpy().T
        tails = np.array([[1 - level], [1 + level]]) / 2
        ends = np.maximum((variance + noise) * count / chdtri(df, tails) - noise, 0)
        deviations = np.sqrt([variance, np.minimum(ends[0], variance), ends[1]])
        r, error = self.correlations.to_numpy(dtype=float).T
        with np.errstate(divide="ignore", invalid="ignore"):
            ends = np.tanh(np.arctanh(r) + ndtri(tails) * error / (1 - r**2))
        ends = np.where(np.abs(r) < 1 - 1e-12, ends, [[-1], [1]])
        return pd.DataFrame(
            np.hstack([deviations, [r, *ends]]).T,
            pd.MultiIndex.from_tuples(
                [*self.variances.index, *self.correlations.index], names=["grouping", "parameter"]
            ),
            ["estimate", "lower", "upper"],
        )


def estimates(problem: Problem, solution: Solution, units: Units) -> Estimates:
    """Map a solution to the user's units, and count its degrees of freedom."""
    p, joint = len(solution.coef), solution.parameter_covariance
    covariance = joint[:p, :p]
    if problem.family == "gaussian":
        # Coefficients and variances are orthogonal in expectation, which leaves (XᵀV⁻¹X)⁻¹.
        covariance = covariance - joint[:p, p:] @ pinvh(joint[p:, p:]) @ joint[p:, :p]
    spread = np.linalg.cholesky(covariance)
    user_spread = units.to_user @ spread
    errors = np.linalg.norm(user_spread, axis=1)
    directions = user_spread / errors[:, None]
    weights = _row_information(problem, solution)

    variances, correlations, roots, boundary, strata = {}, {}, {}, [], []
    start, n_between = p, 0.0
    for term, root, grouping in zip(problem.terms, solution.roots, units.groupings, strict=True):
        m, (_, k), names = term.n_levels, term.Z.shape, grouping.columns
        between = np.zeros((p, p))
        if m < _AMPLE_LEVELS * p:
            between = _between_share(problem.X @ spread, term, weights)
        n_between = max(n_between, np.trace(between))
        df = max(m - np.trace(between) / k, 1)
        strata.append((np.sum(directions @ between * directions, axis=1), m, df))

        information = (term.Z.T * weights) @ term.Z / m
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
        noise = np.fmax(error * np.sqrt(m / 2) - variance, floor)
        for i, name in enumerate(names):
            variances[grouping.name, f"sd({name})"] = variance[i], noise[i], m, df
            for j in np.flatnonzero(free[i, :i]):
                correlations[grouping.name, f"corr({names[j]}, {name})"] = r[i, j], r_error[i, j]

    count, df = np.inf, np.inf
    if problem.family == "gaussian":
        count = max(solution.noise**2 / (2 * joint[-1, -1]), 1)  # since var(σ) = σ² / 2 count
        df = max(count - (p - n_between), 1)
        variances["Residual", "sd"] = (units.scale * solution.noise) ** 2, 0, count, df
    dfs, widening = _satterthwaite(strata, count, df)
    coefficients = {
        "estimate": units.to_user @ (units.shift + solution.coef),
        "standard_error": errors,
        "df": dfs,
        "scale": errors * widening,
    }
    return Estimates(
        pd.DataFrame(coefficients, units.columns),
        user_spread @ user_spread.T,
        _table(variances, ["estimate", "noise", "count", "df"]),
        _table(correlations, ["estimate", "standard_error"]),
        roots,
        boundary,
    )


def _table(rows: dict, columns: list[str]) -> pd.DataFrame:
    values = np.array(list(rows.values()), dtype=float).reshape(-1, len(columns))
    return pd.DataFrame(values, pd.Index(list(rows), tupleize_cols=False), columns)


def _row_information(problem: Problem, solution: Solution) -> np.ndarray:
    """Each row's information about its linear predictor, at the fitted effects."""
    if problem.family == "gaussian":
        return np.full(len(problem.y), solution.noise**-2)
    link = problem.offset + problem.X @ solution.coef
    for term, effects in zip(problem.terms, solution.effects, strict=True):
        link += np.einsum("ij,ij->i", term.Z, effects.take(term.codes, axis=0))
    if problem.family == "poisson":
        return np.exp(link)
    chance = expit(-np.abs(link))
    return chance * (1 - chance) * (1 if problem.trials is None else problem.trials)


def _between_share(X: np.ndarray, term: Term, weights: np.ndarray) -> np.ndarray:
    """The part of the coefficients' information that comes from comparing a term's levels.

    `X` is in coordinates where all the information is the identity. What is not between levels
    would remain if each level's effects were free. That can pass 1 if other terms take it away.
    """
    weighted = term.Z.T * weights

    def level_sums(matrix: np.ndarray) -> np.ndarray:
        sums = [[np.bincount(term.codes, z * column) for z in weighted] for column in matrix.T]
        return np.transpose(sums)

    cross = level_sums(X)
    fitted = np.linalg.pinv(level_sums(term.Z), rtol=1e-10, hermitian=True) @ cross
    within = (X.T * weights) @ X - np.tensordot(cross, fitted, axes=([0, 1], [0, 1]))
    shares, axes = np.linalg.eigh(within)
    return axes * np.clip(1 - shares, 0, 1) @ axes.T


def _satterthwaite(
    strata: list[tuple[np.ndarray, int, float]], count: float, df: float
) -> tuple[np.ndarray, np.ndarray]:
    """Each coefficient's degrees of freedom, and the factor that undoes its error's shrinkage.

    A stratum holds each coefficient's share of variance between a term's levels, their number and
    their degrees of freedom. The rest is residual, with `count` and `df`. The term that leaves a
    coefficient the fewest degrees of freedom decides.
    """
    residual_bias = count / df if np.isfinite(df) else 1
    inverse = np.array([share**2 / left + (1 - share) ** 2 / df for share, _, left in strata])
    bias = np.array([share * m / left + (1 - share) * residual_bias for share, m, left in strata])
    worst = inverse.argmax(axis=0), np.arange(inverse.shape[1])
    dfs = 1 / np.maximum(inverse[worst], 1e-12)
    return np.where(dfs > 1e6, np.inf, dfs), np.sqrt(bias[worst])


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
