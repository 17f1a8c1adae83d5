"""Phrases of the sentences that open a report."""

from collections.abc import Iterable

from lowfold.report import number

MAX_DIGITS = 8


def in_prose(items: Iterable[str], most: int = 3) -> str:
    """Write "a, b and c", or "a, b, c and 4 more"."""
    names = list(items)
    if len(names) > most:
        names[most:] = [f"{len(names) - most:,} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def change(start: float, end: float, *, verb: bool = False) -> str:
    """Write "from 2 to 3", or with a `verb` "rises from 2 to 3", in enough digits to show it."""
    gap, digits = abs(end - start), 3
    while digits < MAX_DIGITS and 0 < gap < max(abs(start), abs(end)) * 10 ** (2 - digits):
        digits += 1
    first, last = number(start, digits), number(end, digits)
    if verb and first == last:
        return f"stays at {first}"
    return f"{'rises' if end > start else 'falls'} " * verb + f"from {first} to {last}"
