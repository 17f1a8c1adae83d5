"""Multinomial logistic regression under a standard normal prior."""

import numpy as np
from scipy.special import log_softmax

from lowfold.numerics.iteration import minimise
from lowfold.numerics.linalg import leading_eigenpairs


def fit_logistic(features: np.ndarray, indicators: np.ndarray) -> np.ndarray:
    """The most probable coefficients (n_features × n_classes) given 0-1 class `indicators`.

    The scale of a feature sets its prior, so a large constant column gives a free intercept.
    """
    curvatures, axes = leading_eigenpairs(features.T @ features / (5 * indicators.shape[1]))
    whitening = axes / np.sqrt(np.abs(curvatures) + 1)
    whitened, shrinkage = features @ whitening, 1 / (np.abs(curvatures)[:, None] + 1)

    def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        coefficients = flat.reshape(len(axes), -1)
        logs = log_softmax(whitened @ coefficients, axis=1)
        value = np.sum(shrinkage * coefficients**2) / 2 - np.vdot(indicators, logs)
        return value, (whitened.T @ (np.exp(logs) - indicators) + shrinkage * coefficients).ravel()

    start = np.zeros(len(axes) * indicators.shape[1])
    return whitening @ minimise(objective, start, tol=1e-3, max_iter=200).state.reshape(
        len(axes), -1
    )
