"""``lowfold mixed`` agrees with the library, and speaks of the file's own names and lines."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from lowfold import MixedModel
from lowfold.cli import main

FORMULA = "visits ~ dose + arm + (1 | clinic_id)"


@pytest.fixture
def run(tmp_path, capsys, monkeypatch):
    """Run a command in a scratch folder, and return its summary or its error."""
    monkeypatch.chdir(tmp_path)

    def call(*words, out="out", status=0):
        code = main([*map(str, words), "--out", out, "--json"])
        printed = capsys.readouterr()
        assert code == status, printed.err
        return printed.err if status else json.loads(printed.out)

    return call


@pytest.fixture
def rows():
    rng = np.random.default_rng(0)
    clinic, dose = np.repeat(range(20), 8), rng.uniform(size=160).round(3)
    visits = rng.poisson(np.exp(1 + dose + rng.normal(0, 0.5, 20)[clinic]))
    names = [f"{number:03}" for number in clinic]
    arms, weeks = ["a", "b"] * 80, [1, 1, 2, 2] * 40
    return pd.DataFrame(
        {"clinic_id": names, "dose": dose, "arm": arms, "week": weeks, "visits": visits}
    )


def test_fit_and_apply_agree_with_the_library(run, rows):
    rows.to_csv("rows.csv", index=False)
    run("mixed", "rows.csv", "--formula", FORMULA, "--family", "poisson")
    model = MixedModel(FORMULA, "poisson").fit(rows)
    assert_allclose(pd.read_csv("out/coefficients.csv", index_col="term"), model.intervals())
    effects = pd.read_csv("out/group_effects.csv", dtype={"group": str}).set_index("group")
    assert effects["estimate"].to_dict() == pytest.approx(
        model.group_effects_["clinic_id"]["Intercept"].to_dict()
    )

    new = rows[:9].drop(columns="visits").replace({"clinic_id": {"001": "elsewhere"}})
    new.rename(columns=str.upper).to_csv("new.csv", index=False)
    summary = run("apply", "out/model.lowfold", "new.csv", out="new")
    assert summary["rows_in_new_groups"] == {"clinic_id": 1}
    assert_allclose(pd.read_csv("new/predictions.csv")["prediction"], model.predict(new))
    new.drop(columns="clinic_id").to_csv("new.csv", index=False)
    run("apply", "out/model.lowfold", "new.csv", out="new")
    assert_allclose(
        pd.read_csv("new/predictions.csv")["prediction"], model.predict(new, groups=False)
    )


def test_names_match_in_any_case_and_gaps_are_accounted_for(run, rows):
    saved = rows.assign(dose=rows.dose.mask(rows.index == 5))
    saved["ill"] = rows.index % 3 == 0
    saved.rename(columns={"dose": " Dose (MG) "}).to_csv("rows.csv", index=False)
    formula = "VISITS ~ `dose (mg)` + factor(Week) + I(ill == TRUE) + (1 | Clinic_ID / arm)"
    summary = run("mixed", "rows.csv", "--formula", formula)
    plain = "visits ~ dose + factor(week) + ill + (1 | clinic_id/arm)"
    expected = MixedModel(plain).fit(saved.dropna())
    estimates = {row["term"]: row["estimate"] for row in summary["coefficients"]}
    assert list(estimates) == ["Intercept", "Dose (MG)", "factor(week)[T.2]", "I(ill == TRUE)"]
    assert_allclose(list(estimates.values()), expected.coef_)
    assert summary["lines_left_out"] == [7]
    run("apply", "out/model.lowfold", "rows.csv", out="new")
    predictions = pd.read_csv("new/predictions.csv")["prediction"]
    assert_allclose(predictions, expected.predict(saved.dropna()))


def test_odd_names_stay_text(run, rows, tmp_path):
    names = {"dose": "=1+1", "arm": "<script>", "clinic_id": "$x_{$"}
    rows.rename(columns=names).to_csv("rows.csv", index=False)
    run("mixed", "rows.csv", "--formula", "visits ~ `=1+1` + `<script>` + (1 | `$x_{$`)")
    report = (tmp_path / "out/report.html").read_text()
    assert "<script>" not in report
    assert "&lt;script&gt;" in report
    assert "'=1+1" in set(pd.read_csv("out/coefficients.csv")["term"])


@pytest.mark.parametrize(
    ("formula", "family", "message"),
    [
        ("visits ~ doze + (1 | clinic_id)", "poisson", "Did you mean 'dose'"),
        ("1 ~ dose + (1 | clinic_id)", "poisson", "before the ~"),
        ("visits ~ dose", "poisson", "no random effect"),
        ("dose ~ arm + (1 | clinic_id)", "poisson", "on line 2"),
        ("visits ~ log(arm) + (1 | clinic_id)", "poisson", "arm"),
        ("arm ~ dose + (1 | clinic_id)", "gaussian", "arm"),
        (FORMULA, "bernoulli", "visits"),
    ],
)
def test_mistakes_are_named(run, rows, formula, family, message):
    rows.to_csv("rows.csv", index=False)
    assert message in run("mixed", "rows.csv", "--formula", formula, "--family", family, status=1)


def test_toenail(run, shared):
    path, formula = shared("data/toenail.csv"), "severe ~ treatment * months + (1 | patient)"
    summary = run("mixed", path, "--formula", formula, "--family", "bernoulli")
    model = MixedModel(formula, "bernoulli").fit(pd.read_csv(path))
    assert_allclose([row["estimate"] for row in summary["coefficients"]], model.coef_, rtol=1e-6)
    assert summary["log_likelihood"] == pytest.approx(model.log_likelihood_)
