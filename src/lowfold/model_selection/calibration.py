"""Whether held-out predictions can be taken at their word, and whether they beat a rival's."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from lowfold.model_selection.scores import _LEAST_PROBABILITY, Skill, _wilson
from lowfold.model_selection.survival import kaplan_meier
from lowfold.validation import check_groups, require_same_length

_ROWS_PER_BIN, _MAX_BINS = 30, 10
_COLUMNS = ["rows", "predicted", "observed", "low", "high"]


def calibration_table(
    y: Any, predicted: Any, groups: Any = None, *, time: float | None = None
) -> pd.DataFrame:
    """Compare the mean prediction with the mean outcome, in up to ten bins of the predictions.

    Parameters
    ----------
    y : array-like of shape (n_samples,)
        Numbers, or booleans that say whether each row is of some class.
    predicted : array-like of shape (n_samples,)
        Held-out predictions, or probabilities of that class. Those are binned so that the rows
        expected in the class weigh as much as the others, or a rare one would fill a single bin.
    groups : array-like of shape (n_samples,), optional
        Labels of independent units, which the intervals then count.
    time : float, optional
        For a censored `y`, the time by which the event has the `predicted` probability. What is
        observed is then Kaplan and Meier's estimate, in up to five bins, and counts rows.

    Returns
    -------
    DataFrame
        Each bin's ``rows``, ``predicted`` and ``observed``, and the 95% interval of the last,
        ``low`` and ``high``.

    Examples
    --------
    >>> calibration_table(np.arange(60.0) + 1, np.arange(60.0))["observed"].tolist()
    [15.5, 45.5]
    """
    if time is not None:
        return _censored_table(y, np.asarray(predicted, float), time)
    y, predicted = np.asarray(y), np.asarray(predicted, float)
    require_same_length(len(y), len(predicted), "predicted")
    units = np.arange(len(y)) if groups is None else check_groups(groups, len(y))
    weights = np.ones(len(y))
    if y.dtype == bool and 0 < (mean := predicted.mean()) < 1:
        weights = predicted / mean + (1 - predicted) / (1 - mean)
    count = int(np.clip(len(y) // _ROWS_PER_BIN, 2, _MAX_BINS))
    edges = np.quantile(
        predicted, np.arange(1, count) / count, method="inverted_cdf", weights=weights
    )
    bins, rows = np.searchsorted(edges, predicted), []
    for own in (bins == number for number in np.unique(bins)):
        low, high = _interval(y[own], np.unique(units[own], return_inverse=True)[1])
        rows.append((own.sum(), predicted[own].mean(), y[own].mean(), low, high))
    return pd.DataFrame(rows, columns=_COLUMNS)


def _censored_table(y: Any, predicted: np.ndarray, time: float) -> pd.DataFrame:
    count = int(np.clip(len(predicted) // _ROWS_PER_BIN, 2, _MAX_BINS // 2))
    edges = np.quantile(predicted, np.arange(1, count) / count)
    bins, rows = np.searchsorted(edges, predicted), []
    for number, curve in kaplan_meier(y, bins, n_groups=count).groupby("group"):
        past, own = curve.loc[curve["time"] <= time, ["survival", "high", "low"]], bins == number
        shares = 1 - past.iloc[-1] if len(past) else [0, np.nan, np.nan]
        # A bin whose rows were all censored by then says nothing.
        if curve["time"].max() >= time or curve["survival"].iloc[-1] == 0:
            rows.append((own.sum(), predicted[own].mean(), *shares))
    return pd.DataFrame(rows, columns=_COLUMNS)


def _interval(y: np.ndarray, units: np.ndarray) -> list[float]:
    if not (dof := units.max()):
        return [np.nan, np.nan]
    if y.dtype == bool:
        return _wilson(y, None if dof + 1 == len(y) else units)
    error = np.bincount(units, y - y.mean()).std(ddof=1) * np.sqrt(dof + 1) / len(y)
    return (y.mean() + np.array([-1, 1]) * stdtrit(dof, 0.975) * error).tolist()


def skill_over(
    y: Any, predicted: Any, rival: Any, *, classes: bool = False, groups: Any = None
) -> dict[str, Any]:
    """The share of a rival's loss that predictions spare on the same rows, with a 95% interval.

    The loss is the squared error. For `classes` it is the log loss if both give the probabilities
    of the sorted classes, and the number of errors if both give labels. The interval is formed as
    that of `prediction_score` is, and like it leaves out the variation of the fits.

    Returns
    -------
    dict
        ``score``, which is negative if the rival is better, and its ``interval``.

    Examples
    --------
    >>> y = np.arange(20.0)
    >>> round(skill_over(y, y + 1, y - 2)["score"], 2)
    0.75
    """
    y = np.asarray(y)

    def losses(values: np.ndarray) -> np.ndarray:
        require_same_length(len(y), len(values), "predicted")
        if not classes:
            return (y - values) ** 2.0
        if values.ndim == 1:
            return (y != values) * 1.0
        return -np.log(np.maximum(values[y[:, None] == np.unique(y)], _LEAST_PROBABILITY))

    ours, theirs = losses(np.asarray(predicted)), losses(np.asarray(rival))
    units = None if groups is None else check_groups(groups, len(y))
    # Half an error on each side keeps a flawless model from being infinitely better.
    is_count = classes and np.ndim(predicted) == 1
    floor = 0.5 / len(y) if is_count else 1e-12 * (1 if classes else y.var() or 1)
    skill = Skill.of(ours + floor, theirs + floor, units)
    with np.errstate(over="ignore"):
        return {"score": skill.score, "interval": skill.interval}
