import array_api_strict as xs
import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import least_squares

import lowfold
from lowfold import GradientLearning, SubspaceClassifier, SubspaceRegressor
from lowfold.arrays import to_host
from lowfold.partitions import limits
from lowfold.preprocessing.target import Encoding, read_response
from lowfold.spaces import Euclidean
from lowfold.supervised.gradient import large_tables

N, SAMPLE = 40_000, 600
TRUTH = np.array([[1.0, -1, 0, 0, 0]])


@pytest.fixture(autouse=True)
def small_sample(monkeypatch):
    """Keeps the search quick, and leaves the passes as much to do as for millions of rows."""
    monkeypatch.setattr(large_tables, "MAX_SAMPLE_ROWS", SAMPLE)
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(N, 5))
    y = np.sin(X @ TRUTH[0]) + 0.3 * rng.normal(size=N)
    return X[np.argsort(y)], np.sort(y)


def fitted(X, y, **settings):
    return GradientLearning(1, **settings).fit(X, y)


def test_the_passes_reach_least_squares_on_all_rows(data, uneven, subspace_error):
    X, y = data
    best = least_squares(lambda b: np.sin(X @ b) - y, TRUTH[0]).x[None]
    reducer = fitted(uneven(X), uneven(y))
    assert subspace_error(reducer.components_, best) < subspace_error(best, TRUTH) / 2
    assert_allclose(reducer.mean_, X.mean(axis=0), atol=1e-12)


def test_every_source_gives_the_same_fit(data, uneven, tmp_path, monkeypatch):
    X, y = data
    reads = []
    counted = da.from_array(X, (7000, 5)).map_blocks(lambda b: reads.append(len(b)) or b, meta=X)
    expected = fitted(counted, y)
    assert sum(reads) <= 4 * N

    monkeypatch.setattr(limits, "PART_ENTRIES", 50_000)
    np.save(tmp_path / "X.npy", X)
    frame = uneven(pd.DataFrame(X, columns=list("abcde")).assign(y=y))
    on_device = xs.asarray(X, device=xs.Device("device1"))
    for table, response in [
        (np.load(tmp_path / "X.npy", mmap_mode="r"), y),
        (on_device, xs.asarray(y, device=on_device.device)),
        (frame[list("abcde")], frame["y"]),
    ]:
        reducer = fitted(table, response)
        assert_allclose(reducer.components_, expected.components_, atol=1e-9)
    assert list(reducer.feature_names_in_) == list("abcde")

    gradients = expected.gradients(on_device[:50, :])
    assert gradients.device == on_device.device
    assert_allclose(to_host(gradients), expected.gradients(X[:50]), atol=1e-9)
    lowfold.save(expected, tmp_path / "model.lowfold")
    assert_array_equal(lowfold.load(tmp_path / "model.lowfold").transform(X), expected.transform(X))


def test_a_cluster_gives_the_same_fit(data, uneven, client):
    X, y = data
    here = fitted(uneven(X), y)
    with dask.config.set(scheduler=client):
        assert_allclose(fitted(uneven(X), y).components_, here.components_, atol=1e-9)


def test_tensors_with_several_outputs(data, subspace_error):
    torch = pytest.importorskip("torch")
    X, y = data
    tensor = torch.tensor(X, dtype=torch.float32, requires_grad=True)
    noise = np.random.default_rng(2).normal(size=N)
    model = SubspaceRegressor(GradientLearning(1))
    model.fit(tensor, torch.tensor(np.column_stack([y, 100 * (X @ TRUTH[0] + noise)])))
    assert subspace_error(model.reducer_.components_, TRUTH) < 5e-5
    assert model.reducer_.gradients(tensor[:9]).shape == (9, 2, 5)
    assert_allclose(model.predict(tensor[:9]).numpy(), model.predict(X[:9]), atol=1e-3)


def test_wild_values_that_the_sample_missed_do_no_harm(data, uneven, subspace_error):
    X, y = (array.copy() for array in data)
    X[11, 2], y[20_001] = 1e12, -1e12
    reducer = fitted(uneven(X), y)
    assert subspace_error(reducer.components_, TRUTH) < 5e-5
    assert np.abs(reducer.mean_).max() < 0.2


