"""Fréchet regression from Dask, memory maps and devices gives the in-memory answers."""

import pickle
import tracemalloc

import array_api_strict as xp
import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

import lowfold
from lowfold import FrechetForest, GlobalFrechetRegression, LocalFrechetRegression, spaces
from lowfold.arrays import is_lazy, to_host
from lowfold.partitions import limits

FLAT = {
    "numbers": (None, lambda Z: Z[:, 0]),
    "vectors": (spaces.Euclidean(), lambda Z: Z + 1e3),
    "quantiles": (spaces.Wasserstein(), lambda Z: np.sort(Z)),
    "power": (spaces.PowerEuclidean(0.5), lambda Z: definite(Z)),
    "logs": (spaces.LogEuclidean(), lambda Z: definite(Z)),
    "cholesky": (spaces.Cholesky(), lambda Z: definite(Z)),
    "log_cholesky": (spaces.LogCholesky(), lambda Z: definite(Z)),
    "correlation": (spaces.Correlation(), lambda Z: correlations(Z)),
    "graphs": (spaces.GraphLaplacian(0.5), lambda Z: laplacians(Z)),
}
CURVED = {
    "sphere": (spaces.Sphere(), lambda Z: (Z + 6) / np.linalg.norm(Z + 6, axis=1)[:, None]),
    "affine": (spaces.AffineInvariant(), lambda Z: definite(Z)),
    "bures": (spaces.BuresWasserstein(), lambda Z: definite(Z)),
}


def definite(Z):
    return Z[:, :, None] * Z[:, None] / 10 + np.eye(3)


def correlations(Z):
    scales = np.sqrt(definite(Z).diagonal(axis1=1, axis2=2))
    return definite(Z) / scales[:, :, None] / scales[:, None]


def laplacians(Z):
    return spaces.GraphLaplacian.from_adjacency(np.abs(definite(Z)) * (1 - np.eye(3)))


def sample(rng, case="vectors", n=200):
    space, points_of = (FLAT | CURVED)[case]
    X = rng.normal(size=(n, 3))
    weights = rng.exponential(size=n) * (np.arange(n) >= 0.35 * n)
    return space, X, points_of(X / 2 + rng.normal(size=(n, 3))), weights


def assert_same(found, expected, tolerance=1e-9):
    assert_allclose(to_host(found), expected, rtol=0, atol=tolerance * np.ptp(expected))


@pytest.fixture(autouse=True)
def synchronous(request):
    with dask.config.set({} if "client" in request.fixturenames else {"scheduler": "sync"}):
        yield


@pytest.fixture(params=["strict", "torch"])
def move(request):
    if request.param == "strict":
        return lambda array: xp.asarray(array, device=xp.Device("device1"))
    torch = pytest.importorskip("torch")
    return lambda array: torch.tensor(array, requires_grad=array.dtype.kind == "f")


@pytest.mark.parametrize("case", FLAT)
def test_every_flat_space_fits_predicts_and_scores(rng, uneven, case):
    space, X, y, weights = sample(rng, case)
    whole = GlobalFrechetRegression(space).fit(X, y, weights)
    model = clone(whole).fit(uneven(X), uneven(y), uneven(weights))
    assert vars(model).keys() == vars(whole).keys()
    predicted = model.predict(uneven(X))
    assert is_lazy(predicted)
    assert_same(predicted.compute(), whole.predict(X))
    score = model.score(uneven(X), uneven(y), weights)
    assert score == pytest.approx(whole.score(X, y, weights), abs=1e-9)


@pytest.mark.parametrize("lazy", ["X", "y", "finer y", "frame of y"])
def test_either_side_may_be_lazy(rng, uneven, lazy):
    _, X, y, weights = sample(rng)
    whole = GlobalFrechetRegression().fit(X, y, weights)
    pair = {
        "X": (uneven(X), y),
        "y": (X, uneven(y)),
        "finer y": (da.from_array(X), da.from_array(y, (30, 2))),
        "frame of y": (X.tolist(), uneven(pd.DataFrame(y))),
    }[lazy]
    model = clone(whole).fit(*pair, weights)
    assert_same(model.predict(X), whole.predict(X))
    assert_same(model.residual_distances(*pair), whole.residual_distances(X, y))
    assert model.score(*pair) == pytest.approx(whole.score(X, y), abs=1e-9)


