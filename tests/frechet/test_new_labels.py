import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from lowfold import FrechetForest, GlobalFrechetRegression, spaces
from lowfold.frechet.new_labels import label_counts, means_for_any_labels


@pytest.fixture
def X(rng):
    return pd.DataFrame(
        {
            "site": rng.choice(list("abc"), 60, p=[0.6, 0.3, 0.1]),
            "x": rng.random(60),
            "arm": rng.choice(list("pq"), 60),
        }
    )


def test_new_labels_in_a_linear_fit_have_the_mean_of_their_indicators(X, rng):
    y = rng.normal(size=(60, 2))
    model = GlobalFrechetRegression().fit(X, y)
    queries = pd.DataFrame({"site": ["a", "z", "z"], "x": X["x"].mean(), "arm": ["p", "z", "q"]})
    points = means_for_any_labels(model, queries, label_counts(model, X)).points
    assert_allclose(points[0], model.predict(queries[:1])[0])
    assert_allclose(points[1], y.mean(axis=0))
    assert_allclose(points[2], model.predict(X.assign(arm="q")).mean(axis=0))


def test_a_new_label_in_a_curved_space(X, rng):
    angles = 0.1 * rng.random(60) + (X["site"] == "b")
    y, space = np.column_stack([np.cos(angles), np.sin(angles)]), spaces.Sphere()
    model = FrechetForest(space, 5, min_samples_split=4, max_features=1, splitter="best").fit(X, y)
    found = means_for_any_labels(model, X[:1].assign(site="z"), label_counts(model, X)).points
    each_row = model.predict(X.assign(x=X["x"][0], arm=X["arm"][0]))
    assert_allclose(found[0], space.mean(each_row), atol=1e-7)


def test_another_spelling_is_the_known_label(X, rng):
    X["dose"] = pd.Categorical(np.tile([10, 2, 1], 20))
    model = GlobalFrechetRegression().fit(X, rng.normal(size=60))
    respelt = X.assign(site=X["site"].str.upper(), dose=np.tile(["010", "2.0", "1"], 20))
    assert_allclose(model.predict(respelt), model.predict(X))
    means = means_for_any_labels(model, respelt, label_counts(model, X))
    assert_allclose(means.points, model.predict(X))
