import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import logm, sqrtm

from lowfold.spaces import (
    Cholesky,
    Correlation,
    GraphLaplacian,
    LogCholesky,
    LogEuclidean,
    PowerEuclidean,
    check_space,
)

DEFINITE = [LogEuclidean(), LogCholesky(), Cholesky()]
SEMI_DEFINITE = [PowerEuclidean(), PowerEuclidean(0.5), PowerEuclidean(2)]


def covariances(rng, n=8, k=4, rank=12):
    factors = rng.normal(size=(n, k, rank))
    return factors @ factors.mT


def correlations(rng, n=8, k=4, rows=12):
    return np.array([np.corrcoef(sample) for sample in rng.normal(size=(n, k, rows))])


def networks(rng, n=8, k=5, density=1.0):
    upper = np.triu(rng.uniform(1, 2, (n, k, k)) * (rng.random((n, k, k)) < density), 1)
    return GraphLaplacian.from_adjacency(upper + upper.mT)


def with_digits(array, digits):
    return np.char.mod(f"%.{digits}g", array).astype(float)


@pytest.mark.parametrize(
    ("space", "draw"),
    [
        *((space, covariances) for space in DEFINITE + SEMI_DEFINITE),
        *((space, lambda rng: covariances(rng, rank=1)) for space in SEMI_DEFINITE),
        (Correlation(), correlations),
        (Correlation(), lambda rng: correlations(rng, k=6, rows=3)),
        (GraphLaplacian(), lambda rng: networks(rng, density=0.4)),
        (GraphLaplacian(0.5), networks),
    ],
)
def test_laws(space, draw, rng):
    check_space(space, draw(rng), rtol=1e-9)


def test_distances_follow_their_definitions(rng):
    def log_factor(matrix):
        factor = np.linalg.cholesky(matrix)
        return np.tril(factor, -1) + np.diag(np.log(np.diag(factor)))

    a, b = covariances(rng, 2)
    for space, embed in [
        (PowerEuclidean(), np.array),
        (PowerEuclidean(0.5), sqrtm),
        (PowerEuclidean(2), lambda matrix: matrix @ matrix),
        (LogEuclidean(), logm),
        (Cholesky(), np.linalg.cholesky),
        (LogCholesky(), log_factor),
    ]:
        assert space.distance(a, b) == pytest.approx(np.linalg.norm(embed(a) - embed(b)), 1e-12)


@pytest.mark.parametrize(
    ("kind", "case", "space", "bandwidth"),
    [
        *(
            ("covariance", f"{scope}_{name}", space, bandwidth)
            for scope, bandwidth in [("global", None), ("local", 0.4)]
            for name, space in [
                ("frobenius", PowerEuclidean()),
                ("power_half", PowerEuclidean(0.5)),
                ("log_euclidean", LogEuclidean()),
                ("log_cholesky", LogCholesky()),
                ("cholesky", Cholesky()),
            ]
        ),
        ("correlation", "global_frobenius", Correlation(), None),
        ("correlation", "local_frobenius", Correlation(), 0.4),
        ("network", "global_frobenius", GraphLaplacian(), None),
        ("network", "global_power_half", GraphLaplacian(0.5), None),
        ("network", "local_frobenius", GraphLaplacian(), 0.25),
    ],
)
def test_means_match_the_references(kind, case, space, bandwidth, reference):
    recorded = reference(f"frechet_{kind}")
    data, expected = recorded["input"], recorded["cases"][case]
    offsets = np.ravel(data["x"]) - np.array(data["xl" if bandwidth else "xout"])
    kernel = np.exp(-((offsets / bandwidth) ** 2) / 2) if bandwidth else np.ones_like(offsets)
    first, second = (np.sum(kernel * offsets**j, axis=1, keepdims=True) for j in (1, 2))
    points = data[{"covariance": "M", "correlation": "C", "network": "L"}[kind]]
    found = space.mean(points, kernel * (second - first * offsets))
    assert_allclose(found, expected["exact"], rtol=0, atol=1e-9)


@pytest.mark.parametrize("space", DEFINITE + SEMI_DEFINITE)
@pytest.mark.parametrize("condition", [10, 1e12])
def test_means_are_symmetric_and_scale_with_the_input(space, condition, rng):
    rotations = np.linalg.qr(rng.normal(size=(6, 4, 4)))[0]
    points = rotations * np.geomspace(1, 1 / condition, 4) @ rotations.mT
    points.flags.writeable = False
    weights = [0.4, 0.3, 0.2, 0.1, 0.1, -0.1]
    # A power of two near 1e-25 scales the entries without rounding them again.
    usual, tiny = space.mean(points, weights), space.mean(points * 2.0**-84, weights)
    assert_array_equal(tiny, tiny.T)
    assert_allclose(tiny * 2.0**84, usual, rtol=0, atol=1e-10 * usual.max())


@pytest.mark.parametrize("space", [*DEFINITE, PowerEuclidean(), PowerEuclidean(0.5)])
def test_a_small_eigenvalue_is_not_taken_for_rounding(space):
    assert_allclose(space.mean([np.diag([1, 1e-12])] * 2), np.diag([1, 1e-12]), rtol=1e-12)


def test_extrapolation():
    points, weights = [np.eye(2), np.diag([16, 0.04])], [-1, 2]
    assert_allclose(LogEuclidean().mean(points, weights), np.diag([256, 0.0016]))
    assert_allclose(LogCholesky().mean(points, weights), np.diag([256, 0.0016]))
    assert_allclose(PowerEuclidean().mean(points, weights), np.diag([31, 0]))
    assert_allclose(PowerEuclidean(0.5).mean(points, weights), np.diag([49, 0]))
    assert_allclose(Cholesky().mean(points, weights), np.diag([49, 0.36]))


