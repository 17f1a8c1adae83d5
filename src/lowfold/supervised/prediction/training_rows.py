"""When a reducer has columns enough to overfit its training rows."""

# With fewer rows for each column, a reducer's training scores overfit, even to noise.
_FAIR_ROWS_PER_COLUMN = 8


def projections_overfit(n_samples: float, n_features: int) -> bool:
    """Whether a reducer's projections of its own rows would show order even in noise.

    That is so with under eight rows for each column. Draw `held_out_projections` instead.

    Parameters
    ----------
    n_samples : float
        The number of rows, or their `effective_sample_size`.
    n_features : int
        The number of columns, counting an indicator for each label.
    """
    return bool(_FAIR_ROWS_PER_COLUMN * n_features > n_samples)
