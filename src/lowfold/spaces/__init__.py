"""Metric spaces for responses that are not numbers, each with a distance and a weighted mean."""

from lowfold.spaces.base import Means, NonUniqueMeanWarning, Space
from lowfold.spaces.custom import CustomMetric
from lowfold.spaces.embedded import EmbeddedSpace
from lowfold.spaces.euclidean import Euclidean
from lowfold.spaces.laws import check_space

__all__ = [
    "CustomMetric",
    "EmbeddedSpace",
    "Euclidean",
    "Means",
    "NonUniqueMeanWarning",
    "Space",
    "check_space",
]
