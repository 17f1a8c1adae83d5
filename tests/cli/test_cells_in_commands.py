from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from lowfold.storage import archive_bytes, read_archive

CASES = Path(__file__).parents[1] / "cases"
PLOTS = CASES / "plot_labels.csv"

pytestmark = pytest.mark.usefixtures("no_pictures")


def test_plots_stay_apart_as_groups_and_units(run):
    assert run("mixed", PLOTS, "--formula", "y ~ x + (1|plot)")["groups"] == {"plot": 30}
    grouped = run("reduce", PLOTS, "--target", "y", "--groups", "plot", "--method", "sir")
    assert grouped["dependence"]["count"] == 30

    plots = pd.read_csv(PLOTS, dtype=str)
    units = plots.drop_duplicates("plot")[["plot", "x"]]
    plots[["plot", "y"]].to_csv("long.csv", index=False)
    units.to_csv("units.csv", index=False)
    words = ["--unit", "plot", "--predictor-file", "units.csv", "--space", "wasserstein"]
    assert run("regress", "long.csv", "--response", "y", *words)["n_responses"] == 30


def test_classes_keep_their_text(run):
    X = np.random.default_rng(0).normal(size=(60, 2)).round(2)
    pd.DataFrame(X, columns=["a", "b"]).assign(y=np.where(X[:, 0] > 0, "7", "007")).to_csv(
        "t.csv", index=False
    )
    summary = run("reduce", "t.csv", "--target", "y", "--task", "classes", "--method", "sir")
    assert set(summary["classes"]) == {"7", "007"}


def test_a_mixed_model_averages_over_labels_and_can_keep_a_code(run):
    plots = pd.read_csv(PLOTS, dtype=str).assign(crop=list("aaab") * 30)
    plots.loc[4:7, "x"] = "-999"
    plots.to_csv("t.csv", index=False)
    formula = ["--formula", "y ~ x + crop + (1|plot)"]
    assert run("mixed", "t.csv", *formula, "--keep", "x")["rows_used"] == 120
    assert run("mixed", "t.csv", *formula)["rows_used"] == 116
    Path("new.csv").write_text("plot,x,crop\n1.10,0.5,z\n1.10,0.5,a\n1.10,0.5,b\n1.1,0.5,b\n")
    assert "average label" in run("apply", "out", "new.csv", out="new")["notes"][0]
    new, a, b, other_plot = pd.read_csv("new/predictions.csv")["prediction"]
    assert new == pytest.approx(0.75 * a + 0.25 * b)
    assert b != pytest.approx(other_plot)


def test_a_counter_does_not_hide_copied_rows(run):
    rows = pd.read_csv(CASES / "copied_rows.csv")
    rows.assign(No=1001 + np.arange(len(rows))).to_csv("t.csv", index=False)
    summary = run("regress", "t.csv", "--response", "a", "b", "--space", "euclidean")
    assert summary["columns_left_out"] == {"No": "row number"}
    assert summary["n_independent"] == 30
    assert summary["pvalue"] > 0.05


@pytest.mark.parametrize("file", ["t.csv", "t.parquet", "t.xlsx", "folder", "turned.csv"])
def test_totals_can_be_read_as_data(run, file):
    rows = pd.DataFrame(np.random.default_rng(0).uniform(5, 9, (20, 3)).round(2)).add_prefix("x")
    rows = pd.concat([rows.rename("s{}".format), rows.sum().to_frame("Total").T])
    rows = rows.rename_axis("name").reset_index()
    Path("folder").mkdir()
    for path in ("t.csv", "folder/t.csv"):
        rows.to_csv(path, index=False)
    rows.to_parquet("t.parquet")
    rows.to_excel("t.xlsx", index=False)
    rows.T.to_csv("turned.csv", header=False)
    words = ["pca", file, *["--transpose"] * (file == "turned.csv")]
    assert run(*words)["rows_used"] == 20
    assert run(*words, "--with-totals")["rows_used"] == 21


def test_an_earlier_unscaled_curve_reads_percentages_from_a_workbook(run):
    run("curve", CASES / "percent.csv", "--no-scale", out="model")
    model, metadata = read_archive("model/model.lowfold")
    del metadata["ranges"], metadata["recipe"]["shares"], metadata["recipe"]["codes"]
    Path("earlier.lowfold").write_bytes(archive_bytes(model, metadata))
    run("apply", "earlier.lowfold", CASES / "percent.xlsx")
    ours, theirs = (pd.read_csv(f"{out}/positions.csv")["position"] for out in ("out", "model"))
    np.testing.assert_allclose(ours, theirs, atol=1e-6)
