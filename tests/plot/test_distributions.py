import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats

from lowfold.plot import density_ridges, png_bytes, quantile_fan
from lowfold.spaces import Wasserstein

NORMAL = stats.norm.ppf((np.arange(200) + 0.5) / 200)


def test_fan_shows_the_central_interval_in_order_of_x():
    x = np.array([2.0, 0, 1])
    ax = quantile_fan(x[:, None] + NORMAL, x[:, None], coverage=[0.8]).axes[0]
    assert ax.lines[0].get_xydata() == pytest.approx(np.array([[0, 0], [1, 1], [2, 2]]))
    across, up = ax.collections[0].get_paths()[0].vertices.T
    assert np.abs(up - across) == pytest.approx(stats.norm.ppf(0.9), abs=1e-3)


def test_ridges_share_a_scale_and_follow_the_density():
    ax = density_ridges([2 * NORMAL, NORMAL], [2020.5, 2020.25], smoothing=0.3).axes[0]
    assert [label.get_text() for label in ax.get_yticklabels()] == ["2020.25", "2020.5"]
    (grid, narrow), (_, wide) = (line.get_data() for line in ax.lines)
    scale = np.trapezoid(narrow, grid)
    assert narrow / scale == pytest.approx(stats.norm.pdf(grid, 0, np.hypot(1, 0.3)), abs=5e-3)
    assert (wide - 1) / scale == pytest.approx(stats.norm.pdf(grid, 0, np.hypot(2, 0.3)), abs=5e-3)


def test_a_point_mass_is_a_stem_and_the_curve_stays_within_bounds():
    rows = [NORMAL.clip(0), np.sort(np.abs(NORMAL + 1))]
    ax = density_ridges(rows, ["a", "b"], Wasserstein(bounds=(0, None))).axes[0]
    assert [text.get_text() for text in ax.texts] == ["50%"]
    (grid, half), _, (_, whole) = (line.get_data() for line in ax.lines)
    assert grid.min() >= 0
    assert half.sum() / (whole - 1).sum() == pytest.approx(0.5)


@pytest.mark.parametrize("draw", [quantile_fan, density_ridges])
@pytest.mark.parametrize("x", [["$x_{$", "_b"], pd.date_range("2020", periods=2), [3]])
def test_draws_on_given_axes_with_literal_text(draw, x):
    figure = Figure()
    ax = figure.subfigures(1, 2)[0].add_subplot()
    text = dict.fromkeys(["label", "name"], "$x_{$")
    assert draw([0 * NORMAL, NORMAL][: len(x)], x, ax=ax, **text) is figure
    assert png_bytes(figure).startswith(b"\x89PNG")
    assert ax.get_xlabel() == ax.get_ylabel() == "$x_{$"


def test_faults_are_explained():
    with pytest.raises(ValueError, match="one for each of 1"):
        density_ridges([NORMAL], [1, 2])
    with pytest.raises(ValueError, match="coverage"):
        quantile_fan([NORMAL], [1], coverage=[95])
