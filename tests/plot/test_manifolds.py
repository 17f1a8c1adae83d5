import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy.spatial.distance import pdist

from lowfold.plot import curve_through, png_bytes, surface_through


def test_two_columns_are_drawn_as_they_are_under_literal_names(rng):
    X = pd.DataFrame(rng.normal(size=(30, 2)), columns=["$x_{$", "speed"])
    figure = curve_through(X, X[:5], rng.random(30), label="$y_{$")
    panel = figure.axes[0]
    assert_allclose(panel.lines[0].get_xydata(), X[:5])
    assert panel.get_xlabel() == "$x_{$"
    assert png_bytes(figure).startswith(b"\x89PNG")


def test_many_columns_are_drawn_on_their_principal_axes(rng):
    X = rng.normal(size=(30, 2)) @ rng.normal(size=(2, 9)) + 100
    panel = Figure().add_subplot()
    assert curve_through(X, X[:5], ax=panel) is panel.figure
    assert_allclose(pdist(panel.lines[0].get_xydata()), pdist(X[:5]))
    assert curve_through(X, X[:5]).axes[0].get_zlabel() == "principal axis 3"


def test_a_surface_has_a_wire_for_each_line_of_its_grid(rng):
    figure = surface_through(rng.normal(size=(30, 3)), rng.normal(size=(4, 6, 3)), ["a", "b"] * 15)
    assert len(figure.axes[0].lines) == 10
    assert png_bytes(figure).startswith(b"\x89PNG")


def test_mismatches_are_explained():
    with pytest.raises(ValueError, match="3 columns and the points through it have 2"):
        curve_through(np.eye(3), np.eye(2))
    with pytest.raises(ValueError, match="each of the 3 rows"):
        curve_through(np.eye(3), np.eye(3), [1, 2])
