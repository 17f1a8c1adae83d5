"""Turn rough estimates of class probabilities into calibrated ones."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

# Least-squares estimates of a probability are this uncertain near zero, and may fall below it.
_SOFTNESS = 0.03


@dataclass(frozen=True)
class Calibration:
    """log p = a · log estimate + b · estimate + c · log prior + constant, for `slopes` (a, b, c).

    At (1, 0, 0) the estimates stand and at (0, 0, 1) only the priors remain, while b sharpens
    estimates that are too timid.
    """

    priors: np.ndarray
    slopes: np.ndarray

    @classmethod
    def fit(cls, estimates: np.ndarray, codes: np.ndarray) -> "Calibration":
        """Maximise the likelihood of held-out `estimates` (n × n_classes)."""
        n, n_classes = estimates.shape
        counts = np.bincount(codes, minlength=n_classes)
        priors = counts / n
        evidence = _evidence(estimates, priors)
        # As in Platt scaling, a little doubt about each label keeps the slopes finite.
        doubt = 1 / (n + 2)
        targets = np.eye(n_classes)[codes] * (1 - 2 * doubt) + 2 * doubt * priors

        def loss(slopes: np.ndarray) -> tuple[float, np.ndarray]:
            logs = log_softmax(evidence @ slopes, axis=1)
            return -np.vdot(targets, logs), np.tensordot(np.exp(logs) - targets, evidence)

        bounds = [(0, None), (0, None), (0, 1)]
        return cls(priors, minimize(loss, [1.0, 0.0, 0.0], jac=True, bounds=bounds).x)

    def log_probabilities(self, estimates: np.ndarray) -> np.ndarray:
        return log_softmax(_evidence(estimates, self.priors) @ self.slopes, axis=1)


def _evidence(estimates: np.ndarray, priors: np.ndarray) -> np.ndarray:
    softness = _SOFTNESS * np.sqrt(2 * priors)
    logs = np.arcsinh(estimates / softness) + np.log(softness / 2)  # log of a smooth max(·, 0)
    return np.stack(np.broadcast_arrays(logs, estimates, np.log(priors)), axis=-1)
