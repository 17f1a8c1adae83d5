"""Read a formula such as ``y ~ x + offset(log(t)) + (1 + t | g)``, and point at its mistakes.

Variables are cut out and checked here. Formulaic sees only placeholders, and does the algebra of
terms on them.
"""

import ast
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, NoReturn

from lowfold.variational.mixed.expressions import TRANSFORMS, check_tree, suggestion

_TOKEN = re.compile(
    r"""(?P<number>(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?)|(?P<string>"[^"]*"|'[^']*')"""
    r"|(?P<truth>(TRUE|FALSE)(?![\w.]))"
    r"|(?P<call>[^\W\d][\w.]*(?=\s*\())|(?P<name>`[^`]+`|[^\W\d][\w.]*)"
    r"|(?P<symbol>\|\||\*\*|[<>=!]=|\S)"
)
_DEPTH = {"(": 1, ")": -1}
_SPELLINGS = {"^": "**", "as.factor": "factor", "TRUE": "True", "FALSE": "False"}
_REMEDIES = {
    "as.numeric": "Convert the column to numbers first.",
    "interaction": "Write a:b.",
    "relevel": "Make the column a pandas categorical whose first level is the reference.",
}

# The names of the variables that are multiplied together. The intercept has none.
Product = tuple[str, ...]
_PLAIN_NAME = re.compile(r"(?!(TRUE|FALSE)$)[^\W\d][\w.]*")


class Token(NamedTuple):
    kind: str
    text: str
    start: int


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
        line, mark = re.sub(r"\s", " ", self.text), " " * token.start + "^" * len(token.text)
        raise ValueError(f"{complaint}\n    {line}\n    {mark}") from None


def parse(text: Any) -> Formula:
    """Split a formula into its parts, evaluating nothing."""
    example = "as in 'y ~ x + (1 | group)'"
    if not isinstance(text, str) or not text.strip():
        raise ValueError(f"formula must be text, {example}, but got {text!r}.")
    formula = Formula(text)
    tokens = [Token(str(m.lastgroup), m[0], m.start()) for m in _TOKEN.finditer(text)]
    _check_brackets(formula, tokens)
    (_, left), *rest = _split(tokens, "~")
    if len(rest) != 1 or not left or not rest[0][1]:
        place = rest[-1][0] if rest else tokens[0]
        formula.fail(place, f"A formula has a response, one ~ and then terms, {example}.")
    paired = _is_wrapped(left, "cbind")
    sides = [side for _, side in _split(left[2:-1], ",")] if paired else [left]
    if paired and (len(sides) != 2 or not all(sides)):
        formula.fail(left[0], "Write cbind(successes, failures).")
    is_factor = any(_is_wrapped(left, name) for name in ("C", "factor", "as.factor"))
    formula.response = [_variable(formula, side, is_term=is_factor) for side in sides]

    fixed: list[Token] = []
    for index, (sign, piece) in enumerate(_split(rest[0][1], "+", "-")):
        is_random = _is_wrapped(piece) and len(_split(piece[1:-1], "|", "||")) > 1
        if not is_random and not _is_wrapped(piece, "offset"):
            fixed += [sign, *piece] if index else piece
        elif index and sign.text == "-":
            formula.fail(sign, "Offsets and random effects are added, with +.")
        elif is_random:
            formula.random += _random_parts(formula, piece[1:-1])
        else:
            formula.offsets.append(_variable(formula, piece[1:]))
    formula.fixed = _expand(formula, fixed)
    if not formula.random:
        formula.fail(tokens[-1], f"The formula has no random effect. Add one, {example}.")
    if not formula.fixed:
        formula.fail(rest[0][0], "The formula has no fixed effect. Keep at least the intercept.")
    return formula


def _check_brackets(formula: Formula, tokens: list[Token]) -> None:
    opened = []
    for token in tokens:
        if token.text == "(":
            opened.append(token)
        elif token.text == ")" and not opened:
            formula.fail(token, "This bracket closes nothing. Remove it, or open one.")
        elif token.text == ")":
            opened.pop()
    if opened:
        formula.fail(opened[-1], "This bracket is never closed. Add a ).")


def _split(tokens: list[Token], *separators: str) -> list[tuple[Token, list[Token]]]:
    """Cut at the separators outside brackets. Each piece comes with the separator before it."""
    pieces: list[tuple[Token, list[Token]]] = [(Token("symbol", "", 0), [])]
    depth = 0
    for token in tokens:
        depth += _DEPTH.get(token.text, 0)
        if depth == 0 and token.text in separators:
            pieces.append((token, []))
        else:
            pieces[-1][1].append(token)
    return pieces


