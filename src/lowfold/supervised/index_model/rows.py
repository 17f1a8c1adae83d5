"""A likelihood on given rows, with their nuisance values held fixed."""

from dataclasses import dataclass

import numpy as np

from lowfold.supervised.index_model.likelihoods import Derivatives, Likelihood


@dataclass(frozen=True)
class RowLikelihood:
    likelihood: Likelihood
    y: np.ndarray
    weights: np.ndarray
    nuisance: np.ndarray

    def objective(self, eta: np.ndarray) -> float:
        likelihood, _ = self.likelihood.profiled(self.y, self.weights, eta)
        return self.weights @ likelihood.objective(self.y, eta, self.nuisance)

    def derivatives(self, eta: np.ndarray) -> Derivatives:
        likelihood, absorbed = self.likelihood.profiled(self.y, self.weights, eta)
        derivatives = likelihood.derivatives(self.y, eta, self.nuisance)
        return derivatives.weighted(self.weights)._replace(absorbed=absorbed)

    def own_derivatives(self, eta: np.ndarray) -> Derivatives:
        """The derivatives to remove in leaving a row out, with each weight raised to at least 1."""
        likelihood, _ = self.likelihood.profiled(self.y, self.weights, eta)
        derivatives = likelihood.derivatives(self.y, eta, self.nuisance)
        return derivatives.weighted(np.maximum(self.weights, 1))

    def pearson_residuals(self, eta: np.ndarray) -> np.ndarray:
        return self.likelihood.pearson_residuals(self.derivatives(eta))
