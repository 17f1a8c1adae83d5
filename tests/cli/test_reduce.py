import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import lowfold
from lowfold.cli import main
from lowfold.cli.commands.reduce.arguments import METHODS
from lowfold.plot import reduction_figure
from lowfold.supervised import GradientLearning, SubspaceClassifier

N = 120


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(N, 4)), columns=["a", "b", "c", "d"])
    frame["y"] = 2 * frame["a"] + frame["b"] + rng.normal(scale=0.1, size=N)
    frame["b"] = 100 * frame["b"] + 50
    return frame.round(4)


def reduce(frame, *options, target="y"):
    frame.to_csv("table.csv", index=False)
    return main(["reduce", "table.csv", "--target", target, "--out", "out", *options])


@pytest.mark.parametrize("options", [[], ["--method", "gradient"]])
def test_results_agree_with_the_library(frame, capsys, options):
    assert reduce(frame, "--json", *options) == 0
    summary = json.loads(capsys.readouterr().out)
    scores = pd.read_csv("out/scores.csv")
    directions = pd.read_csv("out/directions.csv", index_col="variable")
    X, y = frame.drop(columns="y"), frame["y"]
    reducer = (GradientLearning if options else lowfold.AdditiveIndexRegressor)().fit(
        X.to_numpy(), y.to_numpy()
    )

    assert summary["structure_found"]
    assert summary["dimension"] == reducer.n_components_
    assert list(summary["importances"])[:2] == directions.index[:2].tolist() == ["a", "b"]
    assert scores["line"].tolist() == list(range(2, N + 2))
    found = scores["direction_1"]
    np.testing.assert_allclose(found, reducer.transform(X.to_numpy())[:, 0], atol=1e-4)
    by_hand = (X - directions["mean"]) @ directions["coefficient_1"]
    np.testing.assert_allclose(found, by_hand, atol=1e-9)
    error = ((y - scores["held_out_prediction"]) ** 2).mean()
    assert summary["held_out"]["score"] == pytest.approx(1 - error / y.var(ddof=0))
    assert summary["held_out"]["score"] > 0.9
    assert Path("out/directions.png").read_bytes().startswith(b"\x89PNG")


