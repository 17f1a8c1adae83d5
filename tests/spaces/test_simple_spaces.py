import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.spatial.distance import cdist, cityblock

from lowfold.spaces import CustomMetric, EmbeddedSpace, Euclidean, check_space


@pytest.mark.parametrize("space", [Euclidean(), CustomMetric(cityblock)])
def test_laws(space, rng):
    check_space(space, rng.normal(size=(7, 3)))


def test_laws_hold_for_plain_numbers_and_for_objects(rng):
    check_space(Euclidean(), rng.normal(size=7))
    sets = [set(rng.choice(30, size)) for size in range(3, 10)]
    check_space(CustomMetric(lambda a, b: len(a ^ b)), sets)


def test_the_laws_expose_a_false_distance_and_a_false_projection(rng):
    class Shrinking(EmbeddedSpace):
        def embed(self, points):
            return points

        def restore(self, coordinates):
            return 0.99 * coordinates

    points = rng.normal(size=(7, 2))
    with pytest.raises(AssertionError, match="triangle inequality"):
        check_space(CustomMetric(lambda a, b: np.sum((a - b) ** 2)), points)
    with pytest.raises(AssertionError, match="selects its point"):
        check_space(Shrinking(), points)


def test_distances_broadcast(rng):
    a, b = rng.normal(size=(4, 3)), rng.normal(size=(5, 3))
    assert_allclose(Euclidean().distance(a[:, None], b), cdist(a, b))
    assert_allclose(Euclidean().distance(a[0], b), cdist(a, b)[0])
    assert Euclidean().distance([0, 0], [3, 4]) == 5
    assert Euclidean().distance(1, 4) == 3


def test_variance_and_median(rng):
    points = rng.standard_cauchy(size=(30, 2))
    assert Euclidean().variance(points) == pytest.approx(points.var(axis=0).sum())
    best = minimize(lambda m: cdist([m], points).sum(), [0, 0], tol=1e-12).x
    assert_allclose(Euclidean().median(points), best, atol=1e-5)
    assert Euclidean().median([1, 2, 3, 4, 1e9]) == 3


@pytest.mark.parametrize(
    ("points", "weights", "message"),
    [
        ([[0, 1], [2, 3]], [1, -1], "sums to 0"),
        ([[0, 1], [2, 3]], [1, 1, 1], r"shape \(3,\)"),
        ([[0, 1], [2, np.nan]], None, "NaN at row 1"),
        ([[0, 1], [2, 3], [4]], None, r"point 2 has shape \(1,\)"),
    ],
)
def test_bad_input_is_named(points, weights, message):
    with pytest.raises(ValueError, match=message):
        Euclidean().mean(points, weights)


def test_the_laws_expose_a_projection_that_is_not_the_nearest(rng):
    class Rescaled(EmbeddedSpace):
        def embed(self, points):
            return points

        def restore(self, coordinates):
            return coordinates.clip(0) / coordinates.clip(0).sum(axis=1, keepdims=True)

    with pytest.raises(AssertionError, match="nearest point"):
        check_space(Rescaled(), rng.dirichlet([2, 2, 2], size=10))
