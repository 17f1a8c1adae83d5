"""Read a formula such as ``y ~ x + offset(log(t)) + (1 + t | g)``, and point at its mistakes.

The response, offsets, random effects and variables are cut out here. `terms` expands the sums.
"""

import ast
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, NoReturn

from lowfold.variational.mixed.expressions import (
    TRANSFORMS,
    check_tree,
    is_relevel,
    setting,
    suggestion,
)
from lowfold.variational.mixed.terms import Product, expand
from lowfold.variational.mixed.tokens import Token, closing, fail, is_wrapped, span, split, tokenize

_SPELLINGS = {"^": "**", "as.factor": "factor", "TRUE": "True", "FALSE": "False"}
_REMEDIES = {
    "as.numeric": "Convert the column to numbers first.",
    "interaction": "Write a:b.",
    "c": "Formulas take no vectors. Write ns(x, df=4) for knots, or relevel() for a first level.",
    **dict.fromkeys(["bs", "cr", "rcs", "s"], "For a spline, write ns(x, df=4)."),
    **dict.fromkeys(
        ["Treatment", "contr.treatment"], 'For a reference level, write relevel(x, ref="b").'
    ),
}
_PLAIN_NAME = re.compile(r"(?!(TRUE|FALSE)$)[^\W\d][\w.]*")

Expand = Callable[[str, list[Token]], list[Product]]


class RandomPart(NamedTuple):
    """One ``(products | grouping)``."""

    products: list[Product]
    grouping: Product
    correlated: bool


@dataclass
class Formula:
    """A formula's parts. `trees` holds the checked syntax tree of each variable, by its name."""

    text: str
    response: list[str] = field(default_factory=list)
    fixed: list[Product] = field(default_factory=list)
    offsets: list[str] = field(default_factory=list)
    random: list[RandomPart] = field(default_factory=list)
    trees: dict[str, ast.expr] = field(default_factory=dict)
    mentions: dict[str, list[Token]] = field(default_factory=dict)

    def require_columns(self, variables: Sequence[str], columns: Sequence[Any]) -> None:
        """Raise an error that points at the first column of `variables` that is not there."""
        for variable in variables:
            for token in self.mentions[variable]:
                if (name := token.text.strip("`")) not in columns:
                    self.fail(token, f"No column is named {name!r}. {suggestion(name, columns)}")

    def fail(self, token: Token, complaint: str) -> NoReturn:
        """Raise an error that underlines `token`."""
        fail(self.text, token, complaint)


def parse(text: Any) -> Formula:
    """Split a formula into its parts, evaluating nothing."""
    return parse_with(text, expand)


def parse_with(text: Any, algebra: Expand) -> Formula:
    """Split a formula into its parts, whose sums `algebra` expands."""
    example = "as in 'y ~ x + (1 | group)'"
    if not isinstance(text, str) or not text.strip():
        raise ValueError(f"formula must be text, {example}, but got {text!r}.")
    formula, tokens = Formula(text), tokenize(text)
    (_, left), *rest = split(tokens, "~")
    if len(rest) != 1 or not left or not rest[0][1]:
        place = rest[-1][0] if rest else tokens[0]
        formula.fail(place, f"A formula has a response, one ~ and then terms, {example}.")
    paired = is_wrapped(left, "cbind")
    sides = [side for _, side in split(left[2:-1], ",")] if paired else [left]
    if paired and (len(sides) != 2 or not all(sides)):
        formula.fail(left[0], "Write cbind(successes, failures).")
    is_factor = any(is_wrapped(left, name) for name in ("C", "factor", "as.factor", "relevel"))
    formula.response = [_variable(formula, side, is_term=is_factor) for side in sides]

    fixed: list[Token] = []
    for index, (sign, piece) in enumerate(split(rest[0][1], "+", "-")):
        is_random = is_wrapped(piece) and len(split(piece[1:-1], "|", "||")) > 1
        if not is_random and not is_wrapped(piece, "offset"):
            fixed += [sign, *piece] if index else piece
        elif index and sign.text == "-":
            formula.fail(sign, "Offsets and random effects are added, with +.")
        elif fixed and fixed[-1].text in ("+", "-"):
            formula.fail(fixed[-1], "A term is missing after this.")
        elif is_random:
            formula.random += _random_parts(formula, piece[1:-1], algebra)
        else:
            formula.offsets.append(_variable(formula, piece[1:]))
    formula.fixed = algebra(text, _with_variables(formula, fixed))
    if not formula.fixed:
        formula.fail(rest[0][0], "The formula has no fixed effect. Keep at least the intercept.")
    return formula