def test_an_untidy_table_of_classes_is_accounted_for(frame, capsys):
    frame["y"] = np.where(frame["y"] > 0, "=1+1", "$x_{$")
    frame["id"] = [f"{i:04}" for i in range(N)]
    frame["=site"] = ["north", "south", "東"] * (N // 3)
    frame.loc[3, "c"] = np.nan
    assert reduce(frame, "--ignore", "d", "--dimension", "2", "--method", "gradient") == 0

    printed = capsys.readouterr().out
    for phrase in [
        "read as 2 classes",
        "Read as categories: =site",
        "Left out (identifier): id",
        "Left out (named after --ignore): d",
        "Left out 1 of 120 rows for missing values: line 5",
        "Dimension: 2",
        "the commonest class is",
    ]:
        assert phrase in printed
    scores = pd.read_csv("out/scores.csv", dtype=str)
    assert scores.loc[3, ["line", "id"]].tolist() == ["6", "0004"]
    assert set(scores["y"]) == set(scores["held_out_prediction"]) == {"'=1+1", "$x_{$"}
    directions = pd.read_csv("out/directions.csv")
    assert directions["variable"].tolist().count("'=site") == 3
    assert directions.drop_duplicates("variable")["importance"].sum() == pytest.approx(1)


def test_an_unrelated_target_is_called_so(frame, capsys):
    frame["y"] = np.random.default_rng(2).permutation(frame["y"])
    assert reduce(frame) == 0
    printed = capsys.readouterr().out
    assert "y appears unrelated to these columns" in printed
    assert "Leading variables" not in printed


def test_task_overrides_the_reading_and_users_names_come_first(frame, capsys):
    frame["line"] = frame.pop("y").clip(-2, 2).round()
    assert reduce(frame, "--task", "continuous", "--json", target="line") == 0
    assert json.loads(capsys.readouterr().out)["held_out"]["metric"] == "r2"
    assert pd.read_csv("out/scores.csv")["line"].tolist() == frame["line"].tolist()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("absent.csv --target y --out out", "absent.csv: No such file"),
        ("scores.csv --target knid --out out", "Did you mean 'kind'?"),
        ("scores.csv --target y --out .", "would overwrite the input"),
        ("scores.csv --target y --out scores.csv", "is a file"),
        ("scores.csv --target y --out out --dimension 9", "at most 5"),
        ("scores.csv --target y --out out --encoding klingon", "klingon is unknown"),
        ("scores.csv --target y --out out --task-column knid", "Did you mean 'kind'?"),
        ("scores.csv --target kind --out out --task-column kind", "both the target and the task"),
        ("scores.csv --target kind --out out --method sir --dimension 3", "--dimension"),
        ("scores.csv --target y --out out --task classes", "too many to be classes"),
        ("scores.csv --target kind --out out --task continuous", "needs numbers"),
    ],
)
def test_mistakes_get_one_line_and_spoil_nothing(frame, capsys, arguments, message):
    frame.assign(kind=["u", "v"] * (N // 2)).to_csv("scores.csv", index=False)
    before = Path("scores.csv").read_bytes()
    assert main(["reduce", *arguments.split(), "--json"]) == 1
    printed = capsys.readouterr()
    assert message in printed.err
    assert (printed.out, printed.err.count("\n")) == ("", 1)
    assert Path("scores.csv").read_bytes() == before


def test_a_refusal_in_one_fold_is_traced_to_a_lone_class(frame, capsys):
    frame["y"] = ["lone", *["u", "v"] * (N // 2)][:N]
    assert reduce(frame, "--method", "sir", "--dimension", "2") == 1
    assert "The class 'lone' has one row" in capsys.readouterr().err


def test_too_few_rows_are_traced_to_missing_values(frame, capsys):
    frame.loc[2:, "c"] = np.nan
    assert reduce(frame, "--keep", "c", "--method", "gradient") == 1
    assert "most often in 'c', left only 2 of 120 rows" in capsys.readouterr().err


@pytest.mark.parametrize(
    "option",
    [
        ["--dimension", "0"],
        ["--task", "other"],
        ["--unknown"],
        ["--method", "multi-task"],
        ["--method", "sir", "--adjust", "c"],
        ["--method", "sir", "--event", "c"],
        ["--task", "classes", "--event", "c"],
        ["--method", "sir", "--task-column", "c"],
    ],
)
def test_a_wrong_command_line_exits_with_two(frame, option):
    with pytest.raises(SystemExit) as stop:
        reduce(frame, *option)
    assert stop.value.code == 2


def test_help_loads_no_numerical_library():
    command = [sys.executable, "-X", "importtime", "-m", "lowfold", "reduce", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--target" in result.stdout
    assert "numpy" not in result.stderr


@pytest.mark.parametrize("method", ["sir", "save", "phd", "localized-sir", "sectioned-sir", "pfc"])
def test_each_method_saves_the_library_fit(frame, capsys, method):
    assert reduce(frame, "--method", method, "--json") == 0
    summary = json.loads(capsys.readouterr().out)
    X, y = frame.drop(columns="y").to_numpy(), frame["y"].to_numpy()
    model = lowfold.SubspaceRegressor(getattr(lowfold, METHODS[method].estimator)()).fit(X, y)
    np.testing.assert_allclose(
        lowfold.load("out/model.lowfold").predict(X), model.predict(X), atol=1e-4
    )
    assert (summary["method"], summary["plotted_scores"]) == (method, "fitted")
    assert sum(summary["importances"].values()) == pytest.approx(1)


def test_the_mixture_gives_its_credible_radius(frame, capsys):
    assert reduce(frame[["a", "b", "y"]][:50], "--method", "mixture", "--dimension", "1") == 0
    radius = lowfold.load("out/model.lowfold").reducer_.credible_radius()
    assert f"Credible radius: {radius:.3f}" in capsys.readouterr().out
    assert "figure-chains.svg" in Path("out/report.html").read_text("utf-8")


def test_tasks_are_fitted_and_a_new_one_is_predicted(frame, capsys):
    frame = frame.drop(columns="d")[:54].assign(site=[1, 2, 3] * 18)
    frame["y"] += 3 * frame["c"] * (frame["site"] == 3)
    assert reduce(frame, "--task-column", "Site", "--dimension", "1", "--json") == 0
    summary = json.loads(capsys.readouterr().out)
    X, sites = frame[["a", "b", "c"]].to_numpy(), frame["site"].astype(str).to_numpy()
    fit = lowfold.MultiTaskGradientLearning(1).fit(X, frame["y"].to_numpy(), sites)
    assert summary["task_shares"] == pytest.approx(fit.task_shares_, abs=1e-4)
    assert summary["held_out"]["tasks_alone"] < 0.1 < 0.9 < summary["held_out"]["score"]
    assert pd.read_csv("out/tasks.csv").loc[2, "own_leading_variable"] == "c"

    frame.loc[0, "site"] = 9
    frame.to_csv("new.csv", index=False)
    assert main(["apply", "out/model.lowfold", "new.csv", "--out", "new", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["new_tasks"] == ["9"]
    expected = np.r_[fit.functions(X[:1]), fit.functions(X[1:], sites[1:])]
    np.testing.assert_allclose(
        pd.read_csv("new/predictions.csv")["prediction"], expected, atol=1e-3
    )


def test_wide_tables_are_drawn_by_held_out_scores(rng, capsys, monkeypatch):
    drawn = []

    def draw(scores, *arguments, **options):
        drawn.append(scores)
        return reduction_figure(scores, *arguments, **options)

    monkeypatch.setattr("lowfold.plot.reduction_figure", draw)
    frame = pd.DataFrame(rng.normal(size=(40, 80))).add_prefix("x").assign(y=["u", "v"] * 20)
    assert reduce(frame, "--method", "sir") == 0
    assert "shows held-out scores" in capsys.readouterr().out
    np.testing.assert_allclose(
        drawn[0][:, 0], pd.read_csv("out/scores.csv")["held_out_direction_1"]
    )


def test_an_interrupted_run_leaves_earlier_results_whole(frame, monkeypatch):
    assert reduce(frame, "--method", "sir") == 0
    before = {path: path.read_bytes() for path in Path("out").iterdir()}
    write = Path.write_bytes

    def interrupt(path, contents):
        write(path, contents[:100])
        if "report" in path.name:
            raise KeyboardInterrupt

    monkeypatch.setattr(Path, "write_bytes", interrupt)
    assert reduce(frame, "--method", "pfc") == 130
    assert {path: path.read_bytes() for path in Path("out").iterdir()} == before


def test_embryo_stages_agree_with_the_library(shared, capsys):
    data = np.load(shared("data/guo_embryo.npz"))
    X, y = data["X"][::2], data["stage"][::2]
    frame = pd.DataFrame(X, columns=data["genes"]).assign(y=y)
    assert reduce(frame, "--method", "sir", "--task", "classes") == 0
    assert capsys.readouterr().err == ""
    expected = SubspaceClassifier(lowfold.SIR()).held_out_predictions(X, y)
    np.testing.assert_array_equal(pd.read_csv("out/scores.csv")["held_out_prediction"], expected)


def test_a_good_score_is_not_called_unrelated(frame, capsys, monkeypatch):
    fit = lowfold.SIR.fit

    def doubt(self, X, y):
        fit(self, X, y).structure_found_ = False
        return self

    monkeypatch.setattr(lowfold.SIR, "fit", doubt)
    assert reduce(frame, "--method", "sir") == 0
    assert "Relationship unconfirmed" in capsys.readouterr().out


def test_a_given_dimension_is_not_called_a_finding(frame, capsys):
    assert reduce(frame, "--method", "sir", "--dimension", "3") == 0
    assert "3 weighted sums of the columns, as --dimension asked" in capsys.readouterr().out


def test_identifiers_are_not_tasks(frame, capsys):
    assert reduce(frame.assign(id=[f"p{i}" for i in range(N)]), "--task-column", "id") == 1
    assert "differs in every row" in capsys.readouterr().err
