"""Unsupervised dimension reduction: principal components, curves and surfaces."""

from lowfold.decomposition.pca import PCA
from lowfold.decomposition.principal_curve import PrincipalCurve
from lowfold.decomposition.principal_surface import PrincipalSurface
from lowfold.decomposition.probabilistic_pca import ProbabilisticPCA
from lowfold.decomposition.scotlass import SCoTLASS
from lowfold.decomposition.sparse_pca import SparsePCA

__all__ = ["PCA", "PrincipalCurve", "PrincipalSurface", "ProbabilisticPCA", "SCoTLASS", "SparsePCA"]
