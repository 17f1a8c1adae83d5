"""Likelihood-ratio tests between fits to the same rows."""

from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from lowfold.validation import warn_caller
from lowfold.variational.mixed.analysis.errors import SMALLEST_PVALUE, basis_beyond
from lowfold.variational.mixed.analysis.record import analysis_of, family_of, first_difference
from lowfold.variational.mixed.design import Design
from lowfold.variational.mixed.formula import parse

_TESTS = ["statistic", "df", "pvalue", "pvalue_f"]
_NO_VARIANCE_TEST = (
    "The counts are overdispersed, which a likelihood ratio, AIC and BIC all mistake for random "
    "effects, so those are not tested. Fit both models with family='negative_binomial', or add "
    "(1 | id) to both, with a column id that differs in every row."
)


def compare(models: list[Any], nested: bool) -> pd.DataFrame:
    """A row for each fit, fewest parameters first, each tested against the one before it."""
    for place, model in enumerate(models[1:], start=2):
        _require_comparable(models[0], model, place)
    models = sorted(models, key=lambda model: model.analysis_.n_parameters)
    table = pd.DataFrame(
        [(m.family_, m.analysis_.n_parameters, m.log_likelihood_, m.aic_, m.bic_) for m in models],
        pd.Index([model.coding_.formula for model in models], name="formula"),
        ["family", "n_parameters", "log_likelihood", "aic", "bic"],
    )
    table[_TESTS] = [[np.nan] * 4, *(_test(*pair, nested) for pair in pairwise(models))]
    return table


def _require_comparable(first: Any, other: Any, place: int) -> None:
    if not isinstance(other, type(first)):
        raise TypeError(f"compare takes fitted mixed models, but got a {type(other).__name__}.")
    if what := first_difference(analysis_of(first).fingerprint, analysis_of(other).fingerprint):
        counts = f" ({first.n_rows_:,} and {other.n_rows_:,})" * (first.n_rows_ != other.n_rows_)
        raise ValueError(
            f"Models 1 and {place} were fitted to different rows or responses: they differ in "
            f"{what}{counts}. Fit both to the same frame, with the same response."
        )
    if family_of(first).is_discrete != family_of(other).is_discrete:
        raise ValueError(
            f"The {first.family_} and {other.family_} likelihoods cannot be compared, since one is "
            "a probability and the other a density. Compare their residual checks."
        )


def _test(small: Any, large: Any, is_known_nested: bool) -> list[float]:
    df = large.analysis_.n_parameters - small.analysis_.n_parameters
    hypothesis, new_variances = _fixed_hypothesis(small, large), _new_variances(small, large)
    if not df or not (is_known_nested or (hypothesis is not None and new_variances is not None)):
        return [np.nan] * 4
    if large.overdispersed_ and _free_entries(small) != _free_entries(large):
        # Group effects soak up the extra noise, and no scaling of the statistic undoes that.
        warn_caller(_NO_VARIANCE_TEST)
        return [np.nan] * 4
    statistic = max(2 * (large.log_likelihood_ - small.log_likelihood_), 0)
    if large.overdispersed_:  # as in quasi-likelihood
        statistic /= max(large.dispersion_, 1)
    pvalue = chdtrc(df, statistic)
    if new_variances:
        # A variance cannot be negative, so its null law is a mixture (Stram and Lee).
        pvalue = (pvalue + (chdtrc(df - 1, statistic) if df > 1 else statistic < 1e-5)) / 2
    by_f = np.nan
    if hypothesis is not None and len(hypothesis) == df:
        by_f = large.analysis_.errors.f_test(hypothesis)[-1]
        pvalue = by_f if large.overdispersed_ else pvalue
    return [statistic, df, max(pvalue, SMALLEST_PVALUE), by_f]


def _new_variances(small: Any, large: Any) -> int | None:
    """How many variances the larger model adds, or None if it lacks some of the smaller's."""
    one, other = family_of(small), family_of(large)
    adds_dispersion = (small.family_, large.family_) == ("poisson", "negative_binomial")
    if type(one) is not type(other) and not adds_dispersion:
        return None
    if not one.is_discrete and small.analysis_.weights != large.analysis_.weights:
        return None
    few, many = _free_entries(small), _free_entries(large)
    return adds_dispersion + sum(len(pair) == 1 for _, pair in many - few) if few <= many else None


def _free_entries(model: Any) -> set[tuple[frozenset, frozenset]]:
    return {
        (frozenset(name.split(":")), frozenset(model.random_covariances_[name].index[[i, j]]))
        for name, free in model.analysis_.free.items()
        for i, j in np.argwhere(free)
    }


def _fixed_hypothesis(small: Any, large: Any) -> np.ndarray | None:
    """What the smaller fixed part says is zero in the larger's z, or None if it is not nested."""
    if set(parse(small.coding_.formula).offsets) != set(parse(large.coding_.formula).offsets):
        return None
    loadings, names = large.analysis_.errors.loadings, large.coef_.index
    if small.coef_.index.isin(names).all():
        inside = loadings[:, names.isin(small.coef_.index)]
    elif (mixing := _in_columns_of(large, small)) is not None:
        inside = loadings @ mixing
    else:
        return None
    return basis_beyond(np.eye(len(loadings)), inside).T


def _in_columns_of(large: Any, small: Any) -> np.ndarray | None:
    """The smaller's columns as sums of the larger's, as x is of ns(x, 3), or None.

    No rows are kept, so both designs are made of random values within the fitted ones.
    """
    rng, n_rows = np.random.default_rng(0), 200 + 20 * len(large.coef_)
    frame = {}
    for name, (low, _, high) in (small.analysis_.ranges | large.analysis_.ranges).items():
        frame[name] = rng.uniform(low, high, n_rows)
    for name, levels in (small.analysis_.levels | large.analysis_.levels).items():
        frame[name] = levels[rng.integers(len(levels), size=n_rows)]
    try:
        few, many = (
            Design(model.coding_, pd.DataFrame(frame, range(n_rows)), learn=False).fixed().values
            for model in (small, large)
        )
    except ValueError:  # such values leave a transform's domain, as for log(a - b)
        return None
    lengths = np.linalg.norm(many, axis=0).clip(SMALLEST_PVALUE)
    mixing = np.linalg.lstsq(many / lengths, few)[0] / lengths[:, None]
    misfit = np.linalg.norm(few - many @ mixing, axis=0)
    return mixing if (misfit <= 1e-8 * np.linalg.norm(few, axis=0)).all() else None
