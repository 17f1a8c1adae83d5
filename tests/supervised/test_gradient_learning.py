import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits

from lowfold import GradientLearning, SubspaceRegressor
from lowfold.datasets import load_concrete, make_swiss_roll

AXES = np.eye(8)


@pytest.fixture
def X(rng):
    return rng.normal(size=(400, 8))


@pytest.mark.parametrize(
    "settings",
    [{}, *({"refine": False, "kernel": k} for k in ("gaussian", "linear", "polynomial"))],
)
def test_the_gradient_of_twice_x_is_two(rng, settings):
    x = rng.uniform(0, 50, size=(100, 1))
    assert_allclose(GradientLearning(**settings).fit(x, 2 * x[:, 0]).gradients(x), 2, atol=5e-3)


@pytest.mark.parametrize(("n", "accuracy"), [(200, 0.95), (400, 0.99)])
def test_the_swiss_roll(subspace_error, n, accuracy):
    X, y, truth = make_swiss_roll(n)
    reducer = GradientLearning().fit(X, y)
    assert reducer.n_components_ == 3
    assert subspace_error(reducer.components_, truth.T) < 1 - accuracy
    assert set(reducer.ranking_[:3]) == {1, 2, 3}


RESPONSES = {
    "linear": (1, lambda x, e: x[0] + 0.3 * e),
    "pure interaction": (2, lambda x, e: x[0] * x[1] + 0.2 * e),
    "noise-free": (2, lambda x, e: np.sin(x[0]) + x[1] ** 2),
    "log-normal": (1, lambda x, e: np.exp(x[0] + 0.4 * e)),
    "gross outliers": (2, lambda x, e: np.sin(x[0]) + abs(x[1]) + 0.2 * e + 1e4 * (e > 2.3)),
    "mostly zero": (1, lambda x, e: np.maximum(x[0] + 0.1 * e - 1.4, 0)),
    "two classes": (1, lambda x, e: x[0] + 0.3 * e > 0),
    "exclusive or": (2, lambda x, e: np.where(x[0] * x[1] > 0, "same", "opposite")),
    "class codes": (2, lambda x, e: np.array([2, 0, 1])[np.argmax([x[0], x[1], 0 * e], axis=0)]),
    "two columns": (3, lambda x, e: np.column_stack([x[0] * x[1] + 0.2 * e, 1e6 * np.sin(x[2])])),
}


@pytest.mark.parametrize("name", RESPONSES)
@pytest.mark.rate(0.9, draws=4)
def test_it_finds_the_directions_and_their_number(rng, subspace_error, name):
    d, response = RESPONSES[name]
    X = rng.normal(size=(400, 8))
    rotation = np.linalg.qr(rng.normal(size=(8, 8)))[0]
    reducer = GradientLearning().fit(X @ rotation, response(X.T, rng.normal(size=len(X))))
    assert reducer.structure_found_
    assert reducer.n_components_ == d
    assert subspace_error(reducer.components_, rotation[:d]) < 0.02


OSCILLATING = {
    "Ishigami": (1, lambda x: np.sin(x[0]) * (1 + 0.1 * x[2] ** 4) + 7 * np.sin(x[1]) ** 2),
    "beside a line": (0, lambda x: np.sin(3 * x[0]) + x[1]),
    "beside a product": (0, lambda x: np.cos(4 * x[0]) + x[1] * x[2]),
}


@pytest.mark.parametrize("name", OSCILLATING)
def test_it_finds_a_column_whose_effect_oscillates(rng, name):
    leading, response = OSCILLATING[name]
    X, held_out = rng.uniform(-np.pi, np.pi, size=(2, 500, 10))
    model = SubspaceRegressor().fit(X, response(X.T) + 0.1 * rng.normal(size=len(X)))
    assert model.reducer_.ranking_[leading] == 1
    assert model.score(held_out, response(held_out.T)) > 0.98


