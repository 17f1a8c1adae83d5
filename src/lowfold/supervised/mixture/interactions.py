"""Find a few columns that predict y together, even if none of them does alone."""

import numpy as np

# Every pair of this many columns is tried, on this many rows: about 10⁹ products for each output.
MAX_COLUMNS, _MAX_ROWS = 120, 250
_MOST_CHOSEN = 5
_BANDWIDTHS = (0.3, 0.6, 1.2)
# The weight of the overall mean in each local one, which steadies the fit at an isolated row.
_PRIOR_WEIGHT = 0.01


def interacting_columns(table: np.ndarray, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The columns of a kernel smoother, and its leave-one-out residuals on the first rows.

    It starts from the best pair of the standardised columns in `table`, and adds others while they
    gain more than the best of so many would by chance.
    """
    table, outputs = table[:_MAX_ROWS], outputs[:_MAX_ROWS]
    n, p = table.shape
    squares = np.minimum((table[:, :, None] - table.T) ** 2, 7).astype(np.float32)
    squares[np.arange(n), :, np.arange(n)] = np.inf
    kernels = [np.exp(squares / np.float32(-2 * width**2)) for width in _BANDWIDTHS]

    pair_errors = np.array([_pair_errors(kernel, outputs) for kernel in kernels[:2]])
    width, *chosen = np.unravel_index(pair_errors.argmin(), pair_errors.shape)
    weights = kernels[width][:, chosen].prod(axis=1, dtype=np.float64)
    residuals = _residuals(weights, outputs)
    while len(chosen) < min(_MOST_CHOSEN, p):
        errors = np.array([_errors(kernel * weights[:, None], outputs) for kernel in kernels])
        errors[:, chosen] = np.inf
        width, column = np.unravel_index(errors.argmin(), errors.shape)
        if errors.min() >= np.sum(residuals**2) * np.exp(-2 * np.log(p) / n):
            break
        chosen.append(column)
        weights = weights * kernels[width][:, column]
        residuals = _residuals(weights, outputs)
    return np.unique(chosen), residuals


def _residuals(weights: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    return outputs - weights @ outputs / (weights.sum(axis=-1, keepdims=True) + _PRIOR_WEIGHT)


def _errors(weights: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    """The squared error of each column's smoother, for weights of shape (n, p, n)."""
    return np.sum(_residuals(weights.swapaxes(0, 1), outputs) ** 2, axis=(1, 2))


def _pair_errors(kernel: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    """The same for the product of every two columns' kernels."""
    errors = np.zeros((kernel.shape[1], kernel.shape[1]))
    for weights, truth in zip(kernel, outputs, strict=True):
        weights = weights.astype(np.float64)
        totals = weights @ weights.T + _PRIOR_WEIGHT
        fitted = (weights * outputs.T[:, None]) @ weights.T / totals
        errors += np.sum((truth[:, None, None] - fitted) ** 2, axis=0)
    return errors
