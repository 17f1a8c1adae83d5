"""Row weights for heteroscedastic noise and gross outliers.

Under homoscedastic Gaussian noise the noisiest rows set the directions, and an extra direction can
raise the evidence merely by isolating them. Weights are None where that model is adequate.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri
from scipy.stats import rankdata

from lowfold.arrays import beside, namespace
from lowfold.numerics import Array

# A residual is gross beyond this multiple of the residuals' 90% quantile: 4.1 Gaussian SDs.
_GROSS = 2.5
# No row's fitted noise SD may differ from the typical one by more than this factor.
_MAX_SPREAD_RATIO = 6


def outlier_weights(Y: np.ndarray, fitted: np.ndarray | None = None) -> np.ndarray | None:
    """Robust weights, which are small for the rows far from `fitted`, or from the median."""
    centre = np.median(Y, axis=0) if fitted is None else fitted
    weights = _robust_weights(np.linalg.norm(Y - centre, axis=1), Y)
    return None if weights.min() > 0.25 else weights


def residual_weights(scores: np.ndarray, Y: np.ndarray, fitted: np.ndarray) -> np.ndarray | None:
    """Inverse noise variances, as a smooth function of a model's unit-variance `scores`."""
    sizes = np.linalg.norm(Y - fitted, axis=1)
    level = ndtri(rankdata(fitted[:, 0]) / (len(Y) + 1))
    design = _design(level, scores)
    spread = _spread(design, _spread_coefficients(sizes, Y, design))
    weights = _robust_weights(sizes / spread, Y) / spread**2
    return None if np.all(spread == 1) and weights.min() > 0.5 else weights


@dataclass(frozen=True)
class NoiseLevels:
    """Weights like `residual_weights` for rows that were not seen, in any array library.

    Ranks do not carry over to new rows, so the fitted value is squashed about its `centre` instead.
    """

    centre: float = 0.0
    width: float = 1.0
    coefficients: np.ndarray | None = None
    limit: float = 1e100

    @classmethod
    def of(
        cls, scores: np.ndarray, Y: np.ndarray, fitted: np.ndarray, *, is_continuous: bool
    ) -> "NoiseLevels":
        if not is_continuous:
            return cls()
        sizes = np.linalg.norm(Y - fitted, axis=1)
        low, centre, high = np.quantile(fitted[:, 0], [0.1, 0.5, 0.9]).tolist()
        levels = cls(centre, max((high - low) / 4, 1e-3))
        design = levels._design(scores, fitted)
        coefficients = _spread_coefficients(sizes, Y, design)
        sizes /= _spread(design, coefficients)
        limit = _gross_limit(sizes, Y)
        if coefficients is None and sizes.max() ** 2 < 2 * limit**2:
            limit *= 2  # no row here is an outlier, but a rare one elsewhere may be
        return replace(levels, coefficients=coefficients, limit=limit)

    def weights(self, scores: Array, fitted: Array, residuals: Array) -> Array:
        xp = namespace(scores)
        variances = xp.sum(residuals * residuals, axis=1) / self.limit**2
        if self.coefficients is None:
            return 1 / xp.maximum(variances, xp.ones_like(variances))
        return 1 / xp.maximum(
            variances, _spread(self._design(scores, fitted), self.coefficients) ** 2
        )

    def _design(self, scores: Array, fitted: Array) -> Array:
        level = namespace(fitted).asinh((fitted[:, 0] - self.centre) / self.width)
        return _design(level, scores)


def differ(weights: np.ndarray | None, others: np.ndarray | None) -> bool:
    """Whether two sets of weights are far enough apart to be worth a new fit."""
    if weights is None or others is None:
        return weights is not others
    change = np.log(weights / others)
    return change.std() > 0.25 or np.abs(change).max() > 2


def _robust_weights(sizes: np.ndarray, Y: np.ndarray) -> np.ndarray:
    """Weights that winsorize the residuals: none counts for more than a barely gross one."""
    limit = _gross_limit(sizes, Y)
    return (limit / np.maximum(sizes, limit)) ** 2


def _gross_limit(sizes: np.ndarray, Y: np.ndarray) -> float:
    # Tied outputs count once, or the non-zeros of a mostly zero response would all be outliers.
    distinct = np.unique(Y[:, 0], return_index=True)[1]
    return _GROSS * float(np.quantile(sizes[distinct], 0.9)) + 1e-100


def _design(level: Array, scores: Array) -> Array:
    xp = namespace(scores)
    trends = xp.concat([level[:, None], xp.clip(scores, -3.0, 3.0)], axis=1)
    return xp.concat([xp.ones_like(level)[:, None], trends, trends**2], axis=1)


def _spread(design: Array, coefficients: np.ndarray | None) -> Array:
    xp, bound = namespace(design), float(np.log(_MAX_SPREAD_RATIO))
    if coefficients is None:
        return design[:, 0]
    return xp.exp(xp.clip(design @ beside(coefficients, design), -bound, bound))


def _spread_coefficients(sizes: np.ndarray, Y: np.ndarray, design: np.ndarray) -> np.ndarray | None:
    """A log-linear gamma regression of the clipped `sizes`, or None if the BIC rejects it."""
    n, k = len(design), design.shape[1] - 1
    if n < 10 * k or not sizes.any():
        return None
    sizes = sizes * np.sqrt(_robust_weights(sizes, Y))
    solver = np.linalg.solve(design.T @ design + np.eye(k + 1), design.T)
    sizes, coefficients = sizes / sizes.mean(), np.zeros(k + 1)
    for _ in range(8):
        change = solver @ (sizes * np.exp(-design @ coefficients) - 1)
        coefficients += change / max(1, np.abs(design @ change).max())
    coefficients[0] -= np.mean(design @ coefficients)
    spread = _spread(design, coefficients)
    relative = sizes / spread
    gain = (
        -n
        * (np.log(relative.mean()) + np.log(spread).mean())
        * relative.mean() ** 2
        / relative.var()
    )
    return coefficients if gain > k / 2 * np.log(n) else None
