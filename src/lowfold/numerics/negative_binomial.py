"""The negative binomial with mean μ and variance μ + dispersion · μ².

Its log density is y log μ − (1 + dispersion · y) · `cumulant` + `log_constant`. Both keep their
digits as the dispersion nears Poisson's zero, which a sum of log gamma functions does not.
"""

import numpy as np
from scipy.special import gammaln

_LARGE = 100.0  # from here on three terms of Stirling's series are exact to rounding


def cumulant(mean: np.ndarray, dispersion: float) -> np.ndarray:
    return np.log1p(dispersion * mean) / dispersion


def log_constant(y: np.ndarray, dispersion: float) -> np.ndarray:
    size = 1 / dispersion
    if size < _LARGE:
        rising = gammaln(y + size) - gammaln(size) - y * np.log(size)
    else:
        rising = (y + size - 0.5) * np.log1p(y / size) - y + _stirling(y + size) - _stirling(size)
    return rising - gammaln(y + 1)


def _stirling(z: np.ndarray | float) -> np.ndarray | float:
    """log Γ(z) less (z − ½) log z − z + ½ log 2π."""
    return (1 / 12 - (1 / 360 - 1 / (1260 * z * z)) / (z * z)) / z
