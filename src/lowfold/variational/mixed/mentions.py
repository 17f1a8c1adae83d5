"""The columns that a formula names, for callers that must fetch them before there is a frame."""

import ast
import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from lowfold.variational.mixed.formula import Formula, parse

_PLAIN_NAME = re.compile(r"(?!(TRUE|FALSE)$)[^\W\d][\w.]*")


class Roles(NamedTuple):
    """Columns by their part in a formula. `labels` only ever name groups, so need be no numbers."""

    response: list[str]
    predictors: list[str]
    labels: list[str]


def formula_columns(text: str) -> Roles:
    """Sort the columns of a `MixedModel` formula by what it asks of them.

    Returns
    -------
    response, predictors, labels : list of str
        The `labels` only ever name groups, so they need not be numbers.

    Examples
    --------
    >>> formula_columns("y ~ log(x) + (1 + t | a/b)")
    Roles(response=['y'], predictors=['x', 't'], labels=['a', 'b'])
    """
    formula = parse(text)
    products = [*formula.fixed, *(p for part in formula.random for p in part.products)]
    groupings = [name for part in formula.random for name in part.grouping]
    computed = [name for name in groupings if not isinstance(formula.trees[name], ast.Name)]
    terms = [*(name for product in products for name in product), *formula.offsets, *computed]
    predictors = _columns(formula, terms)
    labels = [name for name in _columns(formula, groupings) if name not in predictors]
    return Roles(_columns(formula, formula.response), predictors, labels)


def rename_formula_columns(text: str, rename: Callable[[str], str]) -> str:
    """Rewrite each column of a formula. A ValueError from `rename` gets its place underlined.

    Examples
    --------
    >>> rename_formula_columns("y ~ log(x) + (1 | g)", {"y": "Y", "x": "x (mg)", "g": "g"}.get)
    'Y ~ log(`x (mg)`) + (1 | g)'
    """
    formula = parse(text)
    tokens = {token.start: token for tokens in formula.mentions.values() for token in tokens}
    pieces, end = [], 0
    for start, token in sorted(tokens.items()):
        try:
            name = rename(token.text.strip("`"))
        except ValueError as error:
            formula.fail(token, str(error))
        pieces += [text[end:start], name if _PLAIN_NAME.fullmatch(name) else f"`{name}`"]
        end = start + len(token.text)
    return "".join([*pieces, text[end:]])


def _columns(formula: Formula, variables: Iterable[str]) -> list[str]:
    tokens = (token for variable in variables for token in formula.mentions[variable])
    return list(dict.fromkeys(token.text.strip("`") for token in tokens))
