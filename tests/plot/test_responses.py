import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist
from scipy.stats import special_ortho_group

from lowfold.plot import matrix_heatmaps, networks, png_bytes, shapes, sphere_path
from lowfold.plot.series import colour_series
from lowfold.spaces import GraphLaplacian

PATH = np.array([[0, 1, 0], [1, 0, 2], [0, 2, 0]])
MARKUP = "_$x_{$"


def test_colours_follow_numbers_dates_and_labels():
    def colours(values):
        return colour_series(Figure().add_subplot(), values)

    assert_allclose(colours([0, 1, 4]), colours(pd.to_datetime([0, 1, 4], unit="D")))
    assert_allclose(colours([0, 1, 4]), colours(np.array([[10], [20], [50]])))
    assert_array_equal(colours(["b", "a", "b"]), colours(pd.Categorical([7, 3, 7])))
    assert len(np.unique(colours(list("abcdefghijkl")), axis=0)) == 12


@pytest.mark.parametrize(
    "draw",
    [
        lambda **text: matrix_heatmaps([PATH] * 2, names=[MARKUP] * 3, scale_label=MARKUP, **text),
        lambda **text: networks([PATH] * 2, names=[MARKUP] * 3, scale_label=MARKUP, **text),
        lambda **text: shapes([PATH] * 2, **text),
        lambda **text: sphere_path(np.eye(3)[:2], **text),
    ],
)
@pytest.mark.parametrize("values", [[MARKUP, "b"], [1.5, 2]])
def test_text_is_literal(draw, values):
    figure = draw(values=values, label=MARKUP)
    assert png_bytes(figure).startswith(b"\x89PNG")
    assert any(MARKUP in text.get_text() for text in figure.findobj(Text))


@pytest.mark.parametrize(("factor", "limits"), [(3, (0, 6)), (-3, (-6, 6)), (-1e-16, (0, 2))])
def test_heat_maps_share_a_scale(factor, limits):
    figure = matrix_heatmaps([PATH, factor * PATH], [2020.25, 2020.5])
    for panel in figure.axes[:2]:
        assert panel.images[0].get_clim() == pytest.approx(limits)
    assert [panel.get_title() for panel in figure.axes[:2]] == ["2020.2", "2020.5"]


@pytest.mark.parametrize("convert", [np.asarray, GraphLaplacian.from_adjacency])
def test_networks_share_a_scale_of_widths(convert):
    places = np.array([[0, 0], [1, 0], [1, 3]])
    first, second, empty = networks(convert([PATH, 2 * PATH, 0 * PATH]), positions=places).axes
    assert_allclose(first.collections[0].get_linewidths(), [1.25, 2.5])
    assert_allclose(second.collections[0].get_linewidths(), [2.5, 5])
    assert_array_equal(first.collections[0].get_segments(), [places[:2], places[1:]])
    assert len(empty.collections) == 1


@pytest.mark.parametrize("d", [2, 3])
def test_shapes_are_aligned_but_not_reflected(d, rng):
    shape = rng.normal(size=(6, d))
    moved = 5 * shape @ special_ortho_group.rvs(d, random_state=rng) + 100
    for panel in shapes([shape, moved], observed=moved).axes:
        first, second = (line.get_xydata() for line in panel.lines)
        assert_allclose(first, second, atol=1e-12)
        assert_allclose(np.sort(panel.collections[0].get_offsets(), 0), np.sort(first[:-1], 0))
    first, mirrored = shapes([shape, shape[:, ::-1]]).axes[-1].lines
    assert np.abs(first.get_xydata() - mirrored.get_xydata()).max() > 0.01


def test_the_globe_faces_the_data_and_zooms(rng):
    points = [-1, 2, -2] + 0.01 * rng.normal(size=(5, 3))
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    panel = sphere_path(points).axes[0]
    drawn = panel.collections[-1].get_offsets()
    assert_allclose(drawn.mean(axis=0), 0, atol=1e-12)
    assert_allclose(pdist(drawn), pdist(points), rtol=1e-3)
    assert np.abs(drawn).max() < panel.get_xlim()[1] < 0.05
    assert sphere_path(points, zoom=False).axes[0].get_xlim()[1] > 1


def test_east_is_right_north_is_up_and_the_far_side_is_hollow():
    points = [[1, 0, 0], [0.8, 0.6, 0], [0.8, -0.6, 0], [0.8, 0, 0.6], [-0.8, 0, -0.6]]
    marks = sphere_path(points).axes[0].collections[-1]
    assert_allclose(marks.get_offsets(), np.array(points)[:, 1:], atol=1e-12)
    assert np.all(marks.get_facecolors() == 1, axis=1).tolist() == [False] * 4 + [True]


@pytest.mark.parametrize("points", [[0, 0, 1], [[0, 0, -1]] * 2, [[1, 0, 0], [-1, 0, 0]]])
def test_poles_repeats_and_antipodes_are_drawn_on_a_given_axes(points):
    figure = Figure()
    ax = figure.subfigures(1, 2)[0].add_subplot()
    assert sphere_path(points, ax=ax) is figure
    assert len(ax.collections[-1].get_offsets()) == len(np.atleast_2d(points))
    assert png_bytes(figure).startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: matrix_heatmaps([PATH] * 2, [1]), "values has 1 entries"),
        (lambda: matrix_heatmaps([PATH] * 100), "100 panels"),
        (lambda: matrix_heatmaps(np.ones((3, 3, 5))), r"\(n, k, k\)"),
        (lambda: networks(PATH, names=["a"]), "3 nodes"),
        (lambda: networks(PATH, positions=[[0, 0]]), r"Give \(3, 2\)"),
        (lambda: networks(np.triu(PATH)), "not symmetric"),
        (lambda: shapes([PATH, 0 * PATH]), "Point 1 has no shape"),
        (lambda: shapes(PATH, outline=[1, 2, 3]), "from 0 to 2"),
        (lambda: shapes(PATH, observed=PATH[:, :2]), "observed holds"),
        (lambda: sphere_path([[50, 10]]), "latitudes"),
        (lambda: sphere_path([[1, 0, 0], [0, 2, 0]]), "Point 1 has length 2"),
        (lambda: sphere_path(np.eye(3), [1, np.nan, 2]), "NaN at row 1"),
    ],
)
def test_bad_input_is_named(draw, message):
    with pytest.raises(ValueError, match=message):
        draw()
