"""The scales of a model's response, and the words that fit its link."""

import math
import re
from dataclasses import dataclass
from typing import Self

import pandas as pd

from lowfold.report import number
from lowfold.variational import MixedModel, formula_columns


@dataclass(frozen=True)
class Scale:
    """How to speak of a model's response.

    Attributes
    ----------
    column, response : str
        The response's first column, and what is modelled, such as ``log(y)`` or ``ill = yes``.
    is_transformed, has_original : bool
        Whether predictions are not in the column's units, and whether its median can be given.
    """

    family: str
    link: str
    column: str
    response: str
    is_transformed: bool
    has_original: bool
    has_groups: bool

    @classmethod
    def of(cls, model: MixedModel, rows: pd.DataFrame) -> Self:
        """The scale of a model, which must be able to predict the first of `rows`."""
        formula, outcomes = model.coding_.formula, model.coding_.outcomes
        column = formula_columns(formula).response[0]
        response = re.findall("^(?:`[^`]*`|[^~])*", formula)[0].strip().replace("`", "")
        if outcomes is not None:
            response = f"{column} = {outcomes[1]}"
        elif re.match(r"cbind\s*\(", response):
            response = column
        is_transformed = response != column and model.link_ in ("identity", "log")
        # Only a symmetric response has its mean at its median, which a transform carries over.
        has_original = is_transformed and model.family_ == "gaussian" and _can_undo(model, rows)
        has_groups = bool(model.group_effects_)
        return cls(
            model.family_, model.link_, column, response, is_transformed, has_original, has_groups
        )

    @property
    def is_chance(self) -> bool:
        return self.link in ("logit", "probit")

    @property
    def subject(self) -> str:
        """What is higher or lower."""
        return "the chance of " * self.is_chance + self.response

    @property
    def ratio_of(self) -> str | None:
        """What an effect multiplies, if anything."""
        if self.link == "log":
            return f"the {'mean' if self.family == 'gamma' else 'rate'} of {self.response}"
        if self.link == "logit":
            return f"the odds of {self.response}"
        is_logged = self.has_original and self.response == f"log({self.column})"
        return f"the median of {self.column}" if is_logged else None

    @property
    def linear(self) -> str:
        """What an effect adds to."""
        if self.link == "identity":
            return self.response
        if self.link == "probit":
            return f"the probit of {self.subject}"
        return str(self.ratio_of).replace("the", "the log", 1)

    @property
    def typical(self) -> str:
        """What the most readable marginal mean is."""
        if self.is_chance:
            return self.subject
        return f"the median {self.column}" if self.has_original else f"the mean {self.response}"

    def size(self, row: dict[str, float], *, level: str = "95% interval ") -> str:
        """An effect on the link's scale and its interval, as a difference or as a ratio."""
        values = [row[key] for key in ("estimate", "lower", "upper")]
        if self.ratio_of:
            estimate, lower, upper = (ratio_text(ratio(value)) for value in values)
        else:
            estimate, lower, upper = number(values[0], sign=True), *map(number, values[1:])
        return f"{estimate} ({level}{lower} to {upper})"

    @property
    def verb(self) -> str:
        return "multiplies" if self.ratio_of else "changes"

    @property
    def target(self) -> str:
        return self.ratio_of or self.linear


def ratio(logarithm: float) -> float:
    """A difference of logarithms as a ratio."""
    return math.inf if logarithm > 700 else math.exp(logarithm)


def ratio_text(value: float) -> str:
    """Keep two digits of a ratio's distance from one, which is all that a small unit moves it."""
    gap = abs(value - 1)
    return f"{value:.{1 - math.floor(math.log10(gap))}f}" if 1e-12 < gap < 0.1 else number(value)


def _can_undo(model: MixedModel, rows: pd.DataFrame) -> bool:
    try:
        model.predict(rows[:1], scale="original", groups=False)
    except ValueError:
        return False
    return True
