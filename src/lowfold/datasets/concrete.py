"""Yeh's concrete compressive strength data."""

from importlib.resources import files

import pandas as pd


def load_concrete() -> pd.DataFrame:
    """Load the strength of 1,030 concrete specimens, with their recipes and ages.

    Returns
    -------
    DataFrame of shape (1030, 9)
        Seven ingredients in kg/m³, ``age`` in days and ``compressive_strength`` in MPa.

    References
    ----------
    Yeh, I-C. (1998). Concrete Compressive Strength. UCI Machine Learning Repository.
    https://doi.org/10.24432/C5PK67. Licensed under CC BY 4.0.

    Examples
    --------
    >>> load_concrete().shape
    (1030, 9)
    """
    with files("lowfold.datasets").joinpath("concrete.csv").open("rb") as file:
        return pd.read_csv(file)
