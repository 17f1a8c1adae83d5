"""``lowfold pca`` and ``lowfold curve``, and ``lowfold apply`` with their models."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import lowfold
from lowfold.decomposition import stability

CASES = Path(__file__).parents[1] / "cases"


@pytest.fixture
def run(run, monkeypatch):
    """Run a command on a frame or a file, and give its summary or else its error message."""

    def call(command, source, options="", *, out="out", draw=False):
        if isinstance(source, pd.DataFrame):
            source.to_csv("table.csv", index=False)
            source = "table.csv"
        with monkeypatch.context() as patch:
            if not draw:  # rendering takes most of a run
                patch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)
            return run(*command.split(), source, *options.split(), out=out, status=None)

    return call


def factors(n=200, seed=0):
    """Two factors of three columns each, in very different units."""
    rng = np.random.default_rng(seed)
    X = np.repeat(rng.normal(size=(n, 2)), 3, axis=1)
    X += rng.normal(size=X.shape) * [0.2, 0.2, 0.2, 0.6, 0.6, 0.6]
    return pd.DataFrame(X * [1, 1e3, 1e-2, 5, 1, 40] + 7, columns=list("abcdef"))


def arc(turns, n=150):
    rng = np.random.default_rng(0)
    angle = rng.uniform(0, 2 * np.pi * turns, n)
    x, y = np.array([np.cos(angle), np.sin(angle)]) + rng.normal(0, 0.03, (2, n))
    return pd.DataFrame({"x": x, "y": 1000 * y, "angle": angle})


def scores(folder="out"):
    return pd.read_csv(f"{folder}/scores.csv").filter(like="component_").to_numpy()


def standardised(frame):
    return ((frame - frame.mean()) / frame.std()).to_numpy()


def test_pca_scales_by_default_and_its_files_give_the_scores(run):
    frame = factors()
    summary = run("pca", frame.assign(site=["north", "south"] * 100), "--label Site")
    assert (summary["components"], summary["method"], summary["label"]) == (2, "plain", "site")
    assert_allclose(scores(), lowfold.PCA(2, scale=True).fit_transform(frame), atol=1e-9)
    assert_allclose(lowfold.load("out/model.lowfold").transform(frame.to_numpy()), scores())
    table = pd.read_csv("out/loadings.csv", index_col="variable")
    by_hand = (frame - table["mean"]) / table["scale"] @ table.filter(like="loading")
    assert_allclose(by_hand, scores(), atol=1e-9)
    assert summary["held_out_explained"] == pytest.approx(sum(summary["explained"]), abs=0.02)

    run("pca", frame, "--no-scale --components 3")
    assert_allclose(scores(), lowfold.PCA(3).fit_transform(frame), atol=1e-7)


def test_sparse_pca_agrees_with_the_library(run):
    frame = factors()
    summary = run("pca", frame, "--nonzero 3 2")
    model = lowfold.SparsePCA(2, n_nonzero=[3, 2], scale=True)
    assert_allclose(scores(), model.fit_transform(frame), atol=1e-6)
    assert set(summary["leading_columns"][0]) == set("abc")


def test_gaps_are_kept_and_filled_and_the_model_repeats_them(run):
    full = factors()
    frame = full.mask(np.random.default_rng(1).random(full.shape) < 0.1)
    summary = run("pca", frame)
    assert (summary["rows_used"], summary["cells_imputed"]) == (200, frame.isna().sum().sum())
    Z = standardised(frame)
    assert_allclose(scores(), lowfold.ProbabilisticPCA(2).fit_transform(Z), atol=1e-4)
    filled = pd.read_csv("out/imputed.csv")
    assert_allclose(filled.where(frame.notna()), frame)
    assert np.sqrt((((filled - full) / full.std())[frame.isna()] ** 2).mean().mean()) < 0.65

    run("apply out/model.lowfold", frame.iloc[:40, ::-1], out="new")
    assert_allclose(scores("new"), scores()[:40], atol=1e-9)
    assert_allclose(pd.read_csv("new/imputed.csv")[filled.columns], filled[:40])
    assert run("pca", frame, "--missing drop")["rows_used"] == len(frame.dropna())


def test_a_plain_model_leaves_out_new_rows_with_gaps_and_one_that_keeps_them_does_not(run):
    new = factors(3, seed=1)
    new.loc[1, "a"] = np.nan
    run("pca", factors())
    assert run("apply out/model.lowfold", new, out="new")["lines_left_out"] == [3]
    run("pca", factors(), "--missing keep")
    assert run("apply out/model.lowfold", new, out="new")["cells_imputed"] == 1


def test_wide_noise_has_no_structure_and_held_out_scores_do_not_flatter_it(run):
    X = np.random.default_rng(0).normal(size=(30, 300))
    summary = run("pca", pd.DataFrame(X).add_prefix("x"))
    assert not summary["structure_found"]
    assert summary["held_out_explained"] < summary["explained"][0] / 5
    assert summary["uncertainty_degrees"][0] > 45
    check = stability.check_components(lowfold.PCA(1, scale=True).fit(X), X)
    assert check.scores.std() < scores().std() / 2


def test_the_uncertainty_of_a_direction_is_near_andersons_formula():
    def degrees(seed):
        X = np.random.default_rng(seed).normal(size=(500, 2)) * [2, 1]
        return stability.check_components(lowfold.PCA(1).fit(X), X).degrees[0]

    # The angle is between loadings, which weigh the second column half as much as the first.
    expected = np.degrees(np.sqrt(4 * 1 / (4 - 1) ** 2 / 500)) / 2
    assert np.sqrt(np.mean([degrees(seed) ** 2 for seed in range(40)])) == pytest.approx(
        expected, rel=0.2
    )


def test_a_long_table_is_counted_on_a_sample_and_fitted_whole(run, monkeypatch):
    monkeypatch.setattr(stability, "COMPONENT_ROWS", 100)
    frame = factors(400)
    summary = run("pca", frame)
    assert (summary["rows_compared_with_chance"], summary["rows_checked"]) == (100, 100)
    assert_allclose(scores(), lowfold.PCA(2, scale=True).fit_transform(frame), atol=1e-9)


@pytest.mark.parametrize(("option", "sign"), [("--start-low", 1), ("--start-high", -1)])
def test_a_curve_starts_at_the_chosen_end(run, option, sign):
    frame = arc(0.7)
    summary = run("curve", frame, f"--label angle {option} angle")
    found = pd.read_csv("out/positions.csv")
    assert sign * found["position"].corr(frame["angle"]) > 0.99
    assert summary["order_agreement"] > 0.99
    assert summary["held_out_explained"] > 0.99 > 0.8 > summary["held_out_explained_by_line"]
    points = pd.read_csv("out/curve.csv")
    assert_allclose(np.hypot(points["x"], points["y"] / 1000), 1, atol=0.06)


def test_a_closed_curve_agrees_with_the_library_and_places_new_rows(run):
    frame = arc(1).drop(columns="angle")
    summary = run("curve", frame, "--closed --start-line 5")
    Z, found = standardised(frame), pd.read_csv("out/positions.csv")
    curve = lowfold.PrincipalCurve(closed=True, root=Z[3]).fit(Z)
    assert_allclose(found["position"].drop(3), np.delete(curve.transform(Z), 3), atol=1e-4)
    assert summary["order_agreement"] > 0.98
    loaded = lowfold.load("out/model.lowfold").transform(frame.to_numpy())[:, 0]
    assert_allclose(np.delete(loaded, 3), found["position"].drop(3))

    new = pd.concat([frame[10:12], pd.DataFrame({"x": [5], "y": [0]})])
    assert run("apply out/model.lowfold", new, out="new")["rows_far_from_curve"] == 1
    assert_allclose(pd.read_csv("new/positions.csv")["position"][:2], found["position"][10:12])


@pytest.mark.parametrize("command", ["pca", "curve"])
def test_odd_names_stay_text(run, tmp_path, command):
    frame = factors(30)[["a", "b", "d", "e"]].set_axis(["<script>", "$x_{$", "=1+1", "e"], axis=1)
    run(command, frame.assign(kind=["$x_{$", "=1+1", None] * 10), "--label kind", draw=True)
    report = (tmp_path / "out/report.html").read_text()
    assert "<script" not in report
    assert "&lt;script&gt;" in report
    for path in (tmp_path / "out").glob("*.csv"):
        text = path.read_text()
        assert text.count("=1+1") == text.count("'=1+1")


@pytest.mark.parametrize(
    ("command", "options", "message"),
    [
        ("pca", "--label angel", "Did you mean 'angle'"),
        ("pca", "--components 4", "at most 3"),
        ("pca", "--components 3 --missing keep", "at most 2"),
        ("pca", "--nonzero 9", "only 3 columns"),
        ("pca", "--nonzero 1 1 --components 3", "one for each component"),
        ("pca", "--sparse --missing keep", "need complete rows"),
        ("pca", "--nonzero 1 1 1 1", "Give --nonzero fewer numbers"),
        ("pca", "--keep site", "only numbers can enter"),
        ("curve", "--ignore x y", "At least two numeric columns"),
        ("curve", "--start-low angel", "Did you mean 'angle'"),
        ("curve", "--start-high site", "does not hold numbers"),
        ("curve", "--start-line 1", "between lines 2 and 151"),
    ],
)
def test_mistakes_are_explained(run, command, options, message):
    assert message in run(command, arc(0.5).assign(site=["north", "south"] * 75), options)


def test_a_closed_curve_needs_more_than_a_line(run):
    frame = pd.DataFrame({"celsius": arc(1)["angle"]}).eval("fahrenheit = 1.8 * celsius + 32")
    assert "Leave out --closed" in run("curve", frame, "--closed")


def test_a_file_that_lacks_a_column_is_shown_its_whole_header(run):
    run("pca", arc(0.5))
    message = run("apply out", arc(0.5).drop(columns="angle"), out="new")
    assert "no column 'angle'. The header names 'x', 'y'." in message


def test_real_files_agree_with_the_library(run, shared):
    path = shared("data/arctic_lake.csv")
    run("pca", path, "--label depth --components 2")
    model = lowfold.PCA(2, scale=True)
    assert_allclose(scores(), model.fit_transform(pd.read_csv(path).iloc[:, :3]), atol=1e-9)

    path = shared("data/speed_flow.csv")
    run("curve", path, "--ignore time")
    Z = standardised(pd.read_csv(path)[["flow", "speed"]])
    positions = lowfold.PrincipalCurve().fit_transform(Z)[:, 0]
    assert_allclose(pd.read_csv("out/positions.csv")["position"], positions, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "kind"), [("repeated_patients.csv", "units"), ("random_walks.csv", "time")]
)
def test_dependent_rows_of_noise_show_no_component(run, name, kind):
    summary = run("pca", CASES / name)
    assert (summary["dependence"]["kind"], summary["structure_found"]) == (kind, False)
    summary = run("pca", CASES / name, "--independent")
    assert (summary["dependence"], summary["structure_found"]) == (None, True)


def test_a_few_batches_are_structure_and_named_units_are_not_fitted(run):
    frame = factors().sort_values("a")
    summary = run("pca", frame.assign(batch_id=np.arange(200) // 70))
    assert (summary["dependence"], summary["components"]) == (None, 2)
    summary = run("pca", factors().assign(cage=np.arange(200) % 20), "--groups cage")
    assert (summary["dependence"]["count"], summary["components"]) == (20, 2)
    assert "cage" not in pd.read_csv("out/loadings.csv")["variable"].tolist()


def test_a_curve_holds_out_patients_and_wandering_but_follows_a_path_in_time(run):
    summary = run("curve", CASES / "repeated_patients.csv")
    assert (summary["dependence"]["kind"], summary["straight"]) == ("units", True)
    assert run("curve", CASES / "random_walks.csv")["dependence"]["kind"] == "time"
    path = arc(0.7).sort_values("angle")[["x", "y"]]
    summary = run("curve", path.assign(date=pd.date_range("2020-01-01", periods=len(path))))
    assert summary["dependence"] is None
    assert summary["held_out_explained"] > 0.95


def test_too_many_components_for_a_table_with_gaps(run):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(6, 50))).add_prefix("x")
    assert "Lower --components to 4" in run("pca", frame, "--missing keep --components 5")
    assert run("pca", frame, "--missing keep --components 4")["components"] == 4


@pytest.mark.parametrize("command", ["pca", "curve"])
def test_apply_names_a_column_in_another_unit(run, command):
    run(command, factors())
    same = run("apply out", factors(20, seed=1), out="new")
    other = run("apply out", factors(20, seed=1).eval("c = c / 100"), out="new")
    assert "fitted range" not in str(same)
    assert "Every value of 'c'" in str(other)
