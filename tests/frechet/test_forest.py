import dataclasses

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.tree import DecisionTreeRegressor

from lowfold import FrechetForest, spaces
from lowfold.frechet import forest_trees

RNG = np.random.default_rng(2)
X, QUERIES = RNG.random((150, 4)), RNG.random((20, 4))
Y = np.column_stack([np.sin(5 * X[:, 0]), X[:, 1]]) + 0.1 * RNG.normal(size=(150, 2))
FACTORS = RNG.normal(size=(2, 3, 9))


def forest(space=None, **settings):
    return FrechetForest(space, 40, **settings)


@pytest.mark.parametrize("splitter", ["best", "random"])
def test_predictions_are_those_of_scikit_learns_trees(splitter, monkeypatch):
    grown, fit = [], DecisionTreeRegressor.fit

    def recording_fit(tree, ranks, targets, weights, **options):
        grown.append((tree, ranks, weights))
        return fit(tree, ranks, targets, weights, **options)

    monkeypatch.setattr(DecisionTreeRegressor, "fit", recording_fit)
    model = forest(min_samples_split=8, max_features=1.0, splitter=splitter, n_jobs=1)
    model.fit(X, Y, RNG.random(150))
    y, ranks = model._embedded, grown[0][1]
    each, left_out = [], np.array([weights == 0 for *_, weights in grown])
    for tree, _, weights in grown:
        together = (tree.apply(ranks)[:, None] == tree.apply(ranks)) * weights
        each.append(together @ y / together.sum(axis=1, keepdims=True))
    order = np.argsort(Y[:, 0])[np.argsort(np.argsort(y[:, 0]))]
    assert_allclose(model.predict(X[order]), np.mean(each, axis=0), atol=1e-12)
    out_of_bag = np.einsum("ti,tik->ik", left_out / left_out.sum(axis=0), each)
    weights = np.max([weights for *_, weights in grown], axis=0)
    assert_allclose(model.oob_error_, np.average(np.sum((out_of_bag - y) ** 2, 1), weights=weights))


def test_blocks_change_nothing_and_weights_give_the_same(monkeypatch):
    model = forest().fit(X, Y)
    weights = model._trees.weights(model._design(QUERIES)).toarray()
    assert weights.min() >= 0
    assert_allclose(weights.sum(axis=1), 1)
    monkeypatch.setattr(forest_trees, "_MAX_ENTRIES", 100)
    monkeypatch.setattr(forest_trees, "_QUERIES_PER_TASK", 7)
    assert_allclose(model.predict(QUERIES), weights @ model._embedded, atol=1e-12)


