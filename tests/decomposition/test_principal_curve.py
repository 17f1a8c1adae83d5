import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.spatial import KDTree
from scipy.stats import gmean, spearmanr
from sklearn.exceptions import ConvergenceWarning

from lowfold import PrincipalCurve
from lowfold.decomposition import StraightLineWarning

PI = np.pi
EVEN = np.linspace(0, 1, 4001)
LINE = np.column_stack([np.arange(11), np.zeros(11)])


def circle(u):
    return np.column_stack([np.cos(2 * PI * u), np.sin(2 * PI * u)])


def arc(u):
    return circle(3 * u / (2 * PI))


def spiral(u):
    return (1 + 4 * u)[:, None] * circle(2 * u)


def letter_s(u):
    angle = 3 * PI * (u - 0.5)
    return np.column_stack([np.sin(angle), np.sign(angle) * (np.cos(angle) - 1)])


def helix_in_20(u):
    basis = np.linalg.qr(np.random.default_rng(0).normal(size=(20, 3)))[0]
    return np.column_stack([circle(2 * u), 3 * u]) @ basis.T


def trefoil(u):
    return np.column_stack([circle(u) + 2 * circle(-2 * u), np.sin(6 * PI * u)])


def draw(shape, n, noise, rng):
    u = rng.random(n)
    return shape(u) + noise * rng.normal(size=shape(u).shape), u


def trace(curve):
    return curve.inverse_transform(EVEN * curve.length_)


def distances_to_truth(curve, X, shape):
    """From the rows' fitted points to the true curve, and from that to the fitted curve."""
    fitted = curve.inverse_transform(curve.transform(X))
    gaps = KDTree(shape(EVEN)).query(fitted)[0], KDTree(trace(curve)).query(shape(EVEN))[0]
    return np.sqrt([np.mean(gap**2) for gap in gaps])


def first_component(X):
    return np.linalg.svd(X - X.mean(axis=0), full_matrices=False)[0][:, 0]


def agreement(a, b):
    return abs(spearmanr(np.ravel(a), b).statistic)


def test_new_rows_are_projected_on_the_training_scale():
    curve = PrincipalCurve().fit(LINE)
    assert_allclose(curve.transform([[4, 1], [7, -1]]), [[4], [7]])
    assert_allclose([curve.transform([row]).item() for row in ([4, 1], [7, -1])], [4, 7])
    assert_allclose(curve.transform([[-3, 0], [12, 0]]), [[0], [10]], atol=1e-12)
    assert_allclose(curve.inverse_transform([-1, 12]), [[-1, 0], [12, 0]])


@pytest.mark.parametrize("smoothness", ["auto", 0.05])
@pytest.mark.parametrize("steps", [[0, 1, 5, 2], [0, 0, 0, 5, 5], [0, 1, 2, 5] * 30])
def test_collinear_and_repeated_points_give_the_line(steps, smoothness):
    X = np.outer(steps, [3, 4]) + 7
    curve = PrincipalCurve(smoothness).fit(X)
    assert curve.converged_
    assert_allclose(curve.transform(X)[:, 0], 5 * np.array(steps), atol=1e-12)


@pytest.mark.parametrize("unit", [0.01, 100])
def test_an_arc_is_ordered_in_any_units_and_row_order(unit, rng):
    X, u = draw(arc, 200, 0.05, rng)
    arcs = PrincipalCurve().fit(rng.permutation(X) * unit).transform(X * unit)
    assert agreement(arcs, u) > 0.99
    assert_allclose(arcs / unit, PrincipalCurve().fit_transform(X), atol=1e-8)


@pytest.mark.parametrize("closed", [False, True])
def test_gridded_rows_give_one_curve_in_any_order_and_place(closed, rng):
    X = np.round(8 * draw(spiral if not closed else trefoil, 3000, 0.15, rng)[0])
    moved = PrincipalCurve(closed=closed).fit(rng.permutation(X) * 0.3 + 50)
    expected = trace(PrincipalCurve(closed=closed).fit(X))
    assert_allclose((trace(moved) - 50) / 0.3, expected, atol=1e-6)


@pytest.mark.parametrize(
    ("shape", "noise", "closed"),
    [
        (spiral, 0.2, False),
        (letter_s, 0.15, False),
        (helix_in_20, 0.1, False),
        (trefoil, 0.15, True),
    ],
)
def test_winding_shapes_are_recovered(shape, noise, closed, rng):
    X, _ = draw(shape, 500, noise, rng)
    curve = PrincipalCurve(closed=closed).fit(X)
    assert distances_to_truth(curve, X, shape).max() < 0.6 * noise
    length = np.linalg.norm(np.diff(shape(EVEN), axis=0), axis=1).sum()
    assert curve.length_ == pytest.approx(length, rel=0.06)


