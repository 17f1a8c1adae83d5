"""The tokens of a formula, its brackets, and errors that underline a place in it."""

import re
from typing import NamedTuple, NoReturn

_TOKEN = re.compile(
    r"""(?P<number>(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?)|(?P<string>"[^"]*"|'[^']*')"""
    r"|(?P<truth>(TRUE|FALSE)(?![\w.]))|(?P<keyword>[^\W\d][\w.]*(?=\s*=(?!=)))"
    r"|(?P<call>[^\W\d][\w.]*(?=\s*\())|(?P<name>`[^`]+`|[^\W\d][\w.]*)"
    r"|(?P<symbol>\|\||\*\*|[<>=!]=|\S)"
)
_DEPTH = {"(": 1, ")": -1}
_MAX_DEPTH = 100  # the readers of terms and expressions recurse


class Token(NamedTuple):
    """A piece of a formula's text. One of kind "variable" is a whole expression, with a `name`."""

    kind: str
    text: str
    start: int
    name: str = ""


def tokenize(text: str) -> list[Token]:
    """The tokens of a text whose brackets match."""
    tokens = [Token(str(m.lastgroup), m[0], m.start()) for m in _TOKEN.finditer(text)]
    opened = []
    for token in tokens:
        if token.text == "(":
            opened.append(token)
            if len(opened) > _MAX_DEPTH:
                fail(text, token, f"Brackets nest at most {_MAX_DEPTH} deep. Remove some.")
        elif token.text == ")" and not opened:
            fail(text, token, "This bracket closes nothing. Remove it, or open one.")
        elif token.text == ")":
            opened.pop()
    if opened:
        fail(text, opened[-1], "This bracket is never closed. Add a ).")
    return tokens


def fail(text: str, token: Token, complaint: str) -> NoReturn:
    """Raise an error that underlines `token` in `text`."""
    line, mark = re.sub(r"\s", " ", text), " " * token.start + "^" * len(token.text)
    raise ValueError(f"{complaint}\n    {line}\n    {mark}") from None


def span(text: str, first: Token, last: Token) -> Token:
    """One token for all the text from `first` to `last`."""
    return Token("span", text[first.start : last.start + len(last.text)], first.start)


def split(tokens: list[Token], *separators: str) -> list[tuple[Token, list[Token]]]:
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


def closing(tokens: list[Token], opening: int) -> int:
    """The position of the bracket that closes the one at `opening`."""
    depth, position = 1, opening
    while depth:
        position += 1
        depth += _DEPTH.get(tokens[position].text, 0)
    return position


def is_wrapped(tokens: list[Token], *function: str) -> bool:
    """Whether `tokens` are one pair of brackets, after the name of a function if one is given."""
    opens = [token.text for token in tokens[: len(function) + 1]] == [*function, "("]
    return opens and closing(tokens, len(function)) == len(tokens) - 1