def _closing(tokens: list[Token], opening: int) -> int:
    """The position of the bracket that closes the one at `opening`."""
    depth, position = 1, opening
    while depth:
        position += 1
        depth += _DEPTH.get(tokens[position].text, 0)
    return position


def _is_wrapped(tokens: list[Token], *function: str) -> bool:
    """Whether `tokens` are one pair of brackets, after the name of a function if one is given."""
    opens = [token.text for token in tokens[: len(function) + 1]] == [*function, "("]
    return opens and _closing(tokens, len(function)) == len(tokens) - 1


def _random_parts(formula: Formula, tokens: list[Token]) -> list[RandomPart]:
    (_, left), (bar, right), *extra = _split(tokens, "|", "||")
    products = _expand(formula, left)
    groupings = [product for product in _expand(formula, right) if product]
    if extra or not left or not products or not groupings:
        formula.fail(bar, "Write effects, one bar and a grouping, as in (1 + t | group).")
    return [RandomPart(products, grouping, bar.text == "|") for grouping in groupings]


def _expand(formula: Formula, tokens: list[Token]) -> list[Product]:
    """The products that a sum such as ``a * (b + c) - 1`` stands for, lowest order first."""
    import formulaic  # slow to import, and of no use to the rest of the library

    if not tokens:
        return [()]
    skeleton: list[str] = []
    names = []
    position, wants_term = 0, True
    while position < len(tokens):
        token = tokens[position]
        end = _closing(tokens, position + 1) + 1 if token.kind == "call" else position + 1
        is_term = token.kind in ("name", "call", "number")
        if token.text in ("|", "||"):
            formula.fail(token, "Add each random effect in its own brackets: y ~ x + (1 | group).")
        if not is_term and token.text not in ("+", "-", "*", "/", ":", "^", "**", "(", ")"):
            formula.fail(token, "This is no operator. Put odd column names in `backquotes`.")
        is_sign = token.text in ("+", "-") and (not skeleton or skeleton[-1] == "(")
        if wants_term != (is_term or token.text == "(") and not is_sign:
            formula.fail(token, f"{'A term' if wants_term else 'An operator'} is missing here.")
        is_power = skeleton[-1:] in (["^"], ["**"])
        if is_power and token.text not in ("1", "2", "3", "4"):
            formula.fail(token, "Terms are crossed to a whole order from 1 to 4, as in (a + b)^2.")
        if token.kind in ("name", "call"):
            names.append(_variable(formula, tokens[position:end], is_term=True))
            skeleton.append(f"v{names.index(names[-1])}")
        elif is_term and token.text not in ("0", "1") and not is_power:
            formula.fail(token, "Only 0 and 1 are terms. Put arithmetic inside I(), as in I(2*x).")
        elif token.text in ("^", "**") and skeleton[-1] != ")":
            formula.fail(token, "Here ^ crosses terms, as in (a + b)^2. For a power write I(x^2).")
        else:
            skeleton.append(token.text)
        position, wants_term = end, not is_term and token.text != ")"
    if wants_term:
        formula.fail(tokens[-1], "A term is missing after this.")
    try:
        terms: Any = formulaic.Formula(" ".join(skeleton))
    except formulaic.errors.FormulaicError:
        formula.fail(tokens[0], "The terms from here cannot be combined. Check their operators.")
    return [
        tuple(names[int(factor.expr[1:])] for factor in term.factors if factor.expr[0] == "v")
        for term in terms
    ]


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
    start, last = tokens[0].start, tokens[-1]
    whole = Token("name", formula.text[start : last.start + len(last.text)], start)
    try:
        tree = ast.parse(" ".join(source), mode="eval").body
        check_tree(tree, is_term=is_term)
    except SyntaxError as error:
        formula.fail(whole, f"This expression cannot be read. {error.msg}.")
    for node in ast.walk(tree):
        if isinstance(node, ast.Name) and node.id not in TRANSFORMS:
            node.id = mentions[int(node.id[1:])].text.strip("`")
    name = tree.id if isinstance(tree, ast.Name) else whole.text
    formula.trees[name], formula.mentions[name] = tree, mentions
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
        pieces += [text[end:start], name if _PLAIN_NAME.fullmatch(name) else f"`{name}`"]
        end = start + len(token.text)
    return "".join([*pieces, text[end:]])


def _columns(formula: Formula, variables: Iterable[str]) -> list[str]:
    tokens = (token for variable in variables for token in formula.mentions[variable])
    return list(dict.fromkeys(token.text.strip("`") for token in tokens))
