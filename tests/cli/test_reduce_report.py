"""What the report of ``lowfold reduce`` claims, on tables whose truth is known."""

import html
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import lowfold
from lowfold.cli.commands.reduce.scoring import amount

pytestmark = pytest.mark.usefixtures("no_pictures")

N = 240


@pytest.fixture
def frame(rng):
    return pd.DataFrame(rng.normal(size=(N, 3)), columns=["dose", "heat", "spare"]).round(3)


def reduce(run, frame, *options, **settings):
    frame.to_csv("t.csv", index=False)
    return run("reduce", "t.csv", "--target", "y", *options, **settings)


def report(folder="out"):
    page = Path(folder, "report.html").read_text("utf-8").split("<main>")[1]
    return html.unescape(re.sub("<[^>]*>", "", page))


def test_effects_are_told_in_the_users_units_and_new_rows_get_intervals(run, frame, rng):
    frame["site"] = rng.choice(["north", "south"], N)
    frame["y"] = 10 * frame["dose"] - 5 * frame["heat"] ** 2 + 12 * (frame["site"] == "south")
    frame["y"] += 3 * rng.normal(size=N)
    summary = reduce(run, frame[:160])
    effects = {effect["variable"]: effect for effect in summary["effects"]}
    assert effects["dose"]["change"] == pytest.approx(10 * np.ptp(effects["dose"]["values"]), 0.1)
    assert effects["site"]["change"] == pytest.approx(12, abs=2)
    for phrase in [
        r"dose, .* do most to predict y",
        r"As dose goes from −1[.\d]* to 1[.\d]*, it rises from",
        r"As heat goes from .*, it rises from .* near .*, then falls to",
        r"By site, it is highest for south",
        r"better than linear regression",
        r"need not be causes",
    ]:
        assert re.search(phrase, report())
    tests = pd.read_csv("out/variables.csv", index_col="variable")
    assert tests.loc[["dose", "heat", "site"], "qvalue"].max() < 0.01

    frame[160:].to_csv("new.csv", index=False)
    applied = run("apply", "out", "new.csv", "--level", 0.8, out="new")
    limits = pd.read_csv("new/predictions.csv")[["prediction_low", "prediction_high"]].to_numpy()
    assert_allclose(limits, lowfold.load("out/model.lowfold").predict_interval(frame[160:], 0.8))
    assert applied["intervals"]["coverage"]["score"] == frame["y"][160:].between(*limits.T).mean()
    frame.assign(y=frame["y"] + 30).to_csv("new.csv", index=False)
    run("apply", "out", "new.csv", out="new")
    assert "clearly under 90%" in report("new")
    with pytest.raises(SystemExit):
        run("apply", "out", "new.csv", "--horizons", 5, out="new")


def test_noise_names_no_column(run, frame, rng):
    summary = reduce(run, frame.assign(y=rng.normal(size=N)))
    assert summary["effects"] == []
    assert "No relationship found" in report()
    assert not re.search("dose|heat|spare", report())
    assert Path("out/directions.png").exists()


def test_a_baseline_that_finds_what_the_method_missed_is_named(run, frame):
    frame = pd.concat([frame[:120], -frame[:120]]).assign(y=lambda f: f["heat"] ** 2)
    reduce(run, frame, "--method", "sir", "--independent")
    assert re.search("but gradient boosting (does|finds one)", report())
    assert "worse than gradient boosting" in report()


def test_another_method_tells_the_chance_of_the_rarer_class(run, frame, rng):
    frame["ward"] = rng.choice(["a", "b", "c"], N)
    odds = 3 * (frame["ward"] == "b") - 2 * frame["dose"] - 3 + rng.logistic(size=N)
    reduce(run, frame.assign(y=np.where(odds > 0, "ill", "well")), "--method", "pfc")
    assert "The chance that y is ill" in report()
    assert re.search(r"As dose goes .*, it falls from \d+%", report())
    assert "highest for b" in report()
    with pytest.raises(SystemExit):
        run("apply", "out", "t.csv", "--level", 0.8, out="new")


@pytest.mark.parametrize("slope", [0, 1])
def test_an_adjusted_verdict_rests_on_the_gain(run, frame, rng, slope):
    batch = rng.integers(4, size=N)
    frame = frame.assign(heat=frame["heat"] + batch, batch_id=[f"b{k}" for k in batch])
    frame["y"] = 2 * batch + slope * frame["dose"] + rng.normal(size=N)
    summary = reduce(run, frame, "--adjust", "Batch_ID")
    alone, gain = (summary["adjustment"][key] for key in ("alone", "gain"))
    assert gain["score"] == pytest.approx(1 - (summary["held_out"]["rmse"] / alone["rmse"]) ** 2)
    assert summary["held_out"]["score"] > 0.75
    assert summary["structure_found"] == (gain["interval"][0] > 0) == bool(slope)
    expected = "dose does most to predict y," if slope else "No relationship found"
    assert f"{expected} beyond batch_id" in report()


