"""``lowfold reduce`` on tables that would flatter a careless score."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from lowfold.cli.times import read_times
from lowfold.tables import read_table

pytestmark = pytest.mark.usefixtures("no_pictures")

CASES = Path(__file__).parents[1] / "cases"


@pytest.fixture
def reduce(run):
    def call(frame, *words, **options):
        frame.to_csv("t.csv", index=False)
        return run("reduce", "t.csv", "--target", "y", *words, **options)

    return call


@pytest.fixture
def patients():
    return pd.read_csv(CASES / "repeated_patients.csv")


@pytest.fixture
def walks():
    return pd.read_csv(CASES / "random_walks.csv")


def held(summary):
    return summary["dependence"] and tuple(summary["dependence"].values())[:4]


def assert_nothing_found(summary):
    assert not summary["structure_found"]
    assert summary["held_out"]["interval"][0] <= summary["held_out"]["baseline"]
    assert "No relationship found" in Path("out/report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("method", ["additive", "gradient", "sir"])
def test_repeated_patients_show_no_relationship(reduce, patients, method):
    summary = reduce(patients, "--method", method)
    assert_nothing_found(summary)
    assert held(summary) == ("units", "patient_id", None, 30)
    assert "Held out whole patients" in Path("out/report.html").read_text(encoding="utf-8")


def test_patients_are_found_under_another_name_or_none(reduce, patients):
    summary = reduce(patients.rename(columns={"patient_id": "Subject"}))
    assert held(summary) == ("units", "Subject", None, 30)
    assert "Subject" in pd.read_csv("out/scores.csv")
    summary = reduce(patients.drop(columns="patient_id").sample(frac=1, random_state=0))
    assert_nothing_found(summary)
    assert held(summary) == ("clusters", None, None, 30)


def test_options_override_what_is_found(reduce, patients):
    assert reduce(patients, "--independent")["held_out"]["score"] > 0.5
    summary = reduce(patients.assign(cage=np.arange(240) // 16), "--groups", "Cage")
    assert held(summary) == ("units", "cage", None, 15)
    assert "cage" not in summary["columns_used"]
    for words, message in [
        (["--groups", "y"], "cannot be both fitted and named after --groups"),
        (["--time", "visit"], "no column 'visit'"),
        (["--groups", "site"], "'site' has one value"),
        (["--time", "site"], "Line 2, column 'site'"),
        (["--independent", "--time", "age"], "contradicts"),
    ]:
        assert message in reduce(patients.assign(site="a"), *words, status=1)


def test_random_walks_show_no_relationship_in_any_order_or_form_of_date(reduce, walks):
    summary = reduce(walks)
    assert_nothing_found(summary)
    assert held(summary) == ("time", None, "date", 10)
    walks["date"] = pd.to_datetime(walks["date"]).dt.strftime("%d/%m/%Y")
    shuffled = reduce(walks.sample(frac=1, random_state=0))
    assert shuffled["held_out"]["score"] == pytest.approx(summary["held_out"]["score"], abs=1e-3)


def test_shuffled_walks_with_a_numeric_year_show_no_relationship(reduce, walks):
    frame = walks.drop(columns="date").assign(year=1700 + np.arange(len(walks)))
    summary = reduce(frame.sample(frac=1, random_state=0))
    assert_nothing_found(summary)
    assert held(summary) == ("time", None, "year", 10)


def test_a_true_relationship_between_walks_is_found(reduce, walks, rng):
    summary = reduce(walks.assign(y=walks["a"] + 0.3 * rng.normal(size=len(walks))))
    assert summary["structure_found"]
    assert summary["held_out"]["score"] > 0.9
    assert summary["held_out"]["pvalue"] < 1e-4
    assert summary["giveaways"] == ["a"]


def test_independent_rows_with_a_date_lose_nothing(reduce, walks, rng):
    frame = pd.DataFrame(rng.normal(size=(300, 3)), columns=["a", "b", "y"])
    frame["y"] += frame["a"]
    summary = reduce(frame.assign(date=walks["date"]))
    assert (summary["dependence"], summary["giveaways"], summary["slips"]) == (None, [], None)
    assert summary["held_out"] == reduce(frame)["held_out"]


def test_a_mistyped_target_is_named_and_scored_without(run):
    path = CASES / "mistyped_target.csv"
    line = pd.read_csv(path)["y"].idxmax() + 2
    slips = run("reduce", path, "--target", "y")["slips"]
    assert slips["lines"] == [line]
    assert slips["score_without"] > 0.9
    assert run("apply", "out", path, out="new")["slips"]["lines"] == [line]


def test_a_status_beside_a_survival_time_is_named(reduce, rng):
    time = rng.exponential(size=200)
    frame = pd.DataFrame({"age": rng.normal(size=200), "months": np.minimum(time, 1).round(3)})
    assert reduce(frame.assign(y=np.where(time < 1, "dead", "alive")))["giveaways"] == ["months"]
    frame = frame.rename(columns={"months": "y"}).assign(status=np.where(time < 1, "dead", "alive"))
    assert reduce(frame)["giveaways"] == ["status"]


def test_apply_counts_units_and_names_a_column_in_another_unit(reduce, run, patients):
    reduce(patients.assign(y=patients["y"] + patients["pulse"]))
    patients.assign(height=patients["height"] / 100).to_csv("new.csv", index=False)
    summary = run("apply", "out", "new.csv", out="new")
    assert held(summary) == ("units", "patient_id", None, 30)
    assert [note[:23] for note in summary["notes"]] == ["Every value of 'height'"]


@pytest.mark.parametrize(
    "cells",
    [
        ["1969Q4", "1970Q1", "1970 Q3", "unknown"],
        ["11/2000", "12/2000", "01/2001", "unknown"],
        ["2020-01-30", "2020-01-31 14:00", "2020-02-01", "2020-02-30"],
    ],
)
def test_times_sort_in_any_spelling_and_a_stray_cell_is_named(tmp_path, cells):
    pd.DataFrame({"when": cells, "y": range(4)}).to_csv(tmp_path / "t.csv", index=False)
    table = read_table(tmp_path / "t.csv")
    times = read_times(table, "when", strict=False)
    assert times.dropna().rank().tolist() == [1, 2, 3]
    with pytest.raises(ValueError, match=r"Line 5.*not a time"):
        read_times(table, "when", strict=True)


def test_a_class_in_one_patient_is_refused_by_name(reduce, patients):
    frame = patients.assign(y=np.where(patients["patient_id"] == 100, "ill", "well"))
    assert "'ill' belong to one patient_id" in reduce(frame, status=1)


def test_regress_names_a_mistyped_response(run, rng):
    frame = pd.DataFrame(rng.normal(size=(100, 3)), columns=["x", "a", "b"])
    frame[["a", "b"]] += 3 * frame[["x"]].to_numpy()
    frame.loc[7, "a"] = 1000
    frame.to_csv("t.csv", index=False)
    slips = run("regress", "t.csv", "--response", "a", "b", "--space", "euclidean")["slips"]
    assert slips["lines"] == [9]
    assert slips["score_without"] > 0.85


def test_a_predictor_that_is_the_time_is_named_under_any_method(reduce, rng):
    frame = pd.DataFrame(rng.normal(size=(200, 4)).cumsum(axis=0), columns=list("abcy"))
    frame = frame.assign(Jahr=np.arange(200) / 4, site=rng.choice(["north", "south"], 200))
    summary = reduce(frame.sample(frac=1, random_state=0), "--method", "sir")
    assert held(summary) == ("time", None, "Jahr", 10)


def test_only_a_want_of_rows_is_laid_to_the_groups(reduce, rng):
    frame = pd.DataFrame(rng.normal(size=(40, 4)), columns=list("abcd"))
    frame = frame.assign(y=["no", "yes"] * 20, g=np.arange(40) // 4)
    error = reduce(frame, "--groups", "g", "--method", "sir", "--dimension", 3, status=1)
    assert "at most 1" in error
    assert "--independent" not in error
    few = frame.assign(y=frame["a"]).drop(columns="a")[:6]
    assert "--independent takes them singly" in reduce(few, "--groups", "g", status=1)
