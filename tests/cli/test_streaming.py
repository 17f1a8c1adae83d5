"""Streamed commands against the same commands in memory, with parts and samples made tiny."""

import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from lowfold.cli import main
from lowfold.cli.streaming import require_shared, scratch_folder
from lowfold.decomposition.standardised import unwrapped
from lowfold.storage import read_archive

pytestmark = pytest.mark.usefixtures("no_pictures")

N = 1500
ACCOUNT = (
    *("rows_used", "lines_left_out", "missing_values", "footer_lines", "header_line"),
    *("columns_used", "text_columns", "columns_left_out", "notes"),
)
PCA = ("--components", 2, "--missing", "drop", "--label", "site")


@pytest.fixture(autouse=True)
def _small_parts(monkeypatch):
    monkeypatch.setattr("lowfold.tables.io.text.blocks.BLOCK_CHARACTERS", 40_000)
    monkeypatch.setattr("lowfold.tables.io.text.blocks.CHARACTERS_PER_COLUMN", 1)
    monkeypatch.setattr("lowfold.tables.io.parts.PART_CELLS", 2500)
    monkeypatch.setattr("lowfold.tables.streaming.survey.SAMPLE_ROWS", 150)


@pytest.fixture
def frame(rng):
    """A count of the rows, a label and a flag that appear late, and rare gaps."""
    a, b, c = rng.normal(size=(3, N))
    frame = pd.DataFrame({"k": rng.permutation(N), "id": [f"{i:05}" for i in range(N)]})
    frame = frame.assign(a=a, b=b + a, c=c, flag=0, site=rng.choice(["north", "south"], N))
    frame["y"] = 2 * a + b + 0.1 * rng.normal(size=N)
    frame.loc[N - 3 :, "site"] = "the\nisland"
    frame.loc[N - 9 : N - 8, "flag"] = 1
    frame.loc[[5, 900], "c"] = np.nan
    return frame


def both(run, *words, more=("--stream",)):
    """Run in memory and streamed, which must account for the file alike."""
    whole, streamed = run(*words, out="whole"), run(*words, *more, out="out")
    assert "streamed" not in whole
    assert streamed["streamed"]["rows_sampled"] < 250
    assert {key: streamed[key] for key in ACCOUNT} == {key: whole[key] for key in ACCOUNT}
    assert sorted(p.name for p in Path("out").iterdir()) == sorted(
        p.name for p in Path("whole").iterdir()
    )
    return whole, streamed


def assert_same(name, apart=()):
    ours, theirs = (pd.read_csv(f"{out}/{name}", dtype={"id": str}) for out in ("out", "whole"))
    assert list(ours) == list(theirs)
    ours, theirs = (table.drop(columns=list(apart)) for table in (ours, theirs))
    pd.testing.assert_frame_equal(ours, theirs, rtol=1e-9, atol=1e-9)


def test_pca_of_an_awkward_text_equals_that_in_memory(run, frame):
    text = frame.rename(columns={"a": "é"}).to_csv(index=False, sep=";", decimal=",", na_rep="-")
    Path("t.csv").write_text(f"A title\n{text}\nTotal;;3\n", encoding="cp1252")
    _, streamed = both(run, "pca", "t.csv", "--encoding", "cp1252", *PCA)
    assert streamed["columns_left_out"]["k"] == "row number"
    assert "flag" in streamed["columns_used"]
    assert_same("scores.csv")
    assert_same("loadings.csv")
    assert read_archive("out/model.lowfold")[1] == read_archive("whole/model.lowfold")[1]


@pytest.mark.parametrize("flipped", [False, True])
def test_all_the_rows_decide_whether_a_column_is_mostly_empty(run, frame, rng, flipped):
    gaps = rng.permutation(N) <= N / 2
    frame["e"] = frame["a"].mask(gaps != flipped).astype(object).fillna("-")
    frame["f"] = frame["b"].mask(gaps == flipped)
    frame.to_csv("t.csv", index=False)
    _, streamed = both(run, "pca", "t.csv", *PCA)
    assert streamed["columns_left_out"]["f" if flipped else "e"] == "empty in 751 of 1,500 rows"