@pytest.mark.parametrize(("dtype", "error"), [(np.float64, 1e-13), (np.float32, 1e-6)])
def test_a_root_does_not_magnify_rounding_in_zero_eigenvalues(dtype, error, rng):
    bases = np.linalg.qr(rng.normal(size=(20, 20, 3)))[0]
    projectors = bases @ bases.mT  # every power of a projector is itself
    space = PowerEuclidean(0.25)
    assert_allclose(space.embed(space.validate(projectors.astype(dtype))), projectors, atol=error)


def test_a_root_keeps_the_parts_of_a_network_apart(rng):
    points = np.zeros((8, 10, 10))
    points[:, :5, :5], points[:, 5:, 5:] = networks(rng), networks(rng)
    space = GraphLaplacian(0.25)
    roots = space.embed(space.validate(points.astype(np.float32)))
    assert np.abs(roots[:, :, :5].sum(axis=2)).max() < 1e-13


@pytest.mark.parametrize(
    ("store", "error"),
    [
        (np.float32, 1e-5),
        (lambda points: points.round(2), 2e-2),
        (lambda points: np.float32(points.round(4)), 2e-4),
        (lambda points: with_digits(points, 4), 2e-3),
        (lambda points: with_digits(points, 6), 2e-5),
    ],
)
def test_rounded_matrices_are_accepted(store, error, rng):
    for space, points in [
        (PowerEuclidean(), covariances(rng, 40, 15, rank=3)),
        (Correlation(), correlations(rng, 40, 15, rows=4)),
        (GraphLaplacian(), networks(rng, 40, 15)),
    ]:
        exact = space.mean(points)
        assert_allclose(space.mean(store(points)), exact, rtol=0, atol=error * exact.max())


@pytest.mark.parametrize("space", DEFINITE)
def test_a_singular_matrix_is_named(space, rng):
    points = covariances(rng, 10)
    points[6] = np.diag([2, 1, 1, 0])
    with pytest.raises(ValueError, match=r"Point 6 .* smallest eigenvalue is 0.* PowerEuclidean"):
        space.mean(points)
    assert_allclose(PowerEuclidean().mean(points), points.mean(axis=0))


@pytest.mark.parametrize(
    ("space", "point", "message"),
    [
        (PowerEuclidean(0), np.eye(2), "LogEuclidean"),
        (PowerEuclidean(-1), np.eye(2), "power must be a positive number"),
        (GraphLaplacian(0), np.zeros((2, 2)), "no logarithm"),
        (PowerEuclidean(), [[1, 2], [2, 1]], "smallest eigenvalue is -1"),
        (PowerEuclidean(), [[1e-25, 2e-25], [2e-25, 1e-25]], "smallest eigenvalue is -1e-25"),
        (PowerEuclidean(), np.diag([1, -1e-4]), "smallest eigenvalue is -0.0001"),
        (PowerEuclidean(), [[1, 1.000123456], [1.000123456, 1]], "eigenvalue is -0.000123"),
        (Cholesky(), [[1, 0.5], [0, 1]], "not symmetric"),
        (Correlation(), np.diag([1, 4]), "entry 1 differs from 1 by 3"),
        (Correlation(), [[1, 0.9, 0.9], [0.9, 1, 0.5], [0.9, 0.5, 1]], "semi-definite"),
        (GraphLaplacian(), [[0, 2], [2, 0]], r"entry 2 at \(0, 1\).*from_adjacency"),
        (GraphLaplacian(), [[1, -1], [-1, 1.5]], "row 1 sums to 0.5"),
        (GraphLaplacian(), [[500, -500], [-500, 501]], "row 1 sums to 1"),
    ],
)
def test_bad_input_is_named(space, point, message):
    with pytest.raises(ValueError, match=message):
        space.mean([point])


def test_adjacency_and_laplacians_convert():
    adjacency = np.array([[0, 2, 0], [2, 0, 1], [0, 1, 0]])
    laplacian = [[2, -2, 0], [-2, 3, -1], [0, -1, 1]]
    assert_array_equal(GraphLaplacian.from_adjacency(adjacency), laplacian)
    assert_array_equal(GraphLaplacian.from_adjacency([adjacency + np.eye(3)]), [laplacian])
    assert_array_equal(GraphLaplacian.to_adjacency(laplacian), adjacency)
    with pytest.raises(ValueError, match=r"Point 1 has the entry -2 at \(0, 1\).*non-negative"):
        GraphLaplacian.from_adjacency([adjacency, laplacian])
    with pytest.raises(ValueError, match="not symmetric"):
        GraphLaplacian.from_adjacency(np.triu(adjacency))


@pytest.mark.parametrize(
    ("name", "key", "spaces"),
    [
        ("erp_covariances", "covariances", DEFINITE + SEMI_DEFINITE[:2]),
        ("irish_wind", "covariances", DEFINITE + SEMI_DEFINITE),
        ("taxi_networks", "laplacians", [GraphLaplacian(), GraphLaplacian(0.5)]),
    ],
)
def test_laws_hold_on_real_data(name, key, spaces, shared):
    with np.load(shared(f"data/{name}.npz")) as data:
        points = data[key]
    for space in spaces:
        check_space(space, space.validate(points.astype(np.float32))[:8])
