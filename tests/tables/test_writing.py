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