@pytest.mark.parametrize("kind", ["collinear", "shifted", "float32", "short", "wide"])
def test_awkward_predictors(rng, uneven, kind):
    _, X, y, _ = sample(rng, n=60)
    X = {
        "collinear": np.column_stack([X, X[:, 0], np.full(60, 0.1), X[:, 1] + 1e-4 * y[:, 0] ** 2]),
        "shifted": X * [1e-9, 1, 1e9] + [0, 1e5, 0],
        "float32": np.column_stack([X, X.sum(axis=1)]).astype(np.float32),
        "short": rng.normal(size=(60, 90)),
        "wide": rng.normal(size=(60, 20_000)),
    }[kind]
    queries = X[::-1] * 0.7 + X * 0.3
    model = GlobalFrechetRegression().fit(uneven(X), uneven(y))
    assert_same(model.predict(queries), GlobalFrechetRegression().fit(X, y).predict(queries))


def test_labels_may_differ_between_partitions(rng, uneven, tmp_path):
    _, X, y, weights = sample(rng)
    frame = pd.DataFrame(
        {
            "site": np.repeat(["unweighted", "d", "c", "b", "a"], 40),
            "x": X[:, 0],
            "flag": X[:, 1] > 0,
            "code": np.repeat(["01", "02", "01", "02", "03"], 40),
            "numerals": X[:, 2].astype(str),
            "arm": rng.choice(["u", "v", "w"], 200),
        },
        index=np.zeros(200, int),
    )
    whole = GlobalFrechetRegression().fit(frame, y, weights)
    lazy = uneven(frame).astype({"arm": "category"})
    lowfold.save(clone(whole).fit(lazy, y, weights), tmp_path / "model")
    model = lowfold.load(tmp_path / "model")
    assert {name: list(levels) for name, levels in model._encoding.levels.items()} == {
        "site": ["a", "b", "c", "d"],
        "flag": [False, True],
        "code": ["01", "02", "03"],
        "arm": ["u", "v", "w"],
    }
    seen = lazy[lazy.site != "unweighted"]
    assert_same(model.predict(seen).compute().to_numpy(), whole.predict(frame[40:]))
    assert model.score(seen, y[40:]) == pytest.approx(whole.score(frame[40:], y[40:]), abs=1e-9)


def test_X_is_read_twice_and_y_once(rng, uneven):
    _, X, y, _ = sample(rng)
    reads = {"X": 0, "y": 0}

    def counting(name, array):
        def read(part):
            reads[name] += len(part)
            return part

        return uneven(array).map_blocks(read, meta=array[:0])

    X, y = counting("X", X), counting("y", y)
    model = GlobalFrechetRegression().fit(X, y)
    model.predict(X)
    assert reads == {"X": 400, "y": 200}
    model.score(X, y)
    assert reads == {"X": 600, "y": 400}