def test_gaps_in_unused_columns_do_not_hide_a_rare_value(run, frame):
    frame["remark"] = 1.0
    frame.loc[100:119, "flag"] = 1
    frame.loc[N - 9 :, "flag"] = 0
    frame.loc[100:117, "a"] = frame.loc[118:119, "remark"] = np.nan
    frame.to_csv("t.csv", index=False)
    _, streamed = both(run, "pca", "t.csv", *PCA, "--ignore", "remark")
    assert "flag" in streamed["columns_used"]


def test_a_wild_cell_outside_the_sample_shows_in_the_held_out_score(run, frame):
    frame.loc[1001, "y"] = 1e6
    frame.to_csv("t.csv", index=False)
    words = ("reduce", "t.csv", "--target", "y", "--method", "sir", "--dimension", 1)
    assert run(*words, "--stream")["held_out"]["score"] < 0.1


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGHUP")
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_signal_leaves_nothing_though_a_task_still_writes(tmp_path, monkeypatch, name):
    end, remove = signal.Signals[name], shutil.rmtree

    def late_write(path, **options):
        with pytest.raises(FileNotFoundError):
            (folder / "late").touch()
        remove(path, **options)

    monkeypatch.setattr(shutil, "rmtree", late_write)
    earlier = signal.signal(end, signal.SIG_DFL)
    try:
        with pytest.raises(KeyboardInterrupt), scratch_folder(tmp_path) as folder:
            signal.raise_signal(end)
    finally:
        assert signal.signal(end, earlier) == signal.SIG_DFL
    assert not list(tmp_path.iterdir())


def test_a_gap_outside_the_sample_is_filled(run, frame):
    frame.to_parquet("t.parquet")
    whole, streamed = both(run, "pca", "t.parquet", "--components", 1)
    assert streamed["cells_imputed"] == whole["cells_imputed"] == 2
    run("pca", "t.parquet", "--components", 1, out="model")
    both(run, "apply", "model", "t.parquet")
    for name in ("scores.csv", "imputed.csv", "gaps.csv"):
        assert_same(name)


@pytest.mark.parametrize("scale", ["--scale", "--no-scale"])
def test_a_model_of_gaps_is_fitted_to_every_row(run, rng, scale):
    X = rng.normal(size=(N, 2)) @ rng.normal(size=(2, 6)) + rng.normal(size=(N, 6)) / 2 + 1e3
    X[rng.random(X.shape) < 0.15] = np.nan
    pd.DataFrame(X).add_prefix("x").to_parquet("t.parquet")
    whole, streamed = both(run, "pca", "t.parquet", scale, "--components", 2)
    assert streamed["rows_compared_with_chance"] == whole["rows_used"]
    ours, theirs = (unwrapped(read_archive(f"{out}/model.lowfold")[0]) for out in ("out", "whole"))
    assert ours.log_likelihood_ == pytest.approx(theirs.log_likelihood_, abs=0.02)
    np.testing.assert_allclose(ours.components_, theirs.components_, atol=2e-3)


def test_the_count_includes_a_component_too_weak_for_the_sample(run, rng):
    strong, weak = rng.normal(size=(2, N, 1))
    X = rng.normal(size=(N, 12)) + np.hstack(
        [0.7 * strong] * 4 + [0.35 * weak] * 4 + [0 * weak] * 4
    )
    pd.DataFrame(X).add_prefix("x").to_parquet("t.parquet")
    whole, streamed = both(run, "pca", "t.parquet")
    assert streamed["components"] == whole["components"] == 2


