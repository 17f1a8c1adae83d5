import gzip
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from lowfold.tables import apply_recipe, apply_selection, build_design, read_table, select_columns
from lowfold.tables.io.folders import members
from lowfold.tables.io.parts import read_parts
from lowfold.tables.streaming.survey import draw_sample

CASES = Path(__file__).parents[1] / "cases"
N = 120
X, Y = np.random.default_rng(0).normal(size=(2, N)).round(3)


@pytest.fixture
def read(tmp_path):
    def read(**columns):
        n = len(next(iter(columns.values())))
        frame = pd.DataFrame({"v": np.resize(X, n), "y": np.resize(Y, n)} | columns)
        frame.to_csv(tmp_path / "t.csv", index=False)
        return read_table(tmp_path / "t.csv")

    return read


def r_squared(design):
    X = np.c_[np.ones(len(design.X)), design.X]
    return 1 - np.var(design.y - X @ np.linalg.lstsq(X, design.y)[0]) / np.var(design.y)


def as_first_released(recipe):
    return {key: value for key, value in recipe.items() if key not in ("shares", "codes")}


def test_plots_keep_their_text():
    table = read_table(CASES / "plot_labels.csv")
    plots = select_columns(table, ["plot"], categories=["plot"]).frame["plot"]
    assert set(plots) == {f"1.{number}" for number in range(1, 31)}


@pytest.mark.parametrize(
    "labels",
    [
        ["1.1", "1.10"],
        ["7", "007"],
        ["1000", "1e3"],
        ["1", "1.0"],
        ["12345678901234567890", "12345678901234567891"],
        ["9007199254740992", "9007199254740993", ""],
        ["TRUE", "true"],
    ],
)
def test_labels_that_are_equal_as_numbers_stay_apart(read, labels):
    cells = np.repeat(labels, 30)
    design = build_design(read(plot=cells), "y", categories=["plot"])
    assert design.recipe["columns"]["plot"] == sorted(labels[:2])
    new = apply_selection(read(plot=labels[1:2]), design.recipe)
    assert new.frame["plot"].tolist() == labels[1:2]


@pytest.mark.parametrize("labels", [["1.1", "1.10"], ["7", "007"], ["01", "02"]])
def test_classes_keep_their_text(read, labels):
    assert set(build_design(read(y=labels * 9), "y", classes=True).y) == set(labels)


def test_plain_classes_stay_whole_numbers(read):
    assert build_design(read(y=[0, 1, 10] * 4), "y", classes=True).y.dtype == int


@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz"])
def test_a_long_file_is_opened_again_for_its_labels(tmp_path, monkeypatch, name):
    monkeypatch.setattr("lowfold.tables.io.reading.HELD_BYTES", 0)
    text = b"plot;y\n1,1;2,5\n\n1,10;3,5\n"
    (tmp_path / name).write_bytes(gzip.compress(text) if name.endswith("gz") else text)
    plots = read_table(tmp_path / name).as_written(["plot"]).frame["plot"]
    assert plots.to_dict() == {2: "1,1", 4: "1,10"}


def test_a_new_file_may_have_lost_zeros_but_a_new_plot_is_new(read):
    design = build_design(read(plot=["1.1", "007", "2.50"] * 4), "y", categories=["plot"])
    new = read(plot=["7", "2.5", "1.10"])
    assert apply_recipe(new, design.recipe).unseen == {"plot": {"1.10": 1}}
    assert not apply_recipe(new, as_first_released(design.recipe)).unseen


def test_carried_numbers_keep_their_zeros(read):
    numbers = [f"{number:04}" for number in range(1, 31)]
    table = read(ref=numbers)
    design = build_design(table, "y")
    for account in (design, apply_recipe(table, design.recipe)):
        assert account.carried["ref"].tolist() == numbers


def test_north_america_is_a_region():
    table = read_table(CASES / "region_na.csv")
    design = build_design(table, "y")
    assert len(design.X) == len(apply_recipe(table, design.recipe).X) == 120
    assert r_squared(design) > r_squared(build_design(table, "y", ignore=["region"])) + 0.1
    assert "read 'NA' as a label" in design.notes[0]


