"""The format's version, and the steps that bring an older file up to it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from lowfold.storage.container import NOT_A_MODEL, Refusal

VERSION = 1

# MIGRATIONS[v] edits the document and arrays of version v, in place, into those of version v + 1.
MIGRATIONS: dict[int, Callable[[dict[str, Any], list[np.ndarray]], None]] = {}


def check(document: Any) -> None:
    """Refuse a document unless it is lowfold's, in a version that this release knows."""
    if not isinstance(document, dict) or document.get("format") != "lowfold":
        raise Refusal(NOT_A_MODEL)
    version = document["version"]
    if type(version) is not int or version < 1:
        raise ValueError(f"its version is {version!r}")
    if version > VERSION:
        raise Refusal(
            f"a newer lowfold wrote it, in format version {version}, and this one reads up to "
            f"version {VERSION}. Upgrade lowfold."
        )


def migrate(document: dict[str, Any], arrays: list[np.ndarray]) -> None:
    """Bring a checked document and its arrays up to the present version."""
    for version in range(document["version"], VERSION):
        MIGRATIONS[version](document, arrays)
