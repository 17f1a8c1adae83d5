import json

import numpy as np
import pytest

from lowfold.tables import (
    TableError,
    apply_recipe,
    apply_selection,
    build_design,
    read_table,
    select_columns,
)

TRAINING = "id,dose,age,site,y\n01,0.5,30,a,1.5\n02,1.5,,b,2.5\n03,2.5,50,c,4.5\n04,4.5,41,b,3.5\n"


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "table.csv").write_text(text)
        return read_table(tmp_path / "table.csv")

    return read


def test_a_recipe_rebuilds_its_own_design(read):
    design = build_design(read(TRAINING), "y", keep=["site"])
    again = apply_recipe(read(TRAINING), json.loads(json.dumps(design.recipe)))
    np.testing.assert_array_equal(again.X, design.X)
    assert again.features.equals(design.features)
    assert again.y.equals(design.y)
    assert (again.lines.tolist(), again.missing) == ([2, 4, 5], {"age": 1})
    assert again.carried["id"].tolist() == ["01", "03", "04"]


def test_a_new_file_is_matched_by_name_and_label(read):
    recipe = build_design(read(TRAINING), "y", keep=["site"]).recipe
    design = apply_recipe(read("Site,AGE,extra,dose\nC,1,7.5,2\nz,1,8.5,2\nb,,9.5,2\n"), recipe)
    np.testing.assert_array_equal(design.X, [[2, 1, 0, 0, 1], [2, 1, 1 / 3, 1 / 3, 1 / 3]])
    assert (design.y, design.lines_left_out) == (None, [4])
    assert "never saw: 'z'" in design.notes[0]
    assert design.columns_left_out == {"extra": "not in the model"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("dsoe,age,site\n1,2,a\n", "Did you mean 'dsoe'"),
        ("dose,age,site\nlow,2,a\n", "Line 2, column 'dose': 'low'"),
        ("dose,age,site\n1,,z\n", "No row has all.*most often from 'age'"),
    ],
)
def test_a_new_file_that_does_not_fit_names_the_cause(read, text, message):
    with pytest.raises(TableError, match=message):
        apply_recipe(read(text), build_design(read(TRAINING), "y", keep=["site"]).recipe)


def test_missing_numbers_can_stay_and_text_be_carried(read):
    table = read(TRAINING.replace("03,", "05,,,a,\n03,"))
    design = build_design(table, keep_missing=True, numeric_only=True)
    for result in (design, apply_recipe(table, design.recipe)):
        np.testing.assert_array_equal(result.X[:2], [[0.5, 30, 1.5], [1.5, np.nan, 2.5]])
        assert (result.y, result.lines_left_out) == (None, [4])
        assert result.carried.columns.tolist() == ["id", "site"]


def test_named_columns_are_typed_and_new_groups_allowed(read):
    selection = select_columns(read(TRAINING), ["Y", "age", "id"], categories=["id"])
    assert selection.frame.to_dict("list") == {
        "y": [1.5, 4.5, 3.5],
        "age": [30, 50, 41],
        "id": ["01", "03", "04"],
    }
    assert selection.lines_left_out == [3]
    new = apply_selection(
        read("age,ID\n5,03\n6,09\n"), selection.recipe, optional=["y"], new_labels=["id"]
    )
    assert new.frame.to_dict("list") == {"age": [5, 6], "id": ["03", "09"]}
    with pytest.raises(TableError, match="Line 2, column 'site': 'a' is not a number"):
        select_columns(read(TRAINING), ["site"], numeric=["site"])


def test_a_version_1_recipe_matches_numbers_by_their_value(read):
    table = read("code,y\n007,1\n010,2\n1.10,3\n2,4\n")
    recipe = {"columns": {"code": ["1.1", "10", "2", "7"]}}
    assert apply_selection(table, recipe).frame["code"].tolist() == ["7", "10", "1.1", "2"]
    spelt = recipe | {"shares": {"code": [0.25] * 4}}
    assert apply_selection(table, spelt).unseen == {"code": {"1.10": 1}}
