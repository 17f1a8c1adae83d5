"""Factors for observed counts. Each has one variable, and so a message that never changes."""

from typing import Any

import numpy as np
from scipy.special import gammaln

from lowfold.variational.engine import arguments
from lowfold.variational.engine.family import Natural, above
from lowfold.variational.engine.graph import Beliefs, Factor, Variable
from lowfold.variational.engine.precisions import Gamma
from lowfold.variational.engine.proportions import Beta, Dirichlet


class _CountFactor(Factor):
    """log f = constant + Σᵢ rowsᵢ · T(x of row i's group)."""

    def __init__(self, variable: Variable, rows: Natural, groups: Any, constant: float) -> None:
        batch = np.shape(variable.start.log_normaliser())
        codes = arguments.members(groups, len(rows[0]), batch)
        self.variables = (variable,)
        self._sums = tuple(arguments.totals(part, codes, batch) for part in rows)
        self._constant = constant

    def expected_log_density(self, q: Beliefs) -> float:
        terms = zip(self._sums, q[self.variables[0]].statistics, strict=True)
        return self._constant + sum(np.sum(total * statistic) for total, statistic in terms)

    def message(self, variable: Variable, q: Beliefs) -> Natural:
        return self._sums


class Binomial(_CountFactor):
    """successesᵢ ~ Binomial(trialsᵢ, probability[groupsᵢ]), for a `Beta` variable.

    Examples
    --------
    >>> from lowfold.variational import ascend
    >>> chance = Variable("chance", Beta(1, 1))
    >>> float(ascend([Binomial([3, 2], 9, chance)])["chance"].mean())
    0.3
    """

    def __init__(
        self, successes: Any, trials: Any, probability: Variable, groups: Any = None
    ) -> None:
        arguments.shape_of("probability", probability, Beta)
        wins = arguments.counts("successes", successes).ravel()
        tries = np.broadcast_to(arguments.counts("trials", trials).ravel(), wins.shape)
        if (excess := wins > tries).any():
            raise ValueError(f"Row {excess.argmax()} has more successes than trials. Correct it.")
        ways = gammaln(tries + 1) - gammaln(wins + 1) - gammaln(tries - wins + 1)
        super().__init__(probability, (wins, tries - wins), groups, ways.sum())


class Multinomial(_CountFactor):
    """Row i of counts ~ Multinomial(its sum, probabilities[groupsᵢ]), for a `Dirichlet` variable.

    Categorical observations are one-hot rows.

    Examples
    --------
    >>> from lowfold.variational import ascend
    >>> shares = Variable("shares", Dirichlet([1, 1, 1]))
    >>> ascend([Multinomial([4, 2, 1], shares)])["shares"].mean()
    array([0.5, 0.3, 0.2])
    """

    def __init__(self, counts: Any, probabilities: Variable, groups: Any = None) -> None:
        k = arguments.shape_of("probabilities", probabilities, Dirichlet)[-1]
        rows = np.atleast_2d(arguments.counts("counts", counts))
        if rows.shape[1:] != (k,):
            raise ValueError(
                f"counts has shape {rows.shape}. Give a column for each of the {k} categories; "
                "pandas.get_dummies makes them from labels."
            )
        ways = gammaln(rows.sum(axis=1) + 1).sum() - gammaln(rows + 1).sum()
        super().__init__(probabilities, (rows,), groups, ways)


class Poisson(_CountFactor):
    """countsᵢ ~ Poisson(exposureᵢ · rate[groupsᵢ]), for a `Gamma` variable.

    Examples
    --------
    >>> from lowfold.variational import ascend
    >>> rate = Variable("rate", Gamma(1, 1))
    >>> float(ascend([Poisson([2, 4, 1], rate)])["rate"].mean())
    2.0
    """

    def __init__(self, counts: Any, rate: Variable, groups: Any = None, exposure: Any = 1) -> None:
        arguments.shape_of("rate", rate, Gamma)
        events = arguments.counts("counts", counts).ravel()
        times = np.broadcast_to(above("exposure", exposure), events.shape)
        constant = np.sum(events * np.log(times) - gammaln(events + 1))
        super().__init__(rate, (events, -times), groups, constant)
