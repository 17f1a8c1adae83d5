"""Coordinate ascent on the evidence lower bound of a model composed of variables and factors."""

from lowfold.variational.engine.ascent import Posterior, ascend
from lowfold.variational.engine.family import Family, Natural
from lowfold.variational.engine.gaussian import Gaussian
from lowfold.variational.engine.graph import Beliefs, Factor, Model, Variable
from lowfold.variational.engine.precisions import Gamma, Wishart
from lowfold.variational.engine.proportions import Beta, Categorical, Dirichlet

__all__ = [
    "Beliefs",
    "Beta",
    "Categorical",
    "Dirichlet",
    "Factor",
    "Family",
    "Gamma",
    "Gaussian",
    "Model",
    "Natural",
    "Posterior",
    "Variable",
    "Wishart",
    "ascend",
]
