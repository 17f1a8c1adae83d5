"""Regression diagnostics: gross errors in the responses, and residuals that differ by group."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from lowfold.inference.held_out import HeldOutErrors, held_out_errors
from lowfold.model_selection import Dependence
from lowfold.model_selection.drift import differ
from lowfold.model_selection.sketch import normal_scores
from lowfold.model_selection.suspects import VISIBLE_GAIN, GrossErrors, gross_errors
from lowfold.validation import require_same_length, take_rows


def find_gross_responses(
    model: Any, X: Any, y: Any, held_out: HeldOutErrors, dependence: Dependence | None = None
) -> GrossErrors | None:
    """As `find_gross_errors`, for a Fréchet regression, which is cross-validated without them.

    Parameters
    ----------
    model, X, y
        As for `held_out_errors`.
    held_out : HeldOutErrors
        What that gave for all the rows.
    dependence : Dependence, optional
        What it held out together.

    Returns
    -------
    GrossErrors or None
    """
    worst = gross_errors(held_out.distances, held_out.spreads - np.median(held_out.spreads))
    if not len(worst):
        return None
    kept, held = np.delete(np.arange(len(X)), worst), {}
    try:
        if dependence is not None:
            time = None if dependence.time is None else dependence.time[kept]
            rest = replace(dependence, groups=pd.factorize(dependence.groups[kept])[0], time=time)
            held = {"groups": rest.groups, "cv": rest.cv()}
        score = held_out_errors(model, take_rows(X, kept), take_rows(y, kept), **held).r2
    except ValueError:  # too few are left to score
        return None
    return GrossErrors(worst, score) if score > held_out.r2 + VISIBLE_GAIN else None


def residuals_differ(residuals: Any, labels: Any) -> bool:
    """Whether residuals differ between groups, by the F test of their normal scores at 0.5%.

    Parameters
    ----------
    residuals, labels : array-like of shape (n_samples,)
        Each row's residual, and its label in a grouping that the model may have missed.

    Examples
    --------
    >>> residuals_differ(np.arange(40.0), np.arange(40) // 10)
    True
    """
    scores = normal_scores(np.asarray(residuals, float)[:, None])
    require_same_length(len(scores), len(labels), "labels")
    return bool(differ(scores, pd.factorize(pd.Series(labels), use_na_sentinel=False)[0]).any())
