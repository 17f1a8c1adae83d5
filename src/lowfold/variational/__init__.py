"""Variational inference, with error bars that are corrected for its too narrow posteriors."""

from lowfold.variational.black_box import ApproximatePosterior, approximate_posterior

__all__ = ["ApproximatePosterior", "approximate_posterior"]
