"""Residuals, and a check of them against simulations from the fitted family.

Given one draw of η from its posterior, Dunn and Smyth's quantile residuals are standard normal if
the model is right, however much the estimated effects were shrunk (Waagepetersen, 2006).
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from lowfold import plot
from lowfold.variational.mixed.analysis.metropolis import posterior_link
from lowfold.variational.mixed.analysis.record import family_of
from lowfold.variational.mixed.analysis.rows import Rows
from lowfold.variational.mixed.families import Binomial, Gaussian

MAX_CHECKED_ROWS = 5_000
_LEVEL = 0.05
_FINDINGS = {
    "shape": ("", "The residuals are skewed, or have outliers or the wrong tails"),
    "spread": (
        "The noise is too small where predictions are high",
        "The noise is too large where predictions are high",
    ),
    "curvature": (
        "The residuals bend down at extreme predictions",
        "The residuals bend up at extreme predictions",
    ),
    "dispersion": (
        "The counts vary less than the family allows",
        "The counts vary more than the family allows",
    ),
    "zeros": (
        "There are fewer zeros than the family allows",
        "There are more zeros than the family allows",
    ),
}


@dataclass(frozen=True, repr=False)
class ResidualCheck:
    """Quantile residuals, with tests against simulations.

    Attributes
    ----------
    residuals, predictions : ndarray
        For each row that was checked, its quantile residual and the mean that it was taken from.
    tests : DataFrame
        For each check its "statistic", the median "expected" in the simulations, and the "pvalue".
    """

    residuals: np.ndarray
    predictions: np.ndarray
    tests: pd.DataFrame

    @property
    def pvalue(self) -> float:
        """For all the checks together, by Bonferroni's bound."""
        return min(float(self.tests["pvalue"].min()) * len(self.tests), 1.0)

    @property
    def failed(self) -> pd.DataFrame:
        """The `tests` that fail, at 5% for all of them together."""
        return self.tests[self.tests["pvalue"] * len(self.tests) <= _LEVEL]

    def findings(self) -> list[str]:
        """A phrase for each check that has `failed`."""
        is_high = self.failed["statistic"] > self.failed["expected"]
        return [_FINDINGS[name][int(high)] for name, high in is_high.items()]

    def summary(self) -> str:
        """The findings, and the table of tests."""
        findings = self.findings() or ["The residuals show no departure from the model"]
        table = self.tests.to_string(float_format="{:.3g}".format, index_names=False)
        return "\n".join([*(f"{finding}." for finding in findings), "", table])

    def to_frame(self) -> pd.DataFrame:
        """The tests."""
        return self.tests.copy()

    def plot(self) -> Any:
        """Draw the residuals, with `lowfold.plot.quantile_residuals`."""
        return plot.quantile_residuals(self.residuals, self.predictions)

    def __repr__(self) -> str:
        return self.summary()


def residuals(rows: Rows, kind: str, rng: np.random.Generator) -> np.ndarray:
    """Response, Pearson or quantile residuals."""
    family, response = family_of(rows.model), rows.response()
    if kind == "quantile":
        eta = _drawn_link(rows, rng)
        return _normal_scores(
            family.distribution(eta, response.sizes), response.y, family.is_discrete, rng
        )
    difference = response.observed - family.mean(rows.link, rows.unknown.sum(axis=0))
    if kind == "response":
        return difference
    return (
        difference
        * np.sqrt(response.sizes * family.information(rows.link))
        / family.slope(rows.link)
    )


def check_residuals(rows: Rows, n_draws: int, rng: np.random.Generator) -> ResidualCheck:
    """Compare statistics of the residuals with those of `n_draws` simulated responses."""
    family, response = family_of(rows.model), rows.response()
    chosen = _sample(response.frequencies, len(response.y), rng)
    if isinstance(family, Gaussian):
        link = _drawn_link(rows, rng)
    else:
        link = rng.normal(posterior_link(rows, response, rng), np.sqrt(rows.errors[0]))
    y, eta = response.y[chosen], link[chosen]
    law = family.distribution(eta, response.sizes[chosen])
    scores = _normal_scores(law, y, family.is_discrete, rng)
    statistics = _score_statistics(np.vstack([scores, rng.normal(size=(n_draws, len(y)))]), eta)
    if family.is_discrete and not (isinstance(family, Binomial) and response.trials is None):
        draws = np.vstack([y, law.rvs((n_draws, len(y)), random_state=rng)])
        statistics["dispersion"] = np.mean(
            (draws - law.mean()) ** 2 / law.var().clip(1e-12), axis=1
        )
        statistics["zeros"] = np.sum(draws == 0, axis=1)
    tests = {}
    for name, values in statistics.items():
        above, below = np.mean(values >= values[0]), np.mean(values <= values[0])
        pvalue = above if name == "shape" else min(2 * above, 2 * below, 1)
        tests[name] = values[0], np.median(values[1:]), pvalue
    table = pd.DataFrame(tests, ["statistic", "expected", "pvalue"]).T.rename_axis("check")
    return ResidualCheck(scores, family.mean(eta), table)


def _sample(frequencies: np.ndarray | None, n_rows: int, rng: np.random.Generator) -> np.ndarray:
    """Each row as often as it counts, or a systematic sample if that would be too many."""
    order = rng.permutation(n_rows)
    ends = np.cumsum(np.ones(n_rows) if frequencies is None else frequencies[order])
    count = min(max(round(ends[-1]), 3), MAX_CHECKED_ROWS)
    return np.sort(order[np.searchsorted(ends, (np.arange(count) + 0.5) * ends[-1] / count)])


def _drawn_link(rows: Rows, rng: np.random.Generator) -> np.ndarray:
    return rng.normal(rows.link, np.sqrt(rows.error + rows.unknown.sum(axis=0)))


def _normal_scores(
    law: Any, y: np.ndarray, is_discrete: bool, rng: np.random.Generator
) -> np.ndarray:
    """Each tail is taken from its own end, so that an outlier keeps its size."""
    at_y, share = law.pmf(y) if is_discrete else 0.0, rng.uniform(size=len(y))
    below, above = law.cdf(y - is_discrete) + share * at_y, law.sf(y) + (1 - share) * at_y
    return np.where(below < above, 1, -1) * ndtri(np.minimum(below, above).clip(1e-300))


def _score_statistics(scores: np.ndarray, eta: np.ndarray) -> dict[str, np.ndarray]:
    """For each row of `scores`, statistics that its mean and spread do not change.

    "shape" is one minus Shapiro and Francia's. The others are correlations, with the predictions'
    ranks and their squares.
    """

    def unit(values: np.ndarray) -> np.ndarray:
        values = values - values.mean(axis=-1, keepdims=True)
        return values / np.linalg.norm(values, axis=-1, keepdims=True).clip(1e-300)

    n, scores = len(eta), unit(scores)
    ranks, normal = unit(np.argsort(np.argsort(eta))), ndtri((np.arange(n) + 0.625) / (n + 0.25))
    return {
        "shape": 1 - (np.sort(scores) @ unit(normal)) ** 2,
        "spread": unit(np.abs(scores)) @ ranks,
        "curvature": scores @ unit(ranks**2),
    }
