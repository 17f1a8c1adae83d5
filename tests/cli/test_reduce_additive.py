"""The default of ``lowfold reduce``, on a table with gaps, many labels and dates."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import log_loss, r2_score, roc_auc_score

import lowfold

pytestmark = pytest.mark.usefixtures("no_pictures")

N = 900


@pytest.fixture
def frame(rng):
    shops, days = rng.integers(60, size=N), rng.integers(700, size=N)
    a, b = rng.normal(size=(2, N))
    frame = pd.DataFrame({"a": a, "b": b, "shop": [f"s{shop}" for shop in shops]})
    frame["ward"] = rng.choice([1, 2, 3], N)
    frame["day"] = (pd.Timestamp("2022-01-01") + pd.to_timedelta(days, "D")).strftime("%Y-%m-%d")
    frame["y"] = a + np.abs(b) + rng.normal(size=60)[shops] + (frame["ward"] == 2) + days / 300
    frame["y"] += 0.2 * rng.normal(size=N)
    frame.loc[:19, "a"] = np.nan
    frame.loc[15:24, "shop"] = None
    return frame.round(4)


def test_no_row_is_lost_and_the_saved_model_takes_the_raw_table(run, frame):
    frame.to_csv("t.csv", index=False)
    summary = run("reduce", "t.csv", "--target", "y", "--keep", "day", "--categories", "ward")
    assert (summary["method"], summary["rows_used"]) == ("additive", N)
    assert summary["held_out"]["score"] > 0.92
    assert summary["text_columns"] == ["shop", "ward"]
    assert summary["notes"] == ["Kept 25 rows with missing values, in a (20), shop (10)."]
    assert (summary["shapes"]["a"], summary["shapes"]["b"]) == ("straight", "curved")
    curves = pd.read_csv("out/curves.csv", dtype={"label": str})
    assert {"(missing)", "s7", "2", frame["day"].min()} <= set(curves["label"])
    assert (curves["low"] <= curves["effect"]).all()

    new = frame[:40].assign(b=frame["b"].mask(frame.index == 30))
    new.loc[[0, 1], "shop"] = "another"
    new.to_csv("new.csv", index=False)
    applied = run("apply", "out", "new.csv", out="applied")
    assert (applied["rows_used"], applied["new_labels"]) == (40, {"shop": {"another": 2}})
    model = lowfold.load("out/model.lowfold")
    rows = pd.read_csv("applied/predictions.csv")
    assert_allclose(rows["prediction"], model.predict(pd.read_csv("new.csv")))


def test_coefficients_give_the_scores_where_nothing_curves(run, frame):
    frame = frame[["a", "ward", "y"]].dropna().assign(ward=lambda f: "w" + f["ward"].astype(str))
    frame = pd.concat([frame, frame[:200]])
    frame.to_csv("t.csv", index=False)
    run("reduce", "t.csv", "--target", "y")
    table = pd.read_csv("out/directions.csv").fillna({"label": ""})
    columns = [
        frame[v] == label if label else frame[v] for v, label in table.iloc[:, :2].to_numpy()
    ]
    by_hand = (np.column_stack(columns) - table["mean"].to_numpy()) @ table["coefficient_1"]
    assert_allclose(pd.read_csv("out/scores.csv")["direction_1"], by_hand, atol=1e-6)


def test_a_rare_class_is_judged_by_its_probabilities(run, rng):
    frame = pd.DataFrame(rng.normal(size=(3000, 3)), columns=list("abc"))
    frame["y"] = np.where(frame["a"] + rng.logistic(size=3000) > 3.5, "bad", "good")
    frame.to_csv("t.csv", index=False)
    summary = run("reduce", "t.csv", "--target", "y")
    score, rows = summary["held_out"], pd.read_csv("out/scores.csv")
    probabilities = rows[["held_out_probability_bad", "held_out_probability_good"]]
    assert score["log_loss"] == pytest.approx(log_loss(frame["y"], probabilities))
    assert score["auc"] == pytest.approx(roc_auc_score(frame["y"], probabilities.iloc[:, 1]))
    assert score["interval"][0] < score["baseline"]
    assert summary["structure_found"]
    assert "not clear that the model predicts" not in Path("out/report.html").read_text("utf-8")
    assert run("apply", "out", "t.csv", out="applied")["score"]["auc"] > 0.7


@pytest.mark.parametrize("method", ["additive", "sir"])
def test_the_seed_deals_the_folds(run, frame, method):
    frame[["b", "y"]][:200].to_csv("t.csv", index=False)
    words = ("reduce", "t.csv", "--target", "y", "--method", method, "--seed")
    first, again, other = (run(*words, seed)["held_out"]["score"] for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize("classes", [False, True])
def test_streaming_fits_and_scores_every_row(run, frame, classes, monkeypatch):
    monkeypatch.setattr("lowfold.tables.io.text.blocks.BLOCK_CHARACTERS", 10_000)
    monkeypatch.setattr("lowfold.tables.io.text.blocks.CHARACTERS_PER_COLUMN", 1)
    monkeypatch.setattr("lowfold.tables.streaming.survey.SAMPLE_ROWS", 300)
    frame = frame.assign(y=np.where(frame["y"] > 2, "high", "low")) if classes else frame
    frame.to_csv("t.csv", index=False)
    words = ("reduce", "t.csv", "--target", "y", "--categories", "ward")
    whole, streamed = run(*words, out="whole"), run(*words, "--stream")
    assert streamed["streamed"]["rows_sampled"] < streamed["rows_used"] == whole["rows_used"] == N
    ours, theirs = (pd.read_csv(f"{out}/scores.csv") for out in ("out", "whole"))
    assert list(ours) == list(theirs)
    assert r2_score(theirs["direction_1"], ours["direction_1"]) > 0.9999
    assert run("apply", "out", "t.csv", "--stream", out="applied")["rows_used"] == N


def test_a_process_of_its_own_gives_the_same_files(run, frame, monkeypatch):
    """There the folds are forked, wherever that is possible."""
    frame[:300].to_csv("t.csv", index=False)
    monkeypatch.setattr("lowfold.cli.commands.reduce.fit._FORKED_CELLS", 0)
    run("reduce", "t.csv", "--target", "y")
    words = ["-m", "lowfold", "reduce", "t.csv", "--target", "y", "--out", "own"]
    printed = subprocess.run([sys.executable, *words], capture_output=True, check=True)
    assert not printed.stderr
    pd.testing.assert_frame_equal(pd.read_csv("own/scores.csv"), pd.read_csv("out/scores.csv"))
