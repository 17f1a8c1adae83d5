"""The models that were tried on one problem, and the choice among them."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from lowfold.model_selection.comparison import DECISIVE_NATS
from lowfold.supervised.index_model.fit import Fit

# A curved link must gain this many nats for each of its directions, and this share of its whole
# gain: no link is exact, so with rows enough any direction helps a little to mend it.
_NATS_PER_DIRECTION = 2
_SHARE_PER_DIRECTION = 0.01
# Where little is left to explain, a direction can gain many nats and change no prediction
# visibly. Above the first of these scores, it must add the second.
_NEARLY_EXACT, _VISIBLE_GAIN = 0.9, 0.001
# Residuals beyond this many deviations are worth a second search, if they hold this share of y.
_OUTLYING, _OUTLYING_SHARE = 6, 0.2


@dataclass(frozen=True)
class Path:
    """The `constant` model, and the `fits` that were tried, from the simplest on."""

    constant: Fit
    fits: tuple[Fit, ...]

    def plus(self, fit: Fit) -> "Path":
        fits = sorted([*self.fits, fit], key=lambda f: (f.dimension, not f.link.is_straight))
        return replace(self, fits=tuple(fits))

    def up_to(self, dimension: int) -> "Path":
        fits = (fit for fit in self.fits if fit.link.is_straight or fit.dimension <= dimension)
        return replace(self, fits=tuple(fits))

    def useful_axes(self) -> np.ndarray | None:
        """All but the flattest axis of the choice, if that one cannot be what made it win.

        A larger model can win merely because its link had more sweeps. By Poincaré's inequality,
        an axis explains no more than its mean squared slope (Sobol' and Kucherenko, 2009). That
        fails for sums of curves, whose scores can have gaps.
        """
        fit = self.choice(None)
        if fit.link.is_straight or fit.dimension == 1 or not fit.problem.basis.is_straight:
            return None
        strengths, axes = fit.gradient_axes()
        price = _NATS_PER_DIRECTION + _SHARE_PER_DIRECTION * (fit.merit - self.constant.merit)
        information = fit.rows.derivatives(fit.eta).information
        signal = np.sum(information * (fit.eta - fit.eta.mean(axis=1, keepdims=True)) ** 2)
        return axes[:-1] if strengths[-1] < max(2 * price, _VISIBLE_GAIN * signal) else None

    def choice(self, dimension: int | None) -> Fit:
        """The simplest of the best fits, or of those that have this `dimension`."""
        fits = [fit for fit in self.fits if dimension in (None, fit.dimension)]
        if self.constant.problem.basis.is_straight:
            fits = _with_credible_dimension(fits)
        best = max(fits, key=self.criterion)
        enough = max(self.score(best) - _VISIBLE_GAIN, _NEARLY_EXACT)
        return next(fit for fit in fits if fit is best or self.score(fit) > enough)

    def may_hide_an_effect(self, fit: Fit, distances: np.ndarray) -> bool:
        """Whether outliers, by their squared standardised `distances`, hold much of y's variance.

        Student's likelihood has a second mode, which takes a large effect in few rows for errors.
        """
        outlying = fit.squared_errors[distances > _OUTLYING**2].sum()
        return bool(outlying > _OUTLYING_SHARE * self.constant.squared_errors.sum())

    def is_worth_extending(self, smaller: Fit, larger: Fit) -> bool:
        """Whether the last direction did so well that a further one might be chosen."""
        if _NEARLY_EXACT < self.score(smaller) > self.score(larger) - _VISIBLE_GAIN / 2:
            return False
        gain = self.criterion(larger) - self.criterion(smaller)
        return gain > -1

    def criterion(self, fit: Fit) -> float:
        """A fit's gain in merit over the constant, less the cost of its directions."""
        gain = fit.merit - self.constant.merit
        if fit.link.is_straight:
            return gain
        # A link can overfit the groups, so its gain is divided by the largest design effect.
        additive = next((f for f in self.fits if f.link.is_straight), self.fits[0])
        beyond = max(fit.merit - additive.merit, 0)
        gain -= beyond * (1 - 1 / fit.problem.design_effects.max())
        inexactness = fit.likelihood.inexactness(fit.problem.y, fit.problem.weights)
        relative = (_SHARE_PER_DIRECTION * (fit.dimension - 1) + inexactness) * max(gain, 0)
        return gain - relative - _NATS_PER_DIRECTION * (fit.dimension + 1)

    def score(self, fit: Fit) -> float:
        """The leave-one-out R², or for classes the skill in Brier's score."""
        weights = fit.problem.weights
        return 1 - weights @ fit.squared_errors / max(
            weights @ self.constant.squared_errors, 1e-300
        )

    def adjusters_alone(self) -> pd.Series | None:
        """The `table`'s row for any adjusters alone, which are part of the `constant` model."""
        if self.constant.effects is None:
            return None
        plain = replace(self.constant.problem, adjusters=None)
        return (
            Path(Fit.constant(plain, self.constant.likelihood), (self.constant,))
            .table(None)
            .iloc[0]
        )

    def table(self, chosen: Fit | None) -> pd.DataFrame:
        constant, weights = self.constant, self.constant.problem.weights
        rows = [
            {
                "n_components": fit.dimension,
                "link": "straight" if fit.link.is_straight else "curved",
                "n_rows": len(weights),
                "log_evidence": fit.evidence - constant.evidence,
                "log_predictive": weights @ (fit.left_out_densities - constant.left_out_densities),
                "score": self.score(fit),
                "chosen": fit is chosen,
            }
            for fit in self.fits
        ]
        return pd.DataFrame(rows)


def _with_credible_dimension(fits: list[Fit]) -> list[Fit]:
    """Of fits to straight columns, whose dimension is a finding, those that may be chosen."""
    problem = fits[0].problem
    if 2 * len(problem.features) > problem.n_rows:
        # So many columns can lay any classes side by side on too few directions.
        least = max((fit.dimension for fit in fits if fit.link.is_straight), default=0)
        fits = [fit for fit in fits if fit.dimension >= least]
    # Leaving out a row of high leverage is too approximate to overrule very strong evidence.
    return [
        fit
        for fit in fits
        if not any(
            smaller.dimension < fit.dimension and smaller.evidence > fit.evidence + DECISIVE_NATS
            for smaller in fits
        )
    ]
