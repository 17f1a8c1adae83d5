"""Unsupervised dimension reduction: principal components, curves, trees and surfaces."""

from lowfold.decomposition.dependent_rows import nuisance_dependence, residuals_drift
from lowfold.decomposition.factors.fitting import TooManyFactorsError
from lowfold.decomposition.factors.partitioned import refit_to_all_rows
from lowfold.decomposition.factors.probabilistic_pca import ProbabilisticPCA
from lowfold.decomposition.manifolds.base import StraightLineWarning
from lowfold.decomposition.manifolds.principal_curve import PrincipalCurve
from lowfold.decomposition.manifolds.principal_surface import PrincipalSurface
from lowfold.decomposition.manifolds.principal_tree import PrincipalTree
from lowfold.decomposition.manifolds.tracing import CurveTrace, root_where_lowest, trace_curve
from lowfold.decomposition.manifolds.tree_tracing import (
    TreeCheck,
    TreeTrace,
    check_tree,
    trace_tree,
)
from lowfold.decomposition.pca import PCA
from lowfold.decomposition.sparse.scotlass import SCoTLASS
from lowfold.decomposition.sparse.sparse_pca import SparsePCA
from lowfold.decomposition.stability import (
    ComponentCheck,
    CurveCheck,
    check_components,
    check_curve,
    fit_parallel_analysis,
    residual_autocorrelation,
)
from lowfold.decomposition.standardised import Standardised

__all__ = [
    "PCA",
    "ComponentCheck",
    "CurveCheck",
    "CurveTrace",
    "PrincipalCurve",
    "PrincipalSurface",
    "PrincipalTree",
    "ProbabilisticPCA",
    "SCoTLASS",
    "SparsePCA",
    "Standardised",
    "StraightLineWarning",
    "TooManyFactorsError",
    "TreeCheck",
    "TreeTrace",
    "check_components",
    "check_curve",
    "check_tree",
    "fit_parallel_analysis",
    "nuisance_dependence",
    "refit_to_all_rows",
    "residual_autocorrelation",
    "residuals_drift",
    "root_where_lowest",
    "trace_curve",
    "trace_tree",
]
