"""The affine-invariant metric, and what it shares with the Bures–Wasserstein one."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import eigvalsh

from lowfold.spaces import AffineInvariant, BuresWasserstein

both = pytest.mark.parametrize("space", [AffineInvariant(), BuresWasserstein()], ids=repr)


@pytest.fixture
def matrices(rng):
    samples = rng.normal(size=(10, 9, 4))
    return samples.mT @ samples


def test_commuting_matrices():
    mean = AffineInvariant().mean
    assert_allclose(mean([np.diag([16, 1]), np.diag([1, 9])]), np.diag([4, 3]))
    assert_allclose(mean([np.eye(2), np.diag([16, 81])], [-1, 2]), np.diag([256, 6561]))
    assert_allclose(mean([[[1]], [[10]]], [-49, 50]), [[1e50]])


@pytest.mark.parametrize(
    ("space", "name"), [(AffineInvariant(), "riemann"), (BuresWasserstein(), "wasserstein")]
)
def test_against_pyriemann(space, name, matrices, rng):
    mean = getattr(pytest.importorskip("pyriemann.geometry.mean"), f"mean_{name}")
    distance = getattr(pytest.importorskip("pyriemann.geometry.distance"), f"distance_{name}")
    weights = rng.dirichlet(np.ones(10), size=4)
    expected = [mean(matrices, tol=1e-11, maxiter=500, sample_weight=row) for row in weights]
    assert_allclose(space.mean(matrices, weights), expected, atol=1e-8, rtol=0)
    assert_allclose(space.distance(*matrices[:2]), distance(*matrices[:2]))


def test_means_follow_a_change_of_coordinates(matrices, rng):
    space, weights = AffineInvariant(), np.linspace(-1, 2, 10)
    mixing = np.geomspace(1e-2, 1e2, 4)[:, None] * (np.eye(4) + rng.random((4, 4)))
    expected = mixing @ space.mean(matrices, weights) @ mixing.T
    assert_allclose(space.mean(mixing @ matrices @ mixing.T, weights), expected, rtol=1e-8)


def test_a_mean_that_stops_after_one_step_is_accurate(rng):
    samples, space = rng.normal(size=(400, 20, 5)), AffineInvariant()
    points, weights = samples.mT @ samples, rng.dirichlet(np.ones(400), size=10)
    tangents = space.log(space.lift(space.mean(points, weights))[:, None], space.lift(points))
    assert np.abs(np.einsum("ji,jikl->jkl", weights, tangents)).max() < 2e-10


@both
@pytest.mark.parametrize("condition", [1, 1e12])
def test_means_are_symmetric_and_scale_with_the_input(space, condition, matrices, rng):
    factor = np.linalg.qr(rng.normal(size=(4, 4)))[0] * np.geomspace(1, condition**-0.5, 4)
    points, weights = factor @ matrices @ factor.T, np.linspace(-0.3, 2, 10)
    mean, tiny = space.mean(points, weights), space.mean(2.0**-84 * points, weights)
    assert_array_equal(tiny, tiny.T)
    assert_allclose(2.0**84 * tiny, mean, atol=1e-9 * mean.max(), rtol=0)


def test_ill_conditioned_distances_keep_their_digits():
    wide = np.diag([1, 1e-12])
    assert_allclose(AffineInvariant().distance(wide, wide[::-1, ::-1]), 2**0.5 * np.log(1e12))


@both
@pytest.mark.parametrize("name", ["erp_covariances", "irish_wind"])
def test_real_means_are_stationary(space, name, shared):
    with np.load(shared(f"data/{name}.npz")) as file:
        points = file["covariances"]
    weights = np.linspace(-1, 3, len(points)) / len(points)
    tangents = space.log(space.lift(space.mean(points, weights)[None]), space.lift(points))
    assert np.abs(np.tensordot(weights, tangents, axes=1)).max() < 1e-9 * np.abs(tangents).max()


def test_a_singular_matrix_is_named(matrices):
    matrices[6] = np.diag([1, 1, 1, 0])
    with pytest.raises(ValueError, match=r"Point 6 .* smallest eigenvalue is 0.* BuresWasserstein"):
        AffineInvariant().mean(matrices)
    assert np.linalg.eigvalsh(BuresWasserstein().mean(matrices))[0] > 0


@pytest.mark.parametrize("far", [10 * np.eye(2), np.eye(2) / 10, [[2, 1], [1, 1]]])
def test_a_mean_beyond_floating_point_is_reported(far):
    found = AffineInvariant().find_means([np.eye(2), far], [[1 - 1e4, 1e4]] * 3)
    assert not found.converged.any()
    assert np.isfinite(found.points).all()


@pytest.mark.parametrize(("n", "size"), [(1, 3), (6, 4), (40, 1), (40, 2), (60, 7), (33, 20)])
def test_pairwise_distances_against_generalised_eigenvalues(n, size, rng):
    samples = rng.normal(size=(n, size + 3, size))
    points = samples.mT @ samples
    expected = [[np.linalg.norm(np.log(eigvalsh(a, b))) for a in points] for b in points]
    found = AffineInvariant().pairwise(points)
    assert_allclose(found, expected, atol=1e-10, rtol=0)
    assert_array_equal(found, found.T)


@pytest.mark.parametrize("reach", [1, 4, 16])
@pytest.mark.parametrize("scale", [0, 130])
def test_pairwise_distances_keep_their_digits(reach, scale, rng):
    """G D Gᵀ is exact for whole G and powers of 2, and so are the distances, among many ties."""
    powers = rng.integers(-reach, reach + 1, (50, 5)) + scale * rng.integers(-2, 3, (50, 1))
    powers[7] = powers[3]
    expected = np.log(2) * np.linalg.norm(powers[:, None] - powers, axis=2)
    units = 2.0 ** np.array([[-60], [0], [30], [5], [-20]])
    for mixing in np.eye(5), units * (np.eye(5) + np.eye(5, k=1)):
        found = AffineInvariant().pairwise(mixing * 2.0 ** powers[:, None] @ mixing.T)
        # Squaring costs up to five digits, and factoring a matrix as many as its condition number.
        assert_allclose(found, expected, atol=2e-11 + 1e-15 * 4.0**reach, rtol=0)


def test_pairwise_distances_between_near_copies(matrices, rng):
    scales = 1 + 1e-9 * rng.random(40)
    found = AffineInvariant().pairwise(scales[:, None, None] * matrices[0])
    assert_allclose(found, 2 * np.abs(np.log(scales[:, None] / scales)), atol=1e-14, rtol=0)