def test_a_class_that_the_sample_missed_is_known(data, uneven, subspace_error):
    X, y = data
    labels = pd.Series(np.where(y > 0, "high", "low"))
    labels[N - 2] = "odd"
    model = SubspaceClassifier(GradientLearning(1)).fit(uneven(X), uneven(labels))
    assert list(model.classes_) == list(model.reducer_.classes_) == ["high", "low", "odd"]
    assert subspace_error(model.reducer_.components_, TRUTH) < 2e-4
    assert np.mean(model.predict(uneven(X[::20])).compute() == labels[::20]) > 0.85


def test_a_short_table_is_taken_whole(data, uneven):
    X, y = (array[::200] for array in data)
    assert_array_equal(fitted(uneven(X), uneven(y)).components_, fitted(X, y).components_)


@pytest.mark.parametrize("settings", [{"refine": False, "penalty": 0.01}, {"space": Euclidean()}])
def test_the_fits_that_use_the_sample_alone(data, uneven, subspace_error, settings, monkeypatch):
    monkeypatch.setattr(large_tables, "MAX_SAMPLE_ROWS", 250)
    X, y = data
    reducer = fitted(uneven(X), uneven(y[:, None]), **settings)
    assert subspace_error(reducer.components_, TRUTH) < 0.05


def test_bad_requests_are_refused(data, uneven):
    X, y = data
    with pytest.raises(ValueError, match=r"starts at row 22000.*y contains NaN at row 3"):
        fitted(uneven(X), np.where(np.arange(N) == 22_003, np.nan, y))
    with pytest.raises(ValueError, match="at most 1,000 columns"):
        fitted(da.zeros((10**6, 5000)), da.zeros(10**6))


@pytest.mark.parametrize("kind", ["two", "three", "columns"])
def test_the_encoding_repeats_the_outputs(rng, kind):
    y = {
        "two": rng.choice(["a", "b"], 50),
        "three": rng.choice([3, 5, 9], 50),
        "columns": rng.normal(size=(50, 40)) * np.arange(40),
    }[kind]
    response = read_response(y, 50, "auto")
    assert_allclose(Encoding.of(response)(y), response.outputs, atol=1e-10)


def test_exact_data_converge(data, uneven, subspace_error):
    X = data[0]
    reducer = fitted(uneven(X), X @ TRUTH[0])
    assert reducer.converged_
    assert subspace_error(reducer.components_, TRUTH) < 1e-9


def test_uneven_noise_is_weighed_in_every_part(data, uneven, subspace_error, rng):
    X = data[0]
    index = X @ TRUTH[0]
    spread = 0.3 * np.exp(np.clip(index, -2, 2))
    errors = []
    for y in np.sin(index) + spread * rng.normal(size=(4, N)):
        unweighted = least_squares(lambda b, y=y: np.sin(X @ b) - y, TRUTH[0]).x[None]
        weighted = fitted(uneven(X), y).components_
        errors.append([subspace_error(each, TRUTH) for each in (weighted, unweighted)])
    ours, theirs = np.mean(errors, axis=0)
    assert ours < theirs / 3


def test_a_response_that_dask_has_not_sorted_is_refused(rng):
    frame = pd.DataFrame(rng.normal(size=(50, 3)), rng.permutation(50), list("aby"))
    with pytest.raises(ValueError, match="matched by position"):
        GradientLearning().fit(dd.from_pandas(frame[["a", "b"]], 2), frame["y"])


def test_a_flag_that_the_sample_missed_gets_its_weight(data, uneven):
    X, flag = data[0][:, :3], np.isin(np.arange(N), np.arange(8) * 4001 + 7)
    y = X[:, 2] + 2 * flag + 0.1 * np.random.default_rng(0).normal(size=N)
    weights = fitted(uneven(np.column_stack([X, flag])), y).components_[0]
    assert weights[3] / weights[2] == pytest.approx(2, abs=0.2)
