import gzip

import numpy as np
import pandas as pd
import pytest

from lowfold.tables import TableError, build_design, read_table

CLEAN = "mass,site,y\n1200.5,Süd,1.5\n-3.25,North,2.5\n7,North,4.5\n8,Süd,3.5\n"
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
X = [[1200.5, 1], [-3.25, 0], [7, 0], [8, 1]]

FORMS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": SEMICOLONS,
    "quoted decimal commas": '"' + SEMICOLONS.replace(";", '","').replace("\n", '"\n"')[:-1],
    "grouped by points": SEMICOLONS.replace("1200", "1.200"),
    "grouped by spaces": SEMICOLONS.replace("1200", "1\u00a0200"),
    "grouped by commas": CLEAN.replace("1200.5", '"1,200.5"'),
    "true minus": CLEAN.replace("-", "−"),
    "percent": CLEAN.replace(".5\n", ".5%\n"),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "title": "Field trial, 2024\n\n" + CLEAN,
    "padded title": "Field trial, 2024;;\n;;\n" + SEMICOLONS,
    "notes above": "Author,Kim,\nYear,2024,\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,\n  \n"),
    "padding": CLEAN.replace(",", " , "),
    "cased names and labels": CLEAN.replace("site,y", "Site,Y").replace("8,Süd", "8,süd"),
    "decomposed accent": CLEAN.replace("8,Süd", "8,Su\u0308d"),
    "trailing delimiters": CLEAN.replace("\n", ",\n"),
    "trailing delimiters in rows": CLEAN.replace("5\n", "5,,\n"),
    "totals and a remark": CLEAN + "Total,,12\n\nSource: our own data\n",
}


@pytest.fixture
def read(tmp_path):
    def read(content, name="table.csv", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, **options)

    return read


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_clean_result(read, form):
    design = build_design(read(FORMS[form]), "y")
    np.testing.assert_array_equal(design.X, X)
    assert design.y.tolist() == [1.5, 2.5, 4.5, 3.5]
    assert not design.columns_left_out
    assert not design.lines_left_out


def test_gzip(read):
    table = read(gzip.compress(CLEAN.encode()), "table.csv.gz")
    np.testing.assert_array_equal(build_design(table, "y").X, X)
    with pytest.raises(TableError, match="not a whole gzip file"):
        read(gzip.compress(CLEAN.encode())[:-12], "table.csv.gz")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16-le"])
def test_other_encodings_must_be_named(read, encoding):
    with pytest.raises(TableError, match="encoding="):
        read(CLEAN.encode(encoding))
    assert read(CLEAN.encode(encoding), encoding=encoding).frame.loc[2, "site"] == "Süd"


def test_rows_are_indexed_by_their_line_in_the_file(read):
    table = read('Title\n"a\n(kg)",b,c\n1,"two\nlines",3\n\n4,x,6\n7,z,9\nA remark\n')
    assert table.frame.index.tolist() == [4, 7, 8]
    assert table.frame.columns.tolist() == ["a (kg)", "b", "c"]
    assert (table.header_line, table.footer_lines) == (2, [9])


def test_repeated_and_blank_names_are_told_apart(read):
    names = read(",a,a,b\n1,2,3,4\n").frame.columns
    assert names.tolist() == ["unnamed (column 1)", "a (column 2)", "a (column 3)", "b"]


@pytest.mark.parametrize(
    ("cell", "point", "comma"), [("1,234", 1234, 1.234), ("1.234", 1.234, 1234)]
)
def test_a_mark_that_could_be_either_needs_the_option(read, cell, point, comma):
    text = f"a;y\n{cell};1\n5;3\n"
    with pytest.raises(TableError, match="decimal="):
        read(text)
    assert build_design(read(text, decimal="."), "y").X[0, 0] == point
    assert build_design(read(text, decimal=","), "y").X[0, 0] == comma


def test_a_mark_first_seen_late_is_not_guessed(read):
    table = read("a;y\n" + "5;1\n7;3\n" * 200 + "1,234;2\n")
    with pytest.raises(TableError, match=r"Line 402.*decimal="):
        build_design(table, "y")


def test_a_point_among_decimal_commas_is_reported(read):
    with pytest.raises(TableError, match=r"Line 3, column 'mass': '-3.25'.*decimal="):
        build_design(read(SEMICOLONS.replace("3,25", "3.25")), "y")


def test_rows_longer_than_the_csv_modules_cell_limit(read):
    names = ",".join(f"g{i}" for i in range(20_000))
    assert read(f"{names}\n" + ("1.25000," * 20_000 + "\n") * 3).frame.shape == (3, 20_000)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("a,b\n", "no rows below the header"),
        ("a,b\n,\n\n", "no rows below the header"),
        ("a b\n1 2\n3 4 5\n", "no columns separated"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "Line 3 has 3 cells"),
        ("a,b\n1,2,3\n4,5,6\n", "Line 2 has 3 cells"),
        ('a,b\n1,2\n3,"x\n5,6\n', "Line 3 has a quotation mark"),
    ],
)
def test_malformed_files_name_the_cause(read, text, message):
    with pytest.raises(TableError, match=message):
        read(text)


