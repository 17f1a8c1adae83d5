"""What a fit keeps of its table, so that a new file can be read in the same way."""

from collections.abc import Iterable
from typing import TypedDict

import numpy as np
import pandas as pd

from lowfold.tables.schema.codes import Limits


class Recipe(TypedDict, total=False):
    """Plain JSON data. Models of format version 1 have only the first three keys.

    Attributes
    ----------
    columns : dict
        For each name, None for numbers or the list of its labels.
    target : str or None
    keep_missing : bool
    raw : bool
        These three are the arguments of `build_design`, and a `Selection` has none of them.
    dates : list of str
        The columns of labels that a `raw` design leaves as text, for the estimator to parse.
    shares : dict
        The share of the rows that each label has. Without it, labels that look like numbers are
        matched by their value.
    codes : dict
        The limits from which codes such as -999 mean a missing value.
    """

    columns: dict[str, list[str] | None]
    target: str | None
    keep_missing: bool
    raw: bool
    dates: list[str]
    shares: dict[str, list[float]]
    codes: Limits


def recipe_of(cells: pd.DataFrame, kinds: dict[str, list[str] | None], codes: Limits) -> Recipe:
    """Record the `kinds` of columns, the share of the rows that each label has, and the `codes`."""
    shares = {}
    for name, labels in kinds.items():
        if labels is not None:
            counts = cells[name].value_counts().to_dict()
            total = sum(counts.values())
            shares[name] = [counts[label] / total for label in labels]
    codes = {name: codes[name] for name in kinds if name in codes}
    return {"columns": kinds, "shares": shares, "codes": codes}


def spelt_columns(recipe: Recipe) -> list[str]:
    """Name the columns whose labels are told apart by their text, even if they are numbers."""
    return [name for name in recipe["columns"] if name in recipe.get("shares", ())]


def label_shares(recipe: Recipe, name: str) -> dict[str, float]:
    """Give each label's share of the fitted rows, or equal shares if those were not recorded."""
    labels = recipe["columns"][name] or []
    shares = recipe.get("shares", {}).get(name, ())
    if len(shares) != len(labels):
        shares = [1 / len(labels)] * len(labels)
    return dict(zip(labels, shares, strict=True))


def with_known_labels(
    frame: pd.DataFrame, recipe: Recipe, names: Iterable[str]
) -> tuple[pd.DataFrame, pd.Series]:
    """Repeat a row that has an unseen label once for each known one, and give the rows' weights."""
    weights = np.ones(len(frame))
    for name in names:
        shares = label_shares(recipe, name)
        is_new = ~frame[name].isin(list(shares)).to_numpy()
        copies = [frame[is_new].assign(**{name: label}) for label in shares]
        weights = np.r_[weights[~is_new], np.outer(list(shares.values()), weights[is_new]).ravel()]
        frame = pd.concat([frame[~is_new], *copies])
    return frame, pd.Series(weights, frame.index)
