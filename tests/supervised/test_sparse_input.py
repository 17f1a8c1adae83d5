"""Sparse matrices: small ones as their dense copies, and large ones screened and pooled."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

import lowfold
from lowfold.model_selection import cross_fit
from lowfold.preprocessing.target import Target
from lowfold.supervised.screening import informative_columns, narrowed
from lowfold.validation import MatrixTable, matrices

KINDS = [sparse.csr_matrix, sparse.csc_array, sparse.coo_array]


@pytest.fixture
def all_large(monkeypatch):
    monkeypatch.setattr(matrices, "MAX_DENSE_CELLS", 0)


def counts(rng, y, p=400, n_markers=60, fold=2.5):
    """Poisson counts, in which each class has its own `n_markers` columns raised."""
    rates = np.full((len(y), p), 0.1)
    for k in np.unique(y):
        rates[y == k, k * n_markers : (k + 1) * n_markers] *= fold
    return sparse.csr_array(rng.poisson(rates))


def screen_of(X, y, groups=None, **options):
    return narrowed(MatrixTable.of(X), Target.read(y, len(y), "auto"), groups, **options)[1]


@pytest.mark.parametrize(
    "name", ["AdditiveIndexClassifier", "GradientLearning", "SIR", "PCA", "SparsePCA"]
)
def test_small_matrix_gives_the_answer_of_its_dense_copy(name, rng):
    y = np.arange(80) % 2
    X = counts(rng, y, p=6, n_markers=2, fold=20)
    model = getattr(lowfold, name)(n_components=1)
    expected = clone(model).fit(X.toarray(), y).transform(X.toarray())
    for kind, dtype in zip(KINDS, [np.int16, np.float32, np.float64], strict=True):
        given = kind(X.astype(dtype))
        np.testing.assert_allclose(clone(model).fit(given, y).transform(given), expected, atol=1e-6)


@pytest.mark.parametrize("name", ["SIR", "SparsePCA"])
def test_long_narrow_matrix_is_fitted_exactly(name, rng, all_large):
    y = np.arange(300) % 3
    X, model = counts(rng, y, p=12, n_markers=3, fold=10), getattr(lowfold, name)(n_components=2)
    expected = clone(model).fit(X.toarray(), y).components_
    np.testing.assert_allclose(model.fit(X.tocsc(), y).components_, expected, atol=1e-8)


@pytest.mark.parametrize("options", [{"n_nonzero": 8}, {}, {"scale": True}])
def test_sparse_pca_of_a_wide_matrix_equals_that_of_its_dense_copy(options, rng, all_large):
    X = counts(rng, np.arange(120) % 3, p=1100, n_markers=8, fold=40)
    model = lowfold.SparsePCA(2, **options)
    dense = clone(model).fit(X.toarray())
    np.testing.assert_allclose(model.fit(X).components_, dense.components_, atol=1e-5)
    np.testing.assert_allclose(model.explained_variance_, dense.explained_variance_, rtol=1e-6)


@pytest.mark.parametrize(("shape", "layout"), [((1200, 1050), "csr"), ((1050, 1200), "csc")])
def test_compiled_products_give_the_components_of_the_dense_copy(shape, layout, rng, monkeypatch):
    monkeypatch.setattr("lowfold.decomposition.centred._COMPILED_ENTRIES", 0)
    X = counts(rng, np.arange(shape[0]) % 3, p=shape[1], fold=10).asformat(layout)
    found, expected = (lowfold.PCA(2, scale=True).fit(each) for each in (X, X.toarray()))
    np.testing.assert_allclose(found.components_, expected.components_, atol=1e-8)


def test_pooled_model_is_a_sum_of_curves_in_the_original_columns(rng, all_large, tmp_path):
    y = np.arange(900) % 2
    X = counts(rng, y)
    model = lowfold.AdditiveIndexClassifier().fit(X[:600], y[:600])
    pca = lowfold.PCA(10).fit(X[:600])
    rival = LogisticRegression().fit(pca.transform(X[:600]), y[:600])
    assert model.score(X[600:], y[600:]) > rival.score(pca.transform(X[600:]), y[600:]) - 0.02
    assert model.structure_found_
    assert model.feature_importances_[:120].sum() > 0.9
    assert model.loadings_[0, 60:120].mean() > 0 > model.loadings_[0, :60].mean()

    curves = model.curves()
    for column in [*range(0, 120, 7), 399]:
        own = curves[curves.variable == f"x{column}"]
        rows = np.zeros((len(own), 400))
        rows[:, column] = own.value
        changes = np.diff(model.transform(sparse.coo_matrix(rows))[:, 0])
        np.testing.assert_allclose(changes, np.diff(own.effect), atol=1e-9)
    assert curves.low.isna().any()
    assert curves.low.notna().any()

    lowfold.save(model, tmp_path / "model.lowfold")
    for other in lowfold.load(tmp_path / "model.lowfold"), pickle.loads(pickle.dumps(model)):
        np.testing.assert_allclose(other.predict_proba(X.toarray()), model.predict_proba(X))
    with pytest.raises(ValueError, match="expecting 400"):
        model.predict(X[:, :300])


def test_gradients_and_directions_are_in_the_original_columns(rng, all_large):
    X = counts(rng, np.zeros(1500, int), n_markers=0)
    slopes = np.r_[3.0, np.full(150, 0.3), np.zeros(249)]
    y = X @ slopes + 0.3 * rng.standard_normal(1500)
    learner = lowfold.GradientLearning(1).fit(X, y)
    for model in learner, lowfold.SIR(1).fit(X, y):
        assert abs(np.corrcoef(model.components_[0], slopes)[0, 1]) > 0.8
        assert abs(model.transform(X).mean()) < 1e-9
    assert learner.ranking_[0] == 1
    assert learner.gradients(X[:50])[:, 0].mean() == pytest.approx(3, abs=0.5)


def test_cross_fit_and_subspace_classifier_take_a_large_matrix(rng, all_large):
    y = np.arange(200) % 2
    X = counts(rng, y, p=300, fold=4).tocoo()
    model = lowfold.SubspaceClassifier(lowfold.SIR())
    assert np.mean(cross_fit(model, X, y, cv=2).predictions == y) > 0.9


def test_screen_keeps_a_rare_class_and_a_non_monotone_effect(rng):
    y = np.where(np.arange(2000) < 12, 2, np.arange(2000) % 2)
    X = counts(rng, y, p=500, n_markers=150, fold=6).toarray()
    X[:, 300:] = rng.poisson(0.01, (2000, 200))
    X[:12, 499] = 3
    assert 499 in informative_columns(X, y, count=6)
    numbers = rng.standard_normal(2000)
    X[:, 498] = rng.poisson(0.2 * numbers**2)
    assert informative_columns(X, numbers).tolist() == [498]


@pytest.mark.rate(0.95)
@pytest.mark.parametrize("case", ["rare classes", "skewed", "duplicates", "groups"])
def test_noise_passes_no_screen(case, rng):
    rates, groups = np.tile(rng.lognormal(-3.5, 1.5, 300), (300, 1)), None
    y = rng.lognormal(0, 2, 300) if case == "skewed" else rng.choice(3, 300, p=[0.8, 0.17, 0.03])
    if case == "groups":
        groups = np.arange(300) % 12
        rates, y = rates * rng.lognormal(0, 1.5, (12, 300))[groups], groups % 2
    rows = np.arange(300).repeat(3 if case == "duplicates" else 1)
    assert not screen_of(sparse.csr_array(rng.poisson(rates))[rows], y[rows], groups).found


def test_markers_of_a_confounded_batch_give_way_to_the_true_one(rng):
    batch = np.arange(2000) % 2
    y = np.where(rng.random(2000) < 0.8, batch, 1 - batch)
    X = counts(rng, batch, fold=8).toarray()
    X[:, 300], X[:, 399] = rng.poisson(0.1 + 0.4 * y), batch
    kept = screen_of(sparse.csr_array(X), y, adjusters=[399]).kept
    assert {300, 399} <= set(kept)
    assert len(kept) < 15


def test_screen_ignores_the_order_of_the_rows(rng):
    y = np.arange(300) % 2
    X, order = counts(rng, y), rng.permutation(300)
    np.testing.assert_allclose(
        screen_of(X[order], y[order]).weights, screen_of(X, y).weights, atol=1e-9
    )


def test_large_matrix_is_neither_made_dense_nor_changed(rng):
    n, p, y = 3000, 6000, np.arange(3000) % 2
    rows, columns = rng.integers(n, size=60_000), rng.integers(p, size=60_000)
    columns[:6000] = y[rows[:6000]]
    X = sparse.csr_array((np.ones(60_000, np.float32), (rows, columns)), (n, p))
    before = X.copy()
    tracemalloc.start()
    for model in lowfold.PCA(1), lowfold.SparsePCA(1, n_nonzero=2), lowfold.SIR():
        assert abs(np.corrcoef(model.fit(X, y).transform(X)[:, 0], y)[0, 1]) > 0.7
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < n * p
    assert (before != X).nnz == 0


def test_bad_cells_are_located(rng, all_large):
    y = np.arange(100) % 2
    X = counts(rng, y).astype(float).tolil()
    X[7, 350] = np.nan
    for model in lowfold.AdditiveIndexClassifier(), lowfold.SIR(), lowfold.SparsePCA(1):
        with pytest.raises(ValueError, match="NaN at row 7, column 350"):
            model.fit(X, y)
    with pytest.raises(TypeError, match="PrincipalFittedComponents needs dense"):
        lowfold.PrincipalFittedComponents().fit(X, y)


def test_names_and_annotations_of_a_wide_table(rng, all_large):
    """The table that an AnnData object becomes, which needs no extra."""
    y = np.arange(400) % 2
    obs = pd.DataFrame({"kind": np.array(["B", "T"])[y], "batch": rng.choice(list("abc"), 400)})
    X, names = counts(rng, y, n_markers=3, fold=15), [f"g{j}" for j in range(400)]
    table = MatrixTable(X, names, obs)
    model = lowfold.AdditiveIndexClassifier(adjust="batch").fit(table, "kind")
    assert list(model.feature_names_in_) == [*names, "batch"]
    assert model.shapes_[-1] == "adjusted"
    assert model.curves().variable[0] in names[:6]
    assert model.score(table, "kind") > 0.9
    expected = model.predict_proba(table)
    frame = pd.DataFrame(X.toarray(), columns=names).assign(batch=obs.batch)
    for other in MatrixTable(X[:, ::-1], names[::-1], obs), frame:
        np.testing.assert_allclose(model.predict_proba(other), expected)
    with pytest.raises(ValueError, match="missing: 'batch'"):
        model.predict(MatrixTable(X, names, obs[["kind"]]))
