import numpy as np
import pandas as pd
import pytest

from lowfold.tables import csv_bytes, write_files


def test_formulas_are_written_as_text_and_numbers_as_numbers():
    frame = pd.DataFrame({"=1+1": ["@a", "-2+3", "-1", "a=b"], "x": [-1.5, 2, 3, 4]})
    lines = csv_bytes(frame).decode().splitlines()
    assert lines == ["'=1+1,x", "'@a,-1.5", "'-2+3,2.0", "-1,3.0", "a=b,4.0"]
    assert frame.iloc[0, 0] == "@a"


def test_a_failed_write_leaves_earlier_results_whole(tmp_path):
    write_files(tmp_path, {"a.csv": b"old"})
    with pytest.raises(FileNotFoundError):
        write_files(tmp_path, {"a.csv": b"new", "absent/b.csv": b"new"})
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"a.csv": b"old"}


def test_every_kind_of_cell_is_written_as_pandas_writes_it():
    frame = pd.DataFrame(
        {
            'a,"b"': ["x,y", 'say "hi"', "two\nlines", None],
            "float": [0.1, np.nan, -0.0, 1e22],
            "whole": pd.array([1, None, -3, 2**60], dtype="Int64"),
            "truth": [True, False, True, True],
            "mixed": [1, "é", -2.5, None],
            "category": pd.Categorical(list("abab")),
        }
    )
    for part in (frame, frame[:0], frame[["float"]]):
        assert csv_bytes(part).decode() == part.to_csv(index=False, lineterminator="\n")


def test_numbers_keep_every_digit_across_blocks():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(70_000, 2)) * 10.0 ** rng.integers(-30, 30, size=(70_000, 2))
    lines = csv_bytes(pd.DataFrame(values)).decode().splitlines()
    np.testing.assert_array_equal(np.loadtxt(lines[1:], delimiter=","), values)
