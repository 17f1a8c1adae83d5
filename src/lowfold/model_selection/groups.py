"""The `groups` argument: read once, and handed on to the fits that take it."""

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from lowfold.model_selection.serial import TimeBlocks
from lowfold.validation import check_groups, in_memory


def read_groups(groups: Any, n_rows: int) -> np.ndarray | None:
    """Each row's group, numbered from 0, if there are groups. Blocks of time keep their order."""
    if groups is None:
        return None
    codes = check_groups(in_memory(groups), n_rows)
    if isinstance(groups, TimeBlocks):
        return np.unique(np.asarray(groups), return_inverse=True)[1].view(TimeBlocks)
    return codes


def groups_option(
    estimator: Any, groups: np.ndarray | None, rows: np.ndarray | slice = slice(None)
) -> dict[str, np.ndarray]:
    """The keyword for a fit to these `rows`, if it takes one and they are of several groups."""
    if groups is None or not has_fit_parameter(estimator, "groups") or not np.ptp(groups[rows]):
        return {}
    return {"groups": groups[rows]}


def fit_with_groups(model: Any, X: Any, y: Any, groups: np.ndarray | None) -> Any:
    """Fit a copy of `model`, telling it the groups if there are several and it takes them.

    Parameters
    ----------
    model : estimator or Pipeline
        In a pipeline, the groups go to the last step.
    X, y : as for the model's ``fit``
    groups : ndarray of int of shape (n_samples,), or None

    Returns
    -------
    The fitted copy.
    """
    final, prefix = model, ""
    if isinstance(model, Pipeline):
        final, prefix = model[-1], f"{model.steps[-1][0]}__"
    options = {prefix + key: value for key, value in groups_option(final, groups).items()}
    return clone(model).fit(X, y, **options)
