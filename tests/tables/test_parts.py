import gzip
from pathlib import Path

import pandas as pd
import pytest

from lowfold.tables import TableError, read_table, select_columns
from lowfold.tables.io.folders import members
from lowfold.tables.io.parts import read_folder, read_parts
from lowfold.tables.io.sizes import size_in_memory
from lowfold.tables.streaming.spill import Spill

ROWS = "".join(f"{i},{i % 7},x{i % 3}\n" for i in range(40))


@pytest.fixture(autouse=True)
def _small_parts(monkeypatch):
    monkeypatch.setattr("lowfold.tables.io.text.blocks.BLOCK_CHARACTERS", 50)
    monkeypatch.setattr("lowfold.tables.io.text.blocks.CHARACTERS_PER_COLUMN", 1)
    monkeypatch.setattr("lowfold.tables.io.parts.PART_CELLS", 30)


def in_parts(path):
    return read_parts(members(path, bool)[0], "utf-8-sig", None, Spill(path.parent).put)


def folder(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return read_folder(members(root, lambda _: False)[0], "utf-8-sig", None)


@pytest.mark.parametrize(
    "text",
    [
        f"a,b,c\n{ROWS}1,007,x\n{ROWS}1,late,x\n",
        f'a,b,c\n{ROWS}1,2,"two\nlines"\n\n{ROWS}',
        f"a,b,c\n{ROWS}Total,3,\n{'Source: a long remark ' * 4}\nAnd another\n",
        f"a,b,c\nmean,1,x\n{ROWS}mean,2,x\n",
        "a,b,c,\n" + ROWS.replace("\n", ",\n") + ROWS,
        "a,b,c\n" + "1,2,\n" * 40 + ROWS,
        (Path(__file__).parents[1] / "cases" / "sum_row.csv").read_text(),
        ROWS,
    ],
    ids=[
        "late text",
        "quotes",
        "footer",
        "not a footer",
        "margin",
        "empty at first",
        "sums",
        "no header",
    ],
)
def test_parts_add_up_to_the_table(tmp_path, text):
    (path := tmp_path / "t.csv").write_text(text)
    whole, (parts, table) = read_table(path), in_parts(path)
    assert len(parts) > 2
    joined = pd.concat([part.frame() for part in parts])
    pd.testing.assert_frame_equal(joined.astype("string"), whole.frame.astype("string"))
    assert (table.header_line, table.footer_lines) == (whole.header_line, whole.footer_lines)
    assert table.notes == whole.notes


@pytest.mark.parametrize("row", ["1,2", "1,2,3,4", '1,2,"open'])
def test_a_faulty_row_is_named_as_in_a_small_file(tmp_path, row):
    (path := tmp_path / "t.csv").write_text(f"a,b,c\n{ROWS}{row}\n{ROWS}")
    with pytest.raises(TableError, match=r"^Line 42 has"):
        in_parts(path)


def test_a_folder_is_read_in_natural_order_by_name(tmp_path):
    files = {
        "year=2024/part-10.csv": "B;a\n5;x\n",
        "year=2024/part-2.csv": "a,b\n007,4\n",
        "year=2024/part-3.csv": "a,b\n",
        "year=__HIVE_DEFAULT_PARTITION__/part-1.csv": "a,b\n1,6\n",
        "year=2024/.part-2.csv": "z\n1\n",
        "_temporary/part-4.csv": "z\n1\n",
        "_SUCCESS": "",
    }
    frame = folder(tmp_path, files).frame
    assert list(frame.index[:2]) == ["year=2024/part-2.csv:2", "year=2024/part-10.csv:2"]
    assert frame.fillna("").to_dict("list") == {
        "a": ["007", "x", "1"],
        "b": [4, 5, 6],
        "year": ["2024", "2024", ""],
    }


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ("a,c\n1,2\n", r"2.csv has other columns than .*1.csv: it lacks 'b' and adds 'c'"),
        ("a,b\n1,2\n3,4\n5\n", r"2.csv: Line 4 has 1 cell"),
    ],
)
def test_a_fault_in_a_folder_names_the_file(tmp_path, second, message):
    with pytest.raises(TableError, match=message):
        folder(tmp_path, {"1.csv": "a,b\n1,2\n", "2.csv": second})


def test_labels_keep_their_text_in_a_folder_and_in_parts(tmp_path):
    files = {"1.csv": "plot,y\n1.1,1\n1.10,2\n", "2.csv": "y,Plot\n3,007\n4,7\n"}
    table, labels = folder(tmp_path, files), ["1.1", "1.10", "007", "7"]
    assert select_columns(table, ["plot"], categories=["plot"]).frame["plot"].tolist() == labels
    found = members(tmp_path, bool)[0]
    parts, _ = read_parts(found, "utf-8-sig", None, Spill(tmp_path).put, labels=["PLOT"])
    assert [label for part in parts for label in part.frame()["plot"]] == labels


def test_the_size_counts_cells_however_they_are_packed(tmp_path):
    frame = pd.DataFrame({"a": [0] * 5000, "b": 1})
    frame.to_parquet(tmp_path / "t.parquet")
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(frame.to_csv(index=False).encode()))
    for name in ("t.parquet", "t.csv.gz"):
        assert size_in_memory(tmp_path / name) == pytest.approx(80_000, rel=0.01)
