"""Unsupervised dimension reduction: principal components, curves and surfaces."""

from lowfold.decomposition.probabilistic_pca import ProbabilisticPCA
from lowfold.decomposition.scotlass import SCoTLASS
from lowfold.decomposition.sparse_pca import SparsePCA

__all__ = ["ProbabilisticPCA", "SCoTLASS", "SparsePCA"]
