"""How many components a table supports, and how far a fit holds for rows that it has not seen.

Each check works on a bounded sample, so that it costs little beside a fit to a long table.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.stats import rankdata
from sklearn.base import clone

from lowfold.decomposition.grouped import ordered_groups
from lowfold.decomposition.pca import PCA
from lowfold.decomposition.standardised import Standardised, standardise, unwrapped
from lowfold.model_selection import MIN_CLUSTERS, Dependence, time_blocks
from lowfold.model_selection.folds import N_FOLDS, Fold, deal_folds
from lowfold.model_selection.serial import autocorrelations, time_steps
from lowfold.numerics.jobs import job_map
from lowfold.validation import take_rows

COMPONENT_ROWS = 20_000
CURVE_ROWS = 4_000
MIN_ROWS = 10


def sample_rows(n_rows: int, limit: int) -> np.ndarray:
    """At most `limit` rows in a random order, the same on every call."""
    return np.random.default_rng(0).choice(n_rows, min(n_rows, limit), replace=False)


def fit_parallel_analysis(
    X: Any, dependence: Dependence | None = None, *, scale: bool = False, all_rows: Any = None
) -> PCA:
    """Count the components above chance in a table that may have gaps or dependent rows.

    This fits ``PCA("auto")`` to at most 20,000 rows, whose gaps are filled by their columns' means.
    Units that drift together must pass both as units and as blocks of time.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
    dependence : Dependence, optional
    scale : bool, default=False
        Whether to standardise the columns.
    all_rows : Dask array, optional
        A long table of which `X` is a sample. All of it is tested, with the sample's means in its
        gaps, unless there is a `dependence`, whose groups are known only for the sample.

    Returns
    -------
    PCA
        Its ``n_components_`` and ``structure_found_`` are the answer.
    """
    X = np.asarray(X)
    if dependence is None and all_rows is not None:
        return PCA("auto", scale=scale).fit(_mean_imputed(all_rows, X))
    if dependence is None:
        return _parallel_analysis(X, None, scale)
    if (time := dependence.time) is None:
        return _parallel_analysis(X, dependence.groups, scale)
    groupings, order = [dependence.groups], np.argsort(time, kind="stable")
    if dependence.kind == "units" and time.max() + 1 >= MIN_CLUSTERS:
        groupings.append(time_blocks(time))
    tests = (_parallel_analysis(X[order], groups[order], scale) for groups in groupings)
    return min(tests, key=lambda test: (test.structure_found_, test.n_components_))


def _parallel_analysis(X: np.ndarray, groups: np.ndarray | None, scale: bool) -> PCA:
    chosen = slice(None) if len(X) <= COMPONENT_ROWS else sample_rows(len(X), COMPONENT_ROWS)
    if groups is not None:  # a drift is seen in the order of the rows
        chosen = np.sort(np.arange(len(X))[chosen])
    rows = X[chosen]
    if np.isnan(rows).any():
        rows = _mean_imputed(rows, rows)
    return PCA("auto", scale=scale).fit(rows, groups=None if groups is None else groups[chosen])


def _mean_imputed(table: Any, sample: np.ndarray) -> Any:
    """`table` with the `sample`'s column means in its gaps, which adds no structure of its own."""
    counts = np.count_nonzero(~np.isnan(sample), axis=0)
    return np.where(np.isnan(table), np.nansum(sample, axis=0) / np.maximum(counts, 1), table)


@dataclass(frozen=True)
class ComponentCheck:
    """What five refits, each without a fifth of the rows or groups, say about some components.

    Attributes
    ----------
    rows : ndarray of shape (m,)
        The rows that were used.
    scores : ndarray of shape (m, d)
        Their scores from the fit that did not see them, on the axes of the whole fit.
    explained : float
        The share of their variance that those fits rebuild.
    degrees : ndarray of shape (d,)
        The jackknife standard error of each direction, as an angle of at most 90°.
    """

    rows: np.ndarray
    scores: np.ndarray
    explained: float
    degrees: np.ndarray


