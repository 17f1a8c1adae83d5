import datetime
import decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from lowfold.tables import TableError, build_design, read_array, read_table

DAYS = [datetime.date(2024, month, 5) for month in (1, 2, 3, 4)]
COLUMNS = {
    "seen": DAYS,
    "mass": [1.234, -3.25, 7, 8],
    "site": ["Süd", "North", "North", "süd "],
    "y": [1.5, 2.5, 4.5, 3.5],
}
ROWS = [list(COLUMNS), *map(list, zip(*COLUMNS.values(), strict=True))]


def assert_clean(table):
    design = build_design(table, "y")
    np.testing.assert_array_equal(design.X, [[1.234, 1], [-3.25, 0], [7, 0], [8, 1]])
    assert design.y.tolist() == COLUMNS["y"]
    assert design.columns_left_out == {"seen": "date"}
    assert design.carried["seen"].tolist() == [day.isoformat() for day in DAYS]


@pytest.fixture
def workbook(tmp_path):
    def workbook(**sheets):
        book = openpyxl.Workbook()
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / "book.xlsx")
        return tmp_path / "book.xlsx"

    return workbook


def test_a_sheet_is_read_like_text_and_keeps_its_row_numbers(workbook):
    rows = [[], ["Field\ntrial"], [], *ROWS[:3], [], *ROWS[3:], ["Total", 13, None, 12]]
    table = read_table(workbook(data=[[None, *row] for row in rows]))
    assert_clean(table)
    assert (table.header_line, table.footer_lines) == (4, [10])
    assert table.frame.index.tolist() == [5, 6, 8, 9]


def test_numbers_typed_as_text_do_not_change_the_real_ones(workbook):
    rows = [*ROWS[:2], [DAYS[1], "-3,25", "North", 2.5], *ROWS[3:]]
    assert_clean(read_table(workbook(data=rows)))
    rows[2][1] = "3,250"
    with pytest.raises(TableError, match="decimal="):
        read_table(workbook(data=rows))


def test_several_sheets_need_a_choice(workbook):
    assert_clean(read_table(workbook(Notes=[["Read me"], [], ["first"]], Data=ROWS)))
    path = workbook(Notes=[["mass", "in kg"]], Data=ROWS)
    with pytest.raises(TableError, match=r"'Notes', 'Data'.*sheet="):
        read_table(path)
    with pytest.raises(TableError, match=r"no sheet 'Date'.*'Data'"):
        read_table(path, sheet="Date")
    assert_clean(read_table(path, sheet="data"))


def test_parquet(tmp_path):
    path = tmp_path / "table.parquet"
    exact = [decimal.Decimal(str(value)) for value in COLUMNS["y"]]
    site = pa.array(COLUMNS["site"]).dictionary_encode()
    pq.write_table(pa.table(COLUMNS | {"y": exact, "site": site}), path)
    assert_clean(read_table(path))

    pd.DataFrame(COLUMNS, index=[7, 3, 9, 20]).to_parquet(path)
    assert build_design(read_table(path), "y").columns_left_out["row name"] == "identifier"

    pq.write_table(pa.table(COLUMNS | {"tags": [[1], [2], [], [3]]}), path)
    assert "lists" in build_design(read_table(path), "y").columns_left_out["tags"]


def test_named_vectors_are_columns(tmp_path):
    np.savez(tmp_path / "a.npz", **COLUMNS | {"seen": np.array(DAYS, "datetime64[D]")})
    assert_clean(read_table(tmp_path / "a.npz"))


def test_a_matrix_is_read_with_the_vectors_of_its_length(tmp_path):
    X, path = np.arange(8.0).reshape(4, 2) ** 2, tmp_path / "a.npz"
    np.savez(path, X=X, y=COLUMNS["y"], grid=[1, 2], cubes=np.ones((4, 2, 2)))
    assert read_table(path).frame.columns.tolist() == ["X_1", "X_2", "y"]
    np.testing.assert_array_equal(build_design(read_table(path), "y").X, X)
    assert read_array(path, "cubes").shape == (4, 2, 2)
    with pytest.raises(TableError, match=r"'cubes' \(4, 2, 2\).*array="):
        read_array(path)
    with pytest.raises(TableError, match="rows and columns only"):
        read_table(path, array="cubes")

    np.savez(path, A=X, B=-X)
    with pytest.raises(TableError, match=r"'A' \(4, 2\), 'B' \(4, 2\).*array="):
        read_table(path)
    np.testing.assert_array_equal(read_table(path, array="B").frame, -X)


def test_arrays_of_objects_are_never_unpickled(tmp_path):
    np.savez(tmp_path / "a.npz", X=np.array([{}, {}]))
    with pytest.raises(TableError, match="Python objects"):
        read_table(tmp_path / "a.npz")


@pytest.mark.parametrize("content", [b"", b"a,b\n1,2\n", b"PK\x03\x04 cut short"])
@pytest.mark.parametrize("suffix", [".xlsx", ".parquet", ".npz", ".npy"])
def test_a_damaged_file_is_named(tmp_path, suffix, content):
    (path := tmp_path / f"broken{suffix}").write_bytes(content)
    with pytest.raises(TableError, match="broken"):
        read_table(path)
