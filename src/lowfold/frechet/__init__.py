"""Fréchet regression: conditional means of responses that live in a metric space."""

from lowfold.frechet.coordinates import InCoordinates, SpaceCoordinates
from lowfold.frechet.effects import Effects
from lowfold.frechet.forest import FrechetForest
from lowfold.frechet.global_regression import GlobalFrechetRegression
from lowfold.frechet.local_regression import LocalFrechetRegression
from lowfold.frechet.new_labels import means_for_any_labels
from lowfold.frechet.scoring import score_distances

__all__ = [
    "Effects",
    "FrechetForest",
    "GlobalFrechetRegression",
    "InCoordinates",
    "LocalFrechetRegression",
    "SpaceCoordinates",
    "means_for_any_labels",
    "score_distances",
]
