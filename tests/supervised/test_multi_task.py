from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from scipy.stats import multivariate_normal, norm
from sklearn import config_context
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import Pipeline

from lowfold import GradientLearning, MultiTaskGradientLearning
from lowfold.supervised.gradient import rkhs_gradients
from lowfold.supervised.index_model.link import JITTER
from lowfold.supervised.index_model.link_posterior import LinkSettings
from lowfold.supervised.index_model.rows import RowLikelihood
from lowfold.supervised.multi_task.noise import TaskNoise
from lowfold.supervised.multi_task.random_effects import TaskRows, TaskSettings

NAMES = np.array(["north", "east", "south", "west"])


def draw(seed=0, sizes=(50, 50, 50, 50), p=8, own=lambda v: 0.7 * v):
    """Column 0 is shared, and task t also uses column t + 1."""
    rng, codes = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes)
    X = rng.normal(size=(len(codes), p))
    mean = np.sin(X[:, 0]) + X[:, 0] ** 2 / 2 + own(X[np.arange(len(X)), codes + 1])
    return X, mean + 0.2 * rng.normal(size=len(X)), NAMES[codes]


X, Y, TASKS = draw()
SHARED = np.eye(1, 8)


@pytest.fixture(scope="module")
def fitted():
    return MultiTaskGradientLearning().fit(X, Y, TASKS)


@pytest.mark.parametrize("kernel", ["gaussian", "linear"])
@pytest.mark.parametrize("is_binary", [False, True])
def test_plain_fit_solves_the_dense_objective(kernel, is_binary):
    X, y, tasks = draw(sizes=(24, 20, 21), p=4)
    y = y > 0.3 if is_binary else y
    settings = {"bandwidth": 1.5, "kernel_bandwidth": 1.2, "penalty": 0.02, "task_penalty": 0.07}
    reducer = MultiTaskGradientLearning(1, refine=False, scale=False, kernel=kernel, **settings)
    reducer.fit(X, y, tasks)

    (n, p), Z, distances = X.shape, X - X.mean(axis=0), cdist(X, X, "sqeuclidean")
    K = np.exp(-distances / (2 * 1.2**2)) if kernel == "gaussian" else 1 + Z @ Z.T / 1.2**2
    values, vectors = np.linalg.eigh(K)
    root = vectors * np.sqrt(np.maximum(values, 0))
    design, rises, scales = [], [], []
    for t, name in enumerate(NAMES[:3]):
        rows = np.flatnonzero(tasks == name)
        scales.append(1 if is_binary else y[rows].std())
        weights = np.exp(-distances[np.ix_(rows, rows)] / (2 * 1.5**2)) - np.eye(len(rows))
        weights *= len(rows) / n / weights.sum()
        for (a, b), weight in np.ndenumerate(weights):
            i, j, fields = rows[a], rows[b], np.eye(4)[0] + np.eye(4)[t + 1]
            design.append(weight**0.5 * np.kron(fields, np.kron(root[j], X[i] - X[j])))
            rises.append(weight**0.5 * (float(y[i]) - float(y[j])) / scales[t])
    design, penalties = np.array(design), np.diag(np.repeat([0.02, 0.07, 0.07, 0.07], n * p))
    solution = np.linalg.solve(design.T @ design + penalties, design.T @ rises).reshape(4, n, p)

    shared = root @ solution[0] * np.mean(scales)
    assert_allclose(reducer.gradients(X), shared, atol=1e-7)
    assert_allclose(reducer.gradient_outer_product(), shared.T @ shared / n, atol=1e-7)
    for name, coefficients, scale in zip(NAMES, solution[1:], scales, strict=False):
        own, rows = root @ coefficients * scale, tasks == name
        assert_allclose(reducer.gradients(X, name, part="own"), own, atol=1e-7)
        product = own[rows].T @ own[rows] / rows.sum()
        assert_allclose(reducer.gradient_outer_product(task=name), product, atol=1e-7)
        norms = coefficients.T @ coefficients * scale**2
        assert_allclose(reducer.gradient_outer_product(None, "rkhs", task=name), norms, atol=1e-7)


