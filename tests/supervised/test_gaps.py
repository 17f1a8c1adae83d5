"""Columns of few values, whose groups a link can lay side by side on one direction."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from lowfold import GradientLearning, SubspaceRegressor

# Column 2 is a flag. Each response has its true directions, by the columns that they combine.
RESPONSES = {
    "product": (lambda X: X[:, 0] * X[:, 2], [{0: 1}, {2: 1}]),
    "switch": (lambda X: np.where(X[:, 2] > 0, X[:, 0], X[:, 1]), [{0: 1}, {1: 1}, {2: 1}]),
    "wave and step": (lambda X: np.sin(2 * X[:, 0]) + 3 * X[:, 2], [{0: 1}, {2: 1}]),
    "line and step": (lambda X: X[:, 0] + 5 * X[:, 2], [{0: 1, 2: 5}]),
    "step": (lambda X: X[:, 2], [{2: 1}]),
}


@pytest.mark.parametrize("name", RESPONSES)
def test_a_flag_hides_no_direction_and_its_gradient_is_its_effect(name, rng, subspace_error):
    response, directions = RESPONSES[name]
    X = rng.normal(size=(400, 6))
    X[:, 2] = np.sign(X[:, 2])
    reducer = GradientLearning().fit(X, response(X) + 0.2 * rng.normal(size=400))

    truth = np.array([[weights.get(j, 0) for j in range(6)] for weights in directions])
    assert reducer.n_components_ == len(truth)
    assert subspace_error(reducer.components_, truth) < 0.01
    high, low = X.copy(), X.copy()
    high[:, 2], low[:, 2] = 1, -1
    effect = (response(high) - response(low)) / 2
    assert np.sqrt(np.mean((reducer.gradients(X)[:, 2] - effect) ** 2)) < 0.1


def test_the_indicators_of_one_category_move_together(rng):
    x, group = rng.normal(size=(600, 3)), rng.integers(3, size=600)
    X, slopes = np.c_[x, np.eye(3)[group]], np.array([-1, 0.2, 1])
    reducer = GradientLearning().fit(X, x[:, 0] * slopes[group] + 0.1 * rng.normal(size=600))
    gradients = reducer.gradients(X)
    typical = np.abs(x[:, 0]) < 2
    assert_allclose((gradients[:, 5] - gradients[:, 3])[typical], 2 * x[typical, 0], atol=0.3)


@pytest.mark.parametrize(
    ("link", "step"), [(np.tanh, 3), (lambda u: np.exp(u / 2), 5), (np.square, 3)]
)
def test_a_bent_curve_through_both_groups_keeps_its_index(link, step, rng):
    X = rng.normal(size=(400, 6))
    X[:, 4:] = X[:, 4:] > 0
    y = link(X[:, 0] + step * (X[:, 4] - 0.5)) + 0.1 * rng.normal(size=400)
    (direction,) = GradientLearning().fit(X, y).components_
    assert_allclose(direction / direction[0], [1, 0, 0, 0, step, 0], atol=0.2)


def test_a_flag_that_swaps_the_classes_is_a_direction(rng):
    X = rng.normal(size=(400, 4))
    X[:, 3] = np.sign(X[:, 3])
    y = X[:, 0] * X[:, 3] + 0.2 * rng.normal(size=400) > 0
    assert GradientLearning().fit(X, y).n_components_ == 2


def test_a_single_direction_that_was_asked_for_still_predicts(rng):
    X = rng.normal(size=(600, 6))
    X[:, 2] = np.sign(X[:, 2])
    y = X[:, 0] * X[:, 2] + 0.1 * rng.normal(size=600)
    model = SubspaceRegressor(GradientLearning(1)).fit(X[:400], y[:400])
    assert model.score(X[400:], y[400:]) > 0.8
