import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

from lowfold import plot


def test_the_trace_draws_on_given_axes():
    panel = Figure().add_subplot()
    assert plot.bound_trace([-9, -5, -4], -3.5, ax=panel) is panel.figure
    assert [list(line.get_ydata()) for line in panel.lines] == [[-9, -5, -4], [-3.5, -3.5]]
    with pytest.raises(ValueError, match="one value for each step"):
        plot.bound_trace([])


def test_coefficient_names_are_literal():
    table = pd.DataFrame({"estimate": [1, 0], "lower": [0.5, -1], "upper": [2, 1]}, ["$x_{$", "b"])
    figure = plot.estimate_intervals(table)
    assert plot.png_bytes(figure).startswith(b"\x89PNG")
    assert [label.get_text() for label in figure.axes[0].get_yticklabels()] == ["$x_{$", "b"]


@pytest.mark.parametrize("count", [5, 5000])
def test_groups_are_ranked_and_thinned_with_both_extremes_kept(rng, count):
    effects = pd.DataFrame({"$t_{$": rng.normal(size=count)})
    figure = plot.group_effects(effects, 0 * effects + 0.5)
    ends = np.array(figure.axes[0].collections[0].get_segments())[:, :, 0]
    assert len(ends) == min(count, 300)
    assert_allclose(ends[[0, -1]].mean(axis=1), [effects.max(axis=None), effects.min(axis=None)])
    assert_allclose(np.diff(ends), 1.96, rtol=1e-4)
    assert plot.png_bytes(figure).startswith(b"\x89PNG")
