"""Unsupervised dimension reduction: principal components, curves and surfaces."""

from lowfold.decomposition.factors.probabilistic_pca import ProbabilisticPCA
from lowfold.decomposition.manifolds.principal_curve import PrincipalCurve
from lowfold.decomposition.manifolds.principal_surface import PrincipalSurface
from lowfold.decomposition.pca import PCA
from lowfold.decomposition.sparse.scotlass import SCoTLASS
from lowfold.decomposition.sparse.sparse_pca import SparsePCA

__all__ = ["PCA", "PrincipalCurve", "PrincipalSurface", "ProbabilisticPCA", "SCoTLASS", "SparsePCA"]
