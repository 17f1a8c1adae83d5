"""Both regressions follow a geodesic, and work with scikit-learn, in every space."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score

from lowfold import GlobalFrechetRegression, LocalFrechetRegression, spaces

MODELS = [GlobalFrechetRegression, LocalFrechetRegression]
RNG = np.random.default_rng(3)
FACTORS = RNG.normal(size=(2, 3, 9))
COVARIANCES = FACTORS @ FACTORS.mT
EDGES = np.triu(1 + RNG.random((2, 4, 4)), 1)
CLOSE = RNG.normal(size=(5, 2)) + 0.3 * RNG.normal(size=(2, 5, 2))
ENDS = [
    (spaces.Euclidean(), RNG.normal(size=(2, 3))),
    (spaces.Wasserstein(), np.sort(RNG.normal(size=(2, 12)))),
    (spaces.Sphere(), np.eye(3)[:2]),
    (spaces.Correlation(), [np.corrcoef(factor) for factor in FACTORS]),
    (spaces.GraphLaplacian(), spaces.GraphLaplacian.from_adjacency(EDGES + EDGES.mT)),
    (spaces.KendallShape(), CLOSE),
    (spaces.Grassmann(), CLOSE),
    (spaces.PowerEuclidean(0.5), COVARIANCES),
    (spaces.LogEuclidean(), COVARIANCES),
    (spaces.LogCholesky(), COVARIANCES),
    (spaces.AffineInvariant(), COVARIANCES),
    (spaces.BuresWasserstein(), COVARIANCES),
]


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(("space", "ends"), ENDS, ids=[repr(space) for space, _ in ENDS])
def test_a_geodesic_is_recovered(model, space, ends, rng):
    def geodesic(times):
        return space.mean(ends, np.hstack([1 - times, times]))

    X, queries = rng.uniform(0.2, 0.8, (24, 1)), np.array([[0.95], [0.5], [0.95], [0.05]])
    fitted = pickle.loads(pickle.dumps(model(space).fit(X, geodesic(X))))
    assert fitted.residual_distances(queries, geodesic(queries)).max() < 1e-6 * space.distance(
        *ends
    )
    assert_allclose(cross_val_score(model(space), X, geodesic(X), cv=2), 1)


@pytest.mark.parametrize("model", MODELS)
def test_normal_distributions_extrapolate(model):
    X, standard = np.linspace(0, 2, 9)[:, None], norm.ppf((np.arange(100) + 0.5) / 100)
    assert_allclose(
        model(spaces.Wasserstein()).fit(X, X + standard).predict([[4]])[0], 4 + standard
    )


def test_a_grid_search_reaches_the_space(rng):
    X = rng.random((40, 1))
    y = (1 + 3 * X[:, :, None]) ** 2 * COVARIANCES[0]
    search = GridSearchCV(
        GlobalFrechetRegression(spaces.PowerEuclidean()), {"space__power": [1, 0.5, 2]}
    )
    assert search.fit(X, y).best_params_ == {"space__power": 0.5}


@pytest.mark.parametrize("model", MODELS)
def test_ragged_objects_under_a_custom_metric(model, rng):
    X = rng.random((60, 1))
    y = [list(range(int(20 * x))) for x in X[:, 0]]
    regression = model(spaces.CustomMetric(lambda a, b: abs(len(a) - len(b))))
    assert cross_val_score(regression, X, y, cv=KFold(3)).min() > 0.95
    assert regression.fit(X, y).predict([[0.52]])[0] == list(range(10))


@pytest.mark.parametrize("model", MODELS)
def test_an_invalid_response_is_refused_by_its_index(model):
    y = np.repeat(COVARIANCES, 5, axis=0)
    y[7] = np.ones((3, 3))
    with pytest.raises(ValueError, match=r"Point 7 .*smallest eigenvalue.*identity"):
        model(spaces.LogEuclidean()).fit(np.arange(10)[:, None], y)


def test_a_doubtful_query_is_named():
    model = GlobalFrechetRegression(spaces.Sphere()).fit([[0], [1]], [[0, 0, 1], [0, 0, -1]])
    with pytest.warns(spaces.NonUniqueMeanWarning, match="query 1 is not unique"):
        model.predict([[1], [0.5]])
    assert model.find_means([[1], [0.5]]).unique.tolist() == [True, False]


def test_an_empty_window_in_a_curved_space_names_its_query():
    model = LocalFrechetRegression(spaces.Sphere(), 1, "epanechnikov").fit([[0], [0.5]], np.eye(2))
    with pytest.raises(ValueError, match="query 2 "):
        model.predict([[0.2], [0.2], [-7]])


def test_an_overflow_names_its_query():
    model = GlobalFrechetRegression(spaces.LogEuclidean()).fit(
        [[0], [1]], pd.Series([np.eye(2), 3 * np.eye(2)])
    )
    with pytest.raises(ValueError, match="query 1 overflows"):
        model.predict([[2], [2020]])


def test_small_samples_of_one_size_predict_a_density(rng):
    space, X = spaces.Wasserstein(), rng.random((300, 1))
    model = GlobalFrechetRegression(space).fit(
        X, space.from_samples(X + rng.normal(size=(300, 24)))
    )
    density = space.distributions(model.predict([[0.5]])).density([-0.5, 0.5, 1.5])
    assert_allclose(density[0], norm.pdf([-1, 0, 1]), rtol=0.2)


def test_affine_invariance_extends_to_any_units():
    space, units = spaces.AffineInvariant(), np.outer([1e-8, 1, 1e8], [1e-8, 1, 1e8])
    assert_allclose(space.mean(COVARIANCES * units), space.mean(COVARIANCES) * units)