def test_random_effects_are_those_of_the_dense_gaussian_process(rng):
    X, Y, U = rng.normal(size=(30, 3)), rng.normal(size=(30, 2)), rng.normal(size=(2, 30))
    tasks, weights = np.repeat([0, 1, 2], [14, 3, 13]), rng.uniform(0.5, 2, 30)
    noise = TaskNoise.of_tasks(Y, tasks, is_indicator=True)
    noise = replace(noise, variances=np.array([[2, 1, 0.5], [1, 3, 1]])[:, tasks])
    prior = TaskSettings.of(LinkSettings.smooth(2, 1), TaskRows.of_all(X, tasks))
    posterior = prior.fit(U, 0 * U, Y.T, RowLikelihood(noise, Y, weights, np.ones(30)))[0]

    Z, same = posterior.link.inducing, tasks[:, None] == tasks
    to_inducing, among = (
        1 / (1 + cdist(A, Z, "sqeuclidean")) for A in (U.T * prior.inverse_scales, Z)
    )
    bends = to_inducing @ np.linalg.solve(among + JITTER * np.eye(len(Z)), to_inducing.T)
    within = X - np.array([X[tasks == t].mean(axis=0) for t in tasks])
    own = [np.ones((30, 30)), U.T @ U, bends, within @ within.T / X.var(axis=0).sum()]
    K = 100 + prior.slope_variance * U.T @ U + prior.amplitude * bends
    K += same * np.tensordot(prior.variances, own, 1)
    evidence = 0
    for k, variances in enumerate(noise.variances / weights):
        gain = K @ np.linalg.inv(K + np.diag(variances))
        assert_allclose(posterior.link(U)[k], gain @ Y[:, k], atol=1e-4)
        assert_allclose(posterior.variances()[k], np.diag(K - gain @ K), atol=1e-4)
        evidence += multivariate_normal(cov=K + np.diag(variances)).logpdf(Y[:, k])
        evidence -= norm(gain @ Y[:, k], np.sqrt(variances)).logpdf(Y[:, k]).sum()
    assert posterior.evidence == pytest.approx(evidence, abs=1e-3)


def test_shared_and_own_directions(fitted, subspace_error):
    assert fitted.structure_found_
    assert fitted.n_components_ == 1
    assert subspace_error(fitted.components_, SHARED) < 0.01
    assert fitted.ranking_[0] == 1
    for t, name in enumerate(NAMES):
        assert subspace_error(fitted.task_components_[name][:1], np.eye(8)[[t + 1]]) < 0.15
        assert fitted.task_importances_[name].argmax() == t + 1


def test_better_than_separate_and_pooled_fits(subspace_error):
    errors = []
    for X, y, tasks in map(draw, range(1, 5)):
        fits = [GradientLearning().fit(X[tasks == t], y[tasks == t]) for t in NAMES]
        estimates = [
            MultiTaskGradientLearning().fit(X, y, tasks).components_,
            np.linalg.eigh(sum(fit.gradient_outer_product() for fit in fits))[1].T[-1:],
            GradientLearning(1).fit(X, y).components_,
        ]
        errors.append([subspace_error(estimate, SHARED) for estimate in estimates])
    ours, *others = np.mean(errors, axis=0)
    assert ours < min(others) / 2


@pytest.mark.parametrize("size", [150, 1000])
@pytest.mark.rate(0.9, draws=2)
def test_a_curve_of_one_task_is_not_shared(rng, size):
    X, y, tasks = draw(rng, sizes=(size, size), own=np.square)
    reducer = MultiTaskGradientLearning().fit(X, y, tasks)
    assert (reducer.n_components_, reducer.feature_importances_.argmax()) == (1, 0)
    assert [reducer.task_importances_[name].argmax() for name in NAMES[:2]] == [1, 2]
    X, y, tasks = draw(rng, sizes=(150, 150), own=np.square)
    assert np.median(np.abs(reducer.functions(X, tasks) - y)) < 0.2


def test_columns_that_describe_tasks_are_ignored(fitted):
    reducer = MultiTaskGradientLearning().fit(np.c_[X, TASKS[:, None] == NAMES], Y, TASKS)
    assert_allclose(reducer.loadings_, np.pad(fitted.loadings_, ((0, 0), (0, 4))), atol=1e-6)


def test_opposite_links_share_a_direction(rng, subspace_error):
    y = np.tanh(X[:, 0]) * np.repeat([1, -1, 1, -1], 50) + 0.2 * rng.normal(size=200)
    reducer = MultiTaskGradientLearning().fit(X, y, TASKS)
    assert reducer.structure_found_
    assert subspace_error(reducer.components_, SHARED) < 0.02


def test_identical_tasks_have_little_of_their_own():
    reducer = MultiTaskGradientLearning().fit(*draw(own=np.zeros_like))
    assert max(reducer.task_shares_.values()) < 0.05


