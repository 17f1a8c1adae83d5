"""The algebra of terms: the products of variables that ``a * (b + c) - 1`` stands for.

As in R, 0 and 1 are not terms but switches of the intercept. They act from within any bracket, the
last one decides, and each subtraction around one reverses it. So ``(1 + x):a`` is ``1 + x:a``.
"""

from math import comb
from typing import NamedTuple, NoReturn

from lowfold.variational.mixed.tokens import Token, fail, span

MAX_COLUMNS = 2_000
# Larger parts are only counted. The margin is for terms that a later subtraction removes.
_MAX_LISTED = 2 * MAX_COLUMNS
_POWERS = ("^", "**")
_OPERATORS = ("+", "-", "*", "/", ":", "(", ")", *_POWERS)

# The names of the variables that are multiplied together. The intercept has none.
Product = tuple[str, ...]
# Keyed by a bit for each variable, so that a:b and b:a are one term, named as first written.
Terms = dict[int, Product]


class _Part(NamedTuple):
    """A run of tokens and its terms, which are not listed if they are too many."""

    terms: Terms
    size: int
    variables: int
    first: Token
    last: Token


def expand(text: str, tokens: list[Token]) -> list[Product]:
    """The products of a sum in `text`, lowest degree first. Each variable is a single token."""
    has_intercept, products = products_as_written(text, tokens)
    return [()] * has_intercept + sorted(products, key=len)


def products_as_written(text: str, tokens: list[Token]) -> tuple[bool, list[Product]]:
    """Whether a sum has an intercept, and its other products in the order in which they arise."""
    if not tokens:
        return True, []
    _check_sequence(text, tokens)
    reader = _Reader(text, tokens)
    whole = reader.sum()
    if whole.size > MAX_COLUMNS:
        _refuse_size(text, whole.first, whole.last, f"{whole.size:,}")
    return reader.has_intercept, list(whole.terms.values())


def _check_sequence(text: str, tokens: list[Token]) -> None:
    """Raise an error unless terms and operators alternate, each in a place where it has a use."""
    previous, wants_term = "(", True
    for token in tokens:
        is_term = token.kind in ("variable", "number")
        if token.text in ("|", "||"):
            fail(text, token, "Add each random effect in its own brackets: y ~ x + (1 | group).")
        if not is_term and token.text not in _OPERATORS:
            fail(text, token, "This is no operator. Put odd column names in `backquotes`.")
        is_sign = token.text in ("+", "-") and previous in ("(", "+", "-")
        if wants_term != (is_term or token.text == "(") and not is_sign:
            fail(text, token, f"{'A term' if wants_term else 'An operator'} is missing here.")
        if previous in _POWERS:
            if not (token.text.isdecimal() and 1 <= float(token.text) < 100):
                fail(text, token, "Terms are crossed to a whole order from 1 to 99: (a + b)^2.")
        elif token.kind == "number" and token.text not in ("0", "1"):
            fail(text, token, "Only 0 and 1 are terms. Put arithmetic inside I(), as in I(2*x).")
        elif token.text in _POWERS and previous != ")":
            fail(text, token, "Here ^ crosses terms, as in (a + b)^2. For a power write I(x^2).")
        previous, wants_term = token.text, not is_term and token.text != ")"
    if wants_term:
        fail(text, tokens[-1], "A term is missing after this.")


class _Reader:
    """Recursive descent over checked tokens, with a method for each level of precedence."""

    def __init__(self, text: str, tokens: list[Token]) -> None:
        self.text, self.unread = text, tokens[::-1]
        self.bits: dict[str, int] = {}
        self.has_intercept, self.is_subtracted = True, False

    def take(self, *operators: str) -> str:
        return self.unread.pop().text if self.unread and self.unread[-1].text in operators else ""

    def sum(self) -> _Part:
        left = self.signed()
        while sign := self.take("+", "-"):
            self.is_subtracted ^= sign == "-"
            left = _combine(self.text, left, sign, self.signed())
            self.is_subtracted ^= sign == "-"
        return left

    def signed(self) -> _Part:
        """A product after any signs. With a minus it is taken from nothing, which leaves that."""
        first, n_minus = self.unread[-1], 0
        while sign := self.take("+", "-"):
            n_minus += sign == "-"
        self.is_subtracted ^= n_minus % 2 == 1
        part = self.product()
        self.is_subtracted ^= n_minus % 2 == 1
        return _Part({}, 0, 0, first, part.last) if n_minus else part

    def product(self) -> _Part:
        left = self.interaction()
        while operator := self.take("*", "/"):
            left = _combine(self.text, left, operator, self.interaction())
        return left

    def interaction(self) -> _Part:
        left = self.operand()
        while self.take(":"):
            left = _combine(self.text, left, ":", self.operand())
        return left

    def operand(self) -> _Part:
        token = self.unread.pop()
        if token.kind == "variable":
            bit = self.bits.setdefault(token.name, 1 << len(self.bits))
            return _Part({bit: (token.name,)}, 1, bit, token, token)
        if token.kind == "number":
            self.has_intercept = (token.text == "1") != self.is_subtracted
            return _Part({}, 0, 0, token, token)
        inner = self.sum()._replace(first=token, last=self.unread.pop())
        return _power(self.text, inner, self.unread.pop()) if self.take(*_POWERS) else inner


