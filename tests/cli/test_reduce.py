import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from lowfold.cli import main
from lowfold.supervised import GradientLearning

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


def test_results_agree_with_the_library(frame, capsys):
    assert reduce(frame, "--json") == 0
    summary = json.loads(capsys.readouterr().out)
    scores = pd.read_csv("out/scores.csv")
    directions = pd.read_csv("out/directions.csv", index_col="variable")
    X, y = frame.drop(columns="y"), frame["y"]
    reducer = GradientLearning().fit(X.to_numpy(), y.to_numpy())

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
    assert reduce(frame, "--ignore", "d", "--dimension", "2") == 0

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


def test_too_few_rows_are_traced_to_missing_values(frame, capsys):
    frame.loc[2:, "c"] = np.nan
    assert reduce(frame, "--keep", "c") == 1
    assert "most often in 'c', left only 2 of 120 rows" in capsys.readouterr().err


@pytest.mark.parametrize("option", [["--dimension", "0"], ["--task", "other"], ["--unknown"]])
def test_a_wrong_command_line_exits_with_two(frame, option):
    with pytest.raises(SystemExit) as stop:
        reduce(frame, *option)
    assert stop.value.code == 2


def test_help_loads_no_numerical_library():
    command = [sys.executable, "-X", "importtime", "-m", "lowfold", "reduce", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--target" in result.stdout
    assert "numpy" not in result.stderr
