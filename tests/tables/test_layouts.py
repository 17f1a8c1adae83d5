import csv
from pathlib import Path

import numpy as np
import pytest

from lowfold.tables import TableError, build_design, read_table

CASES = Path(__file__).parents[1] / "cases"
ROWS = "".join(
    f"{a},{b},{c}\n" for a, b, c in np.random.default_rng(0).normal(5, size=(12, 3)).round(2)
)


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "t.csv").write_text(text, encoding="utf-8")
        return read_table(tmp_path / "t.csv")

    return read


def test_a_file_without_a_header_keeps_its_first_row():
    table = read_table(CASES / "no_header.csv")
    assert table.frame.index.tolist() == list(range(1, 41))
    assert table.frame.loc[1].tolist() == [-0.552, 1.299, 1.108, -0.05, 0.127, "red"]
    assert table.header_line == 0
    assert "Line 1 holds data" in table.notes[0]
    assert build_design(table, "column 5").X.shape == (40, 5)


@pytest.mark.parametrize(
    "text",
    [
        ROWS,
        "\ufeff" + ROWS,
        "4.5,,5.5\n" + ROWS,
        ROWS.replace(",", " "),
        "".join(f"S{i},2024-01-{i + 10},{row}\n" for i, row in enumerate(ROWS.split())),
        "1,2\n3,4\n",
        "a,x\nb,y\na,y\nb,x\n",
    ],
)
def test_other_files_without_a_header(read, text):
    frame = read(text).frame
    assert (len(frame), frame.columns[0]) == (text.count("\n"), "column_1")
    assert str(frame.iloc[0, 0]) == text.removeprefix("\ufeff").replace(" ", ",").split(",")[0]


@pytest.mark.parametrize(
    "header", ["1990,1995,2003", "0,1,2", "4,5,6", "400.5,402.5,y", "7157,672,1956"]
)
def test_numbers_can_be_names(read, header):
    assert list(read(f"{header}\n{ROWS}").frame) == header.split(",")
    named = "".join(f"s{i},{row}\n" for i, row in enumerate(ROWS.split()))
    assert list(read(f"sample,{header}\n{named}").frame) == ["sample", *header.split(",")]


def test_row_names_without_a_header_cell():
    table = read_table(CASES / "r_row_names.tsv")
    design = build_design(table, "y")
    assert design.X.shape == (40, 4)
    assert (design.carried["row name"].iloc[0], design.y.iloc[0]) == ("s0", 0.127)


@pytest.mark.parametrize(
    "text",
    [
        '"x" "site name"\n"1" 0.5 "Le Mans, F"\n"2" NA "b"\n"7" 1.5 "b"\n',
        '"x","site name"\n"1",0.5,"Le Mans, F"\n"2",NA,"b"\n"7",1.5,"b"\n',
        '"x" "site name"\n0.5 "Le Mans, F"\nNA "b"\n1.5 "b"\n',
        "x site_name\n1 0.5 a\n2 NA b\n3 1.5 b\n",
        "   x  site_name\n 0.5  a \n  NA  b \n 1.5  b \n",
    ],
)
def test_the_forms_of_write_table(read, text):
    design = build_design(read(text))
    np.testing.assert_array_equal(design.X, [[0.5, 0], [1.5, 1]])
    assert design.lines_left_out == [3]


def test_row_names_beside_text_alone(read):
    assert list(read("g\th\ns1\ta\tx\ns2\tb\ty\ns3\ta\tx\n").frame) == ["row name", "g", "h"]


def test_spaces_within_cells_separate_nothing(read):
    assert list(read("full name\nAda Byron\nKim Lee\n\nPlato\n").frame) == ["full name"]
    assert list(read("My data\nsent at,n\n1 May,2\n2 May,5\n").frame) == ["sent at", "n"]


def test_ditto_marks_are_cells():
    table = read_table(CASES / "ditto_marks.tsv")
    assert table.frame.index.tolist() == list(range(2, 42))
    assert table.frame.loc[7].tolist() == ['"', -0.59, 0.98, 0.05]
    assert "as above" in table.notes[0]


@pytest.mark.parametrize("marks", [[3], [3, 4], [3, 5, 9], [0, 11]])
@pytest.mark.parametrize("form", ["{},{}", "{1},{0}", "{0},{0},{1}"])
def test_any_number_of_ditto_marks_in_any_column(read, marks, form):
    rows = [form.format('"' if i in marks else "u", row) for i, row in enumerate(ROWS.split())]
    header = form.format("site", "a,b,c")
    assert len(read("\n".join([header, *rows])).frame) == 12


@pytest.mark.parametrize(("opening", "closing", "n_before"), [('"Big', '5"', 1), ('"', '"', 1100)])
def test_rows_are_never_swallowed_by_stray_quotes(read, opening, closing, n_before):
    text = "item,a,b\n" + "x,1,2\n" * n_before + f"{opening},3,4\ny,5,6\n{closing},7,8\nz,9,1\n"
    with pytest.raises(
        TableError, match=f"Line {n_before + 2} has a quotation mark.*line {n_before + 4}"
    ):
        read(text)


@pytest.mark.parametrize(
    "cell", ["\nstarts late", "ends late\n", "one, two\nthree, four, five", ","]
)
def test_true_quoted_cells_stay_whole(read, cell):
    assert read(f'a,b,note\n1,2,x\n3,4,"{cell}"\n5,7,y\n').frame["note"].tolist() == [
        "x",
        cell,
        "y",
    ]


@pytest.mark.parametrize(
    "cell", ["x" * 200_000, '"' + "word, and\n" * 20_000 + '"'], ids=["plain", "quoted"]
)
def test_a_very_long_cell(read, cell):
    limit = csv.field_size_limit()
    frame = read(f"a,note,y\n1,{cell},2\n3,b,4\n\n5,c,7\n").frame
    assert (len(frame), len(frame["note"].iloc[0])) == (3, 200_000)
    assert csv.field_size_limit() == limit == 131_072


@pytest.mark.parametrize(
    "error", ["#NAME?", "#SPILL!", "#WERT!", "#¡VALOR!", "#NV", "Err:502", "#####"]
)
def test_spreadsheet_errors_are_missing_values(read, error):
    design = build_design(read(f"a,b,c\n{ROWS}1,{error},2\n"))
    assert (design.X.shape, design.missing) == ((12, 3), {"b": 1})


@pytest.mark.parametrize(
    ("header", "rows"),
    [
        ("0.1,1,10,100", ["61.5,2.5,40.1,7.7", "0.2,88.1,3.5,70.3", "30.9,41.2,77.4,95.1"]),
        ("gene,101,205,117", ["TP53,4,350,80", "ACTB,260,12,700", "MYC,90,177,3"]),
        (",101,205,117", ["ant,4,350,80", "bee,260,12,700", "fly,90,177,3"]),
        ("kind,0,2,8,24", ["wt,0.1,1.5,6.2,20.5", "ko,1.2,4.4,9.1,29.3", "oe,0.4,2.5,7.5,11.9"]),
    ],
)
def test_numbers_within_the_range_of_the_data_can_be_names(read, header, rows):
    table = read("\n".join([header, *rows]))
    assert (table.header_line, len(table.frame)) == (1, 3)


def test_the_header_that_numpy_writes(read):
    frame = read("# a b y\n" + ROWS.replace(",", " ")).frame
    assert (list(frame), len(frame)) == (["a", "b", "y"], ROWS.count("\n"))
