"""Find whether counts vary more than a Poisson or binomial family allows, and in what way."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import chdtrc

from lowfold.state import saved

_LEVEL = 0.05
_NEGLIGIBLE_RATIO = 1.1  # it would widen an interval by under 5%
_MIXES = np.linspace(0, 1, 11)


@saved("mixed_overdispersion")
@dataclass(frozen=True)
class Overdispersion:
    """A row with the information W has 1 + constant + slope · W times its family's variance.

    The `constant` alone is the quasi-Poisson model, and the `slope` alone the negative binomial.
    """

    constant: float = 0.0
    slope: float = 0.0

    def __bool__(self) -> bool:
        return bool(self.constant or self.slope)

    def ratio(self, information: Any) -> Any:
        return 1 + self.constant + self.slope * information


def find_overdispersion(
    squares: np.ndarray, information: np.ndarray, leverages: np.ndarray, frequencies: np.ndarray
) -> tuple[float, Overdispersion]:
    """Pearson's ratio, and the overdispersion if a test shows one that matters.

    `squares` are squared Pearson residuals, and `information` is that of one copy of a row.
    Pearson's test is best against a constant excess, and Dean and Lawless's against a slope.
    """
    left = np.clip(1 - leverages, 0, 1)
    if (df := frequencies @ left) < 1:
        return np.nan, Overdispersion()
    ratio = float(frequencies @ squares / df)
    # A small count's square has the variance 2 + 1 / W, and not a normal one's 2.
    variances = frequencies * left * (2 + 1 / np.maximum(information, 1e-3))
    pvalues, ratios = [], []
    for weights in np.ones_like(information), information:
        total, mean = frequencies @ (weights * squares), frequencies @ (weights * left)
        count = 2 * mean**2 / (variances @ weights**2)
        pvalues.append(chdtrc(count, count * total / mean))
        ratios.append(total / mean)
    if not any(
        p < _LEVEL / 2 and r > _NEGLIGIBLE_RATIO for p, r in zip(pvalues, ratios, strict=True)
    ):
        return ratio, Overdispersion()

    # Rows count in a score by their information, so the excess is sized to that weighted ratio.
    # Its shape is the one with the highest normal pseudo-likelihood.
    typical = np.average(information, weights=frequencies * left * information)
    excess = max(ratios[1], _NEGLIGIBLE_RATIO) - 1
    shapes = [Overdispersion(excess * (1 - t), excess * t / typical) for t in _MIXES]

    def misfit(shape: Overdispersion) -> float:
        ratios = shape.ratio(information)
        scale = frequencies @ (squares / ratios) / df
        return df * np.log(scale) + frequencies @ (left * np.log(ratios))

    return ratio, min(shapes, key=misfit)