@pytest.mark.parametrize(
    ("labels", "is_label"),
    [
        (["NA", "EMEA", "APAC"], True),
        (["NA", "EU", "Asia"], True),
        (["NA  ", "EU  ", "APAC"], True),
        (["NA", "Europe", "South America"], True),
        (["NA", "Europe", "Asia", "North America"], False),
        (["NA", "DE", "FR", "ZA"], True),
        (["Na", "K", "Ca"], True),
        (["null", "present"], True),
        (["None", "Mild", "Severe"], True),
        (["NA", "M", "F"], False),
        (["NA", "yes", "no"], False),
        (["NA", "AA", "AG", "GG"], False),
        (["null", "red", "blue"], False),
        (["NULL", "Y"], False),
    ],
)
def test_a_word_for_missing_is_a_label_among_its_like(read, labels, is_label):
    design = build_design(read(kind=labels * 5), "y")
    assert len(design.X) == 5 * (len(labels) - (not is_label))


def test_keep_makes_a_label_of_na_except_among_numbers(read):
    table = read(gene=["NA", "HA", "PB1"] * 5, price=["NA", "$5", "$7", "$8", "$9"] * 3)
    assert build_design(table, "y").missing == {"gene": 5, "price": 3}
    design = build_design(table, "y", keep=["gene", "price"])
    assert design.missing == apply_recipe(table, design.recipe).missing == {"price": 3}
    assert design.recipe["columns"]["gene"] == ["HA", "NA", "PB1"]
    assert not select_columns(table, ["gene"], keep=["gene"]).missing


@pytest.mark.parametrize(
    ("name", "cells", "seconds"),
    [
        ("soak", ["0:45:10", "26:00:01", "13:57:00"], [2710, 93_601, 50_220]),
        ("soak", ["00:45:10", "24:00:01", "-0:00:05"], [2710, 86_401, -5]),
        ("callDuration", ["0:45:10", "1:00:01", "0:00:02.5"], [2710, 3601, 2.5]),
        ("taken", ["0:45:10", "24:00:00", "13:57:00"], None),
        ("run", ["32:10:00", "22:07", "41:57:00"], None),
        ("duration", ["45:10", "26:00", "13:57"], None),
    ],
)
def test_text_holds_durations_where_it_cannot_be_times_of_day(read, name, cells, seconds):
    design = build_design(read(**{name: cells}), "y")
    if seconds is None:
        assert design.columns_left_out == {name: "date"}
    else:
        assert design.X[:, 1].tolist() == seconds
        assert design.notes == [f"Read durations as seconds: {name}."]


def test_na_is_missing_where_the_file_writes_its_gaps_so(read):
    design = build_design(read(state=["NA", "CA", "NY", "TX"] * 5, v=[*X[:19], "NA"]), "y")
    assert design.missing == {"state": 5, "v": 1}


def test_a_missing_code_is_missing_and_named():
    table = read_table(CASES / "missing_code.csv")
    design = build_design(table, "y")
    assert design.missing == {"x1": (table.frame["x1"] == -999).sum()}
    assert "-999 in 'x1'" in design.notes[0]
    assert r_squared(design) > r_squared(build_design(table, "y", keep=["x1"])) + 0.2


@pytest.mark.parametrize("column", ["v", "y"])
@pytest.mark.parametrize(
    ("codes", "values"),
    [
        ([-999], 100 * X),
        ([-99, -999], X),
        ([9999], 50 + 10 * X),
        ([998, 999], 50 + 10 * X),
        ([99], np.arange(N) % 5),
        ([-9], np.arange(N) % 5),
        ([-999.9, 999.9], X),
        ([-99], np.exp(10 + X)),
        ([999] * 4, 300 + 100 * X),
        ([-999] * 4, 350 * X),
        ([-9] * 4, np.arange(N) % 70),
        ([-32768], 900 * X),
        ([-3.4028235e38, -3.40282346638529e38, 9.96921e36], X),
        ([9999], [9.99, 14.99, 29.99, 99.99] * 5),
    ],
)
def test_codes_of_its_kind(read, column, codes, values):
    table = read(**{column: [*codes, *values]})
    assert build_design(table, "y").missing == {column: len(codes)}
    assert select_columns(table, [column]).missing == {column: len(codes)}
    assert not build_design(table, "y", keep=[column]).missing
    assert not select_columns(table, [column], keep=[column]).missing


@pytest.mark.parametrize(
    "values",
    [
        [99, *range(18, 80, 3)],
        [999, *range(50, 600, 37)],
        [-99, *(30 * X)],
        [0, 99] * 5,
        [9.99, 14.99, 29.99, 99.99] * 5,
        [99, 199, 299, 999] * 5,
    ],
)
def test_nines_among_their_like_are_numbers(read, values):
    assert not build_design(read(price=values), "y").missing


