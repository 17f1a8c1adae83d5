"""From a `Table` to the columns and rows that a model uses, with an account of the rest."""

from lowfold.tables.schema.account import Account, label_counts, unseen_notes
from lowfold.tables.schema.design import Design, apply_recipe, build_design
from lowfold.tables.schema.kinds import sort_columns
from lowfold.tables.schema.recipes import Recipe, label_shares, spelt_columns, with_known_labels
from lowfold.tables.schema.samples import join_samples
from lowfold.tables.schema.selection import Selection, apply_selection, select_columns
from lowfold.tables.schema.units import fill_units, join_units, varying_columns

__all__ = [
    "Account",
    "Design",
    "Recipe",
    "Selection",
    "apply_recipe",
    "apply_selection",
    "build_design",
    "fill_units",
    "join_samples",
    "join_units",
    "label_counts",
    "label_shares",
    "select_columns",
    "sort_columns",
    "spelt_columns",
    "unseen_notes",
    "varying_columns",
    "with_known_labels",
]
