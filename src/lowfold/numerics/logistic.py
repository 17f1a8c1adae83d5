"""Multinomial logistic regression under a standard normal prior."""

import numpy as np
from scipy.special import log_softmax

from lowfold.numerics.iteration import iterate
from lowfold.numerics.linalg import conjugate_gradients, inverse_cholesky

# The steps stop once one gains less than this many nats. The next would gain about its square.
_TOLERANCE = 0.05
# A class's preconditioner ignores rows with under this share of the largest variance p(1 − p), and
# thins the rest to this many for each feature.
_MIN_VARIANCE_SHARE, _ROWS_PER_FEATURE = 0.01, 20


def fit_logistic(
    features: np.ndarray, indicators: np.ndarray, start: np.ndarray | None = None
) -> np.ndarray:
    """The most probable coefficients (n_features × n_classes) given 0-1 class `indicators`.

    The scale of a feature sets its prior, so a large constant column gives a free intercept.
    Newton's steps are taken from `start`, whose rows sum to zero as the answer's do.
    """
    # Sums over a few classes are far quicker along the first axis than the last.
    by_class = np.ascontiguousarray(indicators.T)

    def loss(coefficients: np.ndarray, logits: np.ndarray) -> float:
        return np.vdot(coefficients, coefficients) / 2 - np.vdot(by_class, log_softmax(logits, 0))

    def step(coefficients: np.ndarray) -> tuple[np.ndarray, float]:
        logits = coefficients @ features.T
        probabilities = np.exp(log_softmax(logits, axis=0))
        descent = (by_class - probabilities) @ features - coefficients
        move = _newton_step(features, probabilities, descent)
        before, change = loss(coefficients, logits), move @ features.T
        for length in 0.5 ** np.arange(20):
            if (gain := before - loss(coefficients + length * move, logits + length * change)) >= 0:
                return coefficients + length * move, gain / length
        return coefficients, 0.0

    first = np.zeros((len(by_class), features.shape[1])) if start is None else start.T
    return iterate(step, first, tol=_TOLERANCE, max_iter=50).state.T


def _newton_step(
    features: np.ndarray, probabilities: np.ndarray, descent: np.ndarray
) -> np.ndarray:
    """Solve by conjugate gradients, with each class's own curvature as the preconditioner."""
    identity = np.eye(features.shape[1])

    def inverse_root(variances: np.ndarray) -> np.ndarray:
        rows = np.flatnonzero(variances > _MIN_VARIANCE_SHARE * variances.max())
        stride = 1 + len(rows) // (_ROWS_PER_FEATURE * len(identity))
        weighted = features[rows[::stride]] * np.sqrt(stride * variances[rows[::stride], None])
        return inverse_cholesky(weighted.T @ weighted + identity)

    # Two classes have the same curvature.
    distinct = probabilities[:1] if len(probabilities) == 2 else probabilities
    roots = np.array([inverse_root(own * (1 - own)) for own in distinct])

    def curvature(move: np.ndarray) -> np.ndarray:
        changes = probabilities * (move @ features.T)
        return (changes - probabilities * changes.sum(axis=0)) @ features + move

    def precondition(residual: np.ndarray) -> np.ndarray:
        move = (roots.mT @ (roots @ residual[:, :, None]))[:, :, 0]
        return move - move.mean(axis=0)  # a move that all classes share changes no probability

    return conjugate_gradients(curvature, descent, precondition, tol=0.1, max_iter=25).state
