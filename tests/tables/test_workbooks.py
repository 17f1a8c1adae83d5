import datetime
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

from lowfold.tables import TableError, apply_recipe, build_design, read_table, select_columns
from lowfold.tables.io.workbooks.number_formats import parse_format

CASES = Path(__file__).parents[1] / "cases"
FIXTURES = Path(__file__).parent / "fixtures"


@pytest.fixture
def sheet(tmp_path):
    """Save a column x of values, or of values with their number formats, beside a target."""

    def sheet(cells, **strays):
        book = openpyxl.Workbook()
        book.active.append(["x", "y"])
        for row, cell in enumerate(cells, start=2):
            value, code = cell if isinstance(cell, tuple) else (cell, "General")
            book.active.cell(row, 1, value).number_format = code
            book.active.cell(row, 2, row**2 / 7)
        for place, value in strays.items():
            book.active[place] = value
        book.save(tmp_path / "book.xlsx")
        return tmp_path / "book.xlsx"

    return sheet


def numbers(path, name="x"):
    return select_columns(read_table(path), [name], numeric=[name]).frame[name].tolist()


def test_a_percentage_means_the_same_in_text_and_in_a_workbook():
    text, book = (
        build_design(read_table(CASES / f"percent.{end}"), "y") for end in ("csv", "xlsx")
    )
    np.testing.assert_array_equal(book.X, text.X)
    assert book.X[0, -1] == 91


@pytest.mark.parametrize(
    ("code", "value", "text"),
    [
        ("0%", 0.07, "7%"),
        ("0%", 0.12345, "12.345%"),
        ("0.0%;[Red]-0.0%", -1.0, "-100%"),
        ("0.00", 1.1, "1.10"),
        ("0.00", -1.234, "-1.234"),
        ("#,##0.00_);(#,##0.00)", 1200.0, "1200.00"),
        ("000", 7.0, "007"),
        ("0.00", 1e-20, "1e-20"),
    ],
)
def test_a_format_adds_zeros_but_never_rounds(code, value, text):
    assert parse_format(code).written(value) == text


@pytest.mark.parametrize("code", ['0"%"', r"0\%", "General", "0", "0.00E+00", "yyyy-mm-dd"])
def test_other_formats_change_nothing(code):
    assert parse_format(code) is None


def test_a_fraction_that_lost_its_percent_format(sheet):
    cells = [(0.5, "0%"), (0.07, "0.0%"), "12%"]
    assert numbers(sheet([*cells, 0.25])) == [50, 7, 12, 25]
    with pytest.raises(TableError, match=r"Line 5, column 'x': '25' lacks the %"):
        numbers(sheet([*cells, 25]))


def test_labels_keep_the_text_that_the_sheet_shows(sheet):
    path = sheet([1.1, (1.1, "0.00"), "1.20", 1.2, (7, "000"), "07", 7])
    labels = select_columns(read_table(path), ["x"], categories=["x"]).frame["x"]
    assert labels.tolist() == ["1.1", "1.10", "1.20", "1.2", "007", "07", "7"]


@pytest.mark.parametrize("name", ["formats.xls", "formats.ods"])
def test_the_formats_of_other_workbooks(name):
    assert numbers(FIXTURES / name, "share") == [91, 7, 7, 12.5]
    assert numbers(FIXTURES / name, "soak") == [50_220, 90_001, 90_001, 60]
    assert read_table(FIXTURES / name).frame["plot_id"].tolist() == ["007", "1.10", "1.10", "1.1"]


def test_durations_are_seconds():
    design = build_design(table := read_table(CASES / "durations.xlsx"), "y")
    assert design.X[:2, 1].tolist() == [50_220, 82_044]
    assert table.notes == ["Read durations as seconds: soak."]


@pytest.mark.parametrize("code", ["[h]:mm:ss", "h:mm:ss", "mm:ss.0"])
def test_durations_in_any_format(sheet, code):
    assert numbers(sheet([(0.5, code), (1.25, code), (1.5 / 86_400, code)])) == [
        43_200,
        108_000,
        1.5,
    ]


def test_times_of_day_are_not_durations(sheet):
    path = sheet([(datetime.time(hour), "h:mm") for hour in (8, 9, 17)])
    assert read_table(path).frame["x"].tolist() == ["08:00:00", "09:00:00", "17:00:00"]


@pytest.mark.parametrize(
    "cells", [["13:57:00", "26:00:01"], ["0 days 13:57:00", "1 days 02:00:01"]]
)
def test_a_model_of_durations_reads_them_from_text(tmp_path, cells):
    recipe = build_design(read_table(CASES / "durations.xlsx"), "y").recipe
    pd.DataFrame({"x": [1, 2], "soak": cells}).to_csv(path := tmp_path / "new.csv", index=False)
    assert apply_recipe(read_table(path), recipe).X[:, 1].tolist() == [50_220, 93_601]


@pytest.mark.parametrize(("place", "stray"), [("Z1048576", " "), ("XFD50000", "end")])
def test_a_stray_cell_costs_no_rectangle(sheet, monkeypatch, place, stray):
    cells = [(row / 200, "0%") for row in range(200)]
    clean = read_table(sheet(cells))
    path = sheet(cells, **{place: stray})
    monkeypatch.setattr("python_calamine.CalamineSheet.to_python", None)
    table = read_table(path)
    pd.testing.assert_frame_equal(table.frame, clean.frame)
    assert ["50000" in note for note in table.notes] == [True] * (stray == "end")


def test_a_zipped_workbook(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "download.zip", "w") as archive:
        archive.write(CASES / "percent.xlsx", "percent.xlsx")
    assert numbers(path, "humidity")[:2] == [91, 20]
