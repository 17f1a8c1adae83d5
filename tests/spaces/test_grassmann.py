import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import subspace_angles

from lowfold.spaces import Grassmann, GrassmannDistribution, NonUniqueMeanWarning, Sphere


@pytest.mark.parametrize(
    ("line", "angle"), [([0, 0, 1], np.pi / 2), ([-1, 0, 0], 0), ([1, 1e-9, 0], 1e-9)]
)
def test_lines(line, angle):
    a, b = np.eye(3, 1), np.array(line)[:, None]
    assert_allclose(Grassmann().distance(a, b), angle, rtol=1e-12)
    assert_allclose(Grassmann().principal_angles(a, b), [angle], rtol=1e-12)


@pytest.mark.parametrize(("p", "d"), [(8, 3), (4, 3)])
def test_angles_distance_and_accuracy_against_scipy(p, d, rng):
    space, a, b = Grassmann(), rng.normal(size=(p, d)), rng.normal(size=(5, p, d))
    angles = np.array([subspace_angles(a, basis)[::-1] for basis in b])
    # SciPy takes some angles that are zero from their cosines.
    assert_allclose(space.principal_angles(a, b), angles, atol=1e-7)
    assert_allclose(space.distance(a, b), np.linalg.norm(angles, axis=1))
    assert_allclose(space.accuracy(b, a), np.mean(np.cos(angles) ** 2, axis=1))


def test_unequal_dimensions():
    space, line, plane = Grassmann(), np.eye(4, 1), np.eye(4, 2)
    assert space.principal_angles(line, plane).tolist() == [0]
    assert (space.accuracy(line, plane), space.accuracy(plane, line)) == (1, 0.5)


def test_means_of_lines_and_of_their_complements_are_the_spheres(rng):
    points = Sphere().lift(1 + 0.2 * rng.normal(size=(10, 4)))
    weights = np.linspace(-1, 2, 10)
    expected = Sphere().mean(points, weights)
    lines = (rng.normal(size=(10, 1)) * points)[..., None]
    assert Grassmann().distance(Grassmann().mean(lines, weights), expected[:, None]) < 1e-9
    complements = np.linalg.svd(lines)[0][..., 1:]
    assert_allclose(expected @ Grassmann().mean(complements, weights), 0, atol=1e-9)


def test_the_choice_of_basis_is_immaterial_and_p_may_be_huge(rng):
    bases = rng.normal(size=(100_000, 2)) + 0.2 * rng.normal(size=(4, 100_000, 2))
    mean = Grassmann().mean(bases @ rng.normal(size=(4, 2, 2)) * [1e-8, 1e8])
    assert_allclose(mean.T @ mean, np.eye(2), atol=1e-14)
    assert Grassmann().distance(mean, Grassmann().mean(bases)) < 1e-9


def test_perpendicular_lines_have_two_means():
    with pytest.warns(NonUniqueMeanWarning):
        mean = Grassmann().mean(np.eye(3)[:2, :, None])
    assert_allclose(np.abs(mean[:, 0]), [0.5**0.5, 0.5**0.5, 0], atol=1e-9)


def test_invalid_bases_are_named():
    with pytest.raises(ValueError, match="Point 1 is not a basis"):
        Grassmann().mean([np.eye(3, 2), np.ones((3, 2))])
    with pytest.raises(ValueError, match="Transpose"):
        Grassmann().mean([np.eye(2, 3)])
    with pytest.raises(ValueError, match="3 and 4 rows"):
        Grassmann().accuracy(np.eye(3, 2), np.eye(4, 2))


def test_the_density_has_unit_mass_and_describes_the_sampler(rng):
    turn = np.linalg.qr(rng.normal(size=(4, 4)))[0]
    law = GrassmannDistribution(turn * [30, 20, 10, 8] @ turn.T, 2)
    uniform, draws = Grassmann().lift(rng.normal(size=(50_000, 4, 2))), law.sample(50_000, 1)
    density = law.density(uniform @ [[2, 1], [0, 3]])
    assert density.mean() == pytest.approx(1, abs=0.015)
    expected = np.average(uniform @ uniform.mT, axis=0, weights=density)
    assert_allclose(np.mean(draws @ draws.mT, axis=0), expected, atol=0.01)


def test_the_distribution_checks_its_settings():
    with pytest.raises(ValueError, match="covariance must be"):
        GrassmannDistribution(np.ones((2, 2)), 1).sample(1)
    with pytest.raises(ValueError, match="at most the 2 rows"):
        GrassmannDistribution(np.eye(2), 3).sample(1)
    with pytest.raises(ValueError, match=r"shape \(3, 1\)"):
        GrassmannDistribution(np.eye(3), 1).density(np.eye(3, 2))
