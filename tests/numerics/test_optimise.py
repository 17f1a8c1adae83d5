import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import LbfgsInvHessProduct

from lowfold.numerics.optimise import anderson_weights, lbfgs_direction


def definite(rng, size):
    root = rng.normal(size=(size, 2 * size))
    return root @ root.T / (2 * size)


def test_anderson_weights_match_lagranges_solution(rng):
    residuals = rng.normal(size=(4, 9))
    expected = np.linalg.solve(residuals @ residuals.T, np.ones(4))
    weights = anderson_weights(residuals)
    assert_allclose(weights, expected / expected.sum())


def test_anderson_acceleration_solves_a_linear_map_of_size_p_from_p_plus_one_iterates(rng):
    matrix, shift = rng.normal(size=(5, 5)), rng.normal(size=5)
    points = rng.normal(size=(1, 5))
    for _ in range(6):
        images = points @ matrix.T + shift
        points = np.vstack([points, anderson_weights(images - points) @ images])
    assert_allclose(points[-1], np.linalg.solve(np.eye(5) - matrix, shift), atol=1e-6)


@pytest.mark.parametrize("count", [1, 3])
def test_anderson_weights_keep_the_latest_of_equal_residuals(count):
    assert_allclose(anderson_weights(np.ones((count, 4))), np.eye(count)[-1])


def test_lbfgs_direction_matches_scipy(rng):
    moves, gradient = rng.normal(size=(4, 7)), rng.normal(size=7)
    changes = moves @ definite(rng, 7)
    direction = lbfgs_direction(gradient, list(zip(moves, changes, strict=True)), np.positive)
    assert_allclose(direction, LbfgsInvHessProduct(moves, changes).matvec(gradient))


def test_preconditioned_lbfgs_matches_dense_bfgs_without_the_pairs_of_bad_curvature(rng):
    initial, gradient = definite(rng, 6), rng.normal(size=(3, 2))
    inverse, secants = initial, []
    for move in rng.normal(size=(3, 6)):
        change = definite(rng, 6) @ move
        projection = np.eye(6) - np.outer(move, change) / (move @ change)
        inverse = projection @ inverse @ projection.T + np.outer(move, move) / (move @ change)
        secants += [(move.reshape(3, 2), sign * change.reshape(3, 2)) for sign in (1, -1, 0)]
    direction = lbfgs_direction(gradient, secants, lambda g: (initial @ g.ravel()).reshape(3, 2))
    assert_allclose(direction.ravel(), inverse @ gradient.ravel())
