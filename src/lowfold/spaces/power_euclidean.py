"""Covariance matrices, compared through a power."""

from typing import Any

from lowfold.numerics import Array
from lowfold.spaces.embedded import EmbeddedSpace
from lowfold.spaces.matrices import check_matrices, check_power, embed_power, restore_power
from lowfold.state import saved


@saved("PowerEuclidean")
class PowerEuclidean(EmbeddedSpace):
    """Positive semi-definite matrices, singular ones included, with the distance ‖Aᵅ − Bᵅ‖_F.

    The mean is (Σᵢ wᵢ Aᵢᵅ)^(1/α), after any negative eigenvalues of the sum are set to zero, which
    is the exact projection. Dryden, Koloydenko and Zhou (2009) divide the distance by α; that
    changes no mean.

    Parameters
    ----------
    power : float, default=1
        α, which must be positive. 1 is the Frobenius distance, and ½ gives large variances less
        say. The limit at 0 is `LogEuclidean`.

    Notes
    -----
    A matrix may have negative eigenvalues as large as its rounding explains, whether to single
    precision or to a few decimals. For a power other than 1, eigenvalues that cannot be told from
    zero count as zero: those below 2kε of the largest, for k × k matrices and machine precision ε,
    and those below twice the size of a negative one. A definite matrix whose eigenvalues are that
    small only because of its variables' units keeps them.

    Examples
    --------
    >>> import numpy as np
    >>> PowerEuclidean(0.5).mean([np.diag([1, 0]), np.diag([9, 16])])
    array([[4., 0.],
           [0., 4.]])
    """

    point_ndim = 2
    free_entries = "symmetric"
    runs_on_devices = True

    def __init__(self, power: float = 1) -> None:
        self.power = power

    def validate(self, points: Any) -> Array:
        check_power(self.power, "For the limit at power 0, use LogEuclidean().")
        return check_matrices(points, self, definite=False)

    def embed(self, points: Array) -> Array:
        return embed_power(points, self.power)

    def restore(self, coordinates: Array) -> Array:
        return restore_power(coordinates, self.power)
