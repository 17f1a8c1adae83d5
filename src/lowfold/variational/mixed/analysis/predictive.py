"""The distribution of a new response: its limits, and draws from it."""

from typing import Any

import numpy as np
from scipy.special import ndtri, stdtrit

from lowfold.messages import at_row
from lowfold.numerics.parallel import row_chunks
from lowfold.variational.engine.gaussian import hermite_rule
from lowfold.variational.mixed.analysis.record import analysis_of, family_of
from lowfold.variational.mixed.analysis.rows import Rows
from lowfold.variational.mixed.families import Binomial, Gaussian, NegativeBinomial, Poisson

# Where η is less sure than the noise, y's distribution function is nearly a step in it, which
# Gauss–Hermite nodes miss.
_FINE_NODES = np.linspace(-4.5, 4.5, 91)
_FINE_RULE = _FINE_NODES, np.exp(-(_FINE_NODES**2) / 2) / np.exp(-(_FINE_NODES**2) / 2).sum()
_BISECTIONS = 60


def mean_limits(rows: Rows, level: float) -> np.ndarray:
    """Limits for the inverse link of η."""
    reach = _reach(rows, level, 0.0)
    return np.column_stack([family_of(rows.model).mean(rows.link + s * reach) for s in (-1, 1)])


def response_limits(rows: Rows, level: float) -> np.ndarray:
    """Limits for a new y, which is a share of the trials if the family is binomial."""
    family, sizes = family_of(rows.model), _positive_sizes(rows)
    if isinstance(family, Gaussian):
        return rows.link[:, None] + np.outer(
            _reach(rows, level, family.dispersion / sizes), [-1, 1]
        )
    sd = _reach(rows, level, 0.0) / ndtri((1 + level) / 2)
    sd = np.sqrt(sd**2 + _row_variance(rows.model, rows.link, sizes))
    limits, is_wide = np.empty((len(sd), 2)), sd**2 * sizes * family.information(rows.link + sd) > 1
    for chosen, (nodes, weights) in (is_wide, _FINE_RULE), (~is_wide, hermite_rule(11)):
        for chunk in row_chunks(chosen.sum(), 4 * len(nodes)):
            own = np.flatnonzero(chosen)[chunk]
            eta = rows.link[own, None] + sd[own, None] * nodes
            for side, chance in enumerate([(1 - level) / 2, (1 + level) / 2]):
                limits[own, side] = _quantile(rows.model, eta, sizes[own, None], weights, chance)
    return limits / sizes[:, None]


def simulate(rows: Rows, n_draws: int, rng: np.random.Generator) -> np.ndarray:
    """Responses of shape (n_draws, n). Rows of one unknown group share its new effect."""
    model, sizes = rows.model, _positive_sizes(rows)
    eta = np.tile(rows.link, (n_draws, 1))
    for (name, root), (levels, Z) in zip(model.estimates_.roots.items(), rows.members, strict=True):
        if (is_new := levels < 0).any():
            codes, distinct = rows.design.groups(name)
            for loading in (Z @ root).T:
                eta += rng.normal(size=(n_draws, len(distinct)))[:, codes] * (loading * is_new)
    if np.any(variance := _row_variance(model, eta, sizes)):
        eta += np.sqrt(variance) * rng.normal(size=eta.shape)
    draws = _distribution(model, eta, sizes).rvs(eta.shape, random_state=rng)
    is_share = isinstance(family_of(model), Binomial) and len(rows.design.formula.response) == 1
    return draws / sizes if is_share and analysis_of(model).has_sizes else draws


def _positive_sizes(rows: Rows) -> np.ndarray:
    if not ((sizes := rows.sizes()) > 0).all():
        place = at_row(int(np.argmin(sizes > 0)))
        raise ValueError(
            "The weight or number of trials is not positive " + place + ". Drop such rows."
        )
    return sizes


def _reach(rows: Rows, level: float, noise: Any) -> np.ndarray:
    """Half the width of Student's interval for η plus Gaussian `noise`.

    Its degrees of freedom are Satterthwaite's, for a sum of estimated variances.
    """
    model, error = rows.model, rows.error
    dfs = {grouping: df for (grouping, _), df in model.estimates_.variances["df"].items()}
    errors = analysis_of(model).errors
    weights = rows.X @ errors.spread
    weights[~weights.any(axis=1), 0] = 1  # a row of zeros has no error of this kind
    doubt = np.square(noise) / dfs.get("Residual", np.inf)
    for name, variance in zip(model.group_effects_, rows.unknown, strict=True):
        doubt = doubt + variance**2 / dfs[name]
    # The estimates' errors are computed from those same variances, so they err together.
    doubt = (np.sqrt(doubt) + error / np.sqrt(errors.df(weights))) ** 2
    total = error + noise + rows.unknown.sum(axis=0)
    df = np.divide(total**2, doubt, out=np.full_like(total, np.inf), where=doubt > 0)
    return np.sqrt(total) * stdtrit(df, (1 + level) / 2)


def _distribution(model: Any, eta: np.ndarray, sizes: np.ndarray) -> Any:
    """y given η. Overdispersed Poisson counts get the negative binomial of the same variance."""
    family, excess = family_of(model), analysis_of(model).overdispersion
    if excess and isinstance(family, Poisson):
        mean = family.information(eta).clip(1e-100)
        family = NegativeBinomial((excess.ratio(mean) - 1) / mean)
    return family.distribution(eta, sizes)


def _row_variance(model: Any, eta: np.ndarray, sizes: np.ndarray) -> Any:
    """The variance of an effect of each row's own that gives a binomial its overdispersion."""
    family, excess = family_of(model), analysis_of(model).overdispersion
    if not (excess and isinstance(family, Binomial)):
        return 0.0
    information = sizes * family.information(eta)
    # Below one unit of information the delta method overstates it, without limit.
    return (excess.ratio(information) - 1) / np.maximum(information, 1)


def _quantile(
    model: Any, eta: np.ndarray, sizes: np.ndarray, weights: np.ndarray, chance: float
) -> np.ndarray:
    """For each row, the least y at which the mixture over its η reaches `chance`, by bisection."""
    is_discrete = family_of(model).is_discrete
    low, high = _distribution(model, eta[:, [0, -1]], sizes).ppf(chance).T.clip(max=1e15)
    low = low - is_discrete
    for _ in range(_BISECTIONS):
        own = np.flatnonzero(high - low > (1 if is_discrete else 1e-5 * high))
        if not own.size:
            break
        middle = np.sqrt((low[own] + 2 * is_discrete) * (high[own] + 2 * is_discrete))
        if is_discrete:
            middle = np.clip(np.floor(middle) - 2, low[own] + 1, high[own] - 1)
        is_past = (
            _distribution(model, eta[own], sizes[own]).cdf(middle[:, None]) @ weights >= chance
        )
        high[own[is_past]], low[own[~is_past]] = middle[is_past], middle[~is_past]
    return high