def check_components(model: Any, X: Any, groups: Any = None) -> ComponentCheck | None:
    """Cross-validate fitted components on at most 20,000 rows.

    Parameters
    ----------
    model : fitted PCA, SparsePCA, SCoTLASS or ProbabilisticPCA, which may be `Standardised`
    X : array or frame of shape (n_samples, n_features)
        The rows that it was fitted to.
    groups : array-like of shape (n_samples,), optional
        Labels of independent units, which are held out whole.

    Returns
    -------
    ComponentCheck or None
        None if the rows are too few to refit.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(200, 3)) * [10, 1, 1]
    >>> round(check_components(PCA(1).fit(X), X).explained, 2)
    0.98
    """
    rows, groups = sample_rows(len(X), COMPONENT_ROWS), _codes(groups, len(X))
    sample = np.asarray(X)[rows]
    folds = deal_folds(N_FOLDS, sample, groups=None if groups is None else groups[rows])
    if len(rows) < MIN_ROWS or not _every_fold_sees_every_column(sample, folds):
        return None
    whole = model.transform(take_rows(X, rows))
    units = standardise(sample.astype(float))[1] if _is_scaled(model) else 1.0
    # A count that was chosen from the rows must be the same in every fold.
    count = {"estimator__" * isinstance(model, Standardised) + "n_components": whole.shape[1]}
    if (parts := _refits(clone(model).set_params(**count), sample, folds)) is None:
        return None
    scores, lost, total, axes = np.empty_like(whole), 0.0, 0.0, []
    for part, (seen, unseen) in zip(parts, folds, strict=True):
        known, new = part.transform(sample[seen]), part.transform(sample[unseen])
        centre = whole[seen].mean(axis=0)
        scores[unseen] = new @ np.linalg.lstsq(known, whole[seen] - centre)[0] + centre
        lost += np.nansum(((sample[unseen] - part.inverse_transform(new)) / units) ** 2)
        total += np.nansum(((sample[unseen] - part.mean_) / units) ** 2)
        axes.append(unwrapped(part).loadings_)
    degrees = _jackknife_degrees(np.array(axes), unwrapped(model).loadings_)
    return ComponentCheck(rows, scores, float(1 - lost / total), degrees)


def _codes(groups: Any, n_rows: int) -> np.ndarray | None:
    return None if groups is None else ordered_groups(groups, n_rows)


def _is_scaled(model: Any) -> bool:
    return isinstance(model, Standardised) or bool(getattr(model, "scale", False))


def _refits(
    model: Any, X: np.ndarray, folds: list[Fold], groups: np.ndarray | None = None
) -> list[Any] | None:
    """A fit to each fold's training rows, or None if some are too few or vary in too few ways."""

    def refit(seen: np.ndarray) -> Any:
        return clone(model).fit(X[seen], groups=None if groups is None else groups[seen])

    try:
        return list(job_map(refit, [seen for seen, _ in folds], locally=map))
    except ValueError:
        return None


def _every_fold_sees_every_column(sample: np.ndarray, folds: list[Fold]) -> bool:
    observed = ~np.isnan(sample)
    return all(observed[seen].any(axis=0).all() for seen, _ in folds)


