"""The format's version, and the steps that bring an older file up to it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from lowfold.storage.container import NOT_A_MODEL, Refusal

VERSION = 2

_WINSORIZING = {"winsorize": True, "n_clipped_": None, "n_outliers_": None}

# The fields that version 2 adds to each stored class, as JSON, with the values that an older record
# gets. Those with an underscore at either end are added only to an estimator that is fitted.
_ADDED_IN_2: dict[str, dict[str, Any]] = {
    "GradientLearning": _WINSORIZING,
    "LocalizedSIR": _WINSORIZING,
    "MultiTaskGradientLearning": {"winsorize": True, "n_clipped_": None},
    "PHD": _WINSORIZING,
    "PrincipalFittedComponents": _WINSORIZING,
    "SAVE": _WINSORIZING,
    "SIR": _WINSORIZING,
    "SectionedSIR": _WINSORIZING,
    "SubspaceClassifier": {"winsorize": True, "n_clipped_scores_": None},
    "SubspaceRegressor": {"winsorize": True, "n_clipped_scores_": None},
}


def _add_fields(added: dict[str, dict[str, Any]], node: Any) -> None:
    """Give every record within `node` the fields that are `added` to its class."""
    match node:
        case {"record": [str(name), dict(state)]}:
            _add_fields(added, list(state.values()))
            is_fitted = any(field.endswith("_") for field in state)
            for field, value in added.get(name, {}).items():
                if is_fitted or field == field.strip("_"):
                    state.setdefault(field, value)
        case dict() | list():
            for part in node.values() if isinstance(node, dict) else node:
                _add_fields(added, part)


# MIGRATIONS[v] edits the document and arrays of version v, in place, into those of version v + 1.
MIGRATIONS: dict[int, Callable[[dict[str, Any], list[np.ndarray]], None]] = {
    1: lambda document, arrays: _add_fields(_ADDED_IN_2, document["model"]),
}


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
