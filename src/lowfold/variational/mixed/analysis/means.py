"""Estimated marginal means (Searle, Speed and Milliken), and contrasts between them."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from lowfold.variational.mixed.analysis.errors import t_table
from lowfold.variational.mixed.analysis.multiplicity import adjusted
from lowfold.variational.mixed.analysis.record import analysis_of, columns_of
from lowfold.variational.mixed.design import Design
from lowfold.variational.mixed.expressions import suggestion

MAX_GRID = 20_000_000  # combinations of levels, times coefficients
MAX_CONTRASTS = 20_000

Names = str | Sequence[str] | None


def marginal_means(
    model: Any, names: list[str], at: Mapping[str, Any], level: float
) -> pd.DataFrame:
    """The linear predictor at each combination of `names`, averaged over the other columns."""
    index, rows, offsets = _reference_rows(model, names, at)
    labels = [f"The mean for {_label(key)}" for key in index]
    return _estimated(model, rows, offsets, labels, level).drop(columns="pvalue").set_axis(index)


def contrasts(
    model: Any,
    names: list[str],
    by: list[str],
    at: Mapping[str, Any],
    kind: str | Mapping[str, Any],
    adjust: str,
    level: float,
) -> pd.DataFrame:
    """Contrasts between the means of `names`, adjusted within each combination of `by`."""
    index, rows, offsets = _reference_rows(model, [*by, *names], at)
    means = index.droplevel(list(range(len(by)))).unique() if by else index
    weights = _contrast_weights(means, kind, len(index) // len(means))
    if adjust == "auto":
        adjust = "tukey" if kind == "pairwise" else "sidak"
    if adjust == "tukey" and kind != "pairwise":
        raise ValueError("Tukey's adjustment is for all pairs of means. Use adjust='sidak'.")
    tables, keys = [], []
    for start in range(0, len(index), len(means)):
        own, stratum = slice(start, start + len(means)), index[start][: len(by)] if by else ()
        where = f" at {_label(stratum)}" * bool(by)
        labels = [f"The contrast {name!r}{where}" for name in weights.index]
        W = weights.to_numpy()
        tests = _estimated(model, W @ rows[own], W @ offsets[own], labels, level)
        tables.append(adjusted(tests, adjust, level, len(means)))
        keys += [(*stratum, name) for name in weights.index]
    index = pd.MultiIndex.from_tuples(keys, names=[*by, "contrast"])
    return pd.concat(tables).set_axis(index if by else index.get_level_values(0))


def as_names(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else [] if names is None else list(names)


def _label(key: Any) -> str:
    return ", ".join(map(str, key)) if isinstance(key, tuple) else str(key)


def _contrast_weights(means: pd.Index, kind: str | Mapping[str, Any], n_sets: int) -> pd.DataFrame:
    """A row for each contrast, and a column for each mean."""
    labels, k = [_label(key) for key in means], len(means)
    if isinstance(kind, Mapping):
        rows = [_own_weights(name, weights, means) for name, weights in kind.items()]
        if not rows:
            raise ValueError("kind holds no contrast. Give one, as in {'b - a': [-1, 1, 0]}.")
        return pd.DataFrame(rows, list(kind))
    if k < 2:
        raise ValueError(f"There is only the mean for {labels[0]}. Give several values in at=.")
    if (count := n_sets * (k * (k - 1) // 2 if kind == "pairwise" else k - 1)) > MAX_CONTRASTS:
        raise ValueError(
            f"That makes {count:,} contrasts, and the limit is {MAX_CONTRASTS:,}. Choose levels "
            "with at=, or use kind='control'."
        )
    pairs = list(combinations(range(k), 2)) if kind == "pairwise" else [(j, 0) for j in range(1, k)]
    first, second = np.transpose(pairs)
    names = [f"{labels[i]} - {labels[j]}" for i, j in pairs]
    return pd.DataFrame(np.eye(k)[first] - np.eye(k)[second], names)


def _own_weights(name: str, weights: Any, means: pd.Index) -> np.ndarray:
    if isinstance(weights, Mapping | pd.Series):
        weights = dict(weights)
        for key in weights:
            if key not in list(means):
                hint = suggestion(str(key), means)
                raise ValueError(f"The contrast {name!r} names {key!r}, which is no level. {hint}")
        weights = [weights.get(key, 0) for key in means]
    row = np.asarray(weights, dtype=np.float64)
    if row.shape != means.shape or not np.isfinite(row).all():
        raise ValueError(
            f"The contrast {name!r} needs a finite weight for each of the {len(means)} means, or a "
            "dict from levels to weights."
        )
    return row


def _estimated(
    model: Any, rows: np.ndarray, offsets: np.ndarray, labels: list[str], level: float
) -> pd.DataFrame:
    errors = model.analysis_.errors
    if not (is_estimable := errors.is_estimable(rows)).all():
        left_out = model.coef_.index[model.coef_.isna()]
        raise ValueError(
            f"{labels[is_estimable.argmin()]} cannot be estimated: it needs a combination of "
            f"levels that has no rows, or a collinear column such as {left_out[0]!r}. Keep to "
            "levels that occur with at=, or simplify the formula."
        )
    weights = rows @ errors.spread
    sizes = np.linalg.norm(weights, axis=1)
    if not sizes.all():
        raise ValueError(
            f"{labels[sizes.argmin()]} cannot be estimated: the formula fixes its value. Choose "
            "other levels or weights."
        )
    return t_table(weights @ errors.z + offsets, sizes, errors.df(weights), level)


def _reference_rows(
    model: Any, names: list[str], at: Mapping[str, Any]
) -> tuple[pd.Index, np.ndarray, np.ndarray]:
    """The combinations of `names`, and each one's mean row of the design and mean offset.

    A term is averaged over only its own columns, so the whole grid of levels is never made.
    """
    values = _grid_values(model, names, at)
    index = pd.MultiIndex.from_product([values[name] for name in names], names=names)

    def design_over(others: Sequence[str]) -> Design:
        varied = [*names, *others]
        if (count := prod(len(values[name]) for name in varied)) * len(model.coef_) > MAX_GRID:
            raise ValueError(
                f"{', '.join(varied)} have {count:,} combinations, which are too many to average. "
                "Choose some levels with at=."
            )
        grid = pd.MultiIndex.from_product([values[name] for name in varied], names=varied)
        held = {name: own[:1].repeat(count) for name, own in values.items() if name not in varied}
        frame = pd.DataFrame({name: grid.get_level_values(name) for name in varied} | held)
        return Design(model.coding_, frame, learn=False)

    def others_of(variables: Sequence[str]) -> tuple[str, ...]:
        own = columns_of(plain, variables)
        return tuple(sorted(name for name in own if name not in names and len(values[name]) > 1))

    plain = design_over([])
    rows, needs = (
        np.empty((len(index), len(model.coef_))),
        list(map(others_of, model.analysis_.terms)),
    )
    for others in dict.fromkeys(needs):
        is_own = [need == others for need in needs]
        columns = design_over(others).fixed().values[:, is_own]
        rows[:, is_own] = columns.reshape(len(index), -1, columns.shape[1]).mean(axis=1)
    offsets = design_over(others_of(plain.formula.offsets)).offset().reshape(len(index), -1)
    return index if len(names) > 1 else index.get_level_values(0), rows, offsets.mean(axis=1)


def _grid_values(model: Any, names: list[str], at: Mapping[str, Any]) -> dict[str, pd.Index]:
    analysis = analysis_of(model)
    values = analysis.levels | {name: pd.Index(own[1:2]) for name, own in analysis.ranges.items()}
    if not names or len(set(names)) < len(names):
        raise ValueError(f"Name one or more different columns, not {names}.")
    for name in [*names, *at]:
        if name not in values:
            hint = suggestion(str(name), values) if values else "The formula has none."
            raise ValueError(f"{name!r} is not a column of the fixed effects. {hint}")
        if name in analysis.ranges and name not in at:
            low, _, high = analysis.ranges[name]
            example = f"at={{{name!r}: [{low:g}, {high:g}]}}"
            raise ValueError(f"{name!r} holds numbers. Say at which values, as in {example}.")
    for name, given in at.items():
        values[name] = pd.Index(given if pd.api.types.is_list_like(given) else [given]).unique()
        if values[name].empty:
            raise ValueError(f"at= gives no value for {name!r}. Give one or more.")
        known = analysis.levels.get(name)
        if known is not None and known.dtype.kind not in "iuf":
            for label in values[name].difference(known, sort=False)[:1]:
                hint = suggestion(str(label), known)
                raise ValueError(f"{name!r} has no level {label!r}. {hint}")
    return values