def test_spare_directions_come_last(X, rng, subspace_error):
    reducer = GradientLearning(4).fit(X, np.cos(2 * X[:, 0]) + 0.1 * rng.normal(size=len(X)))
    assert reducer.structure_found_
    assert subspace_error(reducer.components_[:1], AXES[:1]) < 0.002
    assert_allclose(reducer.loadings_ @ reducer.loadings_.T, np.eye(4), atol=1e-10)


def test_unrelated_responses_rarely_show_structure(rng):
    X = rng.lognormal(size=(100, 5))
    draws = [rng.normal, rng.lognormal, lambda size: rng.permutation(size) < 6]
    fits = [GradientLearning().fit(X, draw(size=100)) for draw in draws for _ in range(20)]
    assert sum(fit.structure_found_ for fit in fits) <= 3
    assert all(fit.n_components_ == 1 for fit in fits if not fit.structure_found_)


@pytest.mark.parametrize("refine", [True, False])
@pytest.mark.parametrize("value", [0.1, "same"])
def test_a_constant_response_has_no_structure(X, refine, value):
    reducer = GradientLearning(refine=refine).fit(X, [value] * len(X))
    assert not reducer.structure_found_
    assert reducer.transform(X).shape == (len(X), 1)
    assert_array_equal(reducer.gradients(X), 0)


def test_results_are_in_the_users_units(X, rng):
    units = np.logspace(-3, 4, 8)
    y = 1e5 * (np.sin(X[:, 0]) + X[:, 1] / 2 + 0.02 * rng.normal(size=len(X)))
    reducer = GradientLearning().fit(X * units + 7, y)
    gradients = reducer.gradients(X * units + 7)
    truth = 1e5 * (np.cos(X[:, :1]) * AXES[0] + AXES[1] / 2)
    assert np.linalg.norm(gradients * units - truth) < 0.03 * np.linalg.norm(truth)
    assert_allclose(reducer.gradient_outer_product(), gradients.T @ gradients / len(X), rtol=1e-6)
    shares = np.mean((gradients * units * X.std(axis=0)) ** 2, axis=0)
    assert_allclose(reducer.feature_importances_, shares / shares.sum(), atol=1e-10)
    assert reducer.eigenvalues_.sum() == pytest.approx(shares.sum() / y.var())
    assert_allclose(reducer.loadings_, reducer.components_ * units * X.std(axis=0), atol=1e-12)
    assert_allclose(reducer.transform(X), (X - reducer.mean_) @ reducer.components_.T)


def test_class_gradients_are_of_probabilities(X):
    binary = GradientLearning().fit(X, np.where(X[:, 0] > 0, "yes", "no"))
    assert (binary.target_type_, list(binary.classes_)) == ("classes", ["no", "yes"])
    assert binary.gradients(np.zeros((1, 8)))[0, 0] > 0.5
    gradients = GradientLearning().fit(X, np.digitize(X[:, 0], [-0.5, 0.5])).gradients(X)
    assert gradients.shape == (400, 3, 8)
    assert_allclose(gradients.sum(axis=1), 0, atol=1e-10)
    assert_array_equal(np.sign(gradients[:, [0, 2], 0].mean(axis=0)), [-1, 1])


@pytest.mark.parametrize("kind", ["empirical", "rkhs"])
def test_a_block_of_the_outer_product(X, kind):
    reducer = GradientLearning().fit(pd.DataFrame(X).add_prefix("gene"), X[:, 5] * X[:, 2])
    block = reducer.gradient_outer_product(kind=kind)[np.ix_([2, 5], [2, 5])]
    for features in (["gene2", "gene5"], [2, 5], reducer.ranking_ <= 2):
        assert_allclose(reducer.gradient_outer_product(features, kind), block)
    with pytest.raises(ValueError, match="Did you mean 'gene2'"):
        reducer.gradient_outer_product(["gen2"])


def test_more_directions_than_the_columns_span_are_refused(X):
    with pytest.raises(ValueError, match="varies in only 2"):
        GradientLearning(3).fit(X[:, [0, 1, 1]], X[:, 0])


