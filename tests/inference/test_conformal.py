import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from lowfold import FrechetForest, GlobalFrechetRegression, LocalFrechetRegression, prediction_ball
from lowfold.spaces import CustomMetric, Sphere

LINE = GlobalFrechetRegression()


def test_a_split_ball_covers_at_its_level_with_few_rows(rng):
    def coverage(seed):
        X = rng.normal(size=(118, 1))
        y = X[:, 0] ** 2 + rng.standard_cauchy(118)
        settings = {"level": 0.8, "method": "split", "random_state": seed}
        return prediction_ball(LINE, X[:18], y[:18], X[18:], **settings).contains(y[18:]).mean()

    # Nine scores give exactly 8/10; the ranks on either side give 0.7 and 0.9.
    assert 0.77 < np.mean([coverage(seed) for seed in range(200)]) < 0.83


@pytest.mark.parametrize(("n", "method"), [(199, "cross-conformal"), (200, "split conformal")])
def test_the_radius_is_near_the_noises_quantile(n, method, rng):
    X = rng.normal(size=(n, 1))
    ball = prediction_ball(LINE, X, X[:, 0] + rng.uniform(-1, 1, n), [[0]])
    assert method in repr(ball)
    assert_allclose(ball.radius, 0.95, atol=0.1)


@pytest.mark.parametrize("method", ["split", "cross"])
def test_groups_are_held_out_whole(method, rng):
    groups = np.arange(50).repeat(4)
    X, y = np.c_[groups + 0.01 * rng.normal(size=200)], rng.normal(size=50)[groups]
    model = LocalFrechetRegression(bandwidth=0.1)
    assert prediction_ball(model, X, y, X[:1], groups=groups, method=method).radius > 1.5


def test_a_large_group_counts_once():
    groups = np.r_[np.arange(60).repeat(2), np.zeros(3000, int)]
    y = np.where(groups == 0, 0, (-1) ** np.arange(len(groups)))
    ball = prediction_ball(LINE, np.ones((len(y), 1)), y, [[1]], groups=groups, level=0.8)
    assert_allclose(ball.radius, 1)


def test_row_order_and_threads_change_nothing(rng):
    X, order = rng.normal(size=(60, 2)), rng.permutation(60)
    y = Sphere().lift(np.c_[X, np.full(60, 5)] + rng.normal(size=(60, 3)))
    model = GlobalFrechetRegression(Sphere())
    shuffled = prediction_ball(model, X[order], y[order], X[:2], n_jobs=2)
    assert_allclose(shuffled.radius, prediction_ball(model, X, y, X[:2]).radius)


def test_pipelines_and_frames(rng):
    X = pd.DataFrame({"radius": rng.normal(size=60)})
    y, groups = X["radius"] + rng.normal(size=60), np.arange(60) // 2
    local = LocalFrechetRegression(bandwidth=1e6)
    ball = prediction_ball(make_pipeline(StandardScaler(), local), X, y, X[:3], groups=groups)
    assert_allclose(ball.radius, prediction_ball(LINE, X, y, X[:3], groups=groups).radius)
    assert_array_equal(ball.to_frame()["at_radius"], X["radius"][:3])


def test_a_label_of_one_row_is_predicted_as_an_average_label(rng):
    y = rng.normal(size=100)
    X = pd.DataFrame({"site": ["main"] * 99 + ["other"], "age": rng.normal(size=100)})
    assert 1.5 < prediction_ball(LINE, X, y, X[:1]).radius[0] < 2.6
    X["site"] = ["main"] * 90 + list("abcdefghij")
    assert prediction_ball(LINE, X, y + 9 * (X["site"] != "main"), X[:1]).radius[0] > 6


def test_a_forest(rng):
    X = rng.uniform(-1, 1, (400, 1))
    y = np.sign(X[:, 0]) + rng.uniform(-0.3, 0.3, 400)
    ball = prediction_ball(FrechetForest(n_estimators=10), X[:200], y[:200], X[200:])
    assert 0.88 < ball.contains(y[200:]).mean() < 1


def test_a_space_with_only_distances(rng):
    X = rng.uniform(0, 8, (40, 1))
    words = ["a" * int(x + 1) for x in X[:, 0]]
    model = GlobalFrechetRegression(CustomMetric(lambda a, b: abs(len(a) - len(b))))
    ball = prediction_ball(model, X, words, [[1.5], [7.5]])
    assert_array_equal(ball.contains("aa"), [True, False])
    assert ball.contains(["aa", "a" * 8]).all()


def test_refusals(rng):
    X, y = rng.normal(size=(30, 1)), rng.normal(size=30)
    with pytest.raises(ValueError, match=r"needs 19 .* count as 15"):
        prediction_ball(LINE, X, y, X, method="split")
    with pytest.raises(ValueError, match=r"needs 99 .* count as 30"):
        prediction_ball(LINE, X, y, X, level=0.99)
    with pytest.raises(TypeError, match="Fréchet regression"):
        prediction_ball(StandardScaler(), X, y, X)
    with pytest.raises(ValueError, match="one for each ball"):
        prediction_ball(LINE, X, y, X).contains(y[:3])
