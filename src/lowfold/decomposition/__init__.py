"""Unsupervised dimension reduction: principal components, curves and surfaces."""

from lowfold.decomposition.probabilistic_pca import ProbabilisticPCA

__all__ = ["ProbabilisticPCA"]
