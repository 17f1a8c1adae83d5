"""Keep the meaning of a formula that was saved when 1 was a term like any other.

In version 1 of "formula_coding", each sum began with an unwritten ``1 +`` and 0 stood for ``- 1``.
So ``(x - 1) + z`` kept its intercept, and ``(1 + x):a`` included ``a``.
"""

import ast
from contextlib import suppress

from lowfold.variational.mixed.formula import Formula, parse, parse_with, quoted
from lowfold.variational.mixed.terms import Product, products_as_written
from lowfold.variational.mixed.tokens import Token, split, tokenize


def respell(text: str) -> str:
    """A formula that now means what `text` did: the same text, or else its terms written out."""
    old = parse_with(text, _expand_as_before)
    with suppress(ValueError):
        new = parse(text)
        if (new.fixed, new.random) == (old.fixed, old.random):
            return text
    parts = [_sum(old, old.fixed), *(f"offset({_bare(old, name)})" for name in old.offsets)]
    for products, grouping, correlated in old.random:
        bar = "|" if correlated else "||"
        parts.append(f"({_sum(old, products)} {bar} {_product(old, grouping)})")
    tilde, _ = split(tokenize(text), "~")[1]
    return f"{text[: tilde.start]}~ {' + '.join(parts)}"


def _expand_as_before(text: str, tokens: list[Token]) -> list[Product]:
    if not tokens:
        return [()]
    # The 1 becomes a variable with the empty name, which no column in a formula can have.
    start = tokens[0].start
    one, plus = Token("variable", "1", start), Token("symbol", "+", start)
    rewritten = [one] if tokens[0].text in ("+", "-") else [one, plus]
    for token in tokens:
        is_switch = token.text in ("0", "1") and rewritten[-1].text not in ("^", "**")
        if is_switch and token.text == "0":
            sign = rewritten.pop().text if rewritten[-1].text in ("+", "-") else "+"
            rewritten.append(Token("symbol", "+" if sign == "-" else "-", token.start))
        rewritten.append(one._replace(start=token.start) if is_switch else token)
    distinct: dict[frozenset[str], Product] = {}
    for written in products_as_written(text, rewritten)[1]:
        product = tuple(filter(None, written))
        distinct.setdefault(frozenset(product), product)
    return sorted(distinct.values(), key=len)


def _sum(formula: Formula, products: list[Product]) -> str:
    terms = [_product(formula, product) for product in products if product]
    return " + ".join(["1" if () in products else "0", *terms])


def _product(formula: Formula, product: Product) -> str:
    return ":".join(quoted(name) if _is_column(formula, name) else name for name in product)


def _bare(formula: Formula, offset: str) -> str:
    """An offset's expression. Its name includes the brackets, unless it is a column."""
    return quoted(offset) if _is_column(formula, offset) else offset[1:-1]


def _is_column(formula: Formula, name: str) -> bool:
    return isinstance(formula.trees[name], ast.Name)
