"""What the sparse methods share: the problem, its starts, and the adjusted variance."""

from dataclasses import dataclass

import numpy as np

from lowfold.decomposition.sparse.covariance_operator import Covariance

# Starts from single columns, as many as fit in a budget of multiplications for each product.
_FEWEST_STARTS, _MOST_STARTS, _BUDGET = 4, 32, 2**19
# A score with less than this share of its variance left is a combination of the earlier ones.
_REDUNDANT = 1e-13


@dataclass(frozen=True)
class SparseProblem:
    """A covariance with its leading eigenvalues, and their eigenvectors in the rows of `axes`."""

    S: Covariance
    eigenvalues: np.ndarray
    axes: np.ndarray

    def column_starts(self, explained: np.ndarray) -> np.ndarray:
        """Unit vectors on the columns with most variance left, after `explained` of each."""
        # The leading eigenvectors' share breaks the ties among standardised columns.
        priority = self.S.variances + self.eigenvalues @ self.axes**2 - 2 * explained
        count = np.clip(_BUDGET // self.S.size, _FEWEST_STARTS, _MOST_STARTS)
        columns = np.argsort(-priority, kind="stable")[:count]
        return (columns[:, None] == np.arange(len(priority))).astype(float)


def unit_rows(vectors: np.ndarray) -> np.ndarray:
    """Scale each row to unit length. Rows of zeros stay so."""
    lengths = np.sqrt(np.vecdot(vectors, vectors))[..., None]
    return vectors / np.where(lengths > 0, lengths, 1)


def first_best(values: np.ndarray) -> int:
    """The position of the largest value. Ties go to the first, so that rounding never decides."""
    return int(np.argmax(values >= values.max() - 1e-9 * abs(values.max())))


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
