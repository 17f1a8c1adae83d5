"""What a fitted model keeps for its analysis, in place of the rows."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import block_diag
from sklearn.utils.validation import check_is_fitted

from lowfold.state import saved
from lowfold.variational.mixed.analysis.errors import Errors
from lowfold.variational.mixed.analysis.overdispersion import Overdispersion
from lowfold.variational.mixed.analysis.working import Sampling
from lowfold.variational.mixed.design import Design
from lowfold.variational.mixed.families import Family, family_named
from lowfold.variational.mixed.levels import factorize
from lowfold.variational.mixed.problem import Effects, MixedProblem, Solution
from lowfold.variational.mixed.response import Response
from lowfold.variational.mixed.standardise import UserUnits
from lowfold.variational.mixed.terms import Product


@saved("mixed_analysis")
@dataclass(frozen=True)
class Analysis:
    """Everything is in the user's units.

    Attributes
    ----------
    terms : list of tuple
        The term of each coefficient.
    effects : list of Effects
        For each grouping. Their drift is with the z of `errors`.
    free : dict of ndarray
        By grouping, which entries of its covariance were estimated.
    levels, ranges : dict
        For each of the frame's columns in the fixed part, its values if it is taken as categorical,
        and otherwise its least, mean and greatest value.
    fingerprint : dict
        Moments of the rows that do not depend on their order, to tell fits of other rows.
    """

    errors: Errors
    overdispersion: Overdispersion
    terms: list[Product]
    effects: list[Effects]
    free: dict[str, np.ndarray]
    levels: dict[str, pd.Index]
    ranges: dict[str, np.ndarray]
    fingerprint: dict[str, float]
    n_parameters: int
    weights: str | None
    has_sizes: bool


def analysis_of(model: Any) -> Analysis:
    """A fitted model's record."""
    check_is_fitted(model)
    if model.analysis_ is None:
        raise ValueError(
            "This model's file is of format 1, which holds too little for that. Fit it again."
        )
    return model.analysis_


def family_of(model: Any) -> Family:
    """A fitted model's family, with its dispersion."""
    family = family_named(model.family_, model.link_)
    return replace(family, dispersion=model.dispersion_) if family.has_dispersion else family


def columns_of(design: Design, variables: Any) -> list[str]:
    """The frame's columns from which some variables are computed."""
    tokens = (token for name in variables for token in design.formula.mentions[name])
    return list(dict.fromkeys(token.text.strip("`") for token in tokens))


def record(
    design: Design,
    response: Response,
    problem: MixedProblem,
    solution: Solution,
    units: UserUnits,
    sampling: Sampling,
    weights: str | None,
) -> Analysis:
    """Gather the record of a fit."""
    maps = [grouping.to_user for grouping in units.groupings]
    effects = [
        Effects(
            own.means @ T.T,
            _both_sides(T, own.covariances, T),
            np.einsum("ij,mjp->mip", T, own.drift @ sampling.root, optimize=True),
            {s: (pairs, _both_sides(maps[s], C, T)) for s, (pairs, C) in own.shared.items()},
        )
        for own, T in zip(solution.effects, maps, strict=True)
    ]
    free = {
        grouping.name: block_diag(*map(np.tri, term.blocks)) > 0
        for grouping, term in zip(units.groupings, problem.terms, strict=True)
    }
    return Analysis(
        Errors.of(solution.coef, sampling.root, sampling.fluctuations, units),
        sampling.overdispersion,
        units.terms,
        effects,
        free,
        *_typical_values(design, response.frequencies),
        _fingerprint(response, problem, units),
        len(solution.parameter_covariance),
        weights,
        has_sizes=response.trials is not None or response.precisions is not None,
    )


def _response_fingerprint(response: Response) -> dict[str, float]:
    """The count, sum and spread of the response."""
    y, copies = response.y, 1.0 if response.frequencies is None else response.frequencies
    trials = 1.0 if response.trials is None else response.trials
    return {
        "the number of rows": len(y),
        "the total of the weights": float(np.sum(copies * trials * np.ones(len(y)))),
        "the response": float(np.sum(copies * y) / len(y)),
        "the response's spread": float(y.std()),
    }


def first_difference(one: dict[str, float], other: dict[str, float]) -> str | None:
    """What two fingerprints disagree on, among the things that both hold."""
    for key, value in one.items():
        unit = one["the response's spread"] if key.startswith("the response") else 1
        if abs(value - other.get(key, value)) > 1e-9 * abs(value) + 1e-7 * unit:
            return key
    return None


def _fingerprint(response: Response, problem: MixedProblem, units: UserUnits) -> dict[str, float]:
    """The response's own, then its cosine with each column and its share between levels."""
    prints, y = _response_fingerprint(response), response.y - response.y.mean()
    y = y / max(np.linalg.norm(y), 1e-300)
    if response.precisions is None:
        lengths = np.sqrt(len(y)) * np.linalg.norm(units.loadings, axis=0).clip(1e-300)
        cosines = (y @ problem.X @ units.loadings / lengths).tolist()
        prints |= {
            f"the column {name!r}": c for name, c in zip(units.columns, cosines, strict=True)
        }
    for grouping, term in zip(units.groupings, problem.terms, strict=True):
        sums = np.bincount(term.codes, y)
        prints[f"the grouping {grouping.name!r}"] = float(sums**2 @ (1 / np.bincount(term.codes)))
    return prints


def _both_sides(left: np.ndarray, stack: np.ndarray, right: np.ndarray) -> np.ndarray:
    """left · matrix · rightᵀ for each matrix, as one product."""
    flat = stack.reshape(len(stack), -1) @ np.kron(left, right).T
    return flat.reshape(len(stack), len(left), len(right))


def _typical_values(
    design: Design, frequencies: np.ndarray | None
) -> tuple[dict[str, pd.Index], dict[str, np.ndarray]]:
    """As in emmeans, a column of numbers that has only two values is taken as categorical."""
    variables = [*(name for term in design.formula.fixed for name in term), *design.formula.offsets]
    counts = {
        column: len(design.coding.levels[name])
        for name in variables
        if name in design.coding.levels
        for column in columns_of(design, [name])
    }
    levels, ranges = {}, {}
    for name in columns_of(design, variables):
        column = design.table.column(name)
        is_numeric = column.dtype.kind in "iuf" or pd.api.types.infer_dtype(column) == "decimal"
        if is_numeric and column.nunique() != counts[name] if name in counts else is_numeric:
            values = column.to_numpy(np.float64)
            low, high = values.min(), values.max()
            if low == high or ((values > low) & (values < high)).any():
                ranges[name] = np.array([low, np.average(values, weights=frequencies), high])
                continue
        fitted = design.coding.levels.get(name, design.coding.levels.get(f"factor({name})"))
        levels[name] = factorize(column)[1] if fitted is None else fitted
    return levels, ranges
