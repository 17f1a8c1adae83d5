import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize

from lowfold.spaces import BuresWasserstein, check_space


def test_commuting_matrices_average_their_roots_and_stop_at_zero(rng):
    turn = np.linalg.qr(rng.normal(size=(3, 3)))[0]
    roots = np.array([[1, 3, 2], [2, 2, 0.5]])
    weights = np.array([[1 - t, t] for t in (-3, -0.5, 0.5, 1.2, 2, 5)])
    means = BuresWasserstein().mean(turn * roots[:, None] ** 2 @ turn.T, weights)
    assert_allclose(means, turn * np.maximum(weights @ roots, 0)[:, None] ** 2 @ turn.T, atol=1e-9)


def test_zero_matrices():
    space = BuresWasserstein()
    assert space.distance(np.zeros((2, 2)), np.diag([9, 16])) == pytest.approx(5)
    assert_allclose(space.mean(np.zeros((3, 2, 2))), 0)
    assert_allclose(space.mean([4 * np.eye(2), np.eye(2)], [-2, 3]), 0, atol=1e-12)


def test_a_shared_null_space_is_kept(rng):
    space, samples = BuresWasserstein(), rng.normal(size=(8, 9, 3))
    small, frame = samples.mT @ samples, np.linalg.qr(rng.normal(size=(5, 3)))[0]
    points, weights = frame @ small @ frame.T, np.linspace(-1, 2, 8)
    check_space(space, points)
    expected = frame @ space.mean(small, weights) @ frame.T
    assert_allclose(space.mean(points, weights), expected, atol=1e-8)


@pytest.mark.parametrize(("n_samples", "lowest"), [(1, 1), (2, 0.1), (6, -12)])
def test_no_factor_does_better(n_samples, lowest, rng):
    samples = rng.normal(size=(10, n_samples, 3))
    weights = np.linspace(lowest, 2 - lowest if lowest < 0 else 1, 10)
    weights /= weights.sum()

    def cost(factor):
        overlaps = np.linalg.svd(samples @ factor.reshape(3, 3), compute_uv=False).sum(axis=1)
        return factor @ factor + weights @ (np.sum(samples**2, axis=(1, 2)) - 2 * overlaps)

    space = BuresWasserstein()
    factor = space.lift(space.mean(samples.mT @ samples, weights[None]))
    assert cost(factor.ravel()) < minimize(cost, np.eye(3).ravel(), tol=1e-10).fun + 1e-9


def test_an_indefinite_matrix_is_named():
    with pytest.raises(ValueError, match=r"Point 1 .* smallest eigenvalue is -0\.5"):
        BuresWasserstein().mean([np.eye(2), np.diag([1, -0.5])])
