"""Folds, cross-fitting and scores: how models are judged on rows that they never saw."""

from lowfold.model_selection.baselines import (
    beats_baseline,
    confined_class,
    score_of_groups_alone,
    widened_to_baseline,
)
from lowfold.model_selection.calibration import calibration_table, skill_over
from lowfold.model_selection.cross_fitting import CrossFit, cross_fit
from lowfold.model_selection.dependence import Dependence, find_dependence
from lowfold.model_selection.groups import fit_with_groups
from lowfold.model_selection.ridge_cox import RidgeCox
from lowfold.model_selection.scores import prediction_score, probability_score
from lowfold.model_selection.serial import time_blocks
from lowfold.model_selection.sketch import MIN_CLUSTERS
from lowfold.model_selection.survival import (
    concordance_score,
    kaplan_meier,
    martingale_residuals,
    survival_losses,
)
from lowfold.model_selection.suspects import GrossErrors, find_gross_errors, leaks_target
from lowfold.numerics.jobs import forked, meanwhile
from lowfold.preprocessing.survival import is_survival, survival_target

__all__ = [
    "MIN_CLUSTERS",
    "CrossFit",
    "Dependence",
    "GrossErrors",
    "RidgeCox",
    "beats_baseline",
    "calibration_table",
    "concordance_score",
    "confined_class",
    "cross_fit",
    "find_dependence",
    "find_gross_errors",
    "fit_with_groups",
    "forked",
    "is_survival",
    "kaplan_meier",
    "leaks_target",
    "martingale_residuals",
    "meanwhile",
    "prediction_score",
    "probability_score",
    "score_of_groups_alone",
    "skill_over",
    "survival_losses",
    "survival_target",
    "time_blocks",
    "widened_to_baseline",
]
