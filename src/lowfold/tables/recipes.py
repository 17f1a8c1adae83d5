"""What a fit keeps of its table, so that a new file can be read in the same way.

A recipe is plain JSON data. Its ``columns`` give each name None for numbers, or the list of its
labels. Models from the first release have no more, and read labels by their value as numbers.
"""

import pandas as pd

from lowfold.tables.account import Recipe
from lowfold.tables.codes import Limits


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
    labels = recipe["columns"][name]
    shares = recipe.get("shares", {}).get(name, ())
    if len(shares) != len(labels):
        shares = [1 / len(labels)] * len(labels)
    return dict(zip(labels, shares, strict=True))
