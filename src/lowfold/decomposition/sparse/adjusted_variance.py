"""The variance of each score that the scores before it do not already account for."""

import numpy as np

# A score with less than this share of its variance left is a combination of the earlier ones.
_REDUNDANT = 1e-13


def adjusted_variances(score_covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the adjusted variances, and the unit lower triangular C that decorrelates the scores.

    The variances are the squared diagonal of the Cholesky factor, but a redundant or empty score
    gets zero instead of stopping the factorisation.
    """
    count = len(score_covariance)
    variances, C = np.zeros(count), np.eye(count)
    for j in range(count):
        shared = C[j:] @ (score_covariance @ C[j])
        if shared[0] > _REDUNDANT * score_covariance[j, j]:
            variances[j] = shared[0]
            C[j + 1 :] -= np.outer(shared[1:] / shared[0], C[j])
    return variances, C
