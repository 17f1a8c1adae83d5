"""Where some rows lie beside a fitted curve."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from lowfold.decomposition.standardised import unwrapped

_POINTS = 201


@dataclass(frozen=True)
class Trace:
    """What a `CurveTrace` and a `TreeTrace` share."""

    grid: np.ndarray
    points: np.ndarray
    movements: np.ndarray
    positions: np.ndarray
    distances: np.ndarray
    explained: float

    def distance_limit(self, share: float) -> float:
        """The distance from the curve within which this `share` of the rows lie."""
        return float(np.quantile(self.distances, share))


@dataclass(frozen=True)
class CurveTrace(Trace):
    """A curve and some rows. Lengths are among the standardised columns, if the curve's were.

    Attributes
    ----------
    grid : ndarray of shape (m,)
        Evenly spaced positions, from 0 to the curve's length.
    points : ndarray of shape (m, p)
        The curve at those positions, in the columns' own units.
    movements : ndarray of shape (p,)
        The range of each column along the curve.
    positions, distances : ndarray of shape (n,)
        Each row's arc length along the curve, and its distance from it.
    explained : float
        The share of the rows' variance that their nearest points rebuild.
    """


def trace_curve(model: Any, X: Any) -> CurveTrace:
    """Project rows onto a fitted `PrincipalCurve`, which may be `Standardised`.

    Parameters
    ----------
    model : fitted PrincipalCurve or Standardised
    X : array or frame of shape (n_samples, n_features)

    Returns
    -------
    CurveTrace
    """
    scale = getattr(model, "scale_", 1.0)
    grid = np.linspace(0, unwrapped(model).length_, _POINTS)
    points, positions = model.inverse_transform(grid[:, None]), model.transform(X)
    distances, explained = misfit(np.asarray(X) / scale, model.inverse_transform(positions) / scale)
    return CurveTrace(
        grid, points, np.ptp(points, axis=0) / scale, positions[:, 0], distances, explained
    )


def misfit(X: np.ndarray, nearest: np.ndarray) -> tuple[np.ndarray, float]:
    """Each row's distance from its `nearest` point, and the share of variance that they rebuild."""
    distances, total = np.linalg.norm(X - nearest, axis=1), X.var(axis=0).sum()
    return distances, float(1 - np.mean(distances**2) / total) if total else np.nan


def root_where_lowest(X: Any, values: Any) -> np.ndarray:
    """A ``root`` that starts a `PrincipalCurve` at the end where some quantity is low.

    It is the median of the twentieth of the rows with the lowest values, so no one row decides it.

    Parameters
    ----------
    X : array or frame of shape (n_samples, n_features)
    values : array-like of shape (n_samples,)
        The quantity, which may have NaN. Negate it to start where it is high.

    Returns
    -------
    ndarray of shape (n_features,)
    """
    X, values = np.asarray(X), np.asarray(values, float)
    # Where values tie, as stages do, the cut falls between them as near a twentieth as it can.
    levels, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    cut = levels[np.abs(counts.cumsum() - counts.sum() / 20).argmin()]
    return np.asarray(np.median(X[values <= cut], axis=0))
