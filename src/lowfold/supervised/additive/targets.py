"""The likelihoods that may suit a response, the preferred one first."""

import numpy as np

from lowfold.supervised.additive.likelihoods import (
    Bernoulli,
    Gaussian,
    Likelihood,
    Multinomial,
    NegativeBinomial,
    Tweedie,
)

LIKELIHOODS = {kind.name: kind.of for kind in (Gaussian, NegativeBinomial, Tweedie)}
# Amounts with fewer zeros than this merely happen to start there.
_LEAST_ZEROS = 0.05


def for_classes(n_classes: int) -> list[Likelihood]:
    return [Bernoulli() if n_classes == 2 else Multinomial(n_classes)]


def for_numbers(y: np.ndarray, name: str) -> list[Likelihood]:
    if name == "auto":
        if y.min() != 0 or not y.any():
            return [Gaussian.of(y)]
        if not np.any(y % 1):
            return [NegativeBinomial.of(y), Gaussian.of(y)]
        return [Tweedie.of(y)] * bool(np.mean(y == 0) >= _LEAST_ZEROS) + [Gaussian.of(y)]
    if name != Gaussian.name and (y.min() < 0 or not y.any()):
        raise ValueError(
            f"likelihood={name!r} needs a y with positive values and no negative one, but it runs "
            f"from {y.min():g} to {y.max():g}. Correct it, or use likelihood='gaussian'."
        )
    return [LIKELIHOODS[name](y)]
