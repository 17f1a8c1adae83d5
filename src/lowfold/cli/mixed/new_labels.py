"""Stand the labels that a model knows in for one that it never saw."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from lowfold.tables.account import Recipe
from lowfold.tables.recipes import label_shares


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