@pytest.mark.parametrize("refine", [True, False])
def test_a_wide_table_needs_no_square_matrix(rng, refine):
    X, y = rng.normal(size=(40, 20_000)), np.arange(40) % 2
    X[:, :300] += 1.5 * y[:, None]
    tracemalloc.start()
    reducer = GradientLearning(refine=refine).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6 * X.nbytes
    assert reducer.structure_found_
    assert np.mean(reducer.ranking_[:300] <= 300) > 0.7
    with pytest.raises(ValueError, match=r"3\.2 GB.*features="):
        reducer.gradient_outer_product()


def test_rows_beyond_the_search_sample_help_on_any_number_of_threads(rng, subspace_error):
    X = rng.normal(size=(40_000, 8))
    y = np.sin(2 * X[:, 0]) + rng.normal(size=len(X))
    few = GradientLearning().fit(X[:5000], y[:5000])
    serial, threaded = (GradientLearning(n_jobs=n_jobs).fit(X, y) for n_jobs in (1, 2))
    assert (
        subspace_error(serial.components_, AXES[:1]) < subspace_error(few.components_, AXES[:1]) / 2
    )
    assert_array_equal(serial.components_, threaded.components_)


def test_a_faint_effect_is_found_in_many_rows(rng, subspace_error):
    X = rng.normal(size=(40_000, 8))
    reducer = GradientLearning().fit(X, 0.05 * X[:, 0] ** 2 + rng.normal(size=len(X)))
    assert reducer.structure_found_
    assert subspace_error(reducer.components_[:1], AXES[:1]) < 0.1


@pytest.mark.parametrize("refine", [True, False])
def test_gradients_along_a_curved_surface_improve_with_rows(refine):
    def error(n, seed):
        rng = np.random.default_rng(seed)
        frequencies = np.linalg.qr(rng.normal(size=(25, 2)))[0] * 9
        s, t = position = rng.uniform(size=(2, 1000))
        angles = position.T @ frequencies.T + rng.uniform(0, 7, 25)
        X = np.hstack([np.cos(angles), np.sin(angles)]) / 9
        along_s = np.hstack([-np.sin(angles), np.cos(angles)]) * np.tile(frequencies[:, 0], 2) / 9
        y = np.sin(3 * s) * t + 0.05 * rng.normal(size=1000)
        gradients = GradientLearning(refine=refine).fit(X[:n], y[:n]).gradients(X)
        return np.mean((np.vecdot(gradients, along_s) - 3 * np.cos(3 * s) * t) ** 2)

    few, many = (np.mean([error(n, seed) for seed in range(3)]) for n in (60, 600))
    assert many < few / 2


@pytest.mark.parametrize(
    ("shape", "d", "mean"),
    [
        ((100, 1000), 1, lambda x: x[0] + x[1]),
        ((200, 200), 2, lambda x: x[0] + x[1] ** 2),
        ((300, 100), 2, lambda x: x[0] * x[1]),
    ],
)
@pytest.mark.rate(0.9, draws=4)
def test_a_few_columns_are_found_among_many(rng, shape, d, mean):
    X = rng.normal(size=shape)
    reducer = GradientLearning().fit(X, mean(X.T) + 0.3 * rng.normal(size=len(X)))
    assert reducer.n_components_ == d
    assert reducer.feature_importances_[:2].sum() > 0.98


@pytest.mark.rate(0.9, draws=4)
def test_a_signal_spread_over_more_columns_than_rows_keeps_one_direction(rng):
    X = rng.normal(size=(150, 500))
    reducer = GradientLearning().fit(X, X.sum(axis=1))
    assert reducer.n_components_ == 1
    assert reducer.loadings_.sum() ** 2 / 500 > 0.2  # 150 rows span at most 0.3 of it


@pytest.mark.parametrize("as_classes", [False, True])
def test_copied_rows_change_nothing(X, rng, as_classes):
    y = rng.normal(size=100) > 0 if as_classes else rng.normal(size=100)
    once, twice = (GradientLearning().fit(np.tile(X[:100], (k, 1)), np.tile(y, k)) for k in (1, 2))
    assert not twice.structure_found_
    assert_allclose(twice.loadings_, once.loadings_, atol=1e-4)


