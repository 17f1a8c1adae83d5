"""Metric spaces for responses that are not numbers, each with a distance and a weighted mean."""

from lowfold.spaces.affine_invariant import AffineInvariant
from lowfold.spaces.angle import Angle
from lowfold.spaces.base import Means, NonUniqueMeanWarning, Space
from lowfold.spaces.bures_wasserstein import BuresWasserstein
from lowfold.spaces.cholesky import Cholesky
from lowfold.spaces.composition import Composition
from lowfold.spaces.correlation import Correlation
from lowfold.spaces.curved import CurvedSpace
from lowfold.spaces.custom import CustomMetric
from lowfold.spaces.distributions import Distributions
from lowfold.spaces.embedded import EmbeddedSpace
from lowfold.spaces.euclidean import Euclidean
from lowfold.spaces.graph_laplacian import GraphLaplacian
from lowfold.spaces.grassmann import Grassmann
from lowfold.spaces.grassmann_distribution import GrassmannDistribution
from lowfold.spaces.kendall_shape import KendallShape
from lowfold.spaces.laws import check_space
from lowfold.spaces.log_cholesky import LogCholesky
from lowfold.spaces.log_euclidean import LogEuclidean
from lowfold.spaces.off_log import OffLogCorrelation
from lowfold.spaces.power_euclidean import PowerEuclidean
from lowfold.spaces.sphere import Sphere
from lowfold.spaces.wasserstein import Wasserstein

__all__ = [
    "AffineInvariant",
    "Angle",
    "BuresWasserstein",
    "Cholesky",
    "Composition",
    "Correlation",
    "CurvedSpace",
    "CustomMetric",
    "Distributions",
    "EmbeddedSpace",
    "Euclidean",
    "GraphLaplacian",
    "Grassmann",
    "GrassmannDistribution",
    "KendallShape",
    "LogCholesky",
    "LogEuclidean",
    "Means",
    "NonUniqueMeanWarning",
    "OffLogCorrelation",
    "PowerEuclidean",
    "Space",
    "Sphere",
    "Wasserstein",
    "check_space",
]
