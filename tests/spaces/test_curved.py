import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from lowfold.numerics import parallel
from lowfold.spaces import (
    AffineInvariant,
    BuresWasserstein,
    CurvedSpace,
    Grassmann,
    KendallShape,
    Sphere,
    check_space,
)


class PlainSphere(CurvedSpace):
    """A space as a user would write it, with no Hessian and no start."""

    cut_distance = np.pi
    exp, log = Sphere.exp, Sphere.log


def directions(n, rng):
    return Sphere().lift(1 + 0.3 * rng.normal(size=(n, 4)))


def covariances(n, rng):
    samples = rng.normal(size=(n, 12, 3))
    return samples.mT @ samples


def near(centre):
    return lambda n, rng: centre + 0.1 * rng.normal(size=(n, *centre.shape))


CASES = {
    "sphere": (Sphere(), directions),
    "affine": (AffineInvariant(), covariances),
    "bures": (BuresWasserstein(), covariances),
    "planar": (KendallShape(), near(np.eye(5, 2))),
    "solid": (KendallShape(), near(np.eye(6, 3))),
    "grassmann": (Grassmann(), near(np.eye(7, 3))),
    "plain": (PlainSphere(), directions),
}


@pytest.fixture(params=CASES)
def case(request, rng):
    space, draw = CASES[request.param]
    return space, draw(12, rng)


@pytest.fixture
def weights():
    x = np.linspace(-1, 1, 12)
    return (1 + np.outer([-1.5, 0, 0.4, 2], x) / x.var()) / 12


def test_laws(case):
    space, points = case
    check_space(space, points, rtol=1e-8)


def test_exp_undoes_log(case):
    space, points = case
    lifted = space.lift(points)
    ends = space.exp(lifted[:6], space.log(lifted[:6], lifted[6:]))
    assert space.distance(space.lower(ends, lifted[0]), points[6:]).max() < 1e-12


def test_the_gradient_vanishes_at_extrapolated_means(case, weights):
    space, points = case
    tangents = space.log(space.lift(space.mean(points, weights))[:, None], space.lift(points))
    assert np.abs(np.einsum("ji,ji...->j...", weights, tangents)).max() < 1e-9


@pytest.mark.parametrize("name", list(CASES)[:-1])
def test_expansions_match_finite_differences(name, weights, rng):
    space, draw = CASES[name]
    points, bases, others = (space.lift(draw(n, rng)) for n in (12, 4, 4))
    tangents, h = space.log(bases, others), 1e-3

    def cost(t):
        moved = space.exp(bases, t * tangents)
        return np.vecdot(weights, CurvedSpace.expand(space, moved, points, weights).distances ** 2)

    found = space.expand(bases, points, weights)
    slope, bend = (
        np.vecdot(tangents.reshape(4, -1), image.reshape(4, -1))
        for image in (found.pull, found.hessian(tangents))
    )
    assert_allclose(slope, (cost(-h) - cost(h)) / (4 * h), rtol=1e-4)
    assert_allclose(bend, (cost(-h) - 2 * cost(0) + cost(h)) / (2 * h**2), rtol=1e-4)


def test_chunks_threads_and_pickling_change_nothing(case, weights, monkeypatch):
    space, points = case
    expected = space.mean(points, weights)
    monkeypatch.setattr(parallel, "CHUNK_ENTRIES", 5 * points[0].size)
    monkeypatch.setattr("lowfold.spaces.curved.CHUNK_ENTRIES", 1)
    points.flags.writeable = weights.flags.writeable = False
    averager = pickle.loads(pickle.dumps(space.averager(points)))
    with threadpool_limits(1):
        serial = averager(weights).points
    with threadpool_limits(2):
        assert_array_equal(averager(weights).points, serial)
    assert space.distance(serial, expected).max() < 1e-9


def test_coordinates_approximate_distances(case):
    space, points = case
    exact = space.distance(points[:, None], points)[np.triu_indices(12, 1)]
    assert_allclose(pdist(space.coordinates(points)), exact, rtol=0.1)


def test_points_of_negligible_weight_are_never_visited(rng):
    visited = []

    class Watched(Sphere):
        def expand(self, bases, points, weights):
            visited.append(len(points))
            return super().expand(bases, points, weights)

    Watched().mean(directions(1000, rng), np.r_[np.ones(7), np.full(993, 1e-20)])
    assert set(visited) == {7}


def test_a_collapsed_step_is_not_convergence():
    class Stuck(PlainSphere):
        def exp(self, bases, tangents):
            return super().exp(bases, -tangents)

    points, weights = np.eye(3), [[1, 0, 0], [1, 1, 1]]
    assert Stuck().find_means(points, weights).converged.tolist() == [True, False]
    with pytest.warns(ConvergenceWarning, match="row of weights 1"):
        Stuck().mean(points, weights)


def test_memory_does_not_grow_with_rows_times_points(rng):
    points, weights = covariances(4000, rng), rng.random((20, 4000))
    tracemalloc.start()
    with threadpool_limits(1):
        AffineInvariant().mean(points, weights)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * len(weights) * points.nbytes


@pytest.mark.parametrize(
    ("space", "shape"),
    [(PlainSphere(), (2,)), (Sphere(), (3,)), (Grassmann(), (3, 1)), (KendallShape(), (3, 2))],
)
def test_scattered_points_have_their_lowest_mean_in_any_order(space, shape, rng):
    lift = Sphere().lift if len(shape) == 1 else space.lift
    points, grid = (lift(rng.normal(size=(n, *shape))) for n in (12, 2000))
    weights, order = rng.dirichlet(np.full(12, 20), size=6), rng.permutation(12)
    found, again = (space.find_means(points[rows], weights[:, rows]) for rows in (..., order))
    costs = np.vecdot(weights, space.distance(found.points[:, None], points) ** 2)
    assert np.all(costs <= (weights @ space.distance(points[:, None], grid) ** 2).min(axis=1))
    assert space.distance(found.points, again.points).max() < 1e-9
    assert found.unique.all()


def test_a_lowest_mean_that_cannot_be_confirmed_is_not_called_unique(rng, monkeypatch):
    monkeypatch.setattr("lowfold.spaces.multistart._MAX_ROUNDS", 2)
    assert not Grassmann().find_means(rng.normal(size=(60, 12, 1))).unique[0]


def test_concentrated_points_need_no_restart(case, monkeypatch):
    space, points = case
    monkeypatch.delattr(CurvedSpace, "restarts")
    monkeypatch.delattr("lowfold.spaces.curved.CompactSpace.restarts")
    assert space.find_means(points).unique[0]
