"""What a fit keeps of its table, so that a new file can be read in the same way.

A recipe is plain JSON data. Its ``columns`` give each name None for numbers, or the list of its
labels. Models from the first release have no more, and read labels by their value as numbers.
"""

import numpy as np
import pandas as pd

from lowfold.preprocessing.labels import known_labels
from lowfold.tables.account import Account, Recipe
from lowfold.tables.cells import tidy_cells
from lowfold.tables.codes import Limits
from lowfold.tables.table import Table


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


def label_counts(table: Table, account: Account) -> dict[str, np.ndarray]:
    """Count the used rows that have each of the recipe's labels."""
    counts = {}
    for name in set(spelt_columns(account.recipe)).intersection(table.frame):
        labels = account.recipe["columns"][name]
        cells = table.frame[name].loc[account.lines].value_counts()
        known = known_labels(tidy_cells(cells.index.to_series(), labels), labels)
        counts[name] = (
            cells.groupby(known.to_numpy()).sum().reindex(labels, fill_value=0).to_numpy(int)
        )
    return counts
