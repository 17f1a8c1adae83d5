"""Gradient learning for several related tasks at once."""

from lowfold.supervised.multi_task.estimator import MultiTaskGradientLearning

__all__ = ["MultiTaskGradientLearning"]