def _jackknife_degrees(axes: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """From unit directions of shape (folds, d, p), whose signs are arbitrary."""
    axes = axes * np.where(np.vecdot(axes, whole) < 0, -1, 1)[..., None]
    variances = (len(axes) - 1) * axes.var(axis=0).sum(axis=1)
    return np.asarray(np.minimum(np.degrees(np.sqrt(variances)), 90))


@dataclass(frozen=True)
class CurveCheck:
    """What two curves, each through half of the rows, say about a curve through all of them.

    Attributes
    ----------
    rows : ndarray of shape (m,)
        The rows that were used.
    positions : ndarray of shape (m,)
        Their places on the curve that did not see them, as shares of the way along the rows,
        turned to start and run as the whole curve does.
    agreement : float
        The rank correlation of those places with the whole curve's: circular if it is closed.
    explained, explained_by_line : float
        The shares of held-out variance that the curves and the first components rebuild.
    """

    rows: np.ndarray
    positions: np.ndarray
    agreement: float
    explained: float
    explained_by_line: float


def check_curve(
    model: Any, X: Any, groups: Any = None, *, is_series: bool = False
) -> CurveCheck | None:
    """Refit a curve to each half of at most 4,000 rows, and judge it by the other half.

    Parameters
    ----------
    model : fitted PrincipalCurve, which may be `Standardised`
    X : array or frame of shape (n_samples, n_features)
        The rows that it was fitted to.
    groups : array-like of shape (n_samples,), optional
        Labels of independent units, which are held out whole.
    is_series : bool, default=False
        The groups are blocks of time. They then take no part in the fits, since a drift may be
        the very path that is sought.

    Returns
    -------
    CurveCheck or None
        None if the rows are too few to refit.
    """
    rows, groups = sample_rows(len(X), CURVE_ROWS), _codes(groups, len(X))
    if len(rows) < MIN_ROWS:
        return None
    curve, whole = unwrapped(model), _shares(model.transform(take_rows(X, rows)))
    X = np.asarray(X)
    sample = X[rows] / (standardise(X.astype(float, copy=False))[1] if _is_scaled(model) else 1.0)
    folds = deal_folds(2, sample, groups=None if groups is None else groups[rows])
    groups = None if groups is None or is_series else groups[rows]
    if (parts := _refits(clone(curve).set_params(root=None), sample, folds, groups)) is None:
        return None
    positions, agreements, lost = np.empty(len(rows)), [], np.zeros(3)
    for part, (seen, unseen) in zip(parts, folds, strict=True):
        line, new = PCA(1).fit(sample[seen]), sample[unseen]
        rebuilt = [fit.inverse_transform(fit.transform(new)) for fit in (part, line)]
        lost += [np.sum((new - points) ** 2) for points in (*rebuilt, line.mean_)]
        places = _shares(part.transform(sample))[unseen]
        positions[unseen], agreement = _aligned(places, whole[unseen], curve.closed)
        agreements.append(agreement)
    explained, by_line = (1 - lost[:2] / lost[2]).tolist()
    return CurveCheck(rows, positions, float(np.mean(agreements)), explained, by_line)


def residual_autocorrelation(model: Any, X: Any, time: Any) -> float:
    """The lag-one autocorrelation of what a reducer fails to rebuild, averaged over the columns.

    Parameters
    ----------
    model : fitted reducer with ``inverse_transform``
    X : array or frame of shape (n_samples, n_features)
    time : array-like of shape (n_samples,)
    """
    rebuilt, steps = model.inverse_transform(model.transform(X)), time_steps(time)
    errors = (np.asarray(X) - np.asarray(rebuilt)) / getattr(model, "scale_", 1.0)
    return float(np.average(autocorrelations(errors, steps), weights=errors.var(axis=0) + 1e-300))


def _shares(arc_lengths: np.ndarray) -> np.ndarray:
    return np.asarray((rankdata(arc_lengths[:, 0]) - 0.5) / len(arc_lengths))


def _aligned(places: np.ndarray, whole: np.ndarray, closed: bool) -> tuple[np.ndarray, float]:
    """Reverse `places`, and on a ring shift them, to match `whole`. Also say how well they do."""
    if not closed:
        varies = np.ptp(places) > 0 and np.ptp(whole) > 0
        correlation = float(np.corrcoef(places, whole)[0, 1]) if varies else 0.0
        return (places if correlation >= 0 else 1 - places), abs(correlation)
    turns = {sign: np.exp(2j * np.pi * (whole - sign * places)).mean() for sign in (1, -1)}
    sign = max(turns, key=lambda sign: abs(turns[sign]))
    return (sign * places + np.angle(turns[sign]) / (2 * np.pi)) % 1, float(abs(turns[sign]))
