"""Variable screening, for when the columns are too many to fit together."""

from lowfold.supervised.screening.dense import (
    MAX_PAIRED_COLUMNS,
    MIN_COLUMNS,
    interacting_columns,
    leave_one_out_ridge,
    marginal_minus_log_p,
    pays_for_screening,
    screen_columns,
)
from lowfold.supervised.screening.reducers import ScreeningMixin, takes_sparse
from lowfold.supervised.screening.sparse import (
    Screen,
    informative_columns,
    narrowed,
    variable_columns,
)

__all__ = [
    "MAX_PAIRED_COLUMNS",
    "MIN_COLUMNS",
    "Screen",
    "ScreeningMixin",
    "informative_columns",
    "interacting_columns",
    "leave_one_out_ridge",
    "marginal_minus_log_p",
    "narrowed",
    "pays_for_screening",
    "screen_columns",
    "takes_sparse",
    "variable_columns",
]
