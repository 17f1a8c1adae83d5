"""Principal components of tables that come in parts, against the same tables in memory."""

import tracemalloc

import array_api_strict as xp
import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from lowfold import PCA, SCoTLASS, SparsePCA, load, save
from lowfold.arrays import to_host
from lowfold.decomposition.permuted_correlations import large_cell_limit, permuted_correlations
from lowfold.partitions import limits

DEVICE = xp.Device("device1")


def factors(n, p, rank=2):
    rng = np.random.default_rng(0)
    return rng.normal(size=(n, rank)) @ rng.normal(size=(rank, p)) + rng.normal(size=(n, p)) + 100


X, LONG = factors(5000, 6), factors(120_000, 6)
FRAME = pd.DataFrame(X, columns=list("abcdef"), index=np.arange(5000) % 7)


@pytest.fixture(autouse=True)
def _synchronous():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.fixture(params=["array", "frame", "map", "device"])
def parted(request, uneven, tmp_path, monkeypatch):
    def convert(table):
        if request.param == "device":
            return xp.asarray(table, device=DEVICE)
        if request.param == "map":
            monkeypatch.setattr(limits, "PART_ENTRIES", 1000)
            np.save(path := tmp_path / f"{len(list(tmp_path.iterdir()))}.npy", table)
            return np.load(path, mmap_mode="r")
        return uneven(pd.DataFrame(table) if request.param == "frame" else table)

    return convert


def assert_same(model, expected, tol=1e-9):
    assert vars(model).keys() == vars(expected).keys()
    assert_allclose(model.explained_variance_, expected.explained_variance_, rtol=tol)
    for name in ("components_", "loadings_", "mean_", "scale_", "explained_variance_ratio_"):
        assert type(getattr(model, name)) is np.ndarray
        assert_allclose(getattr(model, name), getattr(expected, name), rtol=tol, atol=tol)


def test_fits_and_outputs(parted):
    table = parted(X)
    settings = [PCA(), PCA(0.8), PCA(6, scale=True), PCA("auto", scale=True)]
    for model in [*settings, SparsePCA(n_nonzero=3, scale=True), SCoTLASS(1, 1.5)]:
        assert_same(model.fit(table), expected := clone(model).fit(X))
    for model in [PCA(2, scale=True), SparsePCA(1, l1=0.5)]:
        scores, expected = model.fit_transform(table), clone(model).fit(X)
        rebuilt = model.inverse_transform(scores)
        if not isinstance(table, np.memmap):
            assert type(scores) is type(rebuilt) is type(table)
        assert_allclose(to_host(scores), expected.transform(X), atol=1e-9)
        assert_allclose(to_host(rebuilt), expected.inverse_transform(expected.transform(X)), 1e-9)


def test_a_small_table_is_scrambled_as_in_memory(parted):
    found, expected = (PCA("auto").fit(table) for table in (parted(X), X))
    assert_allclose(found.scrambled_spectrum_, expected.scrambled_spectrum_, rtol=1e-9)


def test_a_long_table_has_the_same_count_however_it_is_cut(parted):
    found, expected = (PCA("auto", scale=True).fit(table) for table in (parted(LONG), LONG))
    assert_same(found, expected)
    assert_allclose(found.scrambled_spectrum_, expected.scrambled_spectrum_, atol=0.01)
    recut = PCA("auto", scale=True).fit(da.from_array(LONG, (50_000, 4)))
    assert_allclose(found.scrambled_spectrum_, recut.scrambled_spectrum_, rtol=1e-9)


@pytest.mark.parametrize("kind", ["normal", "flags", "heavy"])
def test_drawn_scrambles_are_like_real_ones(kind, rng):
    n, p = 2000, 40
    table = {
        "normal": rng.normal(size=(n, p)),
        "flags": rng.permuted(np.arange(n)[:, None] < np.full(p, 3), axis=0),
        "heavy": rng.pareto(1.5, size=(n, p)),
    }[kind]
    Z = (table - table.mean(axis=0)) / table.std(axis=0, ddof=1)
    outliers = [column[np.abs(column) > large_cell_limit(n)] for column in Z.T]
    drawn = [permuted_correlations(outliers, n, rng) for _ in range(60)]
    real = [np.corrcoef(rng.permuted(Z, axis=0).T) for _ in range(60)]
    drawn, real = (np.linalg.eigvalsh(matrices)[:, -1] for matrices in (drawn, real))
    assert abs(drawn.mean() - real.mean()) < 4 * real.std() * np.sqrt(2 / 60)


