import numpy as np
import pytest
from numpy.testing import assert_allclose

from lowfold.spaces import KendallShape, Sphere


def scrambled(shapes, rng):
    n, _, d = shapes.shape
    turns = np.linalg.qr(rng.normal(size=(n, d, d)))[0]
    turns[..., 0] *= np.linalg.det(turns)[:, None]
    return rng.uniform(0.1, 10, (n, 1, 1)) * shapes @ turns + rng.normal(0, 100, (n, 1, d))


def test_planar_triangles_form_a_sphere_of_radius_one_half(rng):
    def hopf(triangles):
        contrasts = np.array([[1, -1, 0], [1, 1, -2]]) / np.sqrt([[2], [6]])
        z, w = contrasts @ (triangles @ [1, 1j]).T
        cross = 2 * z * w.conj()
        return Sphere().lift(np.c_[cross.real, cross.imag, abs(z) ** 2 - abs(w) ** 2])

    space, triangles = KendallShape(), np.eye(3, 2) + 0.2 * rng.normal(size=(10, 3, 2))
    points, weights = hopf(triangles), np.linspace(-1, 2, 10)[None]
    assert_allclose(
        space.distance(triangles[0], triangles[1:]), Sphere().distance(points[0], points[1:]) / 2
    )
    assert_allclose(hopf(space.mean(triangles, weights)), Sphere().mean(points, weights), atol=1e-9)


@pytest.mark.parametrize("d", [2, 3])
def test_position_size_and_rotation_are_ignored_but_reflection_is_not(d, rng):
    space, shapes = KendallShape(), np.eye(6, d) + 0.1 * rng.normal(size=(9, 6, d))
    moved = scrambled(shapes, rng)
    assert space.distance(shapes, moved).max() < 1e-11
    assert space.distance(space.mean(shapes), space.mean(moved)) < 1e-9
    assert space.distance(shapes[0], shapes[0, :, ::-1]) > 0.5


def test_means_and_medians_can_be_overlaid(rng):
    space = KendallShape()
    shapes = scrambled(np.eye(6, 3) + 0.05 * rng.normal(size=(5, 6, 3)), rng)
    found = np.vstack([space.mean(shapes, np.eye(5)), [space.median(shapes, [1, 1, 9, 1, 1])]])
    assert_allclose(found.mean(axis=1), 0, atol=1e-14)
    assert_allclose(np.linalg.norm(found, axis=(1, 2)), 1)
    chords = 2 * np.sin(space.distance(found, shapes[0]) / 2)
    assert_allclose(np.linalg.norm(found - found[0], axis=(1, 2)), chords, atol=1e-9)


def test_age_explains_most_of_a_rat_skull(shared):
    with np.load(shared("data/rat_skulls.npz")) as file:
        skulls, ages = file["landmarks"], file["age_days"]
    space, same_age = KendallShape(), ages == np.unique(ages)[:, None]
    assert space.variance(skulls, same_age).mean() < 0.25 * space.variance(skulls)


def test_invalid_landmarks_are_named():
    with pytest.raises(ValueError, match="Point 1 has no shape"):
        KendallShape().mean([np.eye(3, 2), np.full((3, 2), 0.1)])
    with pytest.raises(ValueError, match="Reorder the axes"):
        KendallShape().mean(np.ones((4, 2, 8)))


def test_long_shapes_in_space_have_their_lowest_mean_in_any_order(rng):
    space = KendallShape()
    for _ in range(10):
        points = 3 * np.outer(np.arange(4), [1, 0, 0]) + rng.normal(size=(5, 4, 3))
        variances = [space.variance(np.roll(points, shift, axis=0)) for shift in range(5)]
        assert np.ptp(variances) < 1e-12
