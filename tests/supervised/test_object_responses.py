"""The reducers with responses in a metric space."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import expm, subspace_angles
from scipy.spatial.distance import pdist
from scipy.stats import norm, special_ortho_group
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline

from lowfold import (
    PHD,
    SAVE,
    SIR,
    GlobalFrechetRegression,
    GradientLearning,
    LocalFrechetRegression,
    LocalizedSIR,
    PrincipalFittedComponents,
    SectionedSIR,
    spaces,
)
from lowfold.numerics.coordinates import PrincipalCoordinates
from lowfold.spaces import CustomMetric, Euclidean, LogEuclidean, Sphere, Wasserstein
from lowfold.supervised.inverse.sample import Sample
from lowfold.supervised.inverse.targets import ClusteredTarget
from lowfold.supervised.objects.columns import response_columns
from lowfold.supervised.objects.modes import principal_modes

METHODS = [GradientLearning, SIR, SAVE, PHD, LocalizedSIR, SectionedSIR, PrincipalFittedComponents]
SPACES = [
    "AffineInvariant",
    "BuresWasserstein",
    "Cholesky",
    "Correlation",
    "GraphLaplacian",
    "Grassmann",
    "KendallShape",
    "LogCholesky",
    "LogEuclidean",
    "PowerEuclidean",
    "Sphere",
]
Z = norm.ppf((np.arange(20) + 0.5) / 20)


def accuracy(reducer, columns):
    """The mean squared cosine between the directions and the axes of these columns."""
    truth = np.eye(reducer.n_features_in_)[:, columns]
    return np.sum(np.cos(subspace_angles(reducer.components_.T, truth)) ** 2) / len(columns)


def quantiles(X, rng, noise=0.2):
    u, v = X[:, :2].T + noise * rng.normal(size=(2, len(X)))
    return (u + u**2 / 2)[:, None] + np.exp(0.2 * v + 0.1 * v**2)[:, None] * Z


def covariances(signal, rng):
    logs = 0.05 * rng.normal(size=(len(signal), 3, 3))
    logs[:, 0, 1] += signal
    return expm(logs + logs.mT)


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def stack_for(space, signal, rng):
    def moving(*shape):
        change = np.multiply.outer(signal, rng.normal(size=shape))
        return rng.normal(size=shape) + 0.3 * change + 0.02 * rng.normal(size=change.shape)

    match type(space).__name__:
        case "Sphere":
            return unit(moving(4))
        case "Grassmann":
            return np.linalg.qr(moving(5, 2))[0]
        case "KendallShape":
            return moving(6, 2)
        case "GraphLaplacian":
            edges = covariances(signal, rng) ** 2
            return edges.sum(axis=1)[:, None] * np.eye(3) - edges
        case "Correlation":
            matrices = covariances(signal, rng)
            deviations = np.sqrt(matrices.diagonal(axis1=1, axis2=2))
            return matrices / deviations[:, None] / deviations[:, :, None]
    return covariances(signal, rng)


def sets(X, rng):
    return [set(range(int(size))) for size in 20 + 15 * np.tanh(X[:, 0]) + rng.random(len(X))]


def root_of_difference(a, b):
    return len(a ^ b) ** 0.5


@pytest.mark.parametrize("method", METHODS)
def test_every_method_finds_a_location_and_a_scale(method, rng):
    X = rng.normal(size=(600, 6))
    reducer = method(space=Wasserstein()).fit(X, quantiles(X, rng))
    assert (reducer.n_components_, reducer.structure_found_) == (2, True)
    assert accuracy(reducer, [0, 1]) > 0.95


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.rate(0.9)
def test_unrelated_and_constant_points_have_no_structure(method, rng):
    X = rng.normal(size=(150, 5))
    for y in np.exp(rng.normal(size=(150, 60))), np.full((150, 3), 0.1):
        assert not method(space=Euclidean()).fit(X, y).structure_found_


@pytest.mark.parametrize("method", METHODS)
def test_row_order_units_and_isometries_change_nothing(method, rng):
    X = rng.normal(size=(150, 4))
    y = np.column_stack([X[:, :2] + X[:, :2] ** 2 / 2, np.zeros((150, 4))])
    y += 0.3 * rng.normal(size=y.shape)
    rows, turn = rng.permutation(150), special_ortho_group.rvs(6, random_state=0)
    first = method(2, space=Euclidean()).fit(X, y)
    second = method(2, space=Euclidean()).fit(X[rows], 1e-6 * (y[rows] @ turn + 100))
    assert_allclose(second.loadings_, first.loadings_, atol=1e-5)


@pytest.mark.parametrize("name", SPACES)
def test_every_space(name, rng):
    space, X = getattr(spaces, name)(), rng.normal(size=(200, 5))
    reducer = GradientLearning(space=space).fit(X, stack_for(space, np.tanh(X[:, 2]) / 2, rng))
    assert reducer.n_components_ == 1
    assert accuracy(reducer, [2]) > 0.98


def test_directions_that_wind_round_the_circle(rng):
    X = rng.normal(size=(200, 5))
    angles = 2 * X[:, 0] + 0.2 * rng.normal(size=200)
    y = np.column_stack([np.cos(angles), np.sin(angles)])
    reducer = GradientLearning(space=Sphere()).fit(X, y)
    assert reducer.n_components_ == 1
    assert accuracy(reducer, [0]) > 0.99


def test_modes_keep_distances_whether_from_coordinates_or_from_distances(rng):
    points, order = rng.normal(size=(140, 3)) * [5, 1, 0.01], rng.permutation(140)
    flat = principal_modes(Euclidean(), points, order)[0]
    assert_allclose(pdist(flat), pdist(points))
    by_distance = CustomMetric(lambda a, b: np.linalg.norm(a - b))
    assert_allclose(principal_modes(by_distance, points, order)[0], flat, atol=1e-8)


@pytest.mark.parametrize("method", [GradientLearning, SIR, PrincipalFittedComponents])
@pytest.mark.parametrize("size", [1e-3, 1, 5], ids=["faint", "level with the noise", "strong"])
def test_one_real_mode_among_a_hundred_of_noise(method, size, rng):
    X, y = rng.normal(size=(400, 10)), rng.normal(size=(400, 101))
    y[:, 0] = size * (0.95 * X[:, 0] + 0.3 * y[:, 0])
    y = y @ special_ortho_group.rvs(101, random_state=0)
    reducer = method(space=Euclidean()).fit(X, y)
    assert (reducer.n_components_, reducer.structure_found_) == (1, True)
    assert accuracy(reducer, [0]) > 0.97


def test_a_faint_pure_interaction_beneath_loud_noise(rng):
    X, y = rng.normal(size=(400, 10)), rng.normal(size=(400, 40))
    y[:, 0] = 0.01 * (X[:, 0] * X[:, 1] + 0.3 * y[:, 0])
    reducer = GradientLearning(space=Euclidean()).fit(X, y)
    assert reducer.n_components_ == 2
    assert accuracy(reducer, [0, 1]) > 0.97


def test_copied_rows_are_not_evidence(rng):
    X, y = rng.normal(size=(100, 5)), rng.normal(size=(100, 30))
    columns = response_columns(Euclidean(), np.tile(X, (4, 1)), np.tile(y, (4, 1)), "auto")[0]
    assert_array_equal(columns[:100], columns[300:])
    assert_allclose(columns[:100], principal_modes(Euclidean(), y, np.arange(100))[0][:, :3])


def test_a_repeated_column_adds_nothing_to_the_dimension_tests(rng):
    X, y = rng.normal(size=(200, 4)), rng.normal(size=(200, 1))
    coordinates = PrincipalCoordinates.of(X, standardise=False)
    spectrum = np.array([0.05, 0.02, 0.01, 0]), np.diag(coordinates.variances**-0.5)
    for method in (SIR(), SAVE(), PHD()):
        samples = (Sample.of_fold(X, ClusteredTarget("continuous", np.tile(y, k))) for k in (1, 3))
        once, thrice = (method._tests(sample, *spectrum)["pvalue"][0] for sample in samples)
        assert thrice == pytest.approx(once)


def test_outer_product_is_in_units_of_the_distance(rng):
    X = rng.normal(size=(200, 3))
    y = (3 * X[:, :1] + 0.01 * rng.normal(size=(200, 1))) + Z
    product = GradientLearning(space=Wasserstein()).fit(X, y).gradient_outer_product()
    assert_allclose(product, np.diag([9, 0, 0]), atol=0.05)


def test_memory_does_not_follow_the_size_of_the_stack(rng):
    X = rng.normal(size=(1000, 3))
    y = X[:, :1] * rng.normal(size=40_000)
    tracemalloc.start()
    reducer = SIR(space=Euclidean()).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < y.nbytes
    assert accuracy(reducer, [0]) > 0.99


def test_a_distance_alone_serves_more_points_than_could_be_paired(rng):
    class Line(spaces.Space):
        def metric(self, a, b):
            return np.abs(a - b)[:, 0]

    X = rng.normal(size=(20_000, 4))
    reducer = SIR(space=Line()).fit(X, X[:, :1] + rng.normal(size=(20_000, 1)))
    assert accuracy(reducer, [0]) > 0.99


def test_pipeline_halves_the_global_error(rng):
    space, (X, new) = Wasserstein(), rng.normal(size=(2, 400, 20))
    y, means = quantiles(X, rng), quantiles(new, rng, noise=0)
    model = make_pipeline(GradientLearning(space=space), LocalFrechetRegression(space)).fit(X, y)
    fits = model, GlobalFrechetRegression(space).fit(X, y)
    ours, theirs = (np.mean(space.distance(fit.predict(new), means) ** 2) for fit in fits)
    assert accuracy(model[0], [0, 1]) > 0.95
    assert ours < theirs / 2


@pytest.mark.parametrize(
    ("space", "respond"),
    [
        (Wasserstein(), quantiles),
        (LogEuclidean(), lambda X, rng: covariances(np.tanh(X[:, 0]), rng)),
        (CustomMetric(root_of_difference), sets),
    ],
    ids=["array", "matrix", "ragged"],
)
def test_model_selection_on_a_frame(space, respond, rng):
    X = rng.normal(size=(120, 4))
    frame, y = pd.DataFrame(X, columns=list("abcd")), respond(X, rng)
    model = make_pipeline(GradientLearning(space=space), LocalFrechetRegression(space))
    assert cross_val_score(model, frame, y, cv=2, error_score="raise").min() > 0.5
    model = make_pipeline(SIR(space=space), LocalFrechetRegression(space))
    model[0].set_output(transform="pandas")
    search = GridSearchCV(model, {"sir__n_components": [1, 2]}, cv=2, error_score="raise")
    assert search.fit(frame, y).best_score_ > 0.5
    assert len(search.predict(frame[:3])) == 3


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("shape", [(6, 2), (30, 200), (40, 1)])
def test_tiny_and_wide_tables(method, shape, rng):
    X = rng.normal(size=shape).astype(np.float32)
    reducer = method(1, space=LogEuclidean()).fit(X, covariances(np.tanh(X[:, 0]), rng))
    assert np.isfinite(reducer.transform(X)).all()


@pytest.mark.parametrize("method", [GradientLearning, SIR, PrincipalFittedComponents])
def test_bad_input_is_named(method, rng):
    X = rng.normal(size=(30, 3))
    y = quantiles(X, rng)
    with pytest.raises(TypeError, match="space must be an instance"):
        method(space=Wasserstein).fit(X, y)
    with pytest.raises(ValueError, match="With a space, target"):
        method(space=Wasserstein(), target="classes").fit(X, y)
    with pytest.raises(ValueError, match="decreases"):
        method(space=Wasserstein()).fit(X, -y)
    with pytest.raises(ValueError, match="29"):
        method(space=Wasserstein()).fit(X, y[1:])
    with pytest.raises(ValueError, match="Every column of X is constant"):
        method(space=Wasserstein()).fit(0 * X, y)


@pytest.mark.parametrize("reducer", [GradientLearning, SIR])
@pytest.mark.parametrize("shift", [1e3, 1e7])
def test_one_wild_point_hides_no_direction(rng, reducer, shift):
    X = rng.normal(size=(200, 6))
    centres = np.tanh(X[:, :1]) + 0.2 * rng.normal(size=(200, 1))
    spreads = np.exp(0.3 * X[:, 1:2] + 0.1 * rng.normal(size=(200, 1)))
    y = centres + spreads * np.linspace(-2, 2, 30)
    y[0] += shift
    basis = np.linalg.qr(reducer(space=Wasserstein()).fit(X, y).components_.T)[0]
    assert basis.shape[1] == 2
    assert np.sum(basis[:2] ** 2, axis=1).min() > 0.95


def test_mortality_is_fitted_by_few_directions(shared):
    data, space = np.load(shared("data/mortality_un_2015.npz")), Wasserstein()
    X, y = data["X"], space.from_histograms(data["deaths"], data["age_edges"])
    model = make_pipeline(GradientLearning(space=space), LocalFrechetRegression(space)).fit(X, y)
    assert model[0].structure_found_
    assert model[0].n_components_ <= 3
    assert model.score(X, y) > GlobalFrechetRegression(space).fit(X, y).score(X, y)