def _random_parts(formula: Formula, tokens: list[Token], algebra: Expand) -> list[RandomPart]:
    (_, left), (bar, right), *extra = split(tokens, "|", "||")
    products = algebra(formula.text, _with_variables(formula, left))
    groupings = list(filter(None, algebra(formula.text, _with_variables(formula, right))))
    if extra or not left or not products or not groupings:
        formula.fail(bar, "Write effects, one bar and a grouping, as in (1 + t | group).")
    return [RandomPart(products, grouping, bar.text == "|") for grouping in groupings]


def _with_variables(formula: Formula, tokens: list[Token]) -> list[Token]:
    """The same tokens, with one for the whole of each variable."""
    joined, position = [], 0
    while position < len(tokens):
        token = tokens[position]
        end = closing(tokens, position + 1) + 1 if token.kind == "call" else position + 1
        if token.kind in ("name", "call"):
            name = _variable(formula, tokens[position:end], is_term=True)
            token = span(formula.text, token, tokens[end - 1])._replace(kind="variable", name=name)
        joined.append(token)
        position = end
    return joined


def _variable(formula: Formula, tokens: list[Token], *, is_term: bool = False) -> str:
    """Check a column or an expression, record its tree, and return its name."""
    mentions = [token for token in tokens if token.kind == "name"]
    source = []
    for token in tokens:
        text = _SPELLINGS.get(token.text, token.text)
        if token.kind == "call" and token.text in ("offset", "cbind"):
            formula.fail(
                token, "Write cbind() as the whole response, and offset() as a whole term."
            )
        if token.kind == "call" and text not in TRANSFORMS:
            hint = _REMEDIES.get(text) or suggestion(text, (*TRANSFORMS, "cbind", "offset"))
            formula.fail(token, f"{token.text!r} is not a transform that formulas allow. {hint}")
        source.append(f"_{mentions.index(token)}" if token.kind == "name" else text)
    whole = span(formula.text, tokens[0], tokens[-1])
    try:
        tree = ast.parse(" ".join(source), mode="eval").body
        check_tree(tree, is_term=is_term)
    except SyntaxError as error:
        formula.fail(whole, f"This expression cannot be read. {error.msg}.")
    for node in ast.walk(tree):
        if isinstance(node, ast.Name) and node.id not in TRANSFORMS:
            node.id = mentions[int(node.id[1:])].text.strip("`")
    name = tree.id if isinstance(tree, ast.Name) else whole.text
    # A reference level belongs to the variable wherever it occurs, and leaves its name alone.
    if isinstance(tree, ast.Call) and is_relevel(tree):
        _, inner = split(tokens[2:-1], ",")[0]
        name = _variable(formula, inner, is_term=True)
        mentions = []
        if is_relevel(earlier := formula.trees[name]) and setting(earlier) != setting(tree):
            formula.fail(
                whole, f"{name!r} already has the reference {setting(earlier)!r}. Keep one."
            )
    if name not in formula.trees or not is_relevel(formula.trees[name]):
        formula.trees[name] = tree
    formula.mentions.setdefault(name, []).extend(mentions)
    return name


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
        pieces += [text[end:start], quoted(name)]
        end = start + len(token.text)
    return "".join([*pieces, text[end:]])


def quoted(column: str) -> str:
    """A column's name as a formula must spell it."""
    return column if _PLAIN_NAME.fullmatch(column) else f"`{column}`"


def _columns(formula: Formula, variables: Iterable[str]) -> list[str]:
    tokens = (token for variable in variables for token in formula.mentions[variable])
    return list(dict.fromkeys(token.text.strip("`") for token in tokens))
