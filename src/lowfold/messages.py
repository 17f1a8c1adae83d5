"""Messages whose terms and remedies are data, so that another interface can word them its way.

A `Message` is the text that a Python caller reads, and goes wherever a string does: into an error,
a warning or a note. ``str(error)`` gives it back. ``+`` and `join` keep slots; f-strings do not.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self


@dataclass(frozen=True)
class Slot:
    """A named part of a message: its `text` for Python, and the `facts` that it was made of."""

    name: str
    text: str
    facts: Mapping[str, Any]


class Message(str):
    """The concatenation of some text and slots.

    Examples
    --------
    >>> error = ValueError("Pass " + argument("scale", True) + ".")
    >>> print(error)
    Pass scale=True.
    >>> print(reworded(str(error), argument=lambda parameter, value: f"--{parameter}"))
    Pass --scale.
    """

    parts: tuple[str | Slot, ...]

    def __new__(cls, *pieces: str | Slot) -> Self:
        parts = tuple(part for piece in pieces for part in getattr(piece, "parts", [piece]))
        self = super().__new__(cls, "".join(getattr(part, "text", part) for part in parts))
        self.parts = parts
        return self

    def __add__(self, other: str) -> "Message":
        return Message(self, other)

    def __radd__(self, other: str) -> "Message":
        return Message(other, self)

    def join(self, pieces: Iterable[str]) -> "Message":
        return Message(*[part for piece in pieces for part in (self, piece)][1:])

    def __str__(self) -> str:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return Message, self.parts


def slot(name: str, text: str, **facts: Any) -> Message:
    """Mark `text` as a part that may be worded otherwise."""
    return Message(Slot(name, text, facts))


def reworded(message: str, **words: str | Callable[..., str]) -> Message:
    """Fill the named slots with other text, or with a function of their facts. The rest stay."""

    def filled(part: str | Slot) -> str | Slot:
        if not isinstance(part, Slot) or part.name not in words:
            return part
        word = words[part.name]
        return word if isinstance(word, str) else word(**part.facts)

    return Message(*map(filled, Message(message).parts))


def listing(
    items: Iterable[object], limit: int = 6, total: int | None = None, *, separator: str = ", "
) -> str:
    """Join the first `limit` items, and count the rest, of `total` if that is given."""
    words = [str(item) for item in items]
    total = total or len(words)
    rest = f" and {total - limit:,} more" if total > limit else ""
    return Message(separator).join(words[:limit]) + rest


def argument(parameter: str, value: Any = None) -> Message:
    """A parameter that the user may pass, perhaps with its value: ``sheet=`` or ``scale=True``."""
    text = f"{parameter}={'' if value is None else repr(value)}"
    return slot("argument", text, parameter=parameter, value=value)


def row_at(position: int) -> Message:
    """A row by its position: "row 3"."""
    return slot("row", f"row {position}", position=position)


def at_row(position: int) -> Message:
    """A place by its row's position: "at row 3"."""
    return slot("at_row", f"at row {position}", position=position)


def in_all(count: str) -> Message:
    """What follows the position of the first of several faults. `count` says how many there are."""
    return Message(" (", slot("zero_based", "counting from 0; "), f"{count} in all)")


def column_of_x(name: Any) -> str:
    """The start of a sentence about one column."""
    return f"Column {name!r} of X" if not isinstance(name, str) else f"Column {name!r}" + OF_X


THE_X = slot("x", "X")
OF_X = slot("of_x", " of X")
FROM_ZERO = slot("zero_based", " (counting from 0)")
N_COMPONENTS = slot("n_components", "n_components")
N_COMPONENTS_IS = slot("n_components_is", "n_components=")
RAISE_LIMITS = slot("iteration_limits", "Raise max_iter or tol.")
OR_RAISE_LIMITS = slot("iteration_limits", ", or raise max_iter or tol")