def test_rows_that_repeat_by_chance_all_count(rng):
    X = rng.integers(2, size=(3000, 5))
    reducer = GradientLearning().fit(X, rng.random(3000) < 0.3 + 0.2 * X[:, 0])
    assert reducer.gradients(X)[:, 0].mean() == pytest.approx(0.2, abs=0.05)


def test_a_wild_cell_does_not_hide_its_column(X, rng, subspace_error):
    y = X[:, 0] + X[:, 1] ** 2 + 0.2 * rng.normal(size=len(X))
    X[3, 0] = -999
    assert subspace_error(GradientLearning().fit(X, y).components_, AXES[:2]) < 0.01


def test_a_flag_is_as_important_as_its_effect(X, rng):
    X[:, 2] = np.sign(X[:, 2])
    reducer = GradientLearning().fit(X, X[:, 0] * X[:, 2] + 0.2 * rng.normal(size=len(X)))
    assert_allclose(reducer.feature_importances_[[0, 2]], 0.5, atol=0.08)


@pytest.mark.parametrize(("centres", "d"), [(np.eye(3), 2), (np.outer([-1, 0, 1], [1, 1, 1]), 1)])
@pytest.mark.rate(0.9, draws=4)
def test_wide_classes_get_as_many_directions_as_their_means_span(rng, centres, d):
    y = np.arange(90) % 3
    X = rng.normal(size=(90, 1500))
    X[:, :600] += 0.5 * np.repeat(centres[y], 200, axis=1)
    assert GradientLearning().fit(X, y).n_components_ == d


def test_row_order_changes_nothing_even_on_rough_data(rng):
    X = load_concrete()[:400]
    y, order = X.pop("compressive_strength"), rng.permutation(400)
    first, second = GradientLearning().fit(X, y), GradientLearning().fit(X.iloc[order], y[order])
    assert_allclose(first.components_, second.components_, atol=1e-10)


def test_many_classes_keep_every_clear_contrast():
    images, digits = load_digits(return_X_y=True)
    blurred = images.reshape(-1, 4, 2, 4, 2).mean(axis=(2, 4)).reshape(-1, 16)
    assert GradientLearning().fit(blurred[:600], digits[:600]).n_components_ >= 7


def test_classes_beyond_memory_are_refused():
    X = np.arange(600_000.0)[:, None]
    with pytest.raises(ValueError, match=r"300,000 classes in 600,000 rows would take 2,880 GB"):
        GradientLearning(target="classes").fit(X, X[:, 0] // 2)


def test_a_column_that_varies_only_by_rounding_is_constant(X, rng):
    X[:, 7] = rng.dirichlet(np.ones(5), len(X)).sum(axis=1)
    reducer = GradientLearning().fit(X, np.tanh(X[:, 0]) + 0.1 * rng.normal(size=len(X)))
    assert_allclose(reducer.gradients(X)[:, 7], 0, atol=1e-12)


@pytest.mark.rate(0.9, draws=4)
def test_a_large_effect_in_few_rows_is_not_taken_for_outliers(rng):
    X = rng.normal(size=(300, 5))
    y = X[:, 0] + 20 * np.maximum(X[:, 1] - 1.6, 0) + 0.1 * rng.normal(size=300)
    assert GradientLearning().fit(X, y).ranking_[1] == 1


@pytest.mark.rate(0.9, draws=3)
def test_several_numbers_get_the_rank_of_their_slopes(X, rng):
    Y = X[:, :2] @ rng.normal(size=(2, 8)) + rng.normal(size=(len(X), 8))
    assert GradientLearning().fit(X, Y).n_components_ == 2


def test_a_binary_target_among_others_keeps_its_mean(X, rng):
    Y = np.column_stack([X[:, 0], X[:, 1] + rng.logistic(size=len(X)) > 2.5])
    assert SubspaceRegressor().fit(X, Y).predict(X)[:, 1].mean() == pytest.approx(
        Y[:, 1].mean(), rel=0.1
    )
