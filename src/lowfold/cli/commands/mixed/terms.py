"""The terms of a fitted formula: what each is made of, and its test."""

import math
import re
from collections import Counter
from dataclasses import dataclass

import pandas as pd

from lowfold.cli.inputs import Summary
from lowfold.variational import MixedModel, formula_columns

LEVEL = 0.05
COMPARISON = re.compile(r"I\([^()]*([<>]|[=!]=)[^()]*\)")


@dataclass(frozen=True)
class Variable:
    """A column, or an expression such as ``log(x)``.

    Attributes
    ----------
    levels : list of str
        Empty for a number.
    is_curve : bool
        Whether it is a spline or a power, or shares a column, so that it cannot change alone.
    """

    name: str
    columns: list[str]
    levels: list[str]
    is_curve: bool

    @property
    def label(self) -> str:
        """The column behind a factor or a curve, and otherwise the expression."""
        stands_for_column = self.is_curve or self.name.startswith(("factor(", "as.factor(", "C("))
        return self.columns[0] if stands_for_column and len(self.columns) == 1 else self.name


@dataclass(frozen=True)
class Term:
    """A product of variables, with its coefficients and the p-value of its F test.

    `holds_intercept` marks the factor that takes the place of an absent intercept. Its test is of
    whether all its means are zero, and not of whether they differ.
    """

    variables: list[Variable]
    coefficients: list[Summary]
    pvalue: float
    holds_intercept: bool

    @property
    def names(self) -> set[str]:
        return {variable.name for variable in self.variables}

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(name for own in self.variables for name in own.columns))

    @property
    def is_clear(self) -> bool:
        return self.pvalue < LEVEL and not self.holds_intercept

    @property
    def is_curve(self) -> bool:
        return any(variable.is_curve for variable in self.variables)

    @property
    def is_one_step(self) -> bool:
        """Whether one coefficient gives its size."""
        is_single = len(self.coefficients) == 1 and not self.is_curve
        return is_single and not math.isnan(self.coefficients[0]["estimate"])


def terms_of(
    model: MixedModel, frame: pd.DataFrame, coefficients: pd.DataFrame, tests: pd.DataFrame
) -> list[Term]:
    """The terms that have a test, in the formula's order."""
    products = model.analysis_.terms
    columns = {
        name: [name] if name in frame else formula_columns(f"y ~ {name}").predictors
        for product in products
        for name in product
    }
    uses = Counter(column for own in columns.values() for column in own)

    def variable(name: str) -> Variable:
        levels = list(map(str, model.coding_.levels.get(name, [])))
        bare = re.sub("`.*?`", "x", name)
        if not levels and (
            frame[name].dtype == bool if name in frame else COMPARISON.fullmatch(bare)
        ):
            levels = ["False", "True"]
        bends = name not in frame and (
            name.startswith(("ns", "poly")) or "^" in name or "**" in name
        )
        is_shared = any(uses[column] > 1 for column in columns[name])
        return Variable(name, columns[name], levels, is_shared or (bends and not levels))

    distinct = list(filter(None, dict.fromkeys(products)))
    factors = [own for own in distinct if set(own) <= set(model.coding_.levels)]
    terms = [
        Term(
            list(map(variable, product)),
            coefficients[[own == product for own in products]].to_dict("records"),
            pvalue,
            holds_intercept=() not in products and factors[:1] == [product],
        )
        for product, pvalue in zip(distinct, tests["pvalue"], strict=True)
    ]
    return [term for term in terms if not math.isnan(term.pvalue)]


def partners(term: Term, terms: list[Term]) -> list[Variable]:
    """The variables with which a term interacts."""
    found = [own for other in terms if term.names < other.names for own in other.variables]
    return list({own.name: own for own in found if own.name not in term.names}.values())
