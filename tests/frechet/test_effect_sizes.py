"""A global regression's effects, against least squares and the speeds of known geodesics."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import expm
from sklearn.exceptions import NotFittedError

import lowfold
from lowfold import GlobalFrechetRegression, spaces

SAVED = sorted(Path(__file__).parents[1].glob("storage/fixtures/v1/global-*.lowfold"))


@pytest.fixture
def frame(rng):
    sites = rng.choice(["a", "b", "c"], 60)
    return pd.DataFrame({"site": sites, "age": rng.uniform(20, 80, 60), "dose": rng.random(60)})


@pytest.mark.parametrize("shape", [(), (3,)])
def test_euclidean_changes_are_the_slopes_of_least_squares(frame, rng, shape):
    y, weights = rng.normal(size=(60, *shape)), rng.random(60)
    design = np.c_[np.ones(60), frame.site == "b", frame.site == "c", frame.age, frame.dose]
    roots = np.sqrt(weights)
    slopes = np.linalg.lstsq((design.T * roots).T, (y.T * roots).T)[0][1:]
    effects = GlobalFrechetRegression().fit(frame, y, weights).effects()
    assert effects.names == ["site: b − a", "site: c − a", "age", "dose"]
    assert effects.predictors == ["site", "site", "age", "dose"]
    assert_allclose(effects.changes, slopes, rtol=1e-10)
    assert_allclose(effects.change_in(lambda points: points), slopes, rtol=1e-8)
    assert_allclose(effects.distances, np.linalg.norm(slopes.reshape(4, -1), axis=1))
    deviation = np.sqrt(np.cov(frame.age, aweights=weights, ddof=0))
    assert_allclose(effects.distances_per_sd[2], effects.distances[2] * deviation)


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
@pytest.mark.parametrize("space", [spaces.LogEuclidean(), spaces.AffineInvariant()], ids=repr)
def test_a_geodesic_of_matrices_gives_its_velocity_in_any_units(space, unit, rng):
    x, tangent = rng.normal(size=30), np.array([[0.3, 0.2], [0.2, -0.1]])
    y = 1e-25 * np.array([expm(value * tangent) for value in x])
    effects = GlobalFrechetRegression(space).fit(unit * x[:, None], y).effects()
    assert_allclose(effects.baseline, 1e-25 * expm(x.mean() * tangent), rtol=1e-8)
    assert_allclose(unit * effects.changes[0], tangent @ effects.baseline, rtol=1e-5)
    assert_allclose(unit * effects.distances, np.linalg.norm(tangent), rtol=1e-5)


def test_a_label_gives_the_difference_of_two_predictions(frame, rng):
    y = rng.normal(size=(60, 3)) / 5 + np.c_[np.ones(60), frame.site == "c", frame.dose]
    y /= np.linalg.norm(y, axis=1, keepdims=True)
    model = GlobalFrechetRegression(spaces.Sphere()).fit(frame, y)
    a, c = model.predict(pd.DataFrame({"site": ["a", "c"], **frame[["age", "dose"]].mean()}))
    effects = model.effects()
    assert_allclose(effects.changes[1], c - a, atol=1e-8)
    assert_allclose(effects.distances[1], np.arccos(a @ c))


def test_distributions_give_the_changes_of_mean_and_deviation(rng):
    X, space = rng.random((30, 2)), spaces.Wasserstein()
    shape = np.linspace(-1, 1, 20)
    model = GlobalFrechetRegression(space).fit(X, 3 * X[:, :1] + (1 + 2 * X[:, 1:]) * shape)
    table = model.effects().to_frame()
    assert_allclose(model.effects().changes, [np.full(20, 3), 2 * shape], atol=1e-9)
    assert_allclose(table["mean_change"], [3, 0], atol=1e-9)
    assert_allclose(table["sd_change"], [0, 2 * space.distributions(shape).std()], atol=1e-9)


def test_a_shape_changes_by_no_rotation(rng):
    x, (base, bend) = rng.normal(size=(30, 1)), rng.normal(size=(2, 5, 2))
    y = base + 0.2 * x[:, :, None] * bend + 0.2 * rng.normal(size=(30, 5, 2))
    effects = GlobalFrechetRegression(spaces.KendallShape()).fit(x, y).effects()
    assert_allclose(np.linalg.norm(effects.changes), effects.distances, rtol=1e-5)


@pytest.mark.parametrize("space", [spaces.Euclidean(), spaces.Wasserstein()], ids=repr)
def test_collinear_and_constant_columns_have_no_effect_of_their_own(frame, space):
    X = frame.assign(months=12 * frame.age, one=1.0)
    model = GlobalFrechetRegression(space).fit(X, np.c_[frame.dose, 1 + frame.dose])
    effects = model.effects()
    assert np.isnan(effects.changes[[2, 4, 5]]).all()
    assert_allclose(effects.changes[3], 1)
    assert "not determined: age, months, one" in model.summary()
    for nothing in X[["one"]], X[["site"]].assign(site="a"):
        assert model.fit(nothing, np.c_[frame.dose, 1 + frame.dose]).summary()


def test_a_streamed_fit_has_the_same_effects(frame, rng):
    dd, y = pytest.importorskip("dask.dataframe"), np.sort(rng.normal(size=(60, 4)))
    model = GlobalFrechetRegression(spaces.Wasserstein())
    expected = model.fit(frame, y).effects()
    found = model.fit(dd.from_pandas(frame, 3), y).effects()
    assert found.names == expected.names
    assert_allclose(found.changes, expected.changes, atol=1e-9)


@pytest.mark.parametrize("path", SAVED, ids=lambda path: path.stem)
def test_models_of_format_1_have_effects(path):
    model = lowfold.load(path)
    effects = model.effects()
    assert (effects.distances > 0).all()
    assert effects.names[0] in model.summary()


def test_refusals():
    with pytest.raises(NotFittedError):
        GlobalFrechetRegression().summary()
    space = spaces.CustomMetric(lambda a, b: np.abs(a - b).sum())
    model = GlobalFrechetRegression(space).fit([[0], [1], [2]], np.eye(3))
    assert "no effects" in model.summary()
    with pytest.raises(ValueError, match="only distances"):
        model.effects()


def test_a_number_that_wraps_around_changes_the_short_way():
    class Degrees(spaces.CurvedSpace):
        point_ndim = 0

        def lift(self, points):
            return points[..., None]

        def lower(self, lifted, reference):
            return lifted[..., 0] % 360

        def exp(self, bases, tangents):
            return bases + tangents

        def log(self, bases, points):
            return (points - bases + 180) % 360 - 180

    X = pd.DataFrame({"site": ["a", "a", "b", "b"]})
    effects = GlobalFrechetRegression(Degrees()).fit(X, [345, 355, 5, 15]).effects()
    assert_allclose(effects.changes, [20])
