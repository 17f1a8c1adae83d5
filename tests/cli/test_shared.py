"""What the commands share: advice in their own terms, extrapolation, and reading ahead."""

import re
import threading
from pathlib import Path

import pandas as pd
import pytest

from lowfold.cli import source
from lowfold.cli.arguments import build_parser

pytestmark = pytest.mark.usefixtures("no_pictures")

PYTHON = r"\bn_[a-z]+|=True|\bX\b|\bfrom_[a-z]+|[a-z][A-Z]|\.T\b"
REGRESS = "regress t.csv --space euclidean --response y --predictors a"
MIXED = "mixed t.csv --formula y~a+(1|g)"


@pytest.fixture
def frame(run, rng):
    frame = pd.DataFrame(rng.normal(size=(40, 3)), columns=["a", "b", "y"])
    frame = frame.assign(g=[f"g{i % 8}" for i in range(40)], s=["u", "v"] * 20)
    frame.to_csv("t.csv", index=False)
    frame.assign(a=["<1", *frame["a"][1:]]).to_csv("stray.csv", index=False)
    frame[["a"]].assign(b=2 * frame["a"], c=3 * frame["a"]).to_csv("line.csv", index=False)
    frame[:5].to_csv("short.csv", index=False)
    return frame


@pytest.mark.parametrize(
    "command",
    [
        "pca stray.csv",
        "pca line.csv --nonzero 2 --components 3",
        "reduce short.csv --target y",
        "reduce t.csv --target s --method sir --dimension 3",
        "reduce t.csv --target s --method pfc --dimension 3",
        "regress t.csv --response y a b --space log-euclidean",
        "regress t.csv --response y a b --space wasserstein",
        "mixed stray.csv --formula y~a+(1|g)",
    ],
)
def test_an_error_offers_only_the_commands_own_options(run, frame, command):
    error = run(*command.split(), status=1)
    assert not re.search(PYTHON, error)
    options = vars(build_parser().parse_args([*command.split(), "--out", "out"]))
    assert set(re.findall(r"--(\w+)", error)) <= set(options)


@pytest.mark.parametrize("command", [REGRESS, MIXED])
def test_apply_points_out_rows_beyond_the_fitted_predictors(run, frame, command):
    run(*command.split(), out="model")
    frame.loc[[3, 9], "a"], frame.loc[5, "b"] = [50, -50], 50
    frame.to_csv("new.csv", index=False)
    assert run("apply", "model", "new.csv")["lines_extrapolated"] == [5, 11]
    assert "--" not in run("apply", "model", "stray.csv", status=1)


def test_a_value_too_large_to_square_is_named(run, frame):
    frame.loc[2, "b"] = -1e200
    frame.to_csv("t.csv", index=False)
    assert "Line 4, column 'b': the value is -1e+200" in run("curve", "t.csv", status=1)


def test_a_file_that_is_read_ahead_gives_the_same_results_and_errors(run, frame, monkeypatch):
    Path("ragged.csv").write_text("a,b\n1,2\n3,4\n5,6,7\n")
    usual = run(*REGRESS.split()), run("pca", "ragged.csv", status=1)
    threads, read = [], source.read_table

    def noted(*arguments, **settings):
        threads.append(threading.current_thread())
        return read(*arguments, **settings)

    monkeypatch.setattr(source, "AHEAD_BYTES", 0)
    monkeypatch.setattr(source, "read_table", noted)
    assert (run(*REGRESS.split()), run("pca", "ragged.csv", status=1)) == usual
    assert len(threads) == 2
    assert threading.current_thread() not in threads
