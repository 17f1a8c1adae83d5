"""Supervised dimension reduction: the few combinations of columns that predict a response."""

from lowfold.supervised.fitted_components.estimator import PrincipalFittedComponents
from lowfold.supervised.gradient_learning import GradientLearning
from lowfold.supervised.mixture.estimator import BayesianMixtureOfInverses
from lowfold.supervised.multi_task import MultiTaskGradientLearning
from lowfold.supervised.subspace_models import SubspaceClassifier, SubspaceRegressor

__all__ = [
    "BayesianMixtureOfInverses",
    "GradientLearning",
    "MultiTaskGradientLearning",
    "PrincipalFittedComponents",
    "SubspaceClassifier",
    "SubspaceRegressor",
]
