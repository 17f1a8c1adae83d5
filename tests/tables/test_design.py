import numpy as np
import pandas as pd
import pytest

from lowfold.tables import Table, TableError, build_design, read_table

DOSE = [0.5, 1.5, 2.5, 4.5, 3.5, 6.5, 5.5, 8.5]


@pytest.fixture
def design(tmp_path):
    def design(columns, target="y", **options):
        frame = pd.DataFrame({"dose": DOSE, "y": np.square(DOSE)} | columns)
        frame.to_csv(tmp_path / "table.csv", index=False)
        return build_design(read_table(tmp_path / "table.csv"), target, **options)

    return design


def test_labels_become_indicators(design):
    result = design({"site": list("bacabcab"), "wet": [True, False] * 4})
    assert result.features.to_numpy().tolist() == [
        ["dose", ""],
        ["site", "a"],
        ["site", "b"],
        ["site", "c"],
        ["wet", "True"],
    ]
    np.testing.assert_array_equal(result.X[:2], [[0.5, 0, 1, 0, 1], [1.5, 1, 0, 0, 0]])


def test_numbers_can_be_declared_categories(design):
    result = design({"plot": [1, 2, 7, 1, 2, 7, 1, "NA"]}, categories=["plot"])
    assert result.features["label"].tolist() == ["", "1", "2", "7"]


def test_merging_labels_by_case_is_reported_and_can_be_refused(design):
    genes = {"gene": ["AA", "AA", "AA", "Aa", "Aa", "aa", "bb", "bb"]}
    assert "'Aa' as 'AA', 'aa' as 'AA'" in design(genes).notes[0]
    assert design(genes, categories=["gene"]).X.shape == (8, 5)


@pytest.mark.parametrize(
    ("name", "cells", "reason"),
    [
        ("patientID", ["007", "012"] * 4, "identifier"),
        ("n", [3, 1, 2, 4, 8, 6, 7, 5], "row number"),
        ("who", list("abcdefgh"), "text that differs in most rows"),
        ("when", ["2024-01-05 10:00", "2024-02-01 09:30"] * 4, "date"),
        ("when", ["05.01.2024", "01.02.2024"] * 4, "date"),
        ("when", ["Jan 5, 2024", "1 February 2024"] * 4, "date"),
        ("start_date", ["45296", "45323"] * 4, "date"),
    ],
)
def test_columns_that_name_rows_are_carried_not_fitted(design, name, cells, reason):
    result = design({name: cells})
    assert result.columns_left_out == {name: reason}
    assert result.carried[name].tolist() == cells
    assert result.X.shape == (8, 1)
    assert name in design({name: cells}, keep=[name]).features["variable"].tolist()


def test_measurements_and_labels_are_not_mistaken_for_row_names(design):
    result = design(
        {"acid": range(10, 18), "age": ["18-25", "26-40"] * 4, "m": ["May", "June"] * 4}
    )
    assert not result.columns_left_out


def test_useless_columns_are_named(design):
    columns = {"a": 1, "b": "x", "c": None, "d": [1, 5, *[None] * 6], "e": ["?!", *DOSE[1:]]}
    result = design(columns, ignore=["E"])
    assert result.columns_left_out == {
        "a": "constant",
        "b": "constant",
        "c": "empty",
        "d": "empty in 6 of 8 rows",
        "e": "named after ignore=",
    }
    assert len(result.y) == 8


@pytest.mark.parametrize("gap", ["", "NA", " n/a ", "Null", "NaN", "?", ".", "-", "None", "#N/A"])
def test_rows_with_missing_values_are_counted(design, gap):
    result = design({"dose": [0.5, gap, *DOSE[2:]]})
    assert (result.lines_left_out, result.missing) == ([3], {"dose": 1})
    assert result.X[:, 0].tolist() == [0.5, *DOSE[2:]]


def test_none_is_a_label_among_labels(design):
    assert design({"drug": ["none", "aspirin"] * 4}).features["label"].tolist() == ["", "none"]


@pytest.mark.parametrize("column", ["dose", "y"])
@pytest.mark.parametrize("stray", ["oops", "<0.1", "5%", "inf", "1.2.3"])
def test_a_stray_cell_is_reported_by_line_and_column(design, column, stray):
    with pytest.raises(TableError, match=f"Line 4, column '{column}'"):
        design({column: [*DOSE[:2], stray, *DOSE[3:]]})


def test_a_frequent_stray_word_does_not_make_numbers_categories(design):
    with pytest.raises(TableError, match=r"'trace' is not a number \(the first of 5"):
        design({"dose": [*DOSE[:3], *["trace"] * 5]})


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({}, {"target": "dsoe"}, "Did you mean 'dose'"),
        ({}, {"ignore": ["weight"]}, "The header names 'dose', 'y'"),
        ({}, {"ignore": ["y"]}, "both used and ignored"),
        ({}, {"ignore": ["dose"]}, "No column is left"),
        ({"y": 3}, {}, "has one value"),
        ({"y": None}, {}, "has no values"),
        ({"y": list("abcdefgh")}, {}, "differs in most rows"),
        ({"a": [1, None] * 4, "b": [None, 1] * 4}, {}, "No row is complete.*'a' in 4 rows"),
    ],
)
def test_impossible_requests_name_the_cause(design, columns, options, message):
    with pytest.raises(TableError, match=message):
        design(columns, **options)


@pytest.mark.parametrize(
    ("name", "first"),
    [
        ("visit", 45296),
        ("createdAt", 1_704_067_200),
        ("DOB", 12_000),
        ("when", 45296.5),
        ("x", 20240105),
    ],
)
def test_dates_saved_as_numbers_are_not_fitted(design, name, first):
    assert design({name: first + 2 * np.arange(8)}).columns_left_out == {name: "date"}


@pytest.mark.parametrize("frequency", ["B", "W", "MS", "ME"])
def test_serial_days_that_follow_a_calendar_are_dates_under_any_name(design, frequency):
    days = pd.date_range("2021-01-01", periods=40, freq=frequency) - pd.Timestamp("1899-12-30")
    columns = {"lot": days.days, "cost": days.days + np.arange(40) ** 2 % 11}
    table = Table(pd.DataFrame(columns), None, 1, [])
    assert build_design(table).columns_left_out == {"lot": "date"}


@pytest.mark.parametrize("name", ["x", "V3", "column_2"])
def test_a_name_that_says_nothing_does_not_make_measurements_dates(design, name):
    result = design({name: [41250, 45871, 40012, 43390, 44105, 42777, 40968, 45033]})
    assert not result.columns_left_out
    assert any(f"{name!r} was read as numbers" in note for note in result.notes)


def test_numbers_that_only_might_be_dates_are_fitted_with_a_note(design):
    result = design({"salary": 45296 + 2 * np.arange(8), "day": 3 * np.arange(8)})
    assert not result.columns_left_out
    assert [note.split()[0] for note in result.notes] == ["'salary'"]