def test_a_new_file_is_judged_by_the_fitted_range(read):
    recipe = json.loads(json.dumps(build_design(read(v=X), "y").recipe, allow_nan=False))
    kept = build_design(read(v=X), "y", keep=["v"]).recipe
    new = read(v=[-999, 0.5, -998.5])
    design = apply_recipe(new, recipe)
    assert design.X.ravel().tolist() == [0.5, -998.5]
    assert "-999 in 'v'" in design.notes[0]
    for literal in (kept, as_first_released(recipe)):
        assert apply_recipe(new, literal).X.ravel().tolist() == [-999, 0.5, -998.5]


def test_a_counter_with_a_gap_is_left_out():
    design = build_design(read_table(CASES / "row_counter.csv"), "y")
    assert design.columns_left_out == {"No": "row number"}
    assert design.carried["No"].iloc[0] == 1001
    assert r_squared(design) < 0.1


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("ref", 5000 + np.arange(N)),
        ("ref", 10 * np.arange(N)[::-1]),
        ("ref", np.random.default_rng(1).permutation(3 * N)[:N] + 300),
        ("ref", [*range(700, 810), *range(700, 710)]),
        ("ref", [*range(700, 810), None]),
        ("ref", [*range(1001, 1031), *range(90_001, 90_031)]),
        ("ref", range(101, 111)),
        ("No.", range(2001, 2011)),
        ("case number", np.cumsum(np.arange(30) ** 2 + 1)),
    ],
)
def test_counters_of_any_start_step_and_order(read, name, values):
    table = read(**{name: values})
    assert build_design(table, "y").columns_left_out == {name: "row number"}
    assert not build_design(table, "y", keep=[name]).columns_left_out


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("year", range(1901, 2021)),
        ("anno", range(1901, 2021)),
        ("dose", range(1, N)),
        ("x", range(N)),
        ("lambda (nm)", range(400, 700, 2)),
        ("nitrogen", range(0, 200, 10)),
        ("visitors", np.sort(np.random.default_rng(2).integers(1000, 9000, N))),
    ],
)
def test_measurements_in_even_steps_or_in_order_stay(read, name, values):
    assert not build_design(read(**{name: values}), "y").columns_left_out


def test_an_unseen_label_is_an_average_one(read):
    design = build_design(read(site=list("aaaaabbc") * 2, wet=list("nnny") * 4), "y")
    table = read(site=["z", "b"], wet=["n", "damp"])
    new = apply_recipe(table, design.recipe)
    np.testing.assert_allclose(new.X[:, 1:], [[5 / 8, 2 / 8, 1 / 8, 0], [0, 1, 0, 1 / 4]])
    assert new.unseen == {"site": {"z": 1}, "wet": {"damp": 1}}
    assert all("average label" in note for note in new.notes)
    old = apply_recipe(table, as_first_released(design.recipe))
    np.testing.assert_allclose(old.X[:, 1:], [[1 / 3, 1 / 3, 1 / 3, 0], [0, 1, 0, 1 / 2]])


def test_a_streamed_table_is_judged_as_a_whole(tmp_path, monkeypatch):
    monkeypatch.setattr("lowfold.tables.io.text.blocks.BLOCK_CHARACTERS", 4000)
    monkeypatch.setattr("lowfold.tables.io.text.blocks.CHARACTERS_PER_COLUMN", 1)
    monkeypatch.setattr("lowfold.tables.io.parts.PART_CELLS", 2000)
    monkeypatch.setattr("lowfold.tables.streaming.survey.SAMPLE_ROWS", 60)
    v, y = np.random.default_rng(3).normal(size=(2, 2000)).round(3)
    v[1234] = 9999
    regions = np.repeat(["NA", "EU", "AS"], [1200, 400, 400])
    frame = pd.DataFrame({"ref": 7001 + 3 * np.arange(2000), "region": regions, "v": v, "y": y})
    frame.to_csv(path := tmp_path / "t.csv", index=False)
    parts, table = read_parts(members(path, bool)[0], "utf-8-sig", None, lambda frame: frame.copy)
    design = build_design(draw_sample(parts, table, lambda *call: list(map(*call)), [], "y"), "y")
    assert design.columns_left_out == {"ref": "row number"}
    assert design.recipe["columns"]["region"] == ["AS", "EU", "NA"]
    assert design.lines_left_out == [1236]
