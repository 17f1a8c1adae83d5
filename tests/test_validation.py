import numpy as np
import pandas as pd
import polars as pl
import pytest

from lowfold import PCA, GradientLearning, SubspaceClassifier
from lowfold.validation import target_type


@pytest.mark.parametrize(
    ("y", "kind"),
    [
        (["a", "b", "a"], "classes"),
        ([True, False, True], "classes"),
        (pd.Series([0.5, 1.5, 2.5], dtype="category"), "classes"),
        (pl.Series(["a", "b", "c"], dtype=pl.Categorical), "classes"),
        (np.arange(100) % 10, "classes"),
        (np.arange(100) % 3 * 1.0, "classes"),
        (pd.Series(np.arange(30) % 3, dtype="Int64"), "classes"),
        (np.arange(100) % 40, "continuous"),
        (np.arange(12), "continuous"),
        (np.arange(100) % 3 / 2, "continuous"),
        (np.ones((30, 2)), "continuous"),
        (np.array([0.1, 0.7, 1.3], dtype=object), "continuous"),
    ],
)
def test_target_type(y, kind):
    assert target_type(y) == kind


@pytest.fixture
def table(rng):
    return pd.DataFrame(rng.normal(size=(30, 3)), columns=["age", "dose", "mass"])


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame])
def test_a_stray_word_is_located(table, library):
    dose = [str(value) for value in table["dose"]]
    dose[7] = "high"
    X = library({"age": table["age"].to_numpy(), "dose": dose})
    with pytest.raises(ValueError, match=r"'dose'.*row 7 holds 'high'"):
        GradientLearning().fit(X, table["mass"])


def test_a_missing_value_of_a_nullable_column_is_located(table):
    X = table.astype("Float64")
    X.iloc[3, 2] = pd.NA
    with pytest.raises(ValueError, match="row 3, column 'mass'"):
        GradientLearning().fit(X, table["age"])


def test_a_missing_label_is_located(table):
    with pytest.raises(ValueError, match=r"missing label.*row 2"):
        GradientLearning().fit(table, ["a", "b", None] * 10)


def test_a_classifier_refuses_measurements(table):
    with pytest.raises(ValueError, match="continuous"):
        SubspaceClassifier().fit(table, table["age"])


def test_labels_that_are_all_different_are_refused(table):
    with pytest.raises(ValueError, match="30 distinct labels"):
        GradientLearning().fit(table, table["age"].astype(str))


@pytest.mark.parametrize(
    "setting",
    [
        {"n_components": 0},
        {"n_components": 1.5},
        {"n_components": "all"},
        {"target": "regression"},
        {"kernel": "rbf"},
        {"penalty": -1},
        {"bandwidth": np.nan},
        {"refine": "no"},
    ],
)
def test_a_bad_setting_is_named(table, setting):
    with pytest.raises(ValueError, match=f"{next(iter(setting))} must be"):
        GradientLearning(**setting).fit(table, table["age"])


def test_times_are_refused(table):
    days = pd.to_timedelta(np.arange(30), unit="D")
    with pytest.raises(ValueError, match="'age' of X holds times"):
        PCA().fit(table.assign(age=days))
    with pytest.raises(ValueError, match="y holds times"):
        GradientLearning(target="continuous").fit(table, days)


def test_numbered_columns_are_matched_by_number(table):
    X = pd.DataFrame(table.to_numpy())
    reducer = GradientLearning().fit(X, X[0])
    np.testing.assert_allclose(reducer.transform(X[[2, 1, 0]]), reducer.transform(X))
