"""The commands on workbooks, transposed tables and standard input."""

import io
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

pytestmark = pytest.mark.usefixtures("no_pictures")

CASES = Path(__file__).parents[1] / "cases"
# Fitted to the two percent files by the release that read no number formats, with its predictions.
EARLIER = Path(__file__).parent / "fixtures" / "percent"
SIR = ("--target", "y", "--method", "sir", "--dimension", 1)


def predictions(folder="out"):
    return pd.read_csv(Path(folder) / "predictions.csv")["prediction"]


@pytest.mark.parametrize("fitted", ["csv", "xlsx"])
def test_percentages_predict_alike_in_text_and_in_a_workbook(run, fitted):
    run("reduce", CASES / f"percent.{fitted}", *SIR, out="model")
    for kind in ("csv", "xlsx"):
        assert run("apply", "model", CASES / f"percent.{kind}", out=kind)["score"]["score"] > 0.8
    np.testing.assert_array_equal(predictions("csv"), predictions("xlsx"))


@pytest.mark.parametrize("kind", ["csv", "xlsx"])
@pytest.mark.parametrize(("fitted", "reading"), [("csv", "as 91 in"), ("xlsx", "as 0.91 in")])
def test_an_earlier_model_predicts_as_it_did_from_either_kind(run, fitted, reading, kind):
    summary = run("apply", EARLIER / f"{fitted}.lowfold", CASES / f"percent.{kind}")
    expected = pd.read_csv(EARLIER / f"{fitted}-predictions.csv")["prediction"]
    np.testing.assert_allclose(predictions()[:20], expected, rtol=1e-9)
    assert reading in summary["notes"][0]


def test_an_earlier_model_reads_a_stream_as_it_reads_the_whole(run, monkeypatch):
    monkeypatch.setattr("lowfold.tables.streaming.survey.SAMPLE_ROWS", 50)
    assert run("apply", EARLIER / "xlsx.lowfold", CASES / "percent.csv", "--stream")["streamed"]
    expected = pd.read_csv(EARLIER / "xlsx-predictions.csv")["prediction"]
    np.testing.assert_allclose(predictions()[:20], expected, rtol=1e-9)


def test_durations_predict(run):
    assert run("reduce", CASES / "durations.xlsx", *SIR)["held_out"]["score"] > 0.97


def test_genes_in_rows_with_the_target_in_a_second_file(run, rng):
    names = pd.Index([f"S{number}" for number in range(60)], name="run")
    genes = pd.DataFrame(rng.normal(size=(60, 4)), names, list("abcd")).round(3)
    sheet = pd.DataFrame({"y": (2 * genes["a"] - genes["c"]).round(3), "age": rng.normal(size=60)})
    genes.T.to_csv("genes.csv")
    sheet.sample(frac=1, random_state=0).to_excel("samples.xlsx")
    genes.assign(y=sheet["y"]).to_csv("plain.csv")
    summary = run("reduce", "genes.csv", "--transpose", "--samples", "samples.xlsx", *SIR)
    assert summary["columns_used"] == list("abcd")
    assert summary["held_out"] == run("reduce", "plain.csv", *SIR, out="plain")["held_out"]
    run("apply", "out", "genes.csv", "--transpose", out="new")
    assert pd.read_csv("new/predictions.csv")["sample_id"].tolist() == list(names)
    assert "--transpose" in run("pca", "genes.csv", "--transpose", "--stream", status=1)


def test_standard_input(run, monkeypatch):
    content = io.BytesIO((CASES / "unicode_text.txt").read_bytes())
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(content))
    piped, named = (run("pca", file) for file in ("-", CASES / "unicode_text.txt"))
    assert piped | {"file": None} == named | {"file": None}
