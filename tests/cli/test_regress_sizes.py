"""``lowfold regress`` says how large the effects are, and where they lie."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from lowfold import GlobalFrechetRegression, confidence_band, spaces
from lowfold.cli import main

LONG = "long.csv --unit day --response level --groups subject"


@pytest.fixture
def days(run, rng):
    units = pd.DataFrame({"day": range(48), "subject": np.arange(48) // 2})
    units["arm"] = np.where(units["subject"] % 2, "b", "a")
    rows = units.loc[units.index.repeat(30)]
    shifts = 5 * rng.normal(size=24)[rows["subject"]] + 20 * (rows["arm"] == "b")
    rows = rows.assign(level=(rng.normal(110, 20, len(rows)) + shifts).round(3))
    rows.to_csv("long.csv", index=False)
    return spaces.Wasserstein().from_table(rows, unit="day", value="level", predictors=units)


def test_bands_and_time_in_range_agree_with_the_library(run, days, no_pictures):
    run("regress", *LONG.split(), "--in-range", 70, 140)
    (X, y), model = days, GlobalFrechetRegression(spaces.Wasserstein())
    options = {"X": X[["arm"]], "y": y, "groups": X["subject"], "jointly": False}
    band = pd.read_csv("out/bands.csv").query("kind == 'effect'")
    assert_allclose(band["lower"], confidence_band(model, effect="arm", **options).lower[0])
    at, in_range = pd.DataFrame({"arm": ["a", "b"]}), lambda laws: laws.probability(70, 140)
    expected = confidence_band(model, at=at, functional=in_range, **options)
    shares = pd.read_csv("out/intervals.csv").query("functional == 'share_in_range'")
    assert_allclose(shares["lower"][:2], expected.lower[:, 0])
    assert shares["estimate"].iloc[2] == pytest.approx(np.diff(expected.estimate[:, 0]).item())
    assert "barycentre" in Path("out/report.html").read_text()

    at.to_csv("new.csv", index=False)
    run("apply", "out", "new.csv", out="new")
    applied = pd.read_csv("new/predictions.csv")["predicted_share_in_range"]
    assert_allclose(applied, expected.estimate[:, 0])


def test_the_summary_gives_an_open_range(days, no_pictures, capsys):
    main(["regress", *LONG.split(), "--in-range", "140", "none", "--out", "out"])
    printed = capsys.readouterr().out
    assert "share from 140 up" in printed
    assert "  arm = b: " in printed
    assert "barycentre" in printed


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (f"{LONG} --in-range 140 70", "lower end"),
        (f"{LONG} --in-range none none", "lower end"),
        ("long.csv --response level --space euclidean --in-range 1 2", "for distributions"),
    ],
)
def test_a_wrong_range_is_refused(run, days, words, message):
    assert message in run("regress", *words.split(), status=1)


def test_numbers_get_the_slopes_of_least_squares(run, rng, no_pictures):
    rows = pd.DataFrame({"x": rng.normal(size=40), "site": ["a"] * 20 + ["b"] * 19 + ["c"]})
    rows["y"] = 1e6 + 2 * rows["x"] + rng.normal(size=40)
    rows.to_csv("rows.csv", index=False)
    summary = run("regress", "rows.csv", "--response", "y", "--space", "euclidean")
    design = np.c_[np.ones(40), rows["x"], rows["site"] == "b", rows["site"] == "c"]
    slopes = np.linalg.lstsq(design, rows["y"] - 1e6)[0][1:]
    assert_allclose(pd.read_csv("out/effect_sizes.csv")["change_y"], slopes)
    assert set(pd.read_csv("out/bands.csv")["predictor"]) == {"x"}
    assert "No band was made for site" in summary["band_notes"][0]


def networks(rng, n=40):
    """The edge between nodes 5 and 3, counted from 1, gains 3 in arm b."""
    arm = np.array(["a", "b"] * (n // 2))
    weights = np.tril(rng.uniform(1, 2, (n, 12, 12)), -1)
    weights[:, 4, 2] += 3 * (arm == "b")
    return weights + weights.mT, arm


@pytest.mark.parametrize("method", ["global", "local"])
def test_the_edge_that_changes_is_listed(run, rng, method, no_pictures):
    weights, arm = networks(rng, 120)
    np.savez("data.npz", y=weights, arm=arm, x=rng.normal(size=120))
    run("regress", "data.npz", "--response", "y", "--space", "graph-laplacian", "--method", method)
    first = pd.read_csv("out/entries.csv").iloc[0]
    assert first[["from", "to", "row", "column"]].tolist() == ["a", "b", 5, 3]
    assert first["change"] == pytest.approx(3, abs=0.3)
    assert Path("out/figure-difference.svg").exists()


def test_covariances_say_on_what_scale_they_were_tested(run, rng):
    arm, signals = np.array(["a", "b"] * 20), rng.normal(size=(40, 3, 200))
    signals[arm == "b", 1] *= np.exp(0.5)
    np.savez("data.npz", y=signals @ signals.mT / 200, arm=arm)
    run("regress", "data.npz", "--response", "y", "--space", "affine-invariant")
    first = pd.read_csv("out/entries.csv").iloc[0]
    assert (first["row"], first["column"]) == (2, 2)
    assert_allclose([first["change"], first["tested_change"]], [np.e - 1, 1], rtol=0.1)
    assert "Entries of the matrix logarithm" in Path("out/report.html").read_text()


@pytest.mark.parametrize("streamed", [[], ["--stream"]])
def test_large_matrices_are_summarised_unless_asked_for(run, rng, streamed, no_pictures):
    weights, arm = networks(rng)
    columns = pd.DataFrame(weights.reshape(40, -1)).add_prefix("w")
    columns.assign(arm=arm).to_csv("data.csv", index=False)
    words = ["data.csv", "--response", *columns, "--space", "graph-laplacian", *streamed]
    run("regress", *words)
    brief = pd.read_csv("out/predictions.csv")
    assert brief.shape == (40, 6)
    assert_allclose(brief["predicted_mean_degree"][0], weights[::2].sum(axis=2).mean())
    run("regress", *words, "--all-entries", out="all")
    run("apply", "out", "data.csv", out="new")
    for folder in "all", "new":
        entries = pd.read_csv(f"{folder}/predictions.csv").filter(regex="^predicted_")
        assert_allclose(entries.iloc[0], weights[::2].mean(axis=0).ravel(), atol=1e-9)


@pytest.mark.parametrize(("ends", "is_warned"), [("7 9", True), ("6.5 9.5", False)])
def test_a_range_that_ends_on_common_values_is_warned_of(run, rng, no_pictures, ends, is_warned):
    rows = pd.DataFrame({"day": np.arange(2000) // 50, "hour": rng.integers(5, 12, 2000)})
    rows.assign(arm=np.where(rows["day"] % 2, "a", "b")).to_csv("hours.csv", index=False)
    run("regress", "hours.csv", "--unit", "day", "--response", "hour", "--in-range", *ends.split())
    assert ("lie on an end" in Path("out/report.html").read_text("utf-8")) == is_warned


def test_a_balls_centre_is_written_beside_its_radius(run, rng, no_pictures):
    shares = pd.DataFrame(rng.dirichlet([3, 3, 3], 30), columns=list("abc"))
    shares.assign(arm=["u", "v"] * 15).to_csv("s.csv", index=False)
    run("regress", "s.csv", "--response", *"abc", "--space", "composition", "--power", 1)
    centres = pd.read_csv("out/bands.csv").set_index("at").filter(like="predicted_")
    assert_allclose(centres.loc["u"], shares[::2].mean())
