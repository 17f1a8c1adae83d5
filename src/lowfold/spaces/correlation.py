"""Correlation matrices."""

from typing import Any

import numpy as np

from lowfold.arrays import beside, namespace, to_host
from lowfold.numerics import Array
from lowfold.numerics.nearest_correlation import nearest_correlation
from lowfold.spaces.embedded import EmbeddedSpace
from lowfold.spaces.matrices import ROUNDING, check_matrices, symmetrised
from lowfold.state import saved
from lowfold.validation import refuse_points


@saved("Correlation")
class Correlation(EmbeddedSpace):
    """Positive semi-definite matrices with a unit diagonal, with the distance ‖A − B‖_F.

    The mean is the correlation matrix nearest to Σᵢ wᵢ Aᵢ. With non-negative weights that is the
    sum itself. Otherwise Newton's method finds it to about 1e-10 or better, at the cost of a few
    eigendecompositions (Qi and Sun, 2006), and it may be singular.

    A matrix may have negative eigenvalues as large as its rounding explains, whether to single
    precision or to two or more decimals.

    Examples
    --------
    >>> Correlation().mean([np.eye(2), [[1, 0.8], [0.8, 1]]], weights=[-1, 2])
    array([[1., 1.],
           [1., 1.]])
    """

    point_ndim = 2
    runs_on_devices = True

    def validate(self, points: Any) -> Array:
        matrices = check_matrices(points, self, definite=False)
        gaps = np.abs(to_host(namespace(matrices).linalg.diagonal(matrices)) - 1)
        refuse_points(
            gaps.max(axis=1) > ROUNDING,
            lambda i: (
                f"is not a correlation matrix: diagonal entry {gaps[i].argmax()} differs from 1 by "
                f"{gaps[i].max():.3g}. Divide its rows and columns by the square roots of its "
                "diagonal, or use a space of covariances such as PowerEuclidean."
            ),
        )
        return matrices

    def embed(self, points: Array) -> Array:
        return symmetrised(points)

    def restore(self, coordinates: Array) -> Array:
        # The projection branches for each matrix, which does not suit a device.
        return beside(nearest_correlation(to_host(symmetrised(coordinates))), coordinates)