@pytest.mark.parametrize("is_binary", [False, True])
@pytest.mark.rate(0.85)
def test_differences_between_tasks_are_not_structure(rng, is_binary):
    level = np.repeat([-1, 0, 0.5, 1], 50)
    y = level + rng.normal(size=200)
    reducer = MultiTaskGradientLearning().fit(X + level[:, None], y > 0 if is_binary else y, TASKS)
    assert not reducer.structure_found_


def test_functions_and_gradients_agree(fitted):
    rows, tasks, step = X[::20], TASKS[::20], 1e-5 * np.eye(8)
    for given, part in [(None, "both"), (tasks, "both"), (tasks, "shared"), (tasks, "own")]:
        ends = [[fitted.functions(rows + s * h, given, part=part) for h in step] for s in (1, -1)]
        numeric = np.subtract(*ends).T / 2e-5
        assert_allclose(fitted.gradients(rows, given, part=part), numeric, atol=1e-5)
    parts = [fitted.functions(X, TASKS, part=part) for part in ("shared", "own")]
    assert_allclose(sum(parts), fitted.functions(X, TASKS))
    assert np.std(sum(parts) - Y) < 0.25


def test_order_names_and_units_change_nothing(fitted, rng):
    codes, order = np.repeat([3, 0, 2, 1], 50), rng.permutation(200)
    scale, offset = np.array([1e-6, 1, 50, 1e7])[codes], np.array([0, 1e6, -3, 9])[codes]
    moved = X * np.logspace(-8, 8, 8)
    other = MultiTaskGradientLearning().fit(moved[order], (Y * scale + offset)[order], codes[order])
    assert_allclose(other.loadings_, fitted.loadings_, atol=1e-5)
    expected = fitted.functions(X, TASKS)
    assert_allclose((other.functions(moved, codes) - offset) / scale, expected, atol=1e-4)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_tasks_in_a_column(fitted, frame):
    table = frame({"site": TASKS, **dict(zip("abcdefgh", X.T, strict=True))})
    reducer = MultiTaskGradientLearning()
    assert_allclose(reducer.fit_transform(table, Y, tasks="site"), fitted.transform(X), atol=1e-6)
    assert_allclose(reducer.transform(table[list("hgfedcba")]), fitted.transform(X), atol=1e-6)
    assert_allclose(reducer.functions(table, "site"), fitted.functions(X, TASKS), atol=1e-6)


def test_tasks_can_be_routed(fitted):
    with config_context(enable_metadata_routing=True):
        reducer = MultiTaskGradientLearning().set_fit_request(tasks=True)
        pipeline = Pipeline([("reduce", reducer), ("line", LinearRegression())])
        pipeline.fit(X, Y, tasks=TASKS)
    assert_allclose(pipeline[0].components_, fitted.components_)


def test_tasks_pass_through_cross_validation():
    reducer = MultiTaskGradientLearning(1, refine=False)
    pipeline = Pipeline([("reduce", reducer), ("line", LinearRegression())])
    # Unshuffled, so that each fold's tasks are new.
    params = {"reduce__tasks": TASKS}
    scores = cross_val_score(pipeline, X, X[:, 0] + Y / 10, params=params, cv=KFold(2))
    assert scores.min() > 0.9


@pytest.mark.parametrize("labels", [("3", "8", "5", "8"), ("3", "5", "8", "5"), "abdc", "badc"])
def test_classes_line_up_whatever_their_names(labels):
    is_high, is_second = X[:, 0] > 0, np.arange(200) >= 100
    y = np.array(list(labels))[2 * is_second + is_high]
    reducer = MultiTaskGradientLearning().fit(X, y, is_second)
    pairs = ["".join(pair) for pair in reducer.task_classes_.values()]
    in_order = ["".join(labels[:2]), "".join(labels[2:])]
    assert pairs == in_order or (len(set(labels)) == 4 and pairs == [p[::-1] for p in in_order])
    positive = np.array([pair[1] for pair in pairs])[is_second.astype(int)]
    assert np.mean((reducer.functions(X, is_second) > 0.5) == (y == positive)) > 0.95


def test_three_classes_and_two_targets(subspace_error):
    for y, width in [(np.digitize(X[:, 0], [-0.5, 0.5]), 3), (np.c_[Y, np.tanh(X[:, 0])], 2)]:
        reducer = MultiTaskGradientLearning(1).fit(X, y, TASKS)
        assert subspace_error(reducer.components_, SHARED) < 0.02
        assert reducer.gradients(X[:5], "east").shape == (5, width, 8)
        assert reducer.functions(X[:5]).shape == (5, width)


