"""Inverse regressions and fitted components from partitions."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import lowfold
from lowfold import PHD, SAVE, SIR, PrincipalFittedComponents
from lowfold.partitions import limits
from lowfold.supervised.inverse import curvature, dimension_tests, training

METHODS = [SIR, SAVE, PHD, PrincipalFittedComponents]


def problem(n):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 4))
    y = X[:, 0] + (X[:, 1] + 0.5) ** 2 + 0.3 * rng.normal(size=n)
    order = np.argsort(y)  # so that a partition holds few of the slices
    return X[order] * [1, 10, 0.1, 1] + 100, y[order]


X, Y = problem(4000)


@pytest.fixture(autouse=True)
def synchronous():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.fixture
def tall(monkeypatch):
    """Makes a few thousand rows count as a tall table."""
    monkeypatch.setattr(limits, "MAX_SMALL_ROWS", 2000)
    monkeypatch.setattr(training, "VALIDATION_ROWS", 300)
    monkeypatch.setattr(dimension_tests, "_PAIRED_ROWS", 200)


def assert_same(found, expected):
    assert vars(found).keys() == vars(expected).keys()
    for name, value in vars(expected).items():
        if name in ("classes_", "target_type_", "feature_names_in_"):
            assert_array_equal(getattr(found, name), value)
        elif name.endswith("_") and value is not None:
            got, value = np.asarray(getattr(found, name), float), np.asarray(value, float)
            assert_allclose(got, value, rtol=1e-9, atol=1e-9, err_msg=name)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("kind", ["numbers", "text", "categories", "nullable", "columns"])
def test_a_frame_gives_the_fit_in_memory(method, kind, uneven, tall):
    y = {
        "numbers": pd.Series(Y),
        "text": pd.Series(np.array(["b", "a", "c"])[np.digitize(Y, [0, 2])]),
        "categories": pd.Series(np.digitize(Y, [1]) / 2).astype("category"),
        "nullable": pd.Series(Y > 1, dtype="boolean"),
        "columns": pd.DataFrame({"u": Y, "constant": 1.0, "v": X[:, 3] + np.sin(Y)}),
    }[kind]
    frame = pd.DataFrame(X, columns=list("abcd"), index=np.arange(len(X)) % 7)
    assert_same(method().fit(uneven(frame), uneven(y)), method().fit(frame, y))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("fault", ["wild", "copied", "both"])
def test_outliers_and_duplicates_are_found(method, fault, uneven, tall):
    rows = np.arange(len(X)) if fault == "wild" else np.arange(len(X)) % 1500 * 2
    table, y = X.copy(), Y.round() if fault == "both" else Y
    if fault != "copied":
        table[10, 0] = 1e7
    found = method().fit(uneven(table[rows]), uneven(y[rows]))
    assert_same(found, method().fit(table[rows], y[rows]))
    assert abs(found.mean_[0] - 100) < 1


@pytest.mark.parametrize("method", [SIR, SAVE, PHD])
def test_sums_give_the_tests_that_the_rows_give(method, uneven, request, monkeypatch):
    rows = np.repeat(np.arange(0, len(X), 20), 10 + np.arange(200) % 3)
    expected = method().fit(X[rows], Y[rows])
    shrunk = method(2, shrinkage=0.3).fit(X[rows], Y[rows])
    request.getfixturevalue("tall")
    monkeypatch.setattr(training, "VALIDATION_ROWS", len(rows))  # so that both pair the same rows
    assert_same(method().fit(uneven(X[rows]), Y[rows]), expected)
    found = clone(shrunk).fit(uneven(X[rows]), Y[rows])
    assert_allclose(found.components_, shrunk.components_, atol=1e-9)


@pytest.mark.parametrize(("method", "passes"), list(zip(METHODS, [1, 2, 2, 1], strict=True)))
def test_passes_are_few(method, passes, tall):
    reads = []

    def read(start):
        reads.append(start)
        return pd.DataFrame(X[start : start + 2000])

    frame = dd.from_map(read, [0, 2000], meta=pd.DataFrame(X[:0]))
    method().fit(frame, dd.from_pandas(pd.Series(Y), 2))
    assert len(reads) == 2 * passes


@pytest.mark.parametrize("method", METHODS)
def test_a_short_table_is_taken_whole(method, uneven):
    assert_same(method().fit(uneven(X[::50]), uneven(Y[::50])), method().fit(X[::50], Y[::50]))


@pytest.mark.parametrize("method", METHODS)
def test_a_memory_map_streams_and_its_fit_saves(method, tmp_path, monkeypatch, tall):
    monkeypatch.setattr(limits, "PART_ENTRIES", 1000)
    np.save(tmp_path / "X.npy", X.astype(np.float32))
    lowfold.save(method().fit(np.load(tmp_path / "X.npy", mmap_mode="r"), Y), tmp_path / "fit")
    assert_same(lowfold.load(tmp_path / "fit"), method().fit(X.astype(np.float32), Y))


def test_a_few_duplicates_are_found_among_few_rows_of_many_entries(uneven, monkeypatch):
    rows = np.append(np.arange(len(X)), [5, 2000])
    expected = SIR().fit(X[rows], Y[rows])
    monkeypatch.setattr(limits, "MAX_SMALL_ENTRIES", 10_000)
    assert_same(SIR().fit(uneven(X[rows]), Y[rows]), expected)


@pytest.mark.parametrize("model", [SIR(1, shrinkage=0.5), lowfold.PCA(2)])
def test_a_table_too_wide_for_sums_is_collected(model, uneven, rng, monkeypatch):
    monkeypatch.setattr(limits, "MAX_SMALL_ENTRIES", 100)
    wide, y = rng.normal(size=(30, 60)), rng.normal(size=30)
    found, expected = (clone(model).fit(table, y) for table in (uneven(wide), wide))
    assert_allclose(found.components_, expected.components_, atol=1e-12)


def test_a_cluster_fits_a_tall_table(client, uneven):
    X, y = problem(120_000)
    with dask.config.set(scheduler=client):
        found = PHD().fit(uneven(X, (0.3, 0.3, 1)), uneven(y, (0.3, 0.3, 1)))
    assert_same(found, PHD().fit(X, y))


def test_bad_input_is_refused(uneven, tall):
    with pytest.raises(ValueError, match=r"50,000 × 20,000.*8 GB too large to collect"):
        SIR().fit(da.zeros((50_000, 20_000)), np.arange(50_000.0))
    with pytest.raises(ValueError, match="y contains NaN at row 3000"):
        SIR().fit(uneven(X), uneven(np.where(np.arange(len(Y)) == 3000, np.nan, Y)))
    with pytest.raises(ValueError, match="X has 4000 rows but y has 3999"):
        SAVE().fit(uneven(X), uneven(Y[1:]))
    with pytest.raises(ValueError, match="requires y"):
        PHD().fit(uneven(X), None)


@pytest.mark.parametrize("tails", [np.asarray, np.exp])
def test_the_largest_rows_and_a_sample_stand_for_all_in_the_tests(tails, rng, tall, monkeypatch):
    monkeypatch.setattr(training, "VALIDATION_ROWS", 2000)
    rows = tails(rng.normal(size=(20_000, 25)))
    y = np.sin(rows[:, 0]) ** 2 + rng.standard_t(5, len(rows))
    found = PHD().fit(rows, y).dimension_tests_["pvalue"]

    def exact(sample, function, sizes, distinct):
        return sample.sum(function), sample.sum

    monkeypatch.setattr(curvature, "_sum_and_adder", exact)
    assert_allclose(found, PHD().fit(rows, y).dimension_tests_["pvalue"], atol=0.02)


@pytest.mark.parametrize("step", [1, 50])
def test_a_response_may_be_cut_elsewhere_into_as_many_partitions(step, uneven, tall):
    frame, y = pd.DataFrame(X[::step]), pd.Series(Y[::step])
    found = SIR().fit(uneven(frame, (0.1, 0.2, 1)), uneven(y, (0.7, 0.9, 1)))
    assert_same(found, SIR().fit(frame, y))
    with pytest.raises(ValueError, match=f"X has {len(y)} rows but y has {len(y) - 1}"):
        SIR().fit(uneven(frame), uneven(y[1:]))


@pytest.mark.parametrize(
    "method", [SIR, PrincipalFittedComponents, lowfold.GlobalFrechetRegression]
)
def test_rows_that_dask_has_sorted_are_not_matched_with_unsorted_ones(method):
    frame = pd.DataFrame(X).assign(y=Y).sample(100, random_state=0)
    y = frame.pop("y")
    with pytest.raises(ValueError, match="sorted by its index"):
        method().fit(dd.from_pandas(frame, 2), y)
    assert method().fit(dd.from_pandas(frame, 2, sort=False), y).n_features_in_ == 4
