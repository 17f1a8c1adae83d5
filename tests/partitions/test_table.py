"""Passes over tables that come in parts."""

import array_api_strict as xp
import cloudpickle
import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from lowfold import PCA, BayesianLinearRegression, LocalizedSIR
from lowfold.arrays import to_host
from lowfold.numerics.moments import moments
from lowfold.partitions import Partitions, is_partitioned, limits, sample_rows
from lowfold.validation import keeps_rows_paired

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(5000, 4)) + 1e6, RNG.normal(size=5000)
FRAME = pd.DataFrame(X, columns=list("abcd"), index=np.arange(5000) % 7)


@pytest.fixture
def mapped(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "PART_ENTRIES", 1000)
    np.save(tmp_path / "X.npy", X)
    return np.load(tmp_path / "X.npy", mmap_mode="r")


@pytest.fixture(params=["array", "columns", "filtered", "frame", "map", "device"])
def table(request, uneven, mapped):
    lazy = uneven(X)
    return {
        "array": lazy,
        "columns": da.from_array(X, (700, 3)),
        "filtered": lazy[lazy[:, 0] > 0],
        "frame": uneven(FRAME),
        "map": mapped,
        "device": xp.asarray(X, device=xp.Device("device1")),
    }[request.param]


@pytest.mark.parametrize("kind", ["memory", "list", "array", "series", "recut"])
def test_sums_and_samples_match_the_whole(table, kind, uneven):
    y = {
        "memory": Y,
        "list": Y.tolist(),
        "array": uneven(Y),
        "series": uneven(pd.Series(Y)),
        "recut": uneven(pd.Series(Y), (0.1, 0.1, 0.9, 1)),
    }[kind]
    assert is_partitioned(table)
    parts = Partitions(table)
    total, pieces = parts.sum(lambda part, y: (moments(part).on_host(), [y]), y)
    assert_allclose(total.covariance(), np.cov(X.T, ddof=0), rtol=1e-8)
    assert_array_equal(np.concatenate(pieces), Y)
    assert parts.shape == X.shape
    rows = np.array([0, 1499, 1500, 1504, 4999])
    sample, response, nothing = parts.take(rows, y, None)
    assert_array_equal(sample, X[rows])
    assert_array_equal(response, Y[rows])
    assert nothing is None


def test_a_mapped_function_reaches_every_kind_of_read(table):
    rows = np.array([4999, 3, 1500, 3])
    for parts in (Partitions(table), Partitions.held(X)):
        doubled = parts.map(lambda part: 2 * part)
        held, total = doubled.hold_and_sum(rows, lambda part: moments(part).on_host())
        assert_array_equal(held[rows], 2 * X[rows])
        assert_allclose(total.mean, 2 * X.mean(axis=0), rtol=1e-12)
        assert_array_equal(to_host(doubled.whole()), 2 * X)
        assert_array_equal(to_host(parts.whole()), X)


def test_a_sample_takes_several_rows_from_each_of_its_groups(rng):
    groups = rng.permutation(np.arange(50_000) // 5)
    rows = sample_rows(len(groups), 400, rng, groups)
    assert len(np.unique(rows)) == 400
    assert len(np.unique(groups[rows])) <= 100
    assert sorted(sample_rows(30, 400, rng, groups[:30])) == list(range(30))


def test_a_cluster_gives_the_same_bits(request, uneven):
    here = Partitions(uneven(FRAME)).sum(moments)
    request.getfixturevalue("client")
    assert_array_equal(Partitions(uneven(FRAME)).sum(moments).scatter, here.scatter)


def test_a_cluster_shuffles_once_for_columns_that_are_computed_apart(client):
    shuffled = dd.from_pandas(FRAME.assign(y=2 * FRAME.a, key=Y.round()), 4).shuffle("key")
    a, y = keeps_rows_paired(lambda a, y: (a.compute(), y.compute()))(shuffled.a, shuffled.y)
    assert_array_equal(y, 2 * a)


def test_columns_of_parquet_files_stay_with_their_response(tmp_path):
    dd.from_pandas(FRAME.assign(y=Y).reset_index(drop=True), 9).to_parquet(tmp_path / "folder")
    frame = dd.read_parquet(tmp_path / "folder")
    product = Partitions(frame[["a", "b"]]).sum(lambda part, y: y.to_numpy() @ part, frame["y"])
    assert_allclose(product, Y @ X[:, :2])


def test_bad_values_are_located(uneven):
    spoilt = FRAME.copy()
    spoilt.iloc[1502, 2] = np.nan
    with pytest.raises(ValueError, match=r"^X contains NaN at row 1502, column 2"):
        Partitions(uneven(spoilt.to_numpy())).sum(moments)
    with pytest.raises(ValueError, match=r"^In partition 3: X contains NaN at row 2, column 'c'"):
        Partitions(uneven(spoilt)).sum(moments)


def test_mismatched_and_empty_tables(uneven):
    with pytest.raises(ValueError, match="5000 rows but y has 4999"):
        Partitions(uneven(X)).sum(lambda part, y: 1, Y[1:])
    with pytest.raises(ValueError, match="no rows"):
        Partitions(uneven(FRAME[:0])).sum(moments)


def test_changes_to_a_copy_on_write_map_survive(mapped):
    edited = np.load(mapped.filename, mmap_mode="c")
    edited[:, 0] = 7
    assert Partitions(edited).sum(moments).mean[0] == 7
    assert np.all(edited[:, 0] == 7)


def test_outputs_are_lazy_and_outlive_a_refit(uneven):
    pca = PCA(2).fit(FRAME)
    expected = pca.transform(FRAME)
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("computed at once")):
        scores = pca.transform(uneven(FRAME)[list("dcba")])
    pca.fit(FRAME**2)
    assert_allclose(scores.compute(), expected, atol=1e-12)
    assert_array_equal(scores.compute().index, FRAME.index)
    assert list(scores.columns) == ["pca0", "pca1"]


def test_several_results(uneven, mapped):
    model = BayesianLinearRegression().fit(X, Y)
    for table in (uneven(X), uneven(pd.DataFrame(X)), mapped):
        results = dask.compute(*model.predict(table, return_std=True))
        assert_allclose(results, model.predict(X, return_std=True))


def test_a_huge_array_is_refused_by_a_method_that_needs_its_rows():
    with pytest.raises(ValueError, match=r"400 GB\. Pass a sample"):
        LocalizedSIR().fit(da.zeros((10**9, 50)), da.zeros(10**9))


def test_a_huge_frame_is_refused_from_a_few_partitions(monkeypatch):
    monkeypatch.setattr("lowfold.validation.collecting.MAX_COLLECTED_BYTES", 1e6)
    reads = []
    frame = dd.from_map(lambda i: reads.append(i) or FRAME, range(50), meta=FRAME[:0])
    with pytest.raises(ValueError, match="Pass a sample"):
        LocalizedSIR().fit(frame, Y)
    assert len(reads) == 3


def test_a_mapped_response_stays_out_of_the_graph(mapped):
    sizes = []

    def scheduler(graph, keys, **options):
        sizes.append(len(cloudpickle.dumps(graph)))
        return dask.get(graph, keys)

    with dask.config.set(scheduler=scheduler):
        pieces = Partitions(da.zeros((5000, 1), chunks=2500)).sum(
            lambda _, y: [y], mapped[::-1, 1:]
        )
    assert_array_equal(np.concatenate(pieces), X[::-1, 1:])
    assert max(sizes) < X.nbytes / 8