@pytest.mark.parametrize("source", ["dask", "map"])
def test_a_long_embedding_is_never_gathered(rng, tmp_path, monkeypatch, source):
    monkeypatch.setattr(limits, "PART_ENTRIES", 1000)
    X = rng.normal(size=(1600, 2))
    stored = np.lib.format.open_memmap(tmp_path / "y.npy", "w+", np.float32, (1600, 2000))
    stored[:] = X[:, :1] + rng.random(stored.shape, np.float32)
    y = stored
    if source == "dask":
        y = da.arange(1600, chunks=64).map_blocks(
            lambda rows: stored[rows], new_axis=1, chunks=(64, 2000), meta=np.empty((0, 0))
        )
    tracemalloc.start()
    model = GlobalFrechetRegression(n_jobs=1).fit(X, y)
    score = model.score(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < stored.nbytes
    whole = GlobalFrechetRegression().fit(X, np.array(stored))
    assert_same(model.predict(X[:9]), whole.predict(X[:9]))
    assert score == pytest.approx(whole.score(X, np.array(stored)), abs=1e-9)


def test_a_constant_response_scores_as_in_memory(rng, uneven):
    X, y = rng.normal(size=(50, 2)), np.full((50, 2), 0.1)
    model = GlobalFrechetRegression().fit(uneven(X), uneven(y))
    assert model.score(uneven(X), uneven(y)) == 1
    assert model.score(uneven(X), uneven(y + 1)) == 0


def test_faults_are_located(rng, uneven):
    space, X, y, _ = sample(rng, "quantiles")
    fit, bad = GlobalFrechetRegression(space).fit, np.arange(200)[:, None] == 150
    with pytest.raises(ValueError, match="starts at row 110: X contains NaN at row 40"):
        fit(uneven(np.where(bad, np.nan, X)), y)
    with pytest.raises(ValueError, match="starts at row 110: Point 40 decreases"):
        fit(X, uneven(np.where(bad, -y, y)))
    with pytest.raises(ValueError, match="X has 199 rows but y has 200"):
        fit(X[1:], uneven(y))
    with pytest.raises(ValueError, match="Every entry of sample_weight is zero"):
        fit(uneven(X), y, np.zeros(200))
    with pytest.raises(ValueError, match="at least 2 rows"):
        fit(uneven(X), y, bad.ravel())
    with pytest.raises(ValueError, match="200 different labels"):
        fit(uneven(pd.DataFrame({"id": [f"p{i}" for i in range(200)]})), y)
    with pytest.raises(ValueError, match="shorter side may be at most"):
        fit(da.zeros((20_000, 20_000)), da.zeros((20_000, 3)))


@pytest.mark.parametrize(
    ("model", "case"),
    [
        (GlobalFrechetRegression(), "sphere"),
        (LocalFrechetRegression(bandwidth=2.0), "quantiles"),
        (FrechetForest(n_estimators=5, min_samples_split=9, max_features=1), "vectors"),
    ],
)
def test_the_others_collect_their_rows(rng, uneven, model, case):
    space, X, y, weights = sample(rng, case, n=60)
    frame = pd.DataFrame({"x": X[:, 0], "arm": np.where(X[:, 1] > 0, "a", "b")})
    whole = clone(model).set_params(space=space).fit(frame, y, weights)
    model = clone(whole).fit(uneven(frame), uneven(y), uneven(weights))
    assert_same(model.predict(uneven(frame)).compute().to_numpy(), whole.predict(frame))
    assert model.score(uneven(frame), uneven(y)) == pytest.approx(whole.score(frame, y), abs=1e-9)


def test_on_a_cluster(rng, uneven, client):
    space, X, y, weights = sample(rng, "logs")
    frame = pd.DataFrame({"x": X[:, 0], "site": np.repeat(list("abcde"), 40)})
    whole = GlobalFrechetRegression(space).fit(frame, y, weights + 1)
    model = clone(whole).fit(uneven(frame), uneven(y), weights + 1)
    assert_same(model.predict(uneven(frame)).compute(), whole.predict(frame))
    assert model.score(uneven(frame), uneven(y)) == pytest.approx(whole.score(frame, y), abs=1e-9)


@pytest.mark.parametrize("case", ["numbers", "quantiles", "logs", *CURVED])
@pytest.mark.parametrize("model", [GlobalFrechetRegression(), LocalFrechetRegression(bandwidth=3)])
def test_devices_give_the_same_means_and_keep_them(rng, move, model, case, tmp_path):
    space, X, y, weights = sample(rng, case, n=40)
    whole = clone(model).set_params(space=space).fit(X, y, weights)
    lowfold.save(clone(whole).fit(move(X), move(y), move(weights)), tmp_path / "model")
    model = pickle.loads(pickle.dumps(lowfold.load(tmp_path / "model")))
    queries = move(X[:4] / 2)
    predicted = model.predict(queries)
    assert (type(predicted), predicted.device) == (type(queries), queries.device)
    assert_same(predicted, whole.predict(X[:4] / 2), 1e-8)
    score = model.score(queries, move(y[:4]))
    assert score == pytest.approx(whole.score(X[:4] / 2, y[:4]), rel=1e-7)


@pytest.mark.parametrize("case", ["vectors", "quantiles", "sphere"])
@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_either_side_may_be_on_a_device(rng, move, case, dtype):
    space, X, y, _ = sample(rng, case, n=20)
    X = (5 * X).astype(dtype)
    whole = GlobalFrechetRegression(space).fit(X, y)
    for pair in [(move(X), y), (X, move(y))]:
        model = clone(whole).fit(*pair)
        assert isinstance(model.predict(X), np.ndarray)
        assert_same(model.residual_distances(*pair), whole.residual_distances(X, y), 1e-8)


def test_a_forest_answers_on_the_device_of_its_queries(rng, move):
    _, X, y, _ = sample(rng, n=40)
    forest = FrechetForest(n_estimators=5, min_samples_split=9, max_features=1)
    predicted = clone(forest).fit(move(X), move(y)).predict(move(X))
    assert predicted.device == move(X).device
    assert_same(predicted, forest.fit(X, y).predict(X))