@pytest.mark.parametrize("refine", [True, False])
def test_very_unequal_tasks(refine, subspace_error):
    X, y, tasks = draw(sizes=(600, 60, 3, 1), p=5)
    reducer = MultiTaskGradientLearning(1, refine=refine).fit(X, y, tasks)
    assert subspace_error(reducer.components_, np.eye(1, 5)) < (0.02 if refine else 0.3)
    assert_array_equal(reducer.gradients(X[:3], "west", part="own"), 0)
    assert np.corrcoef(reducer.functions(X, "west"), reducer.functions(X))[0, 1] > 0.999


@pytest.mark.parametrize("level", [7.5, True])
def test_a_constant_task_keeps_its_constant(level):
    y = np.where(TASKS == "west", level, Y > 0.3 if level is True else Y)
    reducer = MultiTaskGradientLearning().fit(X[:162], y[:162], TASKS[:162])
    assert_allclose(reducer.functions(X[:3], "west"), level)
    assert_array_equal(reducer.gradients(X[:3], "west"), 0)


def one_curve(rng, X):
    mean = np.sin(X[:, 0]) + X[:, 0] ** 2 / 2
    return mean, mean + 0.3 * rng.normal(size=len(X))


@pytest.mark.parametrize(("size", "flaw"), [(3, None), (5, "levels"), (8, "outlier"), (8, "units")])
def test_tiny_tasks_lean_on_each_other(rng, size, flaw):
    tasks = np.arange(160) // size
    X, new = rng.normal(size=(2, 160, 6)).clip(-2.5, 2.5)
    level = 3 * np.sin(tasks) * (flaw == "levels")
    unit = np.where((tasks == 1) & (flaw == "units"), 1000, 1)
    y = (one_curve(rng, X)[1] + level) * unit
    y[3] += 80 * (flaw == "outlier")
    predicted = MultiTaskGradientLearning().fit(X, y, tasks).functions(new, tasks) / unit
    # Standardising each task by its own rows gives 0.17 or more.
    assert np.mean((predicted - level - one_curve(rng, new)[0]) ** 2) < 0.06


@pytest.mark.parametrize("is_shifted", [True, False])
def test_where_the_rows_lie_makes_no_task_different(rng, is_shifted):
    codes = np.repeat([0, 1, 2, 3], 50)
    moved = (
        X + 1.5 * (codes[:, None] - 2) * SHARED if is_shifted else X * 2.0 ** (codes[:, None] - 2)
    )
    mean, y = one_curve(rng, moved)
    reducer = MultiTaskGradientLearning().fit(moved, y, codes)
    assert max(reducer.task_shares_.values()) < 0.03
    assert np.std(reducer.functions(moved, codes) - mean) < 0.15


@pytest.mark.parametrize("n_components", ["auto", 1])
@pytest.mark.rate(0.85)
def test_two_small_tasks_keep_their_curves(rng, n_components, subspace_error):
    X, y, tasks = draw(rng, sizes=(50, 50), p=10, own=lambda v: 0.6 * v**2)
    reducer = MultiTaskGradientLearning(n_components).fit(X, y, tasks)
    assert reducer.n_components_ == 1
    assert subspace_error(reducer.components_, np.eye(1, 10)) < 0.05
    assert [reducer.task_importances_[name].argmax() for name in NAMES[:2]] == [1, 2]


def test_a_curve_of_every_task_is_shared():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 10))
    y = X[:, 0] * X[:, 1] + np.sin(X[:, 2]) + X[:, 3] ** 2 / 2 + 0.2 * rng.normal(size=600)
    reducer = MultiTaskGradientLearning().fit(X, y, np.arange(600) % 3)
    assert reducer.n_components_ == 4
    assert reducer.feature_importances_[:4].min() > 0.05


def test_a_task_can_have_two_directions_of_its_own(rng):
    X, y, tasks = draw(rng, sizes=(100,) * 4, own=np.zeros_like)
    y += (tasks == "east") * (X[:, 3] ** 2 + np.sin(2 * X[:, 5]))
    reducer = MultiTaskGradientLearning(1).fit(X, y, tasks)
    assert set(np.argsort(reducer.task_importances_["east"])[-2:]) == {3, 5}
    assert np.std((reducer.functions(X, tasks) - y)[tasks == "east"]) < 0.25


def test_two_small_tasks_can_share_two_directions(subspace_error):
    y = Y[:100] - 0.7 * np.r_[X[:50, 1], X[50:100, 2]] + 0.6 * X[:100, 5] ** 2
    reducer = MultiTaskGradientLearning().fit(X[:100], y, TASKS[:100])
    assert reducer.n_components_ == 2
    assert subspace_error(reducer.components_, np.eye(8)[[0, 5]]) < 0.05


