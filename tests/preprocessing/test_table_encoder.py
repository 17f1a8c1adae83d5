import datetime as dt

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from lowfold.preprocessing.duplicates import copy_groups
from lowfold.preprocessing.table_encoder import TableEncoder

NAN = np.nan
DAYS = ["1970-01-02", None, "1970-01-04", "1970-01-02"]


@pytest.mark.parametrize(
    ("cells", "codes"),
    [
        (pd.array([1, None, 3, 1], "Int64"), [1, NAN, 3, 1]),
        (pd.array([True, None, False, True], "boolean"), [1, NAN, 0, 1]),
        (["1.5", None, "3", "1"], [1.5, NAN, 3, 1]),
        (["b", None, "once", "b"], [0, NAN, -1, 0]),
        (["02", "10", "10", "02"], [0, 1, 1, 0]),
        (pd.Categorical([7, 5, 5, 7]), [1, 0, 0, 1]),
        (DAYS, [1, NAN, 3, 1]),
        (pd.to_datetime(DAYS), [1, NAN, 3, 1]),
        (pd.to_datetime(DAYS).tz_localize("Asia/Tokyo"), [1, NAN, 3, 1]),
        (pd.PeriodIndex(DAYS, freq="D"), [1, NAN, 3, 1]),
        ([day and dt.date.fromisoformat(day) for day in DAYS], [1, NAN, 3, 1]),
        (pd.to_timedelta([12, None, 48, 0], "h"), [0.5, NAN, 2, 0]),
    ],
)
def test_each_kind_of_column(cells, codes):
    frame = pd.DataFrame({"a": cells, "b": 1.0})
    assert_array_equal(TableEncoder.of(frame)(frame)[:, 0], codes)


def test_another_table_is_matched_by_name_and_spelling():
    encoder = TableEncoder.of(
        pd.DataFrame({"a": pd.Categorical([-1, -1, 2, 2]), "b": list("xxyy")})
    )
    other = pd.DataFrame({"extra": 0, "b": ["Y ", "z", None], "a": [-1.0, 3.0, NAN]})
    assert_array_equal(encoder(other), [[0, 1], [-1, -1], [NAN, NAN]])


def test_a_mixed_list():
    rows = [[1.5, "x"], [None, "x"], [2, None]]
    assert_array_equal(TableEncoder.of(rows)(rows), [[1.5, 0], [NAN, 0], [2, NAN]])


@pytest.mark.parametrize(
    ("cell", "message"),
    [("n/a", "'a' of X holds numbers, but row 7 holds 'n/a'"), (1e200, "'a'.* row 7.* too large")],
)
def test_a_stray_cell_is_named(cell, message):
    frame = pd.DataFrame({"a": np.arange(40.0).astype(object)})
    encoder = TableEncoder.of(frame)
    frame.loc[7, "a"] = cell
    for encode in encoder, lambda frame: TableEncoder.of(frame)(frame):
        with pytest.raises(ValueError, match=message):
            encode(frame)


def test_a_stray_word_among_dates_is_named():
    frame = pd.DataFrame({"day": [*pd.date_range("2020", periods=30).astype(str), "unknown"]})
    with pytest.raises(ValueError, match="holds dates, but row 30 holds 'unknown'"):
        TableEncoder.of(frame)


def test_repeated_names_are_refused():
    with pytest.raises(ValueError, match="several columns named 'a'"):
        TableEncoder.of(pd.DataFrame([[1, 2]], columns=["a", "a"]))


def test_copies_are_told_from_chance_repeats(rng):
    X, y = rng.normal(size=(30, 2)), rng.normal(size=30)
    X[0, 0] = NAN
    rows = np.r_[:30, 0, 5, 5]
    assert_array_equal(copy_groups(X[rows], y[rows]), rows)
    flags = rng.integers(2, size=(200, 3)).astype(float)
    assert_array_equal(copy_groups(flags[:, :2], flags[:, 2]), np.arange(200))
