"""The error that tables raise, and the wording that their messages share."""

from lowfold.messages import argument, listing

TOTALS_REMEDY = "If such a row is data, pass " + argument("with_totals", True) + "."


class TableError(ValueError):
    """A file that cannot be read safely. The message names the cause and a remedy."""


class EmptyFile(TableError):
    """A file without rows, which in a folder is passed over."""


def counted(count: int, noun: str) -> str:
    """Put a count before a noun: "1 row", "1,030 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def duration_notes(names: list[str]) -> list[str]:
    """Say in what unit durations were read."""
    return [f"Read durations as seconds: {listing(names)}."] if names else []
