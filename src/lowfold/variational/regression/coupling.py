"""Couple one-against-the-rest log odds into class probabilities, by a softmax regression.

Merely normalising them is underconfident: the rest is a mixture, so no single logistic curve fits
it, and each comes out too flat.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_expit, log_softmax

from lowfold.state import saved


@saved("class_coupling")
@dataclass(frozen=True)
class Coupling:
    """P(class) = softmax(power · log σ(s) + (s − centre) · mixing + offsets) for log odds s."""

    centre: np.ndarray
    power: float
    mixing: np.ndarray
    offsets: np.ndarray

    @classmethod
    def of(cls, scores: np.ndarray, codes: np.ndarray) -> "Coupling":
        """The posterior mode for held-out `scores`, under a prior about plain normalising."""
        (n, k), centre = scores.shape, scores.mean(axis=0)
        logs, centred = log_expit(scores), scores - centre

        def unpack(z: np.ndarray) -> "Coupling":  # z has a standard normal prior
            return cls(centre, float(np.exp(z[0] / 2)), z[1:-k].reshape(k, k) / k, z[-k:])

        def loss(z: np.ndarray) -> tuple[float, np.ndarray]:
            coupling = unpack(z)
            fitted = coupling.log_probabilities(scores, logs)
            errors = np.exp(fitted)
            errors[np.arange(n), codes] -= 1
            for_power = np.vdot(errors, logs) * coupling.power / 2
            gradient = np.r_[for_power, (centred.T @ errors).ravel() / k, errors.sum(axis=0)]
            return z @ z / 2 - fitted[np.arange(n), codes].sum(), z + gradient

        start = np.zeros(1 + k * k + k)
        options = {"ftol": 1e-13, "gtol": 1e-7, "maxiter": 500}
        return unpack(minimize(loss, start, jac=True, method="L-BFGS-B", options=options).x)

    def log_probabilities(self, scores: np.ndarray, logs: np.ndarray | None = None) -> np.ndarray:
        """For rows of log odds. `logs` is log σ(scores), if already at hand."""
        own = self.power * (log_expit(scores) if logs is None else logs)
        return log_softmax(own + (scores - self.centre) @ self.mixing + self.offsets, axis=1)
