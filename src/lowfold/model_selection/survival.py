"""Judge predicted risks against censored times."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit, ndtri, stdtrit
from sklearn.utils import Tags

from lowfold.numerics.survival import (
    RiskSets,
    TimeGrid,
    concordant_pairs,
    product_limit,
    relative_hazards,
)
from lowfold.preprocessing.survival import Survival, joined
from lowfold.validation import (
    check_groups,
    check_level,
    check_positive,
    check_sample_weight,
    from_obs,
    paired_in_memory,
)


class SurvivalMixin:
    """What predictors of risk share."""

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Harrell's concordance of `predict`: 0.5 by chance, and 1 for a perfect order."""
        y, sample_weight = joined(from_obs(X, y)), from_obs(X, sample_weight)
        risk, y, weights = paired_in_memory(self.predict(X), y, sample_weight)  # type: ignore[attr-defined]
        return concordance_score(y, risk, sample_weight=weights)["score"]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.target_tags.required = tags.input_tags.allow_nan = True
        return tags


def concordance_score(
    y: Any, risk: Any, groups: Any = None, *, sample_weight: Any = None, against: Any = None
) -> dict[str, Any]:
    """Score risks by Harrell's concordance, in the form of `prediction_score`.

    It is the share of the pairs with a known order in which the higher risk fails first. Equal
    risks count a half. The 95% ``interval`` is the infinitesimal jackknife's, on the logit scale.
    With `groups`, the labels of independent units, it counts those and not the rows. Given other
    risks to score them `against`, the ``score`` and its interval are of the paired gain over those.

    Examples
    --------
    >>> concordance_score(([1, 2, 3, 4], [1, 1, 0, 1]), [4, 1, 2, 0])["score"]
    0.8
    """
    outcome, risk, weights = _read(y, risk, sample_weight)
    pairs, excess = concordant_pairs(outcome.time, outcome.event, risk, weights)
    if not pairs.any():
        raise ValueError(
            "No row is known to outlive an event, so there is no concordance. Score more rows."
        )
    baseline = 0.5 if against is None else 0.0
    if against is not None:
        excess = (
            excess - concordant_pairs(outcome.time, outcome.event, _read(y, against)[1], weights)[1]
        )
    if groups is not None:
        units = check_groups(groups, len(risk))
        pairs, excess = np.bincount(units, pairs), np.bincount(units, excess)
    somers, n = excess.sum() / pairs.sum(), int(np.count_nonzero(pairs))
    # Each pair is counted at both of its rows.
    error = np.linalg.norm(excess - somers * pairs) / pairs.sum()
    score, free = min(baseline + somers / 2, 1), max(n - 1, 1)
    reach = stdtrit(free, 0.975) * error * np.sqrt(n / free) * np.array([-1, 1])
    if against is not None:
        interval = score + reach
    elif (spread := score * (1 - score)) > 1e-12:
        interval = expit(logit(score) + reach / spread)
    else:  # a perfect order has no variance, so the rule of three bounds what it may hide
        interval = np.clip(score + np.array([-3, 3]) / min(n, int(outcome.event.sum())), 0, 1)
    return {
        "metric": "concordance",
        "score": float(score),
        "baseline": baseline,
        "interval": interval.tolist(),
        "standard_error": float(error),
    }


def survival_losses(y: Any, risk: Any, sample_weight: Any = None) -> np.ndarray:
    """Each row's part of minus the log partial likelihood of these log relative hazards.

    The baseline hazard is fitted to the same rows, with Efron's rule for ties. The weighted sum is
    exact, and the rows' differences between two sets of risks give its standard error.

    Examples
    --------
    >>> survival_losses(([1, 2], [1, 1]), [0, 0]).sum().round(3)
    np.float64(0.693)
    """
    sets, codes, event, risk = _risk_sets(y, risk, sample_weight)
    hazards = relative_hazards(risk)
    return hazards * sets.exposures[codes] - sets.log_hazards[codes] - event * (1 + np.log(hazards))


def martingale_residuals(y: Any, risk: Any, sample_weight: Any = None) -> np.ndarray:
    """Each row's event, less the number expected by its time at this log relative hazard.

    They are the gradient of the log partial likelihood in the risks.

    Examples
    --------
    >>> martingale_residuals(([1, 2], [1, 1]), [0, 0])
    array([ 0.5, -0.5])
    """
    sets, codes, event, risk = _risk_sets(y, risk, sample_weight)
    return event - relative_hazards(risk) * sets.exposures[codes]