@pytest.fixture
def trial(frame, rng):
    time, end = rng.exponential(100 * np.exp(-frame["dose"])), rng.uniform(20, 300, N)
    return frame.assign(y=np.minimum(time, end).round(1), died=np.where(time < end, "Yes", "no"))


def test_a_survival_time_is_fitted_and_applied(run, trial):
    trial = trial.sort_values("y", ignore_index=True)
    trial.loc[3, "died"] = None
    summary = reduce(run, trial, "--event", "died")
    assert (summary["lines_left_out"], summary["missing_values"]) == ([5], {"died": 1})
    assert (summary["columns_used"], summary["dependence"]) == (["dose", "heat", "spare"], None)
    assert summary["events"] == (trial["died"] == "Yes").sum()
    assert summary["held_out"]["score"] == pytest.approx(
        summary["baselines"]["linear"]["score"], abs=0.03
    )
    effect = summary["effects"][0]
    assert effect["interval"][0] < np.ptp(effect["values"]) < effect["interval"][1]
    assert re.search(r"As dose goes .*, it rises \(hazard ratio", report())

    trial.assign(died=trial["died"].map({"Yes": "TRUE", "no": "FALSE"})).to_csv(
        "new.csv", index=False
    )
    applied = run("apply", "out", "new.csv", "--horizons", 30, 100, out="new")
    rows, model = pd.read_csv("new/predictions.csv"), lowfold.load("out/model.lowfold")
    assert (len(rows), applied["score"]["rows"]) == (N, N - 1)
    assert_allclose(rows["risk"], model.predict(trial))
    assert_allclose(
        rows[["survival_at_30", "survival_at_100"]],
        model.predict_survival_function(trial, [30, 100]),
    )
    for others in trial.drop(columns="died"), trial.assign(died=0), trial.iloc[:, :3]:
        others.to_csv("new.csv", index=False)
        assert run("apply", "out", "new.csv", out="new")["score"] is None


def test_two_events_support_no_claim(run, trial):
    reduce(run, trial.assign(died=trial.index < 2), "--event", "died")
    assert "With only 2 events" in report()
    assert not re.search("is related|most to predict|better than", report())


def test_a_streamed_survival_time_names_the_other_endpoint(run, trial, rng, monkeypatch):
    monkeypatch.setattr("lowfold.tables.io.text.blocks.BLOCK_CHARACTERS", 4000)
    monkeypatch.setattr("lowfold.tables.io.text.blocks.CHARACTERS_PER_COLUMN", 1)
    monkeypatch.setattr("lowfold.tables.streaming.survey.SAMPLE_ROWS", 120)
    trial["relapse"] = trial["y"] * np.minimum(rng.uniform(0, 2, N), 1)
    summary = reduce(run, trial, "--event", "died", "--stream")
    assert summary["streamed"]["rows_sampled"] < summary["rows_used"] == N
    assert summary["giveaways"] == ["relapse"]
    assert pd.read_csv("out/scores.csv")["died"].tolist() == (trial["died"] == "Yes").tolist()


@pytest.mark.parametrize(
    ("cells", "options", "message"),
    [
        ({"y": -2.0}, "--event died", "'y' is -2 on line 7"),
        ({"died": "2"}, "--event died", "'died' is 2 on line 7"),
        ({"died": "maybe"}, "--event died", "'died' is 'maybe' on line 7"),
        ({}, "--event y", "both the time and the event"),
        ({}, "--event died --keep died", "never a predictor"),
        ({}, "--event died --adjust died", "'died' is the event"),
        ({}, "--adjust y", "'y' is the target"),
        ({}, "--adjust dose --ignore dose", "both adjusted for and ignored"),
        ({}, "--adjust dose heat spare died", "--adjust names every column"),
    ],
)
def test_mistakes_name_their_place(run, trial, cells, options, message):
    for name, cell in cells.items():
        trial.loc[5, name] = cell
    assert message in reduce(run, trial, *options.split(), status=1)


def test_amounts_keep_the_digits_that_differ():
    assert [amount(x, 30, 2) for x in (1_000_012.3, -0.2, -7.7)] == ["1,000,012", "0", "−8"]
    assert amount(1.0000000312, 3e-8, 2) != amount(1.0, 3e-8, 2)
