"""Check that a design can be fitted, and turn it into a problem that has no units."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.linalg import block_diag, qr, qr_delete, solve_triangular

from lowfold.validation import require_rows
from lowfold.variational.mixed.design import Columns, Design
from lowfold.variational.mixed.families import Binomial, Family, Gaussian
from lowfold.variational.mixed.problem import MixedProblem, Term
from lowfold.variational.mixed.response import Response
from lowfold.variational.mixed.separation import refuse_separation
from lowfold.variational.mixed.terms import Product

# What orthogonalising leaves of a dependent column, relative to its size.
_ROUNDING = 1e-13


@dataclass(frozen=True)
class Grouping:
    """A term's names, and the matrix that takes its effects to the user's units."""

    name: str
    levels: pd.Index
    columns: list[str]
    to_user: np.ndarray


@dataclass(frozen=True)
class UserUnits:
    """The map back to the user's units, in which the coefficients are ``to_user @ (shift + coef)``.

    Those are the coefficients of the `kept` among the `columns`, which are not collinear. All the
    columns are ``X @ loadings``, and `terms` holds the term of each. A Gaussian response was
    divided by `scale`, which both kinds of `to_user` include.
    """

    columns: list[str]
    terms: list[Product]
    kept: list[str]
    loadings: np.ndarray
    to_user: np.ndarray
    shift: np.ndarray
    scale: float
    groupings: list[Grouping]


def standardise(
    design: Design, fixed: Columns, response: Response, family: Family
) -> tuple[MixedProblem, UserUnits]:
    """The problem that a solver sees, and the way back from its solution."""
    y, offset = response.y, design.offset()
    row_scales = None if response.precisions is None else np.sqrt(response.precisions)
    X, loadings, kept = _orthogonalise(fixed, row_scales)
    if not kept:
        raise ValueError("Every fixed effect is 0 in every row. Keep at least the intercept.")
    if response.frequencies is not None and (total := response.frequencies.sum()) < len(kept) + 1:
        raise ValueError(
            f"A weight says how many times its row counts, and these add up to {total:.3g} rows, "
            f"too few for {len(kept)} coefficients. Scale them to add up to the number of rows."
        )
    factor = loadings[:, pd.Index(fixed.names).isin(kept)]
    shift, scale = np.zeros(X.shape[1]), 1.0
    if isinstance(family, Gaussian):
        # Least squares is taken out first, so that a large mean costs the solver no digits.
        y = y - offset if row_scales is None else (y - offset) * row_scales
        shift, largest = y @ X / len(y), np.abs(y).max()
        y -= X @ shift
        scale = float(np.sqrt(y @ y / len(y)))
        if scale <= _ROUNDING * max(largest, np.abs(offset).max()):
            raise ValueError(
                f"The fixed effects give {design.formula.response[0]!r} exactly, which leaves no "
                "variance to share out. Check that it varies, and is not among the predictors."
            )
        y, shift, offset = y / scale, shift / scale, np.zeros(len(y))
    elif family.is_discrete:
        full = isinstance(family, Binomial) and y == response.sizes
        refuse_separation(X, factor, kept, np.subtract(full, y == 0, dtype=np.float64))

    pairs = [_term(design, name, scale, row_scales) for name in design.groupings]
    is_binary = isinstance(family, Binomial) and response.trials is None
    for term, grouping in pairs:
        _refuse_fixed_levels(X, term, grouping)
        if is_binary or not family.is_discrete:
            _require_replicates(term, grouping.name, response, 1 if is_binary else max(term.blocks))
    for (a, first), (b, second) in combinations(pairs, 2):
        shared = set(first.columns) & set(second.columns)
        if shared and a.n_levels == b.n_levels and a.per_level(b.codes) is not None:
            raise ValueError(
                f"{first.name!r} and {second.name!r} divide the rows into the same groups, so "
                "their variances cannot be told apart. Drop one of them."
            )
    problem = MixedProblem(
        family.ready(y, X),
        np.require(y, requirements=["C", "W"]),
        X,
        tuple(term for term, _ in pairs),
        offset,
        response.trials,
        response.frequencies,
    )
    to_user, groupings = scale * _invert(factor), [grouping for _, grouping in pairs]
    units = UserUnits(fixed.names, fixed.terms, kept, loadings, to_user, shift, scale, groupings)
    return problem, units


def _term(
    design: Design, name: str, scale: float, row_scales: np.ndarray | None
) -> tuple[Term, Grouping]:
    codes, levels = design.groups(name)
    if len(levels) < 2:
        raise ValueError(
            f"The grouping {name!r} has only one level, and a variance needs several. Drop it."
        )
    blocks = design.random(name)
    columns = [column for block in blocks for column in block.names]
    if repeated := [column for column in columns if columns.count(column) > 1]:
        raise ValueError(
            f"{repeated[0]!r} varies by {name!r} twice. Each bracket has an intercept unless it "
            f"starts with 0, so write (1 | {name}) + (0 + x | {name}), or (x || {name})."
        )
    bases, factors, kept = zip(*(_orthogonalise(own, row_scales) for own in blocks), strict=True)
    if dependent := [column for column in columns if not any(column in part for part in kept)]:
        raise ValueError(
            f"The effect by {name!r} {dependent[0]!r} is 0 in every row or collinear with those "
            "before it, so its variance cannot be estimated. Drop it from the bracket."
        )
    term = Term(codes, np.hstack(bases), len(levels), tuple(len(factor) for factor in factors))
    return term, Grouping(name, levels, columns, scale * _invert(block_diag(*factors)))


def _refuse_fixed_levels(X: np.ndarray, term: Term, grouping: Grouping) -> None:
    """Raise an error if the fixed effects already fit an effect freely in every level."""
    n, p = X.shape
    if term.n_levels > p:
        return
    # Only a block's first column is still the user's own, after orthogonalising.
    for j in np.cumsum([0, *term.blocks[:-1]]):
        overlaps = [np.bincount(term.codes, term.Z[:, j] * column) / n for column in X.T]
        if np.sum(np.square(overlaps)) > 1 - 1e-10:
            raise ValueError(
                f"The fixed effects already give each level of {grouping.name!r} its own "
                f"{grouping.columns[j]!r}, which leaves no variance to estimate. Make that effect "
                "either fixed or random."
            )


def _require_replicates(term: Term, name: str, response: Response, k: int) -> None:
    """Raise an error if `k` effects in each level cannot be told from the noise of single rows."""
    n = len(response.y) if response.frequencies is None else round(response.frequencies.sum())
    if max(n, len(response.y)) <= term.n_levels * k:
        raise ValueError(
            f"{name!r} has {term.n_levels * k} random effects for {n} rows, so they cannot be told "
            "from the noise. Use a grouping with several rows for each level, or fewer slopes."
        )
    if term.per_level(response.y) is not None:
        raise ValueError(
            f"The response never varies within a level of {name!r}, so the likelihood has no "
            "maximum. Keep one row for each level, and drop this random effect."
        )


def _orthogonalise(
    columns: Columns, row_scales: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Orthogonal columns with a mean square of 1, the loadings that restore the given, and names.

    A name is left out if its column is collinear with earlier ones. The columns are overwritten.
    """
    (n, p), names = columns.values.shape, list(columns.names)
    require_rows(n, p + 1, f"A formula with {p} columns")
    if row_scales is not None:
        np.multiply(columns.values, row_scales[:, None], out=columns.values)
    elif names == ["Intercept"]:
        return columns.values, np.ones((1, 1)), names
    basis, factor = qr(columns.values, mode="economic", overwrite_a=True, check_finite=False)
    errors = np.linalg.norm(factor, axis=0) * np.maximum(columns.precisions, _ROUNDING)
    whole, rotation, j = factor, np.eye(p), 0
    while j < len(names):
        weights = solve_triangular(factor[:j, :j], factor[:j, j]) if j else np.empty(0)
        if abs(factor[j, j]) > errors[j] + np.linalg.norm(weights * errors[:j]):
            j += 1
        else:
            rotation, factor = qr_delete(rotation, factor, j, which="col")
            errors = np.delete(errors, j)
            del names[j]
    if j < p:
        basis, whole = basis @ rotation[:, :j], rotation[:, :j].T @ whole
    signs = np.copysign(np.sqrt(n), factor.diagonal())
    basis *= signs
    return basis, whole / signs[:, None], names


def _invert(triangle: np.ndarray) -> np.ndarray:
    return solve_triangular(triangle, np.eye(len(triangle)))
