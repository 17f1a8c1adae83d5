"""Variables, the factors that join them, and the ELBO that they define."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from lowfold.variational.engine.family import Family, Natural


@dataclass(frozen=True, eq=False, init=False)
class Variable:
    """An unknown, whose posterior is sought in the family and shape of its `start`.

    Parameters
    ----------
    name : str
    prior : Family, optional
        A fixed prior. Leave it out where a factor gives the variable's distribution.
    start : Family, optional
        Where the ascent starts; by default the prior.

    Examples
    --------
    >>> from lowfold.variational.engine import Gamma
    >>> Variable("precision", Gamma(1, 1)).name
    'precision'
    """

    name: str
    prior: Family | None
    start: Family

    def __init__(self, name: str, prior: Family | None = None, start: Family | None = None) -> None:
        start = prior if start is None else start
        if not isinstance(start, Family):
            raise TypeError(f"Give {name!r} a prior or a start, such as Gaussian(0, 1).")
        if prior is not None and type(prior) is not type(start):
            raise TypeError(f"Give {name!r} a prior and a start of the same family.")
        self.__dict__.update(name=name, prior=prior, start=start)


# The current distribution of each variable. Its values belong to various families.
Beliefs = Mapping[Variable, Any]


class Factor(ABC):
    """One term log f of the log joint density, over some `variables`.

    Set `conjugate` to False if a variable's message depends on that variable's own distribution.
    Its update is then a natural-gradient step, shortened until the ELBO does not fall.
    """

    variables: tuple[Variable, ...]
    conjugate: bool = True

    @abstractmethod
    def expected_log_density(self, q: Beliefs) -> float:
        """E[log f] under `q`, with all its constants."""

    @abstractmethod
    def message(self, variable: Variable, q: Beliefs) -> Natural:
        """The gradient of E[log f] in the variable's expected statistics.

        For a conjugate factor these are the coefficients of the statistics in log f, averaged
        over the other variables. Each must broadcast to the shape of its statistic.
        """


class FactorGraph:
    """Some factors, and their variables in the order of updating: `order`, then first mention."""

    def __init__(self, factors: Iterable[Factor], order: Iterable[Variable] = ()) -> None:
        self.factors = [factors] if isinstance(factors, Factor) else list(factors)
        for factor in self.factors:
            if not isinstance(factor, Factor):
                raise TypeError(
                    f"The model holds a {type(factor).__name__}. List only factors: they bring "
                    "their variables with them."
                )
            if not all(isinstance(variable, Variable) for variable in factor.variables):
                raise TypeError(
                    f"{type(factor).__name__}.variables must hold only Variables. Wrap a "
                    'distribution as Variable("name", prior).'
                )
        mentioned = [variable for factor in self.factors for variable in factor.variables]
        self.neighbours = {
            variable: [factor for factor in self.factors if variable in factor.variables]
            for variable in [*order, *mentioned]
        }
        names = [variable.name for variable in self.neighbours]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"Two variables are named {repeated[0]!r}. Rename one.")

    def elbo(self, q: Beliefs) -> float:
        """The evidence lower bound E[log p(data, unknowns) − log q(unknowns)]."""
        total = sum(factor.expected_log_density(q) for factor in self.factors)
        for variable in self.neighbours:
            prior = variable.prior
            total += np.sum(q[variable].entropy() if prior is None else -q[variable].kl(prior))
        return float(total)

    def incoming(self, variable: Variable, q: Beliefs) -> Natural:
        """The natural parameters that a variable's prior and factors ask of it."""
        messages = [factor.message(variable, q) for factor in self.neighbours[variable]]
        count = len(variable.start.statistics)
        for factor, message in zip(self.neighbours[variable], messages, strict=True):
            if not isinstance(message, tuple | list) or len(message) != count:
                raise TypeError(
                    f"{type(factor).__name__}.message must give {variable.name!r} a tuple of "
                    f"{count}, with a part for each {type(variable.start).__name__} statistic."
                )
        if variable.prior is not None:
            messages.append(variable.prior.natural)
        return tuple(
            np.broadcast_to(sum(parts[1:], parts[0]), np.shape(statistic))
            for statistic, *parts in zip(variable.start.statistics, *messages, strict=True)
        )
