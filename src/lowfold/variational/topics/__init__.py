"""Latent Dirichlet allocation."""

from lowfold.variational.topics.estimator import TopicModel

__all__ = ["TopicModel"]
