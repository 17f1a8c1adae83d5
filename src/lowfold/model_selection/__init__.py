"""Folds, cross-fitting and scores: how models are judged on rows that they never saw."""

from lowfold.model_selection.cross_fitting import CrossFit, cross_fit
from lowfold.model_selection.scores import prediction_score, probability_score

__all__ = ["CrossFit", "cross_fit", "prediction_score", "probability_score"]