def test_neighbours_stay_within_tasks(monkeypatch, rng):
    """Both tasks rise along one column, but the higher one lies at its lower end."""
    monkeypatch.setattr(rkhs_gradients, "EXACT_ROWS", 100)
    tasks = np.repeat([0, 1], 100)
    X = rng.uniform(size=(200, 2)) + np.c_[0.9 * tasks, 0 * tasks]
    reducer = MultiTaskGradientLearning(1, refine=False).fit(X, X[:, 0] - 9 * tasks, tasks)
    assert_allclose(reducer.gradients(X, tasks), np.tile([1, 0], (200, 1)), atol=0.1)


def test_wide_and_sparse_with_an_outlier():
    X, y, tasks = draw(p=500, own=lambda v: v)
    y[7] = 1000
    reducer = MultiTaskGradientLearning().fit(X, y, tasks)
    assert reducer.feature_importances_[0] > 0.9
    assert [reducer.task_importances_[name].argmax() for name in NAMES] == [1, 2, 3, 4]


def test_very_wide_table_is_screened_task_by_task():
    X = np.random.default_rng(0).normal(size=(200, 1500))
    mean = X[:, 7] * np.repeat([1, -1], 100)
    y, tasks = mean + 0.3 * np.random.default_rng(1).normal(size=200), np.repeat([0, 1], 100)
    reducer = MultiTaskGradientLearning().fit(X, y, tasks)
    assert np.std(reducer.functions(X, tasks) - mean) < 0.08
    assert np.count_nonzero(reducer.task_importances_[0]) < 5


def test_wide_classes_keep_a_step_along_few_columns():
    rng = np.random.default_rng(0)
    X, tasks = rng.normal(size=(600, 60)), np.arange(600) % 4
    y = X[:, 0] + X[:, 1] + 0.3 * rng.normal(size=600) > 0
    reducer = MultiTaskGradientLearning().fit(X[:240], y[:240], tasks[:240])
    errors = reducer.functions(X, tasks) - norm.cdf((X[:, 0] + X[:, 1]) / 0.3)
    assert np.std(errors[240:]) < 0.15  # the best plane has 0.2


def test_digit_maps(shared):
    digits = np.load(shared("data/usps.npz"))
    images, labels = digits["X_train"], digits["y_train"]
    three, five, eight = (np.flatnonzero(labels == k) for k in (3, 5, 8))
    rows = np.r_[three[:100], eight[:100], five[:100], eight[100:200]]
    reducer = MultiTaskGradientLearning().fit(images[rows], labels[rows], np.repeat([3, 5], 200))
    both = reducer.gradients(images[:1]).reshape(16, 16)
    own = {t: reducer.gradients(images[:1], t, part="own").reshape(16, 16) for t in (3, 5)}
    # An 8 closes the lower left of both digits, and the upper right of a 5 alone.
    assert both[8:12, 3:8].sum() > 0
    assert own[5][3:7, 9:14].sum() > max(own[3][3:7, 9:14].sum(), 0)
    assert min(reducer.task_shares_.values()) > 0.05


@pytest.mark.parametrize(
    ("tasks", "message"),
    [
        (TASKS[1:], "200 rows but tasks has 199"),
        ("site", "'site' is not a column"),
        (np.where(np.arange(200) == 9, None, TASKS), "no label at row 9"),
        (np.arange(200), "tasks in which y varies"),
    ],
)
def test_bad_tasks(tasks, message):
    with pytest.raises(ValueError, match=message):
        MultiTaskGradientLearning().fit(X, Y, tasks)


@pytest.mark.parametrize("tasks", ["centre", ["east", "centre"]])
def test_unknown_task(fitted, tasks):
    with pytest.raises(ValueError, match=r"'centre' is not among.*Leave tasks out"):
        fitted.functions(X[:2], tasks)


@pytest.mark.rate(0.9, draws=2)
def test_a_large_effect_in_few_rows_is_not_taken_for_outliers(rng):
    X, tasks = rng.normal(size=(300, 3)), np.arange(300) % 2
    y = X[:, 0] + 20 * np.maximum(X[:, 1] - 1.6, 0) + 0.1 * rng.normal(size=300)
    fitted = MultiTaskGradientLearning().fit(X, y, tasks).functions(X, tasks)
    assert np.var(y - fitted) < 0.1 * np.var(y)
