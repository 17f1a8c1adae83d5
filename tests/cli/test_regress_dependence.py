"""``lowfold regress`` claims no relationship that is only the likeness of dependent rows."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

CASES = Path(__file__).parents[1] / "cases"
Y = ("--response", "y", "--space", "euclidean")


@pytest.fixture(autouse=True)
def no_figures(monkeypatch, no_pictures):
    monkeypatch.setattr("lowfold.cli.commands.regress.report.N_PROFILES", 0)
    monkeypatch.setattr("lowfold.cli.commands.regress.report.held_out_distances", lambda *_: None)
    monkeypatch.setattr("lowfold.cli.figures.vector_figure", lambda figure: (b"", (1, 1), []))


def test_copied_rows(run):
    words = ("--response", "a", "b", "--space", "euclidean")
    pd.read_csv(CASES / "copied_rows.csv").drop_duplicates().to_csv("once.csv", index=False)
    once = run("regress", "once.csv", *words)
    for option in [], ["--independent"]:
        copied = run("regress", CASES / "copied_rows.csv", *words, *option)
        assert (copied["pvalue"], copied["n_independent"]) == (once["pvalue"], 30)
        assert copied["held_out"] == pytest.approx(once["held_out"])


@pytest.mark.parametrize(
    ("name", "kind", "option"),
    [
        ("repeated_patients", "units", "--groups patient_id"),
        ("random_walks", "time", "--time date"),
    ],
)
def test_dependence_is_found_and_can_be_overridden(run, name, kind, option):
    found = run("regress", CASES / f"{name}.csv", *Y)
    assert (found["dependence"]["kind"], found["relationship_found"]) == (kind, False)
    given = run("regress", CASES / f"{name}.csv", *Y, *option.split())
    assert (given["pvalue"], given["groups"]) == (found["pvalue"], found["groups"])
    assert run("regress", CASES / f"{name}.csv", *Y, "--independent")["pvalue"] < 0.01


def test_false_claims_are_rare_and_true_ones_are_made(run, rng):
    def claims(design, slope):
        values = rng.normal(size=(120, 3))
        if design == "walks":
            values = values.cumsum(axis=0)
        else:
            values = values[np.arange(120) // 4] + 0.05 * rng.normal(size=(120, 3))
        frame = pd.DataFrame(values, columns=["a", "b", "y"]).round(3)
        frame["y"] += slope * frame["a"]
        extra = {"walks": {"date": pd.date_range("2020", periods=120)}, "scans": {}}
        frame = frame.assign(**extra.get(design, {"patient": np.arange(120) // 4}))
        frame.to_csv("rows.csv", index=False)
        return run("regress", "rows.csv", *Y)["relationship_found"]

    designs = ["visits", "scans", "walks"]
    assert sum(claims(design, 0) for design in 7 * designs) <= 2
    assert all(claims(design, 1.5) for design in designs)


def test_distributions_of_one_subject_are_held_out_together(run, rng):
    subject, visit = np.divmod(np.arange(60).repeat(5), 3)
    dose, level = rng.normal(size=(2, 20))[:, subject] + 0.1 * rng.normal(size=(2, 300))
    frame = pd.DataFrame({"cage": subject, "visit": visit, "dose": dose, "level": level})
    frame.to_csv("long.csv", index=False)
    words = "--unit cage visit --response level --predictors dose"
    summary = run("regress", "long.csv", *words.split())
    assert (summary["groups"], summary["n_independent"]) == ("cage", 20)
