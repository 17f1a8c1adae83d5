"""``lowfold regress`` agrees with the library, from each kind of file."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import LeaveOneOut, cross_val_predict

import lowfold
from lowfold import GlobalFrechetRegression, LocalFrechetRegression, effect_test, spaces
from lowfold.cli.objects.arguments import SPACES
from lowfold.inference.held_out import held_out_errors


@pytest.fixture
def long():
    rng = np.random.default_rng(0)
    units = pd.DataFrame(
        {"subject": range(30), "age": rng.uniform(20, 80, 30).round(1), "arm": ["a", "b"] * 15}
    )
    rows = units.sample(900, replace=True, random_state=0)
    rows["level"] = (rows["age"] * rng.gamma(4, 0.2, 900)).round(2)
    rows["noise"] = rng.normal(size=900).round(2)
    return units, rows


def predicted(folder="out"):
    return pd.read_csv(f"{folder}/predictions.csv").filter(regex="^predicted_").to_numpy()


def test_long_table_agrees_with_the_library(run, long, no_pictures):
    units, rows = long
    rows.to_csv("long.csv", index=False)
    summary = run("regress", "long.csv", "--unit", "SUBJECT", "--response", "level")
    space = spaces.Wasserstein()
    X, y = space.from_table(rows, unit="subject", value="level", predictors=units)
    model = GlobalFrechetRegression(space).fit(X, y)
    table = pd.read_csv("out/predictions.csv").set_index("subject").sort_index()
    assert_allclose(table["predicted_mean"], space.distributions(model.predict(X)).mean())
    assert_allclose(table["held_out_distance"], held_out_errors(model, X, y).distances)
    assert summary["pvalue"] == effect_test(model, X, y).pvalue
    assert summary["columns_left_out"] == {"noise": "varies within a unit"}

    units.drop(columns="subject")[["arm", "age"]].to_csv("new.csv", index=False)
    assert run("apply", "out/model.lowfold", "new.csv", out="new")["r2"] is None
    assert_allclose(predicted("new"), table.filter(regex="^predicted_"))
    again = run("apply", "out/model.lowfold", "long.csv", out="again")
    assert again["r2"] == pytest.approx(model.score(X, y))


def test_predictor_file_is_joined_by_id(run, long, no_pictures):
    units, rows = long
    rows[rows.subject != 3].to_csv("long.csv", index=False)
    rows[["subject", "level"]].to_csv("bare.csv", index=False)
    units.drop(index=3)[::-1].to_csv("units.csv", index=False)
    words = ["--unit", "subject", "--response", "level"]
    run("regress", "long.csv", *words)
    summary = run("regress", "bare.csv", *words, "--predictor-file", "units.csv", out="joined")
    assert_allclose(predicted("joined"), predicted())
    assert len(summary["lines_left_out"]) == (rows.subject == 3).sum()


def test_units_are_joined_with_or_without_their_zeros(run, long, no_pictures):
    units, rows = long
    rows.to_csv("long.csv", index=False)
    rows[["level"]].assign(id=rows.subject.map("{:02}".format)).to_csv("bare.csv", index=False)
    units.rename(columns={"subject": "id"}).to_csv("units.csv", index=False)
    run("regress", "long.csv", "--unit", "subject", "--response", "level")
    words = "bare.csv --unit id --response level --predictor-file units.csv"
    run("regress", *words.split(), out="joined")
    assert_allclose(predicted("joined"), predicted())


@pytest.mark.parametrize("named", [[], ["--predictors", "age", "arm"]])
def test_predictors_written_once_for_a_unit_cost_it_no_rows(run, long, no_pictures, named):
    rows = long[1].reset_index(drop=True)
    rows.loc[40, "level"] = np.nan
    rows.to_csv("long.csv", index=False)
    rows.loc[rows.subject.duplicated(), ["age", "arm"]] = np.nan
    rows.to_csv("once.csv", index=False)
    words = ["--unit", "subject", "--response", "level", *named]
    run("regress", "long.csv", *words)
    summary = run("regress", "once.csv", *words, out="once")
    assert summary["lines_left_out"] == [42]
    assert summary["notes"] == ["Filled gaps in age, arm from the unit's other rows."]
    assert_allclose(predicted("once"), predicted())
    applied = run("apply", "out/model.lowfold", "once.csv", out="new")
    assert applied["lines_left_out"] == [42]
    assert applied["r2"] > summary["held_out"]["score"]
    rows.assign(level=rows.level.mask(rows.subject == 3)).to_csv("new.csv", index=False)
    applied = run("apply", "out/model.lowfold", "new.csv", out="new")
    assert (applied["n_responses"], applied["r2"]) == (30, None)


def test_units_named_only_once_are_refused(run, long):
    rows = long[1].reset_index(drop=True)
    rows.assign(subject=rows.subject.mask(rows.subject.duplicated())).to_csv("x.csv", index=False)
    error = run("regress", "x.csv", "--unit", "subject", "--response", "level", status=1)
    assert "every one of its rows" in error


@pytest.mark.parametrize(
    ("shape", "words", "message"),
    [
        ((4, 5), "--space euclidean", "a row of numbers, but each is 4 × 5"),
        ((), "--space sphere", "2 or more coordinates, but each is 1 number"),
        ((4, 5), "--space log-euclidean", "a square matrix"),
        ((2, 5), "--space kendall-shape", "3 or more landmarks"),
        ((5,), "--space grassmann", "a basis, but each is 5 numbers"),
        ((5,), "--edges 0 1 2", "one count fewer than its 3 --edges"),
    ],
)
def test_arrays_of_the_wrong_shape(run, shape, words, message):
    np.savez("data.npz", y=np.ones((9, *shape)), x=np.linspace(0, 1, 9))
    assert message in run("regress", "data.npz", "--response", "y", *words.split(), status=1)


def points_of(name, x, rng):
    signals = rng.normal(size=(len(x), 3, 12)) * np.exp(0.3 * x)[:, None, None]
    covariances = signals @ signals.mT / 12
    near = np.eye(4, 2) + 0.1 * (rng.normal(size=(len(x), 4, 2)) + x[:, None, None])
    correlations = np.array([np.corrcoef(signal) for signal in signals])
    powers = (signals**2).sum(axis=2)
    return {
        "euclidean": near[:, :, 0],
        "composition": powers / powers.sum(axis=1, keepdims=True),
        "degrees": 100 * near[:, 0, 0],
        "radians": near[:, 0, 0],
        "wasserstein": np.sort(signals[:, 0]),
        "sphere": near[:, :3, 0] / np.linalg.norm(near[:, :3, 0], axis=1, keepdims=True),
        "correlation": correlations,
        "off-log-correlation": correlations,
        "graph-laplacian": spaces.GraphLaplacian.from_adjacency(covariances**2),
        "kendall-shape": near,
        "grassmann": np.linalg.qr(near)[0],
    }.get(name, covariances)


def space_of(name):
    angles = {"degrees": spaces.Angle(360), "radians": spaces.Angle()}
    return angles[name] if name in angles else getattr(spaces, name.title().replace("-", ""))()


@pytest.mark.parametrize("name", SPACES)
def test_every_space_from_an_array_and_from_columns(run, name, no_pictures):
    rng = np.random.default_rng(0)
    x = rng.normal(size=16)
    y = points_of(name, x, rng)
    expected = GlobalFrechetRegression(space_of(name)).fit(x[:, None], y).predict(x[:, None])
    np.savez("data.npz", y=y, x=x)
    run("regress", "data.npz", "--response", "y", "--space", name)
    assert_allclose(predicted(), expected.reshape(16, -1), atol=1e-9)

    columns = pd.DataFrame(y.reshape(16, -1)).add_prefix("y")
    columns.assign(x=x).to_csv("data.csv", index=False)
    run("regress", "data.csv", "--response", *columns, "--space", name, "--width", 2)
    run("apply", "out/model.lowfold", "data.csv", out="new")
    assert_allclose(predicted("new"), expected.reshape(16, -1), atol=1e-6)


def test_every_built_in_space_is_offered():
    kinds = [getattr(spaces, name) for name in spaces.__all__]
    names = {k.__name__ for k in kinds if isinstance(k, type) and issubclass(k, spaces.Space)}
    offered = {type(space_of(name)).__name__ for name in SPACES}
    assert names - offered == {"Space", "EmbeddedSpace", "CurvedSpace", "CustomMetric"}


def test_triangles_of_edge_weights_come_back_as_they_went_in(run, no_pictures):
    x = np.linspace(1, 2, 12)
    edges = pd.DataFrame({"aa": 0 * x, "ba": x, "bb": 0 * x, "ca": 2 * x, "cb": 3 - x, "cc": 0 * x})
    edges.assign(x=x).to_csv("edges.csv", index=False)
    run("regress", "edges.csv", "--response", *edges, "--space", "graph-laplacian")
    assert_allclose(predicted(), edges, atol=1e-9)


def test_array_rows_follow_their_predictors_when_some_are_missing(run, no_pictures):
    x = np.linspace(0, 1, 12) ** 2
    np.save("y.npy", np.c_[x, 2 * x])
    table = pd.DataFrame({"x": x, "id": range(12)})
    table.assign(x=table.x.mask(table.id == 4)).to_csv("x.csv", index=False)
    words = ["regress", "y.npy", "--response", "y", "--space", "euclidean"]
    assert run(*words, "--predictor-file", "x.csv")["lines_left_out"] == [6]
    assert_allclose(predicted(), np.delete(np.c_[x, 2 * x], 4, axis=0), atol=1e-12)
    table[1:].to_csv("x.csv", index=False)
    assert "12 items" in run(*words, "--predictor-file", "x.csv", status=1)


def test_groups_keep_a_forest_from_scoring_on_what_it_memorised(run, no_pictures):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(15, 2)), columns=["x", "y"]).assign(patient=range(15))
    rows = rows.loc[rows.index.repeat(4)] + rng.normal(size=(60, 3)) * [1e-3, 1e-3, 0]
    rows.to_csv("rows.csv", index=False)
    words = ["rows.csv", "--response", "y", "--space", "euclidean", "--predictors", "x"]
    summary = run("regress", *words, "--method", "forest", "--groups", "patient")
    assert summary["held_out"]["score"] < 0.2
    forest = lowfold.FrechetForest().fit(rows[["x"]], rows[["y"]], groups=rows["patient"])
    assert_allclose(predicted(), forest.predict(rows[["x"]]))


def test_held_out_errors_are_those_of_cross_validation():
    rng = np.random.default_rng(0)
    X, y, model = rng.normal(size=(12, 2)), rng.normal(size=(12, 3)), GlobalFrechetRegression()
    squares = np.sum((y - cross_val_predict(model, X, y, cv=LeaveOneOut())) ** 2, axis=1)
    assert_allclose(held_out_errors(model, X, y, cv=LeaveOneOut()).distances ** 2, squares)
    forward = held_out_errors(model, X, y, cv=[(np.arange(8), np.arange(8, 12))]).distances
    assert np.isnan(forward[:8]).all()
    assert_allclose(forward[8:], model.fit(X[:8], y[:8]).residual_distances(X[8:], y[8:]))
    held = held_out_errors(model, X, y, cv=12)
    assert_allclose(held.distances**2, squares)
    assert held.r2 == pytest.approx(1 - squares.sum() / np.sum((y - y.mean(axis=0)) ** 2))


def test_odd_names_stay_text(run, long, tmp_path):
    rows = long[1].rename(columns={"age": "<script>", "arm": "=1+1", "level": "$x_{$"})
    rows.to_csv("long.csv", index=False)
    run("regress", "long.csv", "--unit", "subject", "--response", "$x_{$")
    report = (tmp_path / "out/report.html").read_text()
    assert "<script>" not in report
    assert "&lt;script&gt;" in report
    assert "'=1+1" in pd.read_csv("out/predictions.csv")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--response levle --unit subject", "Did you mean 'level'"),
        ("--response level", "--unit"),
        ("--response level --space wasserstein", "--unit"),
        ("--response level --unit subject --space sphere", "--groups"),
        ("--response level --unit subject --power 2", "--power does not apply"),
        ("--response level --unit subject --period age=3", "--method local"),
        ("--response level --unit subject --weight noise", "negative"),
        ("--response level --unit subject --ignore age arm", "No column can be a predictor"),
        ("--response level --unit subject --groups noise", "changes within a unit"),
        ("--response level --unit subject --groups arm --independent", "contradicts"),
        ("--response level --unit noise --predictors arm", "changes within a unit"),
        ("--response noise --unit subject --bounds 0 none", "outside --bounds"),
        ("--response level --unit subject --groups level", "no other part"),
        ("--response level --unit subject --bounds 5 1", "lower limit first"),
        ("--response level noise --space sphere", "columns named lat and lon"),
        ("--response arm --unit subject", "'arm'"),
        ("--response level noise --space sphere", "The response on line 2"),
        ("--response level noise --space cholesky", "no symmetric matrix"),
    ],
)
def test_mistakes_are_named(run, long, words, message):
    long[1].to_csv("long.csv", index=False)
    assert message in run("regress", "long.csv", *words.split(), status=1)


def test_glucose(run, shared, no_pictures):
    path = shared("data/glucose.csv.gz")
    run("regress", path, "--unit", "subject", "--response", "glucose")
    rows, space = pd.read_csv(path), spaces.Wasserstein()
    units = rows[["subject", "diagnosis"]].drop_duplicates()
    X, y = space.from_table(rows, unit="subject", value="glucose", predictors=units)
    expected = GlobalFrechetRegression(space).fit(X, y).predict(X)
    assert_allclose(lowfold.load("out/model.lowfold").predict(X), expected)


def test_polar_wander(run, shared, no_pictures):
    path = shared("data/polar_wander.csv")
    words = "--response longitude latitude --space sphere --predictors time --method local"
    run("regress", path, *words.split())
    rows = pd.read_csv(path)
    model = LocalFrechetRegression(spaces.Sphere()).fit(rows[["time"]], rows[["x", "y", "z"]])
    expected = model.predict(rows[["time"]])
    assert_allclose(spaces.Sphere.from_lat_lon(*predicted().T), expected, atol=1e-6)


def test_taxi_networks(run, shared, no_pictures):
    path = shared("data/taxi_networks.npz")
    words = "--response laplacians --space graph-laplacian --all-entries"
    summary = run("regress", path, *words.split())
    with np.load(path) as data:
        X, y, names = data["X"], data["laplacians"], data["predictors"].tolist()
    assert summary["predictors"] == names
    expected = GlobalFrechetRegression(spaces.GraphLaplacian()).fit(X, y).predict(X)
    assert_allclose(predicted(), expected.reshape(len(X), -1), atol=1e-6)


def test_a_test_that_cannot_be_made_is_explained_in_words(run, long, no_pictures):
    units, _ = long
    units.assign(months=12 * units["age"], size=np.sin(units["age"])).to_csv("a.csv", index=False)
    summary = run("regress", "a.csv", "--response", "size", "--space", "euclidean")
    assert summary["untested"][0] == (
        "What is tested ('age') is constant, or determined by the other columns. "
        "Leave out the columns that repeat it."
    )


def test_a_factor_of_many_levels_does_not_lead_by_fitting_noise(run, rng, no_pictures):
    rows = pd.DataFrame({"x": rng.normal(size=120), "batch": [f"b{k % 40}" for k in range(120)]})
    rows.assign(y=0.5 * rows["x"] + rng.normal(size=120)).to_csv("rows.csv", index=False)
    words = "--response y --space euclidean --predictors batch x"
    first, second = run("regress", "rows.csv", *words.split())["effects"]
    assert first["predictor"] == "x"
    assert first["share_explained"] < second["share_explained"]
    assert second["adjusted_share"] == pytest.approx(
        1 - (1 - second["share_explained"]) * 118 / 79, abs=0.02
    )


def test_apply_averages_a_new_label_and_names_a_column_out_of_range(run, rng, no_pictures):
    rows = pd.DataFrame({"x": rng.random(40), "site": ["north"] * 10 + ["south"] * 30})
    rows.assign(y=rows["x"] + 4 * (rows["site"] == "north")).to_csv("rows.csv", index=False)
    run("regress", "rows.csv", "--response", "y", "--space", "euclidean")
    new = pd.DataFrame({"x": [50, 60], "site": ["west", "north"], "y": [51, 64]})
    new.to_csv("new.csv", index=False)
    summary = run("apply", "out", "new.csv", out="new")
    assert_allclose(predicted("new")[:, 0], [51, 64])
    assert summary["r2"] == pytest.approx(1)
    assert "'west'" in summary["notes"][0]
    assert "'x'" in summary["notes"][1]
