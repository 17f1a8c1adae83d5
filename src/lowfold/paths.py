"""Errors of writing that say which file could not be written."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def writing_to(path: Path) -> Iterator[None]:
    """Make an `OSError` name this path. A full disk names none, and a draft is not the user's."""
    try:
        yield
    except OSError as error:
        reason = error.strerror or str(error)
        if isinstance(error, PermissionError):
            reason += ". If another program has the file open, close it there"
        raise OSError(error.errno, reason, str(path)) from error
