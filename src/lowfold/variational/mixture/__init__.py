"""Gaussian mixtures that find their own number of clusters."""

from lowfold.variational.mixture.estimator import VariationalMixture
from lowfold.variational.mixture.factor import MixtureLikelihood
from lowfold.variational.mixture.normal_wishart import NormalWishart

__all__ = ["MixtureLikelihood", "NormalWishart", "VariationalMixture"]
