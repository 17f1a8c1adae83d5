"""A response as the engine takes it, and the likelihoods that may suit it, best first."""

from typing import Any

import numpy as np

from lowfold.preprocessing.target import Response, class_codes
from lowfold.supervised.index_model.likelihoods import (
    Bernoulli,
    Gaussian,
    Likelihood,
    Multinomial,
    MultivariateGaussian,
    NegativeBinomial,
    Tweedie,
)

LIKELIHOODS = {kind.name: kind.of for kind in (Gaussian, NegativeBinomial, Tweedie)}
# Amounts with fewer zeros than this merely happen to start there.
_LEAST_ZEROS = 0.05
# The 98% quantile lies 1.5 interquartile ranges above the median for a normal y, and this many for
# a log-normal one with σ = 1.2. Student's tails would take the top of such a y for errors.
_LONG_TAIL = 6


def engine_y(y: Any, classes: np.ndarray | None) -> np.ndarray:
    """One column of a checked y, as numbers or as positions among the `classes`."""
    return np.asarray(y).ravel().astype(float) if classes is None else class_codes(classes, y)


def y_of(response: Response) -> np.ndarray:
    """Class codes; one column in its own units, in which counts can be recognised; or outputs."""
    if response.classes is not None or len(response.mean) == 1:
        return response.values
    return response.outputs[:, 0] if response.outputs.shape[1] == 1 else response.outputs


def for_response(y: np.ndarray, classes: np.ndarray | None) -> list[Likelihood]:
    """Those for some rows of `y_of` a response."""
    if classes is not None:
        return for_classes(len(classes))
    return for_numbers(y, "auto") if y.ndim == 1 else [MultivariateGaussian.of(y)]


def for_classes(n_classes: int) -> list[Likelihood]:
    return [Bernoulli() if n_classes <= 2 else Multinomial(n_classes)]


def for_numbers(y: np.ndarray, name: str) -> list[Likelihood]:
    if name == "auto":
        return [*_log_linked(y), Gaussian.of(y)]
    if name != Gaussian.name and (y.min() < 0 or not y.any()):
        raise ValueError(
            f"likelihood={name!r} needs a y with positive values and no negative one, but it runs "
            f"from {y.min():g} to {y.max():g}. Correct it, or use likelihood='gaussian'."
        )
    return [LIKELIHOODS[name](y)]


def _log_linked(y: np.ndarray) -> list[Likelihood]:
    """One for counts, for amounts that are often zero or often another floor, or for long tails."""
    low, median, high, top = np.quantile(y, [0.25, 0.5, 0.75, 0.98]).tolist()
    if y.min() == y.max():
        return []
    if y.min() == 0 and not np.any(y % 1):
        return [NegativeBinomial.of(y)]
    # Most rows sit at one value, and nearly all that leaves it goes upward.
    if low == high and np.maximum(median - y, 0).sum() < 0.05 * np.maximum(y - median, 0).sum():
        return [Tweedie.of(y, origin=median)]
    is_amount = np.mean(y == 0) >= _LEAST_ZEROS or top - median > _LONG_TAIL * (high - low)
    return [Tweedie.of(y)] if y.min() >= 0 and is_amount else []
