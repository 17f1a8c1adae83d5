"""Estimates in the user's units, with intervals that allow for few groups."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.linalg import block_diag, pinvh
from scipy.special import chdtri, ndtri, stdtr, stdtrit

from lowfold.state import saved
from lowfold.variational.mixed.degrees_of_freedom import row_information, satterthwaite, stratum
from lowfold.variational.mixed.problem import MixedProblem, Solution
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
        "estimate", "standard_error", "df", and "scale", the unit of Student's t. A column that was
        left out has NaN, here and in `covariance`.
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
        table = pd.DataFrame(
            np.hstack([deviations, [r, *ends]]).T,
            pd.MultiIndex.from_tuples(
                [*self.variances.index, *self.correlations.index], names=["grouping", "parameter"]
            ),
            ["estimate", "lower", "upper"],
        )
        return table.iloc[np.argsort(pd.factorize(table.index.codes[0])[0], kind="stable")]


def estimates(problem: MixedProblem, solution: Solution, units: UserUnits) -> Estimates:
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
    weights = row_information(problem, solution)

    variances, correlations, roots, boundary, strata = {}, {}, {}, [], []
    start = p
    for term, root, grouping in zip(problem.terms, solution.roots, units.groupings, strict=True):
        m, (_, k), names = term.n_levels, term.Z.shape, grouping.columns
        information = (term.Z.T * weights) @ term.Z / m
        sampling = pinvh(information)
        total = np.sum(root**2) + np.trace(sampling)
        strata.append(stratum(problem.X, spread, directions, term, weights, total))
        df = max(m - strata[-1].used / k, 1)

        negligible = root**2 * information.diagonal()[:, None] * np.sqrt(m) < _NEGLIGIBLE
        if negligible.diagonal().any():
            boundary.append(grouping.name)
        root = np.where(negligible & negligible.diagonal()[:, None], 0, root)
        roots[grouping.name] = root = grouping.to_user @ root

        free = block_diag(*map(np.tri, term.blocks)) > 0
        own = slice(start, start := start + free.sum())
        variance, error, r, r_error = _delta_method(root, grouping.to_user, free, joint[own, own])
        # At the boundary the curvature says nothing, but the rows' information gives a floor.
        floor = np.sum(grouping.to_user @ sampling * grouping.to_user, axis=1)
        noise = np.fmax(error * np.sqrt(m / 2) - variance, floor)
        for i, name in enumerate(names):
            variances[grouping.name, f"sd({name})"] = variance[i], noise[i], m, df
            for j in np.flatnonzero(free[i, :i]):
                correlations[grouping.name, f"corr({names[j]}, {name})"] = r[i, j], r_error[i, j]

    df, bias = np.inf, 1.0
    if problem.family == "gaussian":
        count = max(solution.noise**2 / (2 * joint[-1, -1]), 1)  # since var(σ) = σ² / 2 count
        df = max(count - p + max(own.used for own in strata), 1)
        bias = count / df
        variances["Residual", "sd"] = (units.scale * solution.noise) ** 2, 0, count, df
    dfs, widening = satterthwaite(strata, df, bias)
    coefficients = {
        "estimate": units.to_user @ (units.shift + solution.coef),
        "standard_error": errors,
        "df": dfs,
        "scale": errors * widening,
    }
    products = pd.DataFrame(user_spread @ user_spread.T, units.kept, units.kept)
    return Estimates(
        pd.DataFrame(coefficients, units.kept).reindex(units.columns),
        products.reindex(index=units.columns, columns=units.columns).to_numpy(copy=True),
        _table(variances, ["estimate", "noise", "count", "df"]),
        _table(correlations, ["estimate", "standard_error"]),
        roots,
        boundary,
    )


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