def kaplan_meier(y: Any, by: Any = None, *, n_groups: int = 3, level: float = 0.95) -> pd.DataFrame:
    """Kaplan–Meier curves of all the rows, or of groups of them.

    Parameters
    ----------
    y : censored outcome
    by : array-like of shape (n_samples,), optional
        Labels, or numbers such as held-out risks. Numbers of over `n_groups` values are cut into
        that many groups of like size: "low", "middle" and "high", or "1 of 4" and so on.
    n_groups : int, default=3
    level : float, default=0.95
        That of the pointwise band, from Greenwood's variance on the log–log scale.

    Returns
    -------
    DataFrame
        A row for each ``group`` and each of its distinct values of ``time``, with the numbers
        ``at_risk`` and of ``events``, then ``survival``, ``low`` and ``high``.

    Examples
    --------
    >>> kaplan_meier(([1, 2, 3, 4], [1, 0, 1, 0])).survival.tolist()
    [0.75, 0.75, 0.375, 0.375]
    """
    outcome, z = Survival.of(y), ndtri((1 + check_level(level)) / 2)
    groups, tables = _grouped(by, n_groups, len(outcome.time)), []
    for code in np.unique(groups.codes):
        rows = groups.codes == code
        times, at_risk, events, survival, variance = product_limit(
            outcome.time[rows], outcome.event[rows]
        )
        inside = np.where((survival > 0) & (survival < 1), survival, 0.5)
        power = np.exp(z * np.sqrt(variance) / -np.log(inside))
        table = {"time": times, "at_risk": at_risk, "events": events, "survival": survival}
        band = {"low": survival**power, "high": survival ** (1 / power)}
        tables.append(pd.DataFrame({"group": groups.categories[code], **table, **band}))
    return pd.concat(tables, ignore_index=True)


def _grouped(by: Any, n_groups: int, n_rows: int) -> pd.Categorical:
    if by is None:
        return pd.Categorical.from_codes(np.zeros(n_rows, int), pd.Index(["all"]))
    cells = by if isinstance(by, pd.Series) else pd.Series(np.asarray(by))
    if len(cells) != n_rows:
        raise ValueError(f"by has {len(cells)} values. Give one to each of {n_rows} rows.")
    if (is_missing := cells.isna().to_numpy()).any():
        raise ValueError(f"by has no value at row {is_missing.argmax()}. Give it one, or drop it.")
    count = check_positive("n_groups", n_groups, whole=True)
    if cells.dtype.kind not in "iuf" or cells.nunique() <= count:
        return pd.Categorical(cells)
    parts = np.floor((cells.rank().to_numpy() - 0.5) * count / n_rows)
    present, codes = np.unique(parts, return_inverse=True)
    numbered = [f"{k + 1} of {len(present)}" for k in range(len(present))]
    names = {2: ["low", "high"], 3: ["low", "middle", "high"]}.get(len(present), numbered)
    return pd.Categorical.from_codes(codes, pd.Index(names))


def _read(y: Any, risk: Any, weights: Any = None) -> tuple[Survival, np.ndarray, np.ndarray]:
    outcome, risk = Survival.of(y), np.asarray(risk, float)
    if risk.shape != outcome.time.shape:
        raise ValueError(
            f"risk has shape {risk.shape}. Give one to each of {len(outcome.time)} rows."
        )
    if (is_missing := ~np.isfinite(risk)).any():
        raise ValueError(
            f"Row {is_missing.argmax()} has no prediction. Score only the held-out rows."
        )
    return outcome, risk, check_sample_weight(weights, len(risk))


def _risk_sets(
    y: Any, risk: Any, weights: Any
) -> tuple[RiskSets, np.ndarray, np.ndarray, np.ndarray]:
    outcome, risk, weights = _read(y, risk, weights)
    outcome.require_events(weights > 0)
    grid = TimeGrid(np.unique(outcome.time[outcome.event]))
    codes, risk = grid(outcome.time, outcome.event).astype(int), risk - np.median(risk)
    return RiskSets.of(codes, weights, risk, len(grid.times)), codes, outcome.event, risk