def test_a_gap_wider_than_the_space_between_turns_is_crossed(rng):
    X, u = draw(spiral, 300, 0.1, rng)
    is_kept = np.abs(u - 0.7) > 0.025
    assert agreement(PrincipalCurve().fit_transform(X[is_kept]), u[is_kept]) > 0.99


def test_rows_without_noise_are_followed_closely(rng):
    X, _ = draw(spiral, 300, 0, rng)
    assert distances_to_truth(PrincipalCurve().fit(X), X, spiral)[0] < 0.01


def test_outliers_do_not_bridge_a_spiral(rng):
    X, u = draw(spiral, 500, 0.2, rng)
    curve = PrincipalCurve().fit(np.vstack([X, rng.uniform(-6, 6, (25, 2))]))
    assert agreement(curve.transform(X), u) > 0.99


@pytest.mark.parametrize("place", [10, 100, 1000])
def test_one_remote_row_leaves_the_shape_alone(place, rng):
    X, _ = draw(arc, 400, 0.05, rng)
    curve = PrincipalCurve().fit(np.vstack([X, [place, place]]))
    assert distances_to_truth(curve, X, arc).max() < 0.03


def test_a_line_in_single_precision_is_still_a_line(rng):
    u = rng.random(400)
    curve = PrincipalCurve().fit((np.outer(u, [2, 3, 6]) + 100).astype(np.float32))
    assert curve.converged_
    assert curve.length_ == pytest.approx(7 * np.ptp(u), rel=1e-4)


def test_columns_of_very_different_spread(rng):
    for _ in range(5):
        X = rng.random((10, 4)) * np.logspace(0, -5, 4)
        assert agreement(PrincipalCurve().fit_transform(X), X[:, 0]) > 0.95


def test_a_ring_that_is_smoothed_away_is_refused(rng):
    with pytest.raises(ValueError, match="shrank to a point"):
        PrincipalCurve(1e6, closed=True).fit(draw(circle, 50, 0.1, rng)[0])


def test_bends_are_not_biased_outward(rng):
    X, _ = draw(circle, 20_000, 0.25, rng)
    radius = PrincipalCurve(closed=True).fit(X).length_ / (2 * PI)
    # Averaging the rows that project to each place would give 1 + 0.25² / 2 = 1.031.
    assert radius == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("shape", [(30, 2), (2000, 2), (300, 20), (40, 500)])
def test_a_gaussian_cloud_gives_the_first_component(shape, rng):
    X = rng.normal(size=shape) * np.linspace(2, 1, shape[1])
    assert agreement(PrincipalCurve().fit_transform(X), first_component(X)) > 0.9999


def test_a_filled_box_is_not_toured(rng):
    X = rng.random((1000, 2)) * [2, 1]
    assert agreement(PrincipalCurve().fit_transform(X), X[:, 0]) > 0.99


def test_smoothness_straightens(rng):
    X, _ = draw(arc, 200, 0.05, rng)
    paths = [trace(PrincipalCurve(smoothness).fit(X)) for smoothness in (0.03, 0.2, 3)]
    bends = [np.linalg.svd(path - path.mean(axis=0), compute_uv=False)[1] for path in paths]
    assert bends[0] > bends[1] > 100 * bends[2]


def test_transform_finds_the_nearest_point_and_inverts(rng):
    X, _ = draw(letter_s, 200, 0.15, rng)
    curve = PrincipalCurve().fit(X)
    arcs = curve.transform(X)
    fitted = curve.inverse_transform(arcs)
    assert_allclose(np.linalg.norm(X - fitted, axis=1), KDTree(trace(curve)).query(X)[0], atol=2e-3)
    assert_allclose(curve.transform(fitted), arcs, atol=1e-9)
    assert_allclose([arcs.min(), arcs.max()], [0, curve.length_], atol=1e-3)
    steps = np.linalg.norm(np.diff(trace(curve), axis=0), axis=1)
    assert_allclose(steps, curve.length_ / 4000, rtol=1e-3)


def test_root_chooses_the_end(rng):
    X, u = draw(spiral, 400, 0.1, rng)
    inner, outer = (PrincipalCurve(root=root).fit(X) for root in ([1, 0], [5, 0]))
    assert spearmanr(inner.transform(X)[:, 0], u).statistic > 0.99
    assert_allclose(inner.transform(X) + outer.transform(X), inner.length_)