def test_tiny_variances_constants_and_copies(parted, rng):
    turn = np.linalg.qr(rng.normal(size=(4, 4)))[0]
    table = rng.normal(size=(5000, 4)) * [1, 1e-3, 1e-6, 1e-8] @ turn
    table = np.column_stack([table, table[:, 0], np.full(5000, 0.1)])
    found, expected = PCA().fit(parted(table)), PCA().fit(table)
    assert found.n_components_ == 4
    assert_allclose(found.explained_variance_, expected.explained_variance_, rtol=1e-8)


@pytest.mark.parametrize(
    ("model", "units", "passes"),
    [
        (PCA(), 1, 1),
        (SparsePCA(n_nonzero=2), 1, 1),
        (PCA("auto"), 1, 2),
        (PCA(), 100.0 ** -np.arange(6), 2),
    ],
)
def test_passes(model, units, passes, uneven):
    seen = []

    def count(part):
        seen.append(len(part))
        return part

    table = pd.DataFrame(LONG * units)
    scores = model.fit_transform(uneven(table).map_partitions(count, meta=table[:0]))
    model.inverse_transform(scores)
    assert sum(seen) == passes * len(LONG)


def test_chunks_in_parts(parted):
    model = PCA(3).fit(parted(X[:3000])).partial_fit(parted(X[3000:4999])).partial_fit(X[4999:])
    assert_same(model, PCA(3).fit(X))
    assert model.n_samples_seen_ == 5000
    with pytest.raises(ValueError, match="5 features"):
        model.partial_fit(parted(X[:, :5]))


def test_names_and_saving(uneven, tmp_path):
    model = PCA().partial_fit(uneven(FRAME[:100])).partial_fit(uneven(FRAME[100:])[list("fedcba")])
    save(model, tmp_path / "model")
    model = load(tmp_path / "model")
    assert_same(model, PCA().fit(FRAME))
    rebuilt = model.inverse_transform(model.transform(uneven(FRAME))).compute()
    pd.testing.assert_frame_equal(rebuilt, FRAME)


def test_wide(parted):
    wide = factors(30, 200)
    for model in [PCA(), PCA(30), PCA("auto", scale=True), SparsePCA(1, n_nonzero=5)]:
        found, expected = model.fit(parted(wide)), clone(model).fit(wide)
        assert_allclose(found.explained_variance_, expected.explained_variance_, rtol=1e-9)
        assert_allclose(found.components_[:29], expected.components_[:29], atol=1e-9)


def test_a_wide_device_table_forms_nothing_square():
    wide = factors(20, 8000)
    tracemalloc.start()
    found = PCA(2).fit(xp.asarray(wide, device=DEVICE))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5 * wide.nbytes
    assert_same(found, PCA(2).fit(wide))


def test_block_lanczos_on_a_device():
    wide = factors(500, 600)
    assert_same(PCA(2).fit(xp.asarray(wide, device=DEVICE)), PCA(2).fit(wide))


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
@pytest.mark.parametrize("table", [X, factors(30, 200)], ids=["tall", "wide"])
def test_tensors(table, dtype):
    torch = pytest.importorskip("torch")
    table = table.astype(dtype)
    tensor = torch.tensor(table, requires_grad=dtype is not np.int64)
    for model in [PCA(), PCA("auto", scale=True)]:
        rebuilt = model.inverse_transform(model.fit_transform(tensor).float())
        assert_same(model, expected := clone(model).fit(table))
        assert_allclose(
            rebuilt.numpy(), expected.inverse_transform(expected.transform(table)), 1e-6
        )
    assert_array_equal(tensor.detach(), table)


def test_refusals(parted):
    with pytest.raises(ValueError, match="squares of X overflow"):
        PCA().fit(parted(X * 1e200))
    with pytest.raises(ValueError, match=r"NaN at row \d+, column 0"):
        PCA().fit(parted(np.where(np.arange(5000)[:, None] == 4000, np.nan, X)))
    with pytest.raises(ValueError, match="a column for each of the 2"):
        PCA(2).fit(X).inverse_transform(parted(X))


@pytest.mark.parametrize("model", [PCA, SparsePCA])
def test_impossible_requests_are_refused_before_any_pass(model):
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("computed")):
        with pytest.raises(ValueError, match=r"too wide.*40 GB too large to collect"):
            model().fit(da.zeros((100_000, 50_000)))
        with pytest.raises(ValueError, match="at most 5"):
            model(6).fit(da.zeros((100_000, 5)))


def test_one_component_may_come_as_a_vector(uneven):
    model = PCA(1).fit(X)
    scores = model.transform(X)[:, 0]
    assert_allclose(model.inverse_transform(uneven(scores)), model.inverse_transform(scores))
