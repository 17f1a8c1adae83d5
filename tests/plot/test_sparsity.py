import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

from lowfold.plot import png_bytes, sparsity_path


def test_totals_are_drawn_in_order_of_sparsity():
    figure = sparsity_path([[90, 80], [1, 1], [5, 3]], [[0.5, 0.3], [0.1, 0.1], [0.4, 0.2]], 0.85)
    ceiling, total, first, _ = figure.axes[0].lines
    assert_allclose(ceiling.get_ydata(), 0.85)
    assert_allclose(total.get_xydata(), [[2, 0.2], [8, 0.6], [170, 0.8]])
    assert_allclose(first.get_ydata(), [0.1, 0.4, 0.5])
    assert png_bytes(figure).startswith(b"\x89PNG")


def test_an_empty_fit_stays_on_a_given_axes():
    panel = Figure().add_subplot()
    assert sparsity_path([0, 400], [0, 0.5], ax=panel) is panel.figure
    assert panel.get_xscale() == "linear"


def test_bad_input():
    with pytest.raises(ValueError, match="a row for each step"):
        sparsity_path([1, 2], [0.1])
    with pytest.raises(ValueError, match="NaN at row 1"):
        sparsity_path([1, 2], [0.1, np.nan])