@pytest.mark.parametrize("classes", [False, True])
def test_reduce_and_apply_equal_those_in_memory(run, frame, classes):
    if classes:
        frame["y"] = np.where(frame["y"] > 0, "high", "low")
    frame.sort_values("y").to_csv("t.csv", index=False)
    words = ("reduce", "t.csv", "--target", "y", "--method", "sir", "--dimension", 1)
    whole, streamed = both(run, *words)
    assert streamed["classes"] == whole["classes"]
    assert_same("directions.csv")
    assert_same("scores.csv", apart=["held_out_prediction"])
    assert 140 < pd.read_csv("out/scores.csv")["held_out_prediction"].count() < 200
    ours, theirs = (read_archive(f"{out}/model.lowfold")[1] for out in ("out", "whole"))
    assert list(ours) == list(theirs)
    assert all(ours[key] == theirs[key] for key in ("recipe", "target", "task", "classes"))
    np.testing.assert_allclose(ours["score_range"], theirs["score_range"])

    Path("out").rename("model")
    Path("whole").rename("other")
    frame["y"] = frame["y"].astype(object)
    frame.loc[700, "y"], frame.loc[800, "a"] = "TBD", 50
    # So many rows in a run that one part has none to use.
    frame.loc[:699, "site"] = "west"
    frame.to_csv("new.csv", index=False)
    whole, streamed = both(run, "apply", "model", "new.csv")
    assert_same("predictions.csv")
    for key in ("new_classes", "target_unreadable", "lines_extrapolated"):
        assert streamed[key] == whole[key]
    assert streamed["new_classes"] or streamed["target_unreadable"]


def test_regress_on_a_folder_equals_that_in_memory(run, frame):
    for site, rows in frame.replace("the\nisland", "isle").groupby("site"):
        Path(f"data/site={site}").mkdir(parents=True)
        rows.drop(columns="site").to_parquet(f"data/site={site}/part-0.parquet", index=False)
    options = ("--response", "y", "b", "--space", "euclidean", "--predictors", "c", "a", "site")
    whole, streamed = both(run, "regress", "data", *options)
    assert streamed["n_responses"] == whole["n_responses"] == N - 2
    assert streamed["n_independent"] == whole["n_independent"]
    assert_same("predictions.csv", apart=["held_out_distance"])
    assert pd.read_csv("out/predictions.csv")["line"][0] == "site=isle/part-0.parquet:1"
    Path("out").rename("model")
    Path("whole").rename("other")
    # Only a fit that saw every row's predictors finds that none of them lies beyond it.
    assert both(run, "apply", "model", "data")[1]["lines_extrapolated"] == []
    assert_same("predictions.csv")


