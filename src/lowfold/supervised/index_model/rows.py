"""A likelihood on given rows, with their nuisance values held fixed."""

from dataclasses import dataclass, replace

import numpy as np

from lowfold.supervised.index_model.likelihoods import Derivatives, Likelihood


@dataclass(frozen=True)
class RowLikelihood:
    likelihood: Likelihood
    y: np.ndarray
    weights: np.ndarray
    nuisance: np.ndarray

    def objective(self, eta: np.ndarray) -> float:
        return self.weights @ self.likelihood.objective(self.y, eta, self.nuisance)

    def derivatives(self, eta: np.ndarray) -> Derivatives:
        return self.likelihood.derivatives(self.y, eta, self.nuisance).weighted(self.weights)

    def own_derivatives(self, eta: np.ndarray) -> Derivatives:
        """The derivatives to remove in leaving a row out, with each weight raised to at least 1."""
        return replace(self, weights=np.maximum(self.weights, 1)).derivatives(eta)