def test_a_short_row_is_refused_since_any_cell_may_be_the_missing_one(read):
    with pytest.raises(TableError, match="Line 3 has 2 cells, but the header on line 1 has 3"):
        read("a,b,c\n1,2,3\n4,6\n7,8,9\n")
    assert read("a,b,c,\n1,2,3\n4,5,6\nA remark\n").frame.shape == (2, 3)


@pytest.fixture
def tiny_blocks(monkeypatch):
    monkeypatch.setattr("lowfold.tables.io.text.blocks.BLOCK_CHARACTERS", 1)
    monkeypatch.setattr("lowfold.tables.io.text.blocks.CHARACTERS_PER_COLUMN", 1)


@pytest.mark.parametrize(
    "text",
    [
        *FORMS.values(),
        'a,b,c\n007,"two\n\nlines ""x""",\n\n1, "p,q",\nx7,5" nail,2\n8,z,2.5',
        "a,b\n1,9007199254740993\n0x1F,0.5\n",
    ],
)
def test_the_division_into_blocks_changes_nothing(read, request, text):
    whole = read(text).frame
    request.getfixturevalue("tiny_blocks")
    pd.testing.assert_frame_equal(read(text).frame, whole, check_dtype=False)


@pytest.mark.parametrize("cell", ["0x1F", "true", "2024-01-05"])
def test_only_decimal_numbers_are_numbers(read, cell):
    with pytest.raises(TableError, match=f"Line 3, column 'a': '{cell}'"):
        build_design(read(f"a,y\n1,2\n{cell},3\n0,5\n1,7\n"), "y")


def test_a_single_column_is_a_table(read):
    assert read("age in years\n31\n\n4.5\n").frame.to_dict() == {"age in years": {2: 31, 4: 4.5}}


def test_a_late_nul_is_named_by_its_line(read):
    with pytest.raises(TableError, match="Line 2002 holds a NUL"):
        read("a,b\n" + "1,2\n" * 2000 + "3\0,4\n")


def test_many_blocks_of_a_file_that_unpacks_far_beyond_its_size(tmp_path, monkeypatch):
    monkeypatch.setattr("lowfold.tables.io.text.blocks.BLOCK_CHARACTERS", 200)
    monkeypatch.setattr("lowfold.tables.io.text.blocks.CHARACTERS_PER_COLUMN", 1)
    count = np.arange(3000)
    late = count > 1500
    expected = pd.DataFrame(
        {
            "whole": count % 7,
            "turns_whole": np.where(late, count % 3, 0.5),
            "word": np.where(late, "x", "y"),
            "turns_fractional": np.where(late, 0.25, count % 5),
            "starts_empty": np.where(late, 2, np.nan),
            "ends_empty": np.where(late, np.nan, 1.5),
        },
        index=count + 2,
    )
    expected.to_csv(tmp_path / "a.csv.gz", index=False, float_format="%g")
    frame = read_table(tmp_path / "a.csv.gz").frame
    pd.testing.assert_frame_equal(frame, expected, check_dtype=False, check_column_type=False)
    assert frame["whole"].dtype == np.int64


@pytest.mark.parametrize("ends", [["\n"], ["\r\n"], ["\r"], ["\n"] * 2000 + ["\r", "\r\n"] * 500])
def test_line_ends_and_a_wrong_guess_of_the_length_change_nothing(tmp_path, monkeypatch, ends):
    monkeypatch.setattr("lowfold.tables.io.text.blocks.BLOCK_CHARACTERS", 3000)
    monkeypatch.setattr("lowfold.tables.io.text.blocks.CHARACTERS_PER_COLUMN", 1)
    monkeypatch.setattr("lowfold.tables.io.reading.cells_in", lambda path: 100)
    counts = range(2999)
    expected = {
        "a": ["é"] * len(counts),
        "b": [i + 0.5 * (i > 2000) for i in counts],
        "c": list(counts),
        "d": [i / 4 for i in counts],
    }
    lines = [
        "a,b,c,d",
        *(f"{a},{b:g},{c},{d}" for a, b, c, d in zip(*expected.values(), strict=True)),
    ]
    text = "".join(line + ends[place % len(ends)] for place, line in enumerate(lines))
    (tmp_path / "t.csv").write_bytes(text.encode())
    frame = read_table(tmp_path / "t.csv").frame
    assert frame.to_dict("list") == expected
    assert frame.index[-1] == len(lines)
