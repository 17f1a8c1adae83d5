"""Variational inference, with error bars that are corrected for its too narrow posteriors."""

from lowfold.variational.black_box import ApproximatePosterior, approximate_posterior
from lowfold.variational.mixed.estimator import MixedModel
from lowfold.variational.mixture import MixtureLikelihood, NormalWishart, VariationalMixture
from lowfold.variational.topics import TopicModel

__all__ = [
    "ApproximatePosterior",
    "MixedModel",
    "MixtureLikelihood",
    "NormalWishart",
    "TopicModel",
    "VariationalMixture",
    "approximate_posterior",
]
