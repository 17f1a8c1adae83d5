"""``lowfold mixed`` agrees with the library, and speaks of the file's own names and lines."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from lowfold import MixedModel

FORMULA = "visits ~ dose + arm + (1 | clinic_id)"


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


def test_a_collinear_term_is_left_out_and_named(run, rows):
    rows.assign(days=7 * rows.week).to_csv("rows.csv", index=False)
    summary = run("mixed", "rows.csv", "--formula", "visits ~ week + days + dose + (1 | clinic_id)")
    assert [row["term"] for row in summary["coefficients"] if row["estimate"] is None] == ["days"]
    assert "fixed by earlier terms: days." in Path("out/report.html").read_text(encoding="utf-8")
    assert pd.read_csv("out/predictions.csv")["prediction"].notna().all()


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


@pytest.mark.parametrize(("fitted", "new"), [("03", "d"), ("d", "03"), ("d", ".1f")])
def test_ids_are_known_with_or_without_their_zeros(run, rows, no_pictures, fitted, new):
    for name, spec in [("rows.csv", fitted), ("new.csv", new)]:
        ids = [format(int(label), spec) for label in rows.clinic_id]
        rows.assign(clinic_id=ids).to_csv(name, index=False)
    run("mixed", "rows.csv", "--formula", FORMULA)
    summary = run("apply", "out/model.lowfold", "new.csv", out="new")
    assert summary["rows_in_new_groups"] == {"clinic_id": 0}
    predictions = pd.read_csv("new/predictions.csv")["prediction"]
    assert_allclose(predictions, MixedModel(FORMULA).fit(rows).predict(rows))


def test_ids_that_differ_only_in_zeros_stay_apart(run, rows, no_pictures):
    rows = rows.replace({"clinic_id": {"002": "1"}})
    rows.to_csv("rows.csv", index=False)
    assert run("mixed", "rows.csv", "--formula", FORMULA)["groups"] == {"clinic_id": 20}
    rows[:3].assign(clinic_id=["001", "1", "01"]).to_csv("new.csv", index=False)
    words = ["-m", "lowfold", "apply", "out/model.lowfold", "new.csv", "--out", "new"]
    printed = subprocess.run([sys.executable, *words], capture_output=True, text=True, check=True)
    assert "1 row of a new clinic_id" in printed.stdout


def test_dates_as_a_predictor_are_pointed_out(run, rows, no_pictures):
    rows.assign(day="2020-01-0" + rows.week.astype(str)).to_csv("rows.csv", index=False)
    summary = run("mixed", "rows.csv", "--formula", "visits ~ day + (1 | clinic_id)")
    assert "days since the start" in summary["notes"][0]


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
        ("visits ~ dose", "gamma", "on line"),
        ("dose ~ arm + (1 | clinic_id)", "poisson", "on line 2"),
        ("visits ~ log(arm) + (1 | clinic_id)", "poisson", "arm"),
        ("arm ~ dose + (1 | clinic_id)", "gaussian", "line 2 holds 'a'"),
        ("arm ~ dose + (1 | clinic_id)", "gaussian", "--family bernoulli"),
        ("visits ~ dose + (1 | visits)", "gaussian", "cannot also name the groups"),
        ("visits ~ dose (mg) + (1 | clinic_id)", "gaussian", "`dose (mg)`"),
        ("visits ~ stray + (1 | clinic_id)", "gaussian", "name the column after --categories."),
        (FORMULA, "bernoulli", "--family binomial"),
    ],
)
def test_mistakes_are_named(run, rows, formula, family, message):
    rows["dose (mg)"], rows["stray"] = rows.dose, [*rows.dose[1:], "<0.1"]
    rows.to_csv("rows.csv", index=False)
    assert message in run("mixed", "rows.csv", "--formula", formula, "--family", family, status=1)


def test_toenail(run, shared):
    path, formula = shared("data/toenail.csv"), "severe ~ treatment * months + (1 | patient)"
    summary = run("mixed", path, "--formula", formula, "--family", "bernoulli")
    model = MixedModel(formula, "bernoulli").fit(pd.read_csv(path))
    assert_allclose([row["estimate"] for row in summary["coefficients"]], model.coef_, rtol=1e-6)
    assert summary["log_likelihood"] == pytest.approx(model.log_likelihood_)


def test_units_that_the_formula_leaves_out_are_named(run, rng):
    patients = np.arange(40).repeat(5)
    frame = pd.DataFrame({"patient_id": patients, "ward": patients // 8, "x": rng.normal(size=200)})
    frame.assign(y=rng.normal(size=40)[patients] + rng.normal(size=200)).to_csv(
        "t.csv", index=False
    )
    for groupings, expected in ("(1|ward)", ["patient_id"]), ("(1|ward) + (1|patient_id)", []):
        assert run("mixed", "t.csv", "--formula", f"y ~ x + {groupings}")["unmodelled"] == expected
