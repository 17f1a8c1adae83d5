"""Principal trees, against shapes whose ends, branches and distances are known."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.interpolate import CubicSpline
from scipy.stats import spearmanr
from sklearn.metrics import adjusted_rand_score

import lowfold
from lowfold import PrincipalCurve, PrincipalTree
from lowfold.decomposition import Standardised, StraightLineWarning, check_tree, trace_tree
from lowfold.decomposition.manifolds.skeleton import Skeleton
from lowfold.decomposition.manifolds.tree_grid import TreeGrid

Y = [[0, 0, 1, 0], [1, 0, 1.6, 0.8], [1, 0, 1.6, -0.8]]
NESTED = [
    *Y,
    [1.6, 0.8, 1.4, 1.6],
    [1.6, 0.8, 2.5, 1],
    [1.6, -0.8, 2.6, -0.5],
    [1.6, -0.8, 1.5, -2],
]
STAR = [[0, 0, np.cos(angle), np.sin(angle)] for angle in np.arange(5) * 2 * np.pi / 5]


def draw(segments, rng, n=300, noise=0.04, n_columns=2):
    """Rows about straight segments, with their distances from the origin and their labels."""
    starts, stops = np.hsplit(np.array(segments, float), 2)
    lengths, depths = np.linalg.norm(stops - starts, axis=1), {(0, 0): 0}
    for start, stop, length in zip(starts, stops, lengths, strict=True):
        depths[tuple(stop)] = depths[tuple(start)] + length
    labels, shares = rng.integers(len(segments), size=n), rng.random(n)
    X = starts[labels] + shares[:, None] * (stops - starts)[labels]
    X = np.pad(X, ((0, 0), (0, n_columns - 2))) + rng.normal(0, noise, (n, n_columns))
    return (
        X,
        np.array([depths[tuple(s)] for s in starts])[labels] + shares * lengths[labels],
        labels,
    )


@pytest.fixture(scope="module")
def fork():
    X = draw(Y, np.random.default_rng(0))[0]
    return X, PrincipalTree(root=[0, 0]).fit(X)


@pytest.mark.rate(0.9, draws=3)
@pytest.mark.parametrize(
    ("segments", "n_ends", "n_columns"), [(Y[:1], 1, 2), (Y, 2, 50), (NESTED, 4, 10), (STAR, 5, 2)]
)
def test_ends_and_order(segments, n_ends, n_columns, rng):
    X, time, _ = draw(segments, rng, 400, n_columns=n_columns)
    tree = PrincipalTree(root=np.zeros(n_columns)).fit(X)
    assert tree.n_ends_ == n_ends
    assert spearmanr(tree.transform(X)[:, 0], time).statistic > 0.97


@pytest.mark.rate(0.95, draws=3)
@pytest.mark.parametrize("shape", ["spiral", "noisy arc", "widening arc", "cloud"])
def test_no_branch_where_there_is_none(shape, rng):
    u, noise = rng.random((300, 1)), rng.normal(size=(300, 2))
    arc = np.hstack([np.cos(4 * u), np.sin(4 * u)])
    X = {
        "spiral": (1 + 4 * u) * np.hstack([np.cos(12 * u), np.sin(12 * u)]) + 0.15 * noise,
        "noisy arc": arc + 0.2 * noise,
        "widening arc": arc + 0.2 * u * noise,
        "cloud": noise * [2, 1],
    }[shape]
    tree = PrincipalTree().fit(X)
    assert tree.n_branches_ == 1
    assert_allclose(tree.transform(X), PrincipalCurve().fit_transform(X), atol=1e-6)


def test_new_rows_get_their_distance_and_branch(fork, rng):
    tree, (X, time, labels) = fork[1], draw(Y, rng, noise=0)
    assert_allclose(tree.transform(X)[:, 0] - tree.transform([[0, 0]]).item(), time, atol=0.1)
    assert adjusted_rand_score(tree.predict(X), labels) > 0.85
    assert_allclose(tree.project(X), X, atol=0.08)
    assert tree.branches_["parent"].tolist() == [-1, 0, 0]
    assert tree.branches_["is_end"].tolist() == [False, True, True]
    assert tree.length_ == pytest.approx(3, abs=0.3)


def test_wide_noise_across_the_tree_is_not_followed(rng):
    X, time, _ = draw(Y, rng, 500, n_columns=3)
    X[:, 2] = rng.normal(0, 0.3, 500)
    tree = PrincipalTree(root=[0, 0, 0]).fit(X)
    assert tree.n_ends_ == 2
    assert spearmanr(tree.transform(X)[:, 0], time).statistic > 0.97


def test_isolated_rows_make_no_branch_and_extend_none(rng):
    X = draw(Y, rng, n_columns=20)[0]
    X[:5] += rng.normal(0, 0.4, (5, 20))
    tree = PrincipalTree().fit(X)
    assert (tree.n_ends_, tree.length_) == (2, pytest.approx(3, abs=0.4))


@pytest.mark.parametrize(
    ("root", "place", "n_ends"),
    [([0.15, 0], [0, 0], 2), ([0.5, 0.1], [0.5, 0], 3), ([0.95, 0], [1, 0], 3), (None, None, 2)],
)
def test_the_root_moves_to_a_near_end_or_fork(fork, root, place, n_ends):
    tree = PrincipalTree(root=root).fit(fork[0])
    assert (tree.n_ends_, tree.length_) == (n_ends, pytest.approx(fork[1].length_))
    assert root is None or np.linalg.norm(tree.root_ - place) < 0.12


def test_the_default_root_is_equally_far_from_the_ends(rng):
    X = draw([[0, 0, 2, 0], [2, 0, 2.6, 0.8], [2, 0, 2.6, -0.8]], rng)[0]
    assert np.linalg.norm(PrincipalTree().fit(X).root_) < 0.2


def test_a_root_is_matched_by_name_or_refused(fork):
    frame = pd.DataFrame(fork[0], columns=["a", "b"])
    tree = PrincipalTree(root=pd.Series({"b": 0.8, "a": 1.6})).fit(frame)
    assert_allclose(tree.root_, [1.6, 0.8], atol=0.15)
    with pytest.raises(ValueError, match="Give one point"):
        PrincipalTree(root=3).fit(frame)


def test_row_order_shifts_and_units_change_nothing(fork, rng):
    X, tree = fork
    other = PrincipalTree(root=[5, 5]).fit(5 + 100 * rng.permutation(X))
    assert_allclose(other.transform(5 + 100 * X) / 100, tree.transform(X), atol=1e-6)
    assert_array_equal(other.predict(5 + 100 * X), tree.predict(X))


def test_saving_and_plotting(fork, tmp_path):
    X, tree = fork
    lowfold.save(tree, tmp_path / "tree.lowfold")
    loaded = lowfold.load(tmp_path / "tree.lowfold")
    assert_array_equal(loaded.transform(X), tree.transform(X))
    assert [text.get_text() for text in loaded.plot(X).axes[0].texts] == ["0", "1", "2"]


def test_a_standardised_tree_is_traced_and_checked(fork):
    X = fork[0] * [1, 1000]
    model = Standardised(PrincipalTree()).fit(X)
    path, check = trace_tree(model, X), check_tree(model, X)
    assert_allclose(path.positions, model.transform(X)[:, 0])
    assert_allclose(np.ptp(path.points, axis=(0, 1)), [1.6, 1600], rtol=0.15)
    assert check.n_ends == [2, 2]
    assert check.agreement > 0.97


def test_a_curve_says_why_it_is_straight(rng):
    assert PrincipalCurve().fit(rng.normal(size=(200, 3))).fallback_ == "cloud"
    with pytest.warns(StraightLineWarning, match="PrincipalTree"):
        assert PrincipalCurve().fit(draw(STAR, rng, 600)[0]).fallback_ == "tour"


def test_each_branch_is_a_natural_cubic_spline(rng):
    grid = TreeGrid((12,), proportions=(4, 5, 3), parents=(-1, 0, 0))
    tree = grid.skeleton(rng.normal(size=(13, 2)), 4)
    for branch in tree.branches:
        steps, points = np.arange(len(branch)), tree.vertices[branch]
        spline = CubicSpline(steps[::4], points[::4], bc_type="natural")
        assert_allclose(spline(steps), points, atol=1e-12)


def test_distances_along_a_skeleton():
    tree = Skeleton(np.array([[0.0, 0], [2, 0], [2, 3], [2, -1]]), np.array([0, 0, 1, 1]))
    places = tree.locate(np.array([[1, 0.2], [2.5, 2], [2, 1], [3, -4]]))
    assert_allclose(tree.interpolate(tree.depths, places), [1, 4, 3, 3])
    assert_allclose(tree.separations(places, np.array([[1], [2], [3], [0]]))[:, 0], [3, 1, 2, 2])


def test_embryo_cells_are_ordered_by_stage(shared):
    cells = np.load(shared("data/guo_embryo.npz"))
    X, stage = cells["X"], cells["stage"]
    tree = PrincipalTree(root=X[stage == 2].mean(axis=0)).fit(X)
    assert spearmanr(tree.transform(X)[:, 0], stage).statistic >= 0.85


@pytest.mark.rate(0.9, draws=3)
def test_a_crowded_star_has_one_fork(rng):
    arms = [[1, 0, 1 - np.cos(angle), np.sin(angle)] for angle in np.arange(1, 7) * 2 * np.pi / 7]
    X, time, _ = draw([Y[0], *arms], rng, noise=0.03)
    tree = PrincipalTree(root=[0, 0]).fit(X)
    assert tree.branches_["parent"].tolist() == [-1] + [0] * 6
    assert spearmanr(tree.transform(X)[:, 0], time).statistic > 0.97


@pytest.mark.parametrize("shape", [PrincipalTree, PrincipalCurve])
def test_a_gross_error_changes_nothing(shape, rng):
    X = draw(Y if shape is PrincipalTree else Y[:2], rng)[0]
    spoilt = shape().fit(np.vstack([X, [3e7, -1e7]]))
    assert_allclose(spoilt.transform(X), shape().fit(X).transform(X))