def _combine(text: str, left: _Part, operator: str, right: _Part) -> _Part:
    first, last, m, n = left.first, right.last, left.size, right.size
    # R drops the other side without a word, which is never what was meant.
    if (operator in ":/" and _is_switch(left)) or (operator == ":" and _is_switch(right)):
        remedy = "For a reciprocal write I(1/x)." if operator == "/" else "Drop the number."
        complaint = f"0 and 1 only switch the intercept, so this makes no term. {remedy}"
        fail(text, span(text, first, last), complaint)
    variables = left.variables | right.variables
    if operator != "-" and not left.variables & right.variables:  # then no two terms coincide
        size = {"+": m + n, ":": m * n, "*": m + n + m * n, "/": m and m + n}[operator]
        if size > _MAX_LISTED:
            return _Part({}, size, variables, first, last)
    for part in left, right:
        if part.size > _MAX_LISTED:
            _refuse_size(text, part.first, part.last, f"{part.size:,}")
    if operator == "-":
        terms = {key: term for key, term in left.terms.items() if key not in right.terms}
    elif operator == "+":
        terms = _union(left.terms, right.terms)
    elif operator == "/":
        everything = {_bits(left.terms): _joined(*left.terms.values())} if m else {}
        terms = _union(left.terms, _cross(everything, right.terms))
    else:
        terms = _cross(left.terms, right.terms)
        if operator == "*":
            terms = _union(_union(left.terms, right.terms), terms)
    return _listed(text, terms, variables, first, last)


def _power(text: str, base: _Part, exponent: Token) -> _Part:
    if base.size > _MAX_LISTED:
        _refuse_size(text, base.first, base.last, f"{base.size:,}")
    order, terms = int(exponent.text), base.terms
    if sum(terms) == _bits(terms):  # no variable is in two terms, so each choice of them is new
        size = sum(comb(base.size, k + 1) for k in range(order))
        if size > _MAX_LISTED:
            return _Part({}, size, base.variables, base.first, exponent)
    for _ in range(order - 1):
        previous, terms = terms, _cross(terms, base.terms)
        if len(terms) > _MAX_LISTED or list(terms.values()) == list(previous.values()):
            break
    return _listed(text, terms, base.variables, base.first, exponent)


def _is_switch(part: _Part) -> bool:
    return part.first is part.last and part.first.kind == "number"


def _bits(terms: Terms) -> int:
    bits = 0
    for key in terms:
        bits |= key
    return bits


def _joined(*products: Product) -> Product:
    return tuple({name: None for product in products for name in product})


def _union(left: Terms, right: Terms) -> Terms:
    return left | {key: term for key, term in right.items() if key not in left}


def _cross(left: Terms, right: Terms) -> Terms:
    """The product of each pair, or as many as show that there are too many to list."""
    terms: Terms = {}
    for left_key, left_term in left.items():
        for right_key, right_term in right.items():
            if (key := left_key | right_key) not in terms:
                terms[key] = _joined(left_term, right_term)
        if len(terms) > _MAX_LISTED:
            break
    return terms


def _listed(text: str, terms: Terms, variables: int, first: Token, last: Token) -> _Part:
    if len(terms) > _MAX_LISTED:
        _refuse_size(text, first, last, f"more than {_MAX_LISTED:,}")
    return _Part(terms, len(terms), variables, first, last)


def _refuse_size(text: str, first: Token, last: Token, size: str) -> NoReturn:
    fail(
        text,
        span(text, first, last),
        f"This makes {size} terms, and the limit is {MAX_COLUMNS:,} columns in all. Cross fewer "
        "variables, or only in pairs, as in (a + b + c)^2.",
    )
