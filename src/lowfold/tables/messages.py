"""The error that tables raise, and the wording that their messages share."""

from collections.abc import Iterable


class TableError(ValueError):
    """A file that cannot be read safely. The message names the cause and a remedy."""


def listing(items: Iterable[object], limit: int = 6) -> str:
    """Join the first `limit` items with commas, and count the rest."""
    words = [str(item) for item in items]
    rest = f" and {len(words) - limit:,} more" if len(words) > limit else ""
    return ", ".join(words[:limit]) + rest


def counted(count: int, noun: str) -> str:
    """Put a count before a noun: "1 row", "1,030 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
