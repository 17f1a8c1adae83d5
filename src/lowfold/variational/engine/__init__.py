"""Coordinate ascent on the evidence lower bound of a model composed of variables and factors."""

from lowfold.variational.engine.ascent import Posterior, ascend
from lowfold.variational.engine.counts import Binomial, Multinomial, Poisson
from lowfold.variational.engine.family import Family, Natural
from lowfold.variational.engine.gaussian import Gaussian
from lowfold.variational.engine.graph import Beliefs, Factor, FactorGraph, Variable
from lowfold.variational.engine.logistic import Logistic
from lowfold.variational.engine.normal import GammaRate, Linear, Normal
from lowfold.variational.engine.precisions import Gamma, Wishart
from lowfold.variational.engine.proportions import Beta, Categorical, Dirichlet

__all__ = [
    "Beliefs",
    "Beta",
    "Binomial",
    "Categorical",
    "Dirichlet",
    "Factor",
    "FactorGraph",
    "Family",
    "Gamma",
    "GammaRate",
    "Gaussian",
    "Linear",
    "Logistic",
    "Multinomial",
    "Natural",
    "Normal",
    "Poisson",
    "Posterior",
    "Variable",
    "Wishart",
    "ascend",
]
