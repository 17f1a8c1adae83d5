import numpy as np
import pytest
from numpy.testing import assert_allclose

from lowfold.spaces import NonUniqueMeanWarning, Sphere


@pytest.mark.parametrize("angle", [0, 1e-12, 1e-9, 1, np.pi - 1e-9, np.pi])
def test_distance_keeps_its_digits(angle):
    found = Sphere().distance([1, 0, 0], [np.cos(angle), np.sin(angle), 0])
    assert_allclose(found, angle, rtol=1e-14)


@pytest.mark.parametrize("point", [[0, 1], [0, 0, 1], [0.6, 0, 0.8], [0.5, 0.5, 0.5, 0.5]])
@pytest.mark.parametrize("share", [0.5, 0.25, 0.1])
def test_antipodal_points_have_no_unique_mean(point, share):
    pair = np.outer([1, -1], point)
    with pytest.warns(NonUniqueMeanWarning):
        mean = Sphere().mean(pair, [1 - share, share])
    assert_allclose(Sphere().distance(mean, pair), np.pi * np.array([share, 1 - share]))


def test_the_search_leaves_a_plane_of_symmetry():
    with pytest.warns(NonUniqueMeanWarning):
        mean = Sphere().mean(Sphere.from_lat_lon(0, [0, 120, 240]))
    assert_allclose(np.abs(mean), [0, 0, 1], atol=1e-9)


def test_scattered_points_reach_the_best_of_a_grid(rng):
    points, grid = (Sphere().lift(rng.normal(size=(n, 3))) for n in (15, 20_000))
    weights = rng.dirichlet(np.ones(15), size=20)
    best = (weights @ np.arccos(points @ grid.T) ** 2).min(axis=1)
    assert np.all(Sphere().variance(points, weights) <= best)


def test_a_tight_cluster_is_averaged_as_if_flat(rng):
    offsets, weights = 1e-9 * rng.normal(size=(10, 2)), np.linspace(-1, 2, 10) / 5
    mean = Sphere().mean(np.c_[offsets, np.ones(10)], weights)
    assert_allclose(mean[:2], weights @ offsets, rtol=1e-6)


def test_extrapolating_weights_match_the_reference(reference):
    recorded = reference("frechet_sphere")
    x, queries = (np.array(recorded["input"][key]) for key in ("x", "xout"))
    weights = 1 + np.outer(queries - x.mean(), x - x.mean()) / x.var()
    means = Sphere().mean(recorded["input"]["Y"], weights)
    assert_allclose(means, recorded["cases"]["global"]["exact"], atol=1e-9, rtol=0)


def test_latitude_and_longitude(rng):
    assert_allclose(Sphere.from_lat_lon([0, 0, 90], [0, 90, 0]), np.eye(3), atol=1e-15)
    places = rng.uniform(-90, 90, 9), rng.uniform(-180, 180, 9)
    assert_allclose(Sphere.to_lat_lon(Sphere.from_lat_lon(*places)), places)
    assert Sphere.to_lat_lon([0, 1, 0]) == (0, 90)


def test_invalid_points_are_named():
    with pytest.raises(ValueError, match=r"Point 1 .* length is 5\. Divide"):
        Sphere().mean([[1, 0], [3, 4]])
    with pytest.raises(ValueError, match="Point 1 has latitude 120"):
        Sphere.from_lat_lon([10, 120], [0, 40])
    with pytest.raises(ValueError, match="3 coordinates"):
        Sphere.to_lat_lon([1, 0])


def on_circle(degrees):
    return np.c_[np.cos(np.radians(degrees)), np.sin(np.radians(degrees))]


def test_spread_angles_have_one_mean_in_any_order(rng):
    angles = [107, 8, 42, 82, 177, -87, -163, -78, 24, -69]
    for order in [angles, *(rng.permutation(angles) for _ in range(5))]:
        found = Sphere().find_means(on_circle(order))
        assert_allclose(found.points, on_circle([328.3]), atol=1e-12)
        assert found.unique[0]
        assert found.converged[0]


@pytest.mark.parametrize("n", [4, 30, 500])
def test_the_circle_reaches_the_best_of_a_grid_with_weights_of_either_sign(n, rng):
    angles, grid = rng.uniform(0, 360, n), np.linspace(0, 360, 7201)
    weights = rng.normal(size=(10, n)) * np.linspace(0, 2, 10)[:, None]
    weights = (1 + weights - weights.mean(axis=1, keepdims=True)) / n
    gaps = np.radians((angles[:, None] - grid + 180) % 360 - 180)
    best = (weights @ gaps**2).min(axis=1)
    assert np.all(Sphere().variance(on_circle(angles), weights) <= best + 1e-12)


def test_a_regular_polygon_has_no_unique_mean():
    assert not Sphere().find_means(on_circle(np.arange(0, 360, 9))).unique[0]


def test_the_median_of_spread_angles_is_the_best_of_them(rng):
    for _ in range(5):
        points = on_circle(rng.uniform(0, 360, 15))
        least = Sphere().distance(points[:, None], points).sum(axis=1).min()
        assert_allclose(Sphere().distance(Sphere().median(points), points).sum(), least)
