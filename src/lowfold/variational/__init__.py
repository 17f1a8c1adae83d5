"""Variational inference, with error bars that are corrected for its too narrow posteriors."""

from lowfold.variational.black_box import ApproximatePosterior, approximate_posterior
from lowfold.variational.mixed.estimator import MixedModel

__all__ = ["ApproximatePosterior", "MixedModel", "approximate_posterior"]