def test_root_is_matched_by_name():
    root = pd.Series({"y": 0, "x": 10})
    frame = pd.DataFrame(LINE, columns=["x", "y"])
    assert_allclose(PrincipalCurve(root=root).fit_transform(frame)[:, 0], 10 - frame.x, atol=1e-12)


def test_root_is_the_zero_of_a_closed_curve(rng):
    curve = PrincipalCurve(closed=True, root=[0, -1.1]).fit(draw(circle, 400, 0.05, rng)[0])
    ends = curve.inverse_transform(np.array([0, 1, 0.5, 1.5]) * curve.length_)
    assert_allclose(ends, [[0, -1], [0, -1], [0, 1], [0, 1]], atol=0.05)
    assert_allclose(ends[0], ends[1])


@pytest.mark.parametrize("n", [150, 1500])
def test_weights_are_repeats_and_only_their_ratios_matter(n, rng):
    X, _ = draw(letter_s, n, 0.1, rng)
    counts = rng.integers(0, 4, n)
    weighted = PrincipalCurve().fit(X, sample_weight=counts * 1e-9)
    assert_allclose(trace(weighted), trace(PrincipalCurve().fit(X.repeat(counts, 0))), atol=1e-7)


@pytest.mark.parametrize("smoothness", ["auto", 0.05])
def test_one_row_may_hold_nearly_all_the_weight(smoothness, rng):
    X, _ = draw(arc, 1000, 0.05, rng)
    curve = PrincipalCurve(smoothness).fit(X, sample_weight=np.r_[1e9, np.ones(999)])
    assert_allclose(curve.inverse_transform(curve.transform(X[:1])), X[:1], atol=1e-3)


def test_one_very_common_row_does_not_hide_the_rest(rng):
    X, u = draw(letter_s, 500, 0.1, rng)
    curve = PrincipalCurve().fit(np.vstack([X, np.zeros((200, 2))]))
    assert agreement(curve.transform(X), u) > 0.99


def test_running_out_of_steps_is_reported(rng):
    with pytest.warns(ConvergenceWarning, match="PrincipalCurve had not converged"):
        curve = PrincipalCurve(tol=1e-12, max_iter=2).fit(draw(arc, 100, 0.1, rng)[0])
    assert not curve.converged_


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"smoothness": 0}, "smoothness must be a positive number or 'auto'"),
        ({"closed": "yes"}, "closed must be one of"),
        ({"closed": True}, "varies in only 1 direction"),
        ({"root": 3}, "each of the 2 columns"),
        ({"root": [0, np.nan]}, "root contains NaN"),
    ],
)
def test_bad_settings_are_explained(settings, message):
    with pytest.raises(ValueError, match=message):
        PrincipalCurve(**settings).fit(LINE)


def test_inverse_transform_takes_one_coordinate():
    with pytest.raises(ValueError, match="as transform returns them"):
        PrincipalCurve().fit(LINE).inverse_transform(LINE)


def test_half_of_princurves_distance_to_the_truth(reference):
    shapes = {
        "circle": lambda u: 5 * circle(u),
        "helix": lambda u: np.column_stack([circle(1.5 * u), 6 * u]),
        "parabola": lambda u: np.column_stack([2 * u - 1, (2 * u - 1) ** 2]),
    }
    ratios = []
    for name, shape in shapes.items():
        recorded = reference(f"princurve_{name}")
        X, peer = np.array(recorded["input"]["X"]), recorded["cases"]["default"]["outputs"]
        ours = distances_to_truth(PrincipalCurve().fit(X), X, shape)
        ratios.append(
            np.hypot(*ours) / np.hypot(peer["fit_to_truth_rms"], peer["truth_to_fit_rms"])
        )
    assert gmean(ratios) < 0.5


def test_branching_embryo_cells_are_ordered_no_worse_than_by_the_first_component(shared):
    cells = np.load(shared("data/guo_embryo.npz"))
    with pytest.warns(StraightLineWarning, match="Try PrincipalTree"):
        ours = agreement(PrincipalCurve().fit_transform(cells["X"]), cells["stage"])
    assert ours >= agreement(first_component(cells["X"]), cells["stage"]) - 1e-12


def test_traffic_turns_back_as_it_jams(shared):
    X = pd.read_csv(shared("data/speed_flow.csv"))[["flow", "speed"]]
    flow, speed = trace(PrincipalCurve(root=[0, 60]).fit(X)).T
    assert flow[0] < 20
    assert flow[-1] < flow.max() - 20
    assert speed[-1] < 25