@pytest.mark.parametrize(
    ("space", "ends"),
    [
        (spaces.Wasserstein(), np.sort(RNG.normal(size=(2, 300)))),
        (spaces.Sphere(), np.eye(3)[:2]),
        (spaces.LogEuclidean(), FACTORS @ FACTORS.mT),
        (spaces.AffineInvariant(), FACTORS @ FACTORS.mT),
        (spaces.Grassmann(), FACTORS[0].T + FACTORS.mT * [[[0]], [[0.3]]]),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_bent_path_is_recovered(space, ends):
    def path(A):
        times = np.abs(2 * A[:, [2]] - 1)
        return space.mean(ends, np.hstack([1 - times, times]))

    model = forest(space).fit(X, path(X))
    assert model.score(QUERIES, path(QUERIES)) > 0.97
    assert model.oob_score_ > 0.97
    assert model.feature_importances_[2] > 0.95


def test_out_of_bag_error_is_that_of_new_rows(rng):
    A = rng.random((3000, 3))
    y = np.sin(5 * A[:, 0]) + 0.5 * rng.normal(size=3000)
    model = forest().fit(A[:1000], y[:1000])
    assert model.oob_score_ == pytest.approx(model.score(A[1000:], y[1000:]), abs=0.05)


def test_groups_keep_a_unit_from_vouching_for_itself(rng):
    groups = np.arange(300) // 5
    A = rng.random((60, 4))[groups] + 0.01 * rng.normal(size=(300, 4))
    y = rng.normal(size=60)[groups] + 0.1 * rng.normal(size=300)
    assert forest().fit(A, y).oob_score_ > 0.8
    model, order = forest().fit(A, y, groups=groups), rng.permutation(300)
    assert model.oob_score_ < 0.1
    renamed = forest().fit(A[order], y[order], groups=(-groups[order]).astype(str))
    assert_allclose(renamed.predict(QUERIES), model.predict(QUERIES))


def test_copied_rows_change_nothing_but_chance_repeats_count(rng):
    twice = forest().fit(np.vstack([X, X]), np.vstack([Y, Y]))
    assert twice.oob_error_ == forest().fit(X, Y).oob_error_
    A = rng.integers(2, size=(400, 2))
    assert_allclose(forest().fit(A, A[:, 0] ^ A[:, 1]).predict(A), A[:, 0] ^ A[:, 1], atol=1e-12)


def test_depth_follows_the_noise(rng):
    A, noise = rng.random((600, 2)), rng.normal(size=600)
    quiet, loud = (forest().fit(A, np.sin(5 * A[:, 0]) + level * noise) for level in (0.01, 3))
    assert quiet.min_samples_split_ <= 10 < 50 <= loud.min_samples_split_


@pytest.mark.parametrize("label", ["site 0", "site 7"])
def test_the_first_label_is_as_easy_to_find_as_another(label, rng):
    frame = pd.DataFrame(rng.random((800, 5))).add_prefix("x")
    frame["site"] = [f"site {i % 30}" for i in range(800)]
    truth = 3 * (frame["site"] == label) + frame["x0"]
    model = forest().fit(frame[:300], truth[:300] + 0.5 * rng.normal(size=300))
    assert np.mean((model.predict(frame[300:]) - truth[300:]) ** 2) < 0.05


def test_importances_go_to_the_original_columns(rng):
    frame = pd.DataFrame({"site": rng.choice(list("abcd"), 150), "one": 1.0, "dose": X[:, 0]})
    frame = frame.assign(log_dose=np.log(X[:, 0]), noise=X[:, 1], country="x")
    y = (frame["site"] == "a") + 2 * X[:, 0] + 0.1 * rng.normal(size=150)
    found = forest().fit(frame, y).importances_
    assert list(found.index) == list(frame)
    assert found["one"] == found["country"] == 0
    assert found["dose"] == found["log_dose"]
    # Permuting an additive term raises the error by twice its variance.
    assert_allclose(2 * found["dose"], 2 * np.var(2 * X[:, 0]) / np.var(y), rtol=0.2)
    assert_allclose(found["site"], 2 * np.var(frame["site"] == "a") / np.var(y), rtol=0.2)
    assert abs(found["noise"]) < 0.02


@pytest.mark.parametrize(("unit", "shift"), [(1e-20, 0), (1e20, 0), (1, 1e8)])
def test_the_responses_units_do_not_matter(unit, shift):
    expected = forest().fit(X, Y).predict(QUERIES)
    found = (forest().fit(X, Y * unit + shift).predict(QUERIES) - shift) / unit
    assert_allclose(found, expected, atol=1e-6)


def test_constant_data():
    assert_allclose(forest().fit(X, np.full(150, 3.0)).predict(QUERIES), 3)
    model = forest().fit(np.ones((150, 2)), Y)
    assert_allclose(model.predict([[0, 5]])[0], Y.mean(axis=0), atol=0.03)
    assert_array_equal(model.feature_importances_, 0)


def test_only_plain_arrays_are_kept():
    trees = dataclasses.asdict(forest().fit(X, Y)._trees)
    assert {type(value) for value in trees.values()} == {np.ndarray, int}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"space": spaces.CustomMetric(max)}, "CustomMetric has neither an embedding nor a log"),
        ({"n_estimators": 0}, "n_estimators must be a positive whole"),
        ({"n_estimators": 10**8}, "Rows times trees may be at most"),
        ({"min_samples_split": 1}, "at least 2"),
        ({"max_features": 3}, "a share of the columns"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(ValueError, match=message):
        FrechetForest(**settings).fit(X, Y)
