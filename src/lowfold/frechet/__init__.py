"""Fréchet regression: conditional means of responses that live in a metric space."""

from lowfold.frechet.forest import FrechetForest
from lowfold.frechet.global_regression import GlobalFrechetRegression
from lowfold.frechet.local_regression import LocalFrechetRegression

__all__ = ["FrechetForest", "GlobalFrechetRegression", "LocalFrechetRegression"]
