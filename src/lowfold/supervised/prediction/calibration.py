"""Correct a link by what it did on held-out rows."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from lowfold.state import saved


def held_out_slopes(estimates: np.ndarray, Y: np.ndarray) -> np.ndarray:
    """For each target, the factor in [0, 1] by which departures from the mean are best shrunk."""
    departures = estimates - Y.mean(axis=0)
    # The median error sets the scale, so that one wild row cannot set the slope.
    errors = Y - estimates
    limit = 6 * np.median(np.abs(errors), axis=0)
    shortfall = np.sum(departures * np.clip(errors, -limit, limit), axis=0)
    return np.clip(1 + shortfall / np.maximum(np.sum(departures**2, axis=0), 1e-300), 0, 1)


def model_chi_squared(odds: np.ndarray, codes: np.ndarray) -> float:
    """Twice the log likelihood that the first rows' log `odds` gain over the classes' shares."""
    shares, known = np.bincount(codes) / len(codes), codes[: len(odds)]
    logs = log_softmax(odds, axis=1)[np.arange(len(odds)), known]
    return 2 * float(np.sum(logs - np.log(shares[known])))


@saved("calibration")
@dataclass(frozen=True)
class Calibration:
    """Stacking: a non-negative sum of base learners' log odds, plus a multiple of the log prior.

    Weights near zero leave only the priors, and weights that sum above 1 sharpen the odds.
    """

    log_priors: np.ndarray
    slopes: np.ndarray

    @classmethod
    def fit(cls, odds: np.ndarray, codes: np.ndarray, rows: np.ndarray) -> "Calibration":
        """Maximise the likelihood of ``codes[rows]``, given those rows' held-out `odds`."""
        priors = np.bincount(codes, minlength=odds.shape[1]) / len(codes)
        codes = codes[rows]
        n, n_classes, n_learners = odds.shape
        terms = _with_prior(odds, np.log(priors))
        # As in Platt scaling, a little doubt about each label keeps the slopes finite.
        doubt = 1 / (n + 2)
        targets = np.eye(n_classes)[codes] * (1 - doubt) + doubt * priors
        # The learners are nearly collinear. A weak pull towards the first settles the weights.
        usual = np.eye(n_learners + 1)[0]

        def loss(slopes: np.ndarray) -> tuple[float, np.ndarray]:
            logs, gap = log_softmax(terms @ slopes, axis=1), slopes - usual
            return gap @ gap - np.vdot(targets, logs), 2 * gap + np.tensordot(
                np.exp(logs) - targets, terms
            )

        bounds = [(0.0, np.inf)] * n_learners + [(-1, 1)]
        return cls(np.log(priors), minimize(loss, usual, jac=True, bounds=bounds, tol=1e-12).x)

    def log_probabilities(self, odds: np.ndarray) -> np.ndarray:
        return log_softmax(_with_prior(odds, self.log_priors) @ self.slopes, axis=1)


def _with_prior(odds: np.ndarray, log_priors: np.ndarray) -> np.ndarray:
    return np.dstack([odds, np.broadcast_to(log_priors, odds.shape[:2])])
