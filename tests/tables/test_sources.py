import codecs
import gzip
import io
import pickle
import sys
import tarfile
import zipfile
from pathlib import Path

import pandas as pd
import pytest

from lowfold.tables import TableError, read_table
from lowfold.tables.io.folders import members
from lowfold.tables.io.parts import read_folder

CASES = Path(__file__).parents[1] / "cases"
FRAME = pd.DataFrame({"größe": [1.5, 2.5, 4.0], "site": ["Süd", "Nord", "Süd"]})
TEXT = FRAME.to_csv(index=False, lineterminator="\n")


def assert_frame(table):
    assert table.frame.to_dict("list") == FRAME.to_dict("list")


def test_unicode_text_from_excel():
    expected = pd.read_csv(CASES / "unicode_text.txt", sep="\t", encoding="utf-16")
    assert read_table(CASES / "unicode_text.txt").frame.to_dict("list") == expected.to_dict("list")


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_only_a_byte_order_mark_names_an_encoding(tmp_path, encoding):
    (path := tmp_path / "t.csv").write_bytes(codecs.encode("\ufeff" + TEXT, encoding))
    assert_frame(read_table(path))
    path.write_bytes(TEXT.encode(encoding))
    with pytest.raises(TableError, match="encoding="):
        read_table(path)


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz", "zip"])
def test_compressed_text(tmp_path, suffix):
    FRAME.to_csv(path := tmp_path / f"t.csv.{suffix}", index=False)
    assert_frame(read_table(path))
    assert_frame(read_folder(members(tmp_path, bool)[0], "utf-8-sig", None))
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(TableError, match=f"t.csv.{suffix} is not a whole"):
        read_table(path)


def test_a_zip_must_hold_one_table(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "download.zip", "w") as archive:
        archive.writestr("README.txt", "About")
        archive.writestr("__MACOSX/data/._t.csv", "\0")
        archive.writestr("data/t.csv", TEXT)
    assert_frame(read_table(path))
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("test.csv", TEXT)
    with pytest.raises(TableError, match=r"holds data/t\.csv, test\.csv"):
        read_table(path)


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(TEXT.encode())))
    assert_frame(read_table("-"))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(FRAME.to_parquet())))
    with pytest.raises(TableError, match=r"is a Parquet file.*pipe"):
        read_table("-")


class Loud:
    def __reduce__(self):
        return pytest.fail, ("The file was unpickled.",)


@pytest.mark.parametrize(
    ("name", "content", "format_"),
    [
        ("t.pkl", pickle.dumps(Loud(), protocol=0), "pickle"),
        ("t.csv", pickle.dumps(Loud()), "pickle"),
        ("t.pkl.gz", gzip.compress(pickle.dumps(Loud()), mtime=0), "pickle"),
        ("t.rds", gzip.compress(b"X\n\0\0\0\3", mtime=0), "R data"),
        ("t.data", b"\x89HDF\r\n\x1a\n", "HDF5"),
        ("t.mat", b"MATLAB 5.0 MAT-file", "MATLAB"),
        ("t.db", b"SQLite format 3\0", "SQLite"),
        ("t.csv", b"<!DOCTYPE html>\n<p>Sign in, please", "HTML"),
        ("t.txt", b'{"a": 1, "b": 2}\n{"a": 3, "b": 4}\n', "JSON"),
        ("t.tar.gz", gzip.compress(tarfile.TarInfo("t.csv").tobuf(), mtime=0), "tar archive"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_format_that_is_not_read_is_named(tmp_path, name, content, format_):
    (path := tmp_path / name).write_bytes(content)
    with pytest.raises(TableError, match=format_) as raised:
        read_table(path)
    assert "encoding" not in str(raised.value)
