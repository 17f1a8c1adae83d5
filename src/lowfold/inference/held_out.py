"""How well a Fréchet regression predicts units that it was not fitted to."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from lowfold.frechet.new_labels import label_counts, means_for_any_labels
from lowfold.inference.linearised import Study
from lowfold.inference.resampling import Units
from lowfold.model_selection.cross_fitting import hold_out
from lowfold.model_selection.folds import Fold, deal_folds
from lowfold.model_selection.groups import fit_with_groups
from lowfold.model_selection.scores import Skill
from lowfold.validation import paired_in_memory, take_rows


@dataclass(frozen=True)
class HeldOutErrors:
    """Cross-validated errors, pooled over the folds.

    Attributes
    ----------
    distances : ndarray of shape (n,)
        From each response to its prediction by the fit that left out its fold. NaN in a row that
        ``cv`` never held out.
    spreads : ndarray of shape (n,)
        From each response to the Fréchet mean of all.
    r2 : float
        One minus the ratio of their sums of squares.
    standard_error : float
        That of the ratio, over independent units. It leaves out the fits' own variation.
    n_folds, n_units : int
    """

    distances: np.ndarray
    spreads: np.ndarray
    r2: float
    standard_error: float
    n_folds: int
    n_units: int


def unit_splits(X: Any, units: Units, cv: Any, random_state: Any) -> list[Fold]:
    """Each fold's training rows and held-out rows, which have no unit in common."""
    # A splitter that takes no groups warns when it is given some.
    is_plain = hasattr(cv, "split") and units.count == len(X)
    groups = None if is_plain else units.codes
    return deal_folds(cv, X, np.zeros(len(X)), groups=groups, random_state=random_state)


def held_out_points(fit: Any, X: Any, training: np.ndarray, held: np.ndarray) -> np.ndarray:
    """The predictions of the `held` rows, where a label that `training` lacks is an average one."""
    if isinstance(fit, Pipeline):
        return fit.predict(take_rows(X, held))
    counts = label_counts(fit, take_rows(X, training))
    # A mean whose search fell short is still the prediction, and is charged as such.
    return means_for_any_labels(fit, take_rows(X, held), counts).points


def held_out_errors(
    model: Any, X: Any, y: Any, groups: Any = None, *, cv: Any = 5, random_state: Any = 0
) -> HeldOutErrors:
    """Cross-validate a Fréchet regression, with all its automatic choices.

    Parameters
    ----------
    model : Fréchet regressor, or a Pipeline that ends in one
        It need not be fitted, and is left as it is.
    X : array or frame of shape (n_samples, n_features)
    y : array of shape (n_samples, ...)
        Points of the model's space.
    groups : array-like of shape (n_samples,), optional
        Labels of independent units, which are held out whole.
    cv : int, splitter or list of (train, test), default=5
    random_state : int, generator or None, default=0
        Deals the folds.

    Returns
    -------
    HeldOutErrors

    Examples
    --------
    >>> from lowfold import GlobalFrechetRegression
    >>> X = np.random.default_rng(0).normal(size=(30, 1))
    >>> round(held_out_errors(GlobalFrechetRegression(), X, X * [1, 2]).r2, 6)
    1.0
    """
    X, y, groups = paired_in_memory(X, y, groups)
    study = Study.of(model, X, y, groups)
    space, points, units = study.space, study.points, study.units
    if len(points) < 4:
        raise ValueError(f"A held-out score needs at least 4 rows, but there are {len(points)}.")
    if np.all(points == points[0]):
        raise ValueError("All the responses are the same, so there is nothing to predict.")
    folds = unit_splits(study.design, units, cv, random_state)

    def fit_fold(fold: Fold) -> tuple[None, np.ndarray]:
        training, held = fold
        codes = None if groups is None else units.codes[training]
        fit = fit_with_groups(model, take_rows(X, training), points[training], codes)
        return None, space.metric(points[held], held_out_points(fit, X, training, held))

    distances = hold_out(fit_fold, folds, len(points)).predictions
    spreads, scored = space.metric(space.find_means(points).points, points), ~np.isnan(distances)
    owners = np.unique(units.codes[scored], return_inverse=True)[1]
    r2 = Skill.of(distances[scored] ** 2, spreads[scored] ** 2, owners)
    return HeldOutErrors(distances, spreads, r2.score, r2.standard_error, len(folds), units.count)