def test_regress_counts_the_groups_of_every_row(run, frame):
    frame.assign(subject=np.arange(N) // 3).to_parquet("t.parquet")
    options = ("--response", "y", "--space", "euclidean", "--predictors", "a")
    summary = run("regress", "t.parquet", *options, "--groups", "subject", "--stream")
    assert summary["n_independent"] == N // 3


def test_a_cluster_gives_the_same_results(run, frame, cluster):
    frame.to_csv("t.csv", index=False)
    both(run, "pca", "t.csv", *PCA, more=("--scheduler", cluster.scheduler_address))
    assert_same("scores.csv")


def test_workers_must_see_the_folder(client, tmp_path):
    with pytest.raises(ValueError, match="Choose an --out that every worker has"):
        require_shared(client, tmp_path / "absent")


def test_a_scheduler_that_does_not_answer_is_an_error(run, frame, monkeypatch):
    monkeypatch.setattr("lowfold.cli.streaming.CONNECT_SECONDS", 0.2)
    frame.to_csv("t.csv", index=False)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        error = run("pca", "t.csv", "--scheduler", address, status=1)
    assert f"No Dask scheduler answers at {address}" in error


def test_a_late_fault_names_its_file_and_line_and_leaves_nothing(run, frame):
    Path("data").mkdir()
    frame = frame.drop(columns="site").astype({"a": object})
    frame[:700].to_csv("data/1.csv", index=False)
    frame.loc[1400, "a"] = "<0.1"
    frame[700:].to_csv("data/2.csv", index=False)
    error = run("pca", "data", "--stream", status=1)
    assert "Line 2.csv:702, column 'a': '<0.1' is not a number" in error
    assert not list(Path("out").iterdir())


def test_results_inside_the_folder_are_never_read(run, frame):
    Path("data").mkdir()
    frame[:50].to_csv("data/1.csv", index=False)
    Path("data/README.md").write_text("About")
    for out in ("data/first", "data/second", "data/second"):
        summary = run("pca", "data", *PCA, out=out)
        assert summary["rows_used"] == 49
    assert "README.md" in summary["notes"][-1]
    assert "the results would be taken for data" in run("pca", "data", out="data", status=1)


def test_size_decides_between_reading_streaming_and_refusing(run, frame, monkeypatch, capsys):
    frame.to_csv("t.csv", index=False)
    size = Path("t.csv").stat().st_size
    monkeypatch.setattr("lowfold.cli.capacity.available_memory", lambda: size)
    assert main(["pca", "t.csv", *map(str, PCA), "--out", "out"]) == 0
    printed = capsys.readouterr().out
    assert "Streamed the table in parts. A random sample of" in printed
    assert "Left out 2 of 1,500 rows" in printed
    assert f"would take about {size / 1e6:.3g} MB" in run("curve", "t.csv", status=1)
    mixture = ("reduce", "t.csv", "--target", "y", "--method", "mixture")
    assert "Streaming does not work with --method mixture" in run(*mixture, status=1)
    assert "--stream does not work with --method mixture" in run(*mixture, "--stream", status=1)

    monkeypatch.setattr("lowfold.cli.capacity.has_dask", lambda: False)
    for more in ([], ["--stream"]):
        assert 'pip install "lowfold[dask]"' in run("pca", "t.csv", *more, status=1)
    monkeypatch.setattr("lowfold.cli.capacity.available_memory", lambda: 3 * size)
    assert "streamed" not in run("pca", "t.csv", *PCA)


def test_a_small_pca_imports_neither_dask_nor_another_family(frame, tmp_path):
    frame[:30].to_csv(tmp_path / "t.csv", index=False)
    script = (
        "import sys; from lowfold.cli import main;"
        "assert main(['pca', 't.csv', '--label', 'misspelt', '--out', 'out']) == 1;"
        "import lowfold; lowfold.save(lowfold.PCA(1).fit([[0, 1], [2, 4]]), 'm');"
        "lowfold.load('m');"
        "assert 'lowfold.cli.streaming' in sys.modules;"
        "assert not {'dask', 'lowfold.frechet', 'lowfold.variational'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True, capture_output=True)


@pytest.mark.parametrize("second", ["1.234,5.678", "0.5,1.25"])
def test_a_folder_with_both_decimal_marks_is_refused(run, second):
    Path("data").mkdir()
    Path("data/1.csv").write_text("a;b\n1,5;2,25\n3,5;1,75\n")
    Path("data/2.csv").write_text(f"a,b\n{second}\n")
    assert "2.csv: Earlier files have the decimal mark ','" in run("pca", "data", status=1)
    # A mark that could be either is settled by the earlier files.
    Path("data/2.csv").write_text("a;b\n1,234;5,678\n")
    run("pca", "data")
    assert pd.read_csv("out/loadings.csv")["mean"][0] == pytest.approx(6.234 / 3)


def test_all_the_rows_decide_whether_nines_are_a_code(run, frame, rng):
    frame["stay"], frame["score"] = rng.integers(1, 20, (2, N))
    frame.loc[[10, 400, 800, 1200], ["stay", "score"]] = 99
    frame.loc[[11, 401], "stay"] = 60, 120
    frame.to_csv("t.csv", index=False)
    _, streamed = both(run, "pca", "t.csv", *PCA)
    assert streamed["missing_values"] == {"score": 4, "c": 2}
    ours, theirs = (read_archive(f"{out}/model.lowfold")[1] for out in ("out", "whole"))
    assert ours["recipe"] == theirs["recipe"]


def test_totals_are_passed_over_or_kept_alike(run, frame):
    rows = frame[["a", "b", "y"]]
    pd.concat([rows, rows.agg(["sum"])]).to_csv("t.csv", index=False)
    assert both(run, "pca", "t.csv")[1]["rows_used"] == N
    assert both(run, "pca", "t.csv", "--with-totals")[1]["rows_used"] == N + 1


@pytest.mark.skipif(sys.platform != "linux", reason="only there are workers forked")
def test_a_forked_worker_is_killed_by_its_pools_signal():
    script = """
import multiprocessing, signal, time
from lowfold.cli.streaming import _interruptible
with _interruptible():
    for _ in range(20):
        worker = multiprocessing.get_context("fork").Process(target=time.sleep, args=[20])
        worker.start()
        worker.terminate()
        worker.join()
        assert worker.exitcode == -signal.SIGTERM
"""
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)
