"""Conformal prediction balls, for any Fréchet regression in any space."""

from contextlib import nullcontext
from typing import Any

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from lowfold.frechet.base import FrechetRegressor, new_space
from lowfold.inference.bands.results import Ball, describe_units, query_frame
from lowfold.inference.dependence import independent_units
from lowfold.inference.held_out import held_out_points, unit_splits
from lowfold.model_selection.conformal import effective_rows, highest_level
from lowfold.model_selection.cross_fitting import hold_out
from lowfold.model_selection.folds import Fold
from lowfold.model_selection.groups import fit_with_groups
from lowfold.numerics.parallel import threads
from lowfold.validation import (
    check_choice,
    check_level,
    in_memory,
    paired_in_memory,
    require_same_length,
    require_target,
    take_rows,
)

_N_FOLDS = 10
# "auto" splits once this many held-out units are expected to fall outside the ball.
_ENOUGH_MISSES = 5


def prediction_ball(
    model: Any,
    X: Any,
    y: Any,
    at: Any,
    *,
    level: float = 0.95,
    groups: Any = None,
    time: Any = None,
    method: str = "auto",
    cv: Any = None,
    random_state: Any = 0,
    n_jobs: int | None = None,
) -> Ball:
    """Balls around predictions that hold a new response with probability `level`.

    The radius is a high quantile of the distances from responses to predictions made without them,
    as in the conformal prediction of Vovk, Gammerman and Shafer (2005). The coverage is marginal:
    an average over new rows drawn as the old ones were, and not a promise for each query. It does
    not need the model to be right.

    Parameters
    ----------
    model : Fréchet regression, or a Pipeline that ends in one
        Only its settings are used, so it need not be fitted.
    X, y
        As for the model's ``fit``.
    at : array or frame of shape (n_queries, n_features)
        Where to predict.
    level : float, default=0.95
    groups : array of shape (n_samples,), optional
        The unit, such as a patient, that each row belongs to. Whole units are held out and count
        equally, so the ball is for a row of a new unit. Without groups, copies of a row are a unit.
    time : array of shape (n_samples,), optional
        Numbers or dates, for rows that depend on their neighbours. Blocks of time are the units.
    method : {"auto", "split", "cross"}, default="auto"
        "split" fits on half of the units and measures on the rest, which guarantees the coverage.
        "cross" measures on ten folds and centres on the fit to all rows, which suits small studies
        but is approximate. "auto" splits from 10 / (1 − level) units: 200 at 95%.
    cv : int, splitter or list of (train, test), optional
        The folds of the "cross" method, which this selects. By default there are ten.
    random_state : int, generator or None, default=0
        Chooses the halves or the folds.
    n_jobs : int, optional
        The number of threads over the folds, which never changes the result.
        Under ``joblib.parallel_config`` the folds go to that backend's workers.

    Returns
    -------
    Ball

    Examples
    --------
    >>> from lowfold import GlobalFrechetRegression
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(400, 1))
    >>> y = 2 * X[:, 0] + rng.normal(size=400)
    >>> prediction_ball(GlobalFrechetRegression(), X, y, at=[[0], [3]]).contains(1)
    array([ True, False])
    """
    final = model[-1] if isinstance(model, Pipeline) else model
    if not isinstance(final, FrechetRegressor):
        raise TypeError(
            "model must be a Fréchet regression, or a Pipeline that ends in one, not "
            f"{type(final).__name__}."
        )
    check_level(level)
    check_choice("method", method, ["auto", "split", "cross"])
    if method == "split" and cv is not None:
        raise ValueError("cv gives the folds of method='cross'. Leave out cv, or the method.")
    require_target(y)
    X, y, groups, time = paired_in_memory(X, y, groups, time)
    at = in_memory(at)
    space = new_space(final.space)
    X, points = X if hasattr(X, "columns") else np.asarray(X), space.validate(y)
    require_same_length(len(X), len(points))
    columns = query_frame(X).apply(lambda column: pd.factorize(column, sort=True)[0])
    units = independent_units(columns.to_numpy(), points, groups, time)
    codes = units.codes
    if method == "auto":
        is_large = units.count // 2 * (1 - level) >= _ENOUGH_MISSES - 1e-9
        method = "split" if is_large and cv is None else "cross"

    def fitted_on(rows: np.ndarray) -> Any:
        theirs = None if groups is None and time is None else codes[rows]
        return fit_with_groups(model, take_rows(X, rows), points[rows], theirs)

    def fit_fold(fold: Fold) -> tuple[Any, np.ndarray]:
        fit = fitted_on(fold.training)
        return fit, space.metric(points[fold.held], held_out_points(fit, X, *fold))

    n_folds = 2 if method == "split" else _N_FOLDS
    folds = unit_splits(X, units, n_folds if cv is None else cv, random_state)
    if method == "split":
        held = folds[0].held
        n_independent = float(len(np.unique(codes[held])))
        _require_enough(n_independent, level, "Use method='cross', lower the level")
        fit, scores = fit_fold(folds[0])
        how = f"split conformal prediction, calibrated on {describe_units(codes[held])}"
    else:
        fit = fitted_on(np.arange(len(X)))
        with nullcontext() if n_jobs is None else threads(n_jobs):
            # Each fold's fit is dropped at once, since a forest is large.
            found = hold_out(lambda fold: (None, fit_fold(fold)[1]), folds, len(X), n_jobs)
        held = np.flatnonzero(found.is_held)
        scores = found.predictions[held]
        n_independent = effective_rows(
            scores, 1 / np.bincount(codes[held])[codes[held]], codes[held]
        )
        _require_enough(n_independent, level, "Lower the level")
        how = f"cross-conformal prediction on {len(folds)} folds of {describe_units(codes)}"

    share = min(level / highest_level(n_independent), 1) - 1e-12
    radius = np.quantile(scores, share, weights=1 / units.sizes[codes[held]], method="inverted_cdf")
    centres = fit.predict(at)
    radii = np.full(len(centres), radius)
    return Ball(query_frame(at), level, False, how, space, centres, radii, "a new response")


def _require_enough(n_independent: float, level: float, remedy: str) -> None:
    if n_independent < (needed := level / (1 - level)) - 1e-9:
        raise ValueError(
            f"A ball at level {level} needs {np.ceil(needed - 1e-9):.0f} independent held-out rows "
            f"or groups, but these count as {np.floor(n_independent):.0f}. {remedy}, or add data."
        )
