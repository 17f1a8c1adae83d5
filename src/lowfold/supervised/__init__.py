"""Sufficient dimension reduction: the few combinations of columns that predict a response."""

from lowfold.supervised.additive.classifier import AdditiveIndexClassifier
from lowfold.supervised.additive.regressor import AdditiveIndexRegressor
from lowfold.supervised.additive.survival import AdditiveIndexSurvival
from lowfold.supervised.fitted_components.estimator import PrincipalFittedComponents
from lowfold.supervised.gradient.estimator import GradientLearning
from lowfold.supervised.inverse.local import LocalizedSIR, SectionedSIR
from lowfold.supervised.inverse.second_moments import PHD, SAVE
from lowfold.supervised.inverse.sir import SIR
from lowfold.supervised.mixture.estimator import BayesianMixtureOfInverses
from lowfold.supervised.multi_task import MultiTaskGradientLearning
from lowfold.supervised.prediction.assessment import (
    effective_sample_size,
    held_out_projections,
    judge_series,
    projections_overfit,
    refit_keeping_structure,
)
from lowfold.supervised.prediction.baselines import Baseline, baseline_predictions
from lowfold.supervised.prediction.effects import ColumnEffect, column_effects
from lowfold.supervised.prediction.estimators import SubspaceClassifier, SubspaceRegressor
from lowfold.supervised.prediction.ranking import column_importances, fold_ranks
from lowfold.supervised.screening import informative_columns, variable_columns

__all__ = [
    "PHD",
    "SAVE",
    "SIR",
    "AdditiveIndexClassifier",
    "AdditiveIndexRegressor",
    "AdditiveIndexSurvival",
    "Baseline",
    "BayesianMixtureOfInverses",
    "ColumnEffect",
    "GradientLearning",
    "LocalizedSIR",
    "MultiTaskGradientLearning",
    "PrincipalFittedComponents",
    "SectionedSIR",
    "SubspaceClassifier",
    "SubspaceRegressor",
    "baseline_predictions",
    "column_effects",
    "column_importances",
    "effective_sample_size",
    "fold_ranks",
    "held_out_projections",
    "informative_columns",
    "judge_series",
    "projections_overfit",
    "refit_keeping_structure",
    "variable_columns",
]
