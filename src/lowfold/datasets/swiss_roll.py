"""A regression on a Swiss roll hidden among noise columns."""

import numpy as np
from numpy.typing import NDArray


def make_swiss_roll(
    n_samples: int,
    n_features: int = 10,
    noise: float = 0.1,
    random_state: int | np.random.Generator | None = 0,
) -> tuple[NDArray[np.float64], NDArray[np.float64], NDArray[np.float64]]:
    """Draw a response that depends on three columns, which lie on a rolled-up sheet.

    With θ and h uniform on (0, 1) and t = 3π(1 + 2θ)/2, the first three columns are
    (t cos t, h, t sin t), the others are standard normal, and y = sin(5πθ) + h² + ε.

    Parameters
    ----------
    n_samples : int
        Number of rows.
    n_features : int, default=10
        Number of columns, at least 3.
    noise : float, default=0.1
        Standard deviation of the normal error ε.
    random_state : int, Generator or None, default=0
        Source of randomness.

    Returns
    -------
    X : ndarray of shape (n_samples, n_features)
    y : ndarray of shape (n_samples,)
    basis : ndarray of shape (n_features, 3)
        Orthonormal basis of the subspace that y depends on.

    Examples
    --------
    >>> X, y, basis = make_swiss_roll(200)
    >>> (X @ basis).shape
    (200, 3)
    """
    if n_features < 3:
        raise ValueError(f"n_features is {n_features}, but the roll needs at least 3 columns.")
    rng = np.random.default_rng(random_state)
    theta, height = rng.uniform(size=(2, n_samples))
    t = 1.5 * np.pi * (1 + 2 * theta)
    y = np.sin(5 * np.pi * theta) + height**2 + rng.normal(scale=noise, size=n_samples)
    unrelated = rng.standard_normal((n_samples, n_features - 3))
    X = np.column_stack([t * np.cos(t), height, t * np.sin(t), unrelated])
    return X, y, np.eye(n_features, 3)
