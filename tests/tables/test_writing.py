import csv
import errno
import io
import itertools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import lowfold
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


@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
def test_no_formula_appears_however_a_spreadsheet_splits_the_lines(delimiter):
    cells = ["a;=1+1;", "a\t@b\t", 'a;"=1+1";', "a\n=1+1;", "a;\n+1+1", "a; -1+1", ";=1;=2", "a;b"]
    text = csv_bytes(pd.DataFrame({"a;=1+1": cells, "n": 1, "again": cells})).decode()
    rows = list(csv.reader(io.StringIO(text), delimiter=delimiter))
    assert not [cell for row in rows for cell in row if cell.lstrip().startswith(tuple("=+-@"))]
    assert pd.read_csv(io.StringIO(text))["again"].str.replace("'", "").tolist() == cells


OLD, NEW = {"a.csv": b"old", "c.csv": b"old"}, dict.fromkeys(["a.csv", "b.csv", "c.csv"], b"new")


def files_in(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_locked_file_is_named_and_nothing_is_replaced(tmp_path, monkeypatch):
    """Windows cannot rename a file that a spreadsheet has open, nor rename another over it."""
    write_files(tmp_path, OLD)
    replace = Path.replace

    def unless_locked(source, target):
        if "c.csv" in (source.name, target.name):
            raise PermissionError(errno.EACCES, "Access is denied", str(source))
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", unless_locked)
    with pytest.raises(PermissionError, match="close it") as raised:
        write_files(tmp_path, NEW)
    assert raised.value.filename == str(tmp_path / "c.csv")
    assert files_in(tmp_path) == OLD


@pytest.mark.parametrize("step", range(7))
def test_an_interruption_at_any_rename_leaves_the_earlier_files(step, tmp_path, monkeypatch):
    write_files(tmp_path, OLD)
    replace, steps = Path.replace, itertools.count()

    def interrupted(source, target):
        if next(steps) == step:
            raise KeyboardInterrupt
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", interrupted)
    with pytest.raises(KeyboardInterrupt):
        write_files(tmp_path, NEW)
    assert files_in(tmp_path) == OLD
    write_files(tmp_path, NEW)
    assert files_in(tmp_path) == NEW


def test_a_full_disk_is_reported_with_the_path(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", refuse)
    monkeypatch.setattr("os.fsync", refuse)
    with pytest.raises(OSError, match=r"No space left on device: .*a\.csv'"):
        write_files(tmp_path, NEW)
    with pytest.raises(OSError, match=r"No space left on device: .*model\.lowfold'"):
        lowfold.save(lowfold.PCA(), tmp_path / "model.lowfold")
    assert not files_in(tmp_path)
