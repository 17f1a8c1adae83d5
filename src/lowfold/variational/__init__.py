"""Variational inference, with linear-response corrections to its underestimated variances."""

from lowfold.variational.black_box import ApproximatePosterior, approximate_posterior
from lowfold.variational.engine import (
    Beta,
    Binomial,
    Categorical,
    Dirichlet,
    Factor,
    Family,
    Gamma,
    GammaRate,
    Gaussian,
    Linear,
    Logistic,
    Multinomial,
    Normal,
    Poisson,
    Posterior,
    Variable,
    Wishart,
    ascend,
)
from lowfold.variational.mixed.estimator import MixedModel
from lowfold.variational.mixed.formula import formula_columns, rename_formula_columns
from lowfold.variational.mixture import MixtureLikelihood, NormalWishart, VariationalMixture
from lowfold.variational.regression.linear import BayesianLinearRegression
from lowfold.variational.regression.logistic import BayesianLogisticRegression
from lowfold.variational.topics import TopicModel

__all__ = [
    "ApproximatePosterior",
    "BayesianLinearRegression",
    "BayesianLogisticRegression",
    "Beta",
    "Binomial",
    "Categorical",
    "Dirichlet",
    "Factor",
    "Family",
    "Gamma",
    "GammaRate",
    "Gaussian",
    "Linear",
    "Logistic",
    "MixedModel",
    "MixtureLikelihood",
    "Multinomial",
    "Normal",
    "NormalWishart",
    "Poisson",
    "Posterior",
    "TopicModel",
    "Variable",
    "VariationalMixture",
    "Wishart",
    "approximate_posterior",
    "ascend",
    "formula_columns",
    "rename_formula_columns",
]
