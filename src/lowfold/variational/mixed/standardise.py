"""Check that a design can be fitted, and turn it into a problem that has no units."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.linalg import block_diag, qr, qr_delete, solve_triangular

from lowfold.messages import argument, at_row, in_all
from lowfold.validation import require_rows
from lowfold.variational.mixed.design import Columns, Design, factorize
from lowfold.variational.mixed.problem import MixedProblem, Term
from lowfold.variational.mixed.separation import refuse_separation

_BINOMIAL = argument("family", "binomial")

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

    Those are the coefficients of the `kept` among the `columns`, which are not collinear.
    A Gaussian response was divided by `scale`, which both kinds of `to_user` include.
    """

    columns: list[str]
    kept: list[str]
    to_user: np.ndarray
    shift: np.ndarray
    scale: float
    groupings: list[Grouping]


def standardise(design: Design, family: str) -> tuple[MixedProblem, UserUnits]:
    """The problem that a solver sees, and the way back from its solution."""
    require_rows(design.table.n_rows, 3, "MixedModel")
    response, trials = _response(design, family)
    offset, fixed = design.offset(), design.fixed()
    X, factor, kept = _orthogonalise(fixed)
    if not kept:
        raise ValueError("Every fixed effect is 0 in every row. Keep at least the intercept.")
    y, shift, scale = response, np.zeros(X.shape[1]), 1.0
    if family == "gaussian":
        # Least squares is taken out first, so that a large mean costs the solver no digits.
        y = response - offset
        shift = y @ X / len(y)
        y -= X @ shift
        scale = float(np.sqrt(y @ y / len(y)))
        if scale <= _ROUNDING * np.abs(response).max():
            raise ValueError(
                f"The fixed effects give {design.formula.response[0]!r} exactly, which leaves no "
                "variance to share out. Check that it varies, and is not among the predictors."
            )
        y, shift, offset = y / scale, shift / scale, np.zeros(len(y))
    else:
        full = False if family == "poisson" else y == (1 if trials is None else trials)
        refuse_separation(X, factor, kept, np.subtract(full, y == 0, dtype=np.float64))

    pairs = [_term(design, name, scale) for name in design.groupings]
    for term, grouping in pairs:
        _refuse_fixed_levels(X, term, grouping)
        if family == "gaussian" or (family != "poisson" and trials is None):
            _require_replicates(term, grouping.name, response, family)
    for (a, first), (b, second) in combinations(pairs, 2):
        shared = set(first.columns) & set(second.columns)
        if shared and a.n_levels == b.n_levels and a.per_level(b.codes) is not None:
            raise ValueError(
                f"{first.name!r} and {second.name!r} divide the rows into the same groups, so "
                "their variances cannot be told apart. Drop one of them."
            )
    problem = MixedProblem(
        "gaussian" if family == "gaussian" else "poisson" if family == "poisson" else "binomial",
        np.require(y, requirements=["C", "W"]),
        X,
        tuple(term for term, _ in pairs),
        offset,
        trials,
    )
    groupings = [grouping for _, grouping in pairs]
    return problem, UserUnits(fixed.names, kept, scale * _invert(factor), shift, scale, groupings)


def _response(design: Design, family: str) -> tuple[np.ndarray, np.ndarray | None]:
    """The response, and the trials if any row has several."""
    names = design.formula.response
    if len(names) == 2 and family != "binomial":
        raise ValueError("cbind() needs " + _BINOMIAL + f", but the family is {family!r}.")
    is_binary = len(names) == 1 and family in ("bernoulli", "binomial")
    if is_binary and isinstance(labels := design.table.values(design.tree(names[0])), pd.Series):
        codes, design.coding.outcomes = factorize(labels)
        if (count := len(design.coding.outcomes)) != 2:
            raise ValueError(
                f"The response {names[0]!r} has {count} levels, but needs two. Say which is a "
                f"success, as in I({names[0]} == {labels[0]!r})."
            )
        return codes.astype(np.float64), None
    counts = [design.vector(name) for name in names]
    if family == "gaussian":
        return counts[0], None
    for name, y in zip(names, counts, strict=True):
        if (bad := (y < 0) | (y != np.floor(y)) | (is_binary & (y > 1))).any():
            wanted = (
                "0 or 1. For several trials use cbind(successes, failures) and " + _BINOMIAL
                if is_binary
                else "a whole number, 0 or more. For a rate, give counts and offset(log(exposure))"
            )
            raise ValueError(
                f"{name!r} is {y[bad.argmax()]} "
                + at_row(bad.argmax())
                + in_all(f"{bad.sum()} such rows")
                + ", but must be "
                + wanted
                + "."
            )
    if len(counts) == 1:
        return counts[0], None
    trials = counts[0] + counts[1]
    if not trials.all():
        raise ValueError(f"Row {trials.argmin()} has no successes and no failures. Drop such rows.")
    return counts[0], trials if trials.max() > 1 else None


def _term(design: Design, name: str, scale: float) -> tuple[Term, Grouping]:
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
    bases, factors, kept = zip(*map(_orthogonalise, blocks), strict=True)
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


def _require_replicates(term: Term, name: str, response: np.ndarray, family: str) -> None:
    """Raise an error if a term's variance cannot be told from the noise of a single row."""
    n, k = term.Z.shape
    if n <= term.n_levels * (k if family == "gaussian" else 1):
        raise ValueError(
            f"{name!r} has {term.n_levels * k} random effects for {n} rows, so they cannot be told "
            "from the noise. Use a grouping with several rows for each level, or fewer slopes."
        )
    if term.per_level(response) is not None:
        raise ValueError(
            f"The response never varies within a level of {name!r}, so the likelihood has no "
            "maximum. Keep one row for each level, and drop this random effect."
        )


def _orthogonalise(columns: Columns) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Orthogonal columns with a mean square of 1, the triangle that restores those kept, and names.

    A column is left out if it is collinear with earlier ones. The given columns are overwritten.
    """
    (n, p), names = columns.values.shape, list(columns.names)
    require_rows(n, p + 1, f"A formula with {p} columns")
    if names == ["Intercept"]:
        return columns.values, np.ones((1, 1)), names
    basis, factor = qr(columns.values, mode="economic", overwrite_a=True, check_finite=False)
    errors = np.linalg.norm(factor, axis=0) * np.maximum(columns.precisions, _ROUNDING)
    rotation, j = np.eye(p), 0
    while j < len(names):
        weights = solve_triangular(factor[:j, :j], factor[:j, j]) if j else np.empty(0)
        if abs(factor[j, j]) > errors[j] + np.linalg.norm(weights * errors[:j]):
            j += 1
        else:
            rotation, factor = qr_delete(rotation, factor, j, which="col")
            errors = np.delete(errors, j)
            del names[j]
    if j < p:
        basis, factor = basis @ rotation[:, :j], factor[:j]
    signs = np.copysign(np.sqrt(n), factor.diagonal())
    basis *= signs
    return np.ascontiguousarray(basis), factor / signs[:, None], names


def _invert(triangle: np.ndarray) -> np.ndarray:
    return solve_triangular(triangle, np.eye(len(triangle)))
