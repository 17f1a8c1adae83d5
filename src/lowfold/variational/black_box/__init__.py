"""A Gaussian approximation to any differentiable log density."""

from lowfold.variational.black_box.approximate import approximate_posterior
from lowfold.variational.black_box.posterior import ApproximatePosterior

__all__ = ["ApproximatePosterior", "approximate_posterior"]
