import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

from lowfold.plot import biplot, loadings, png_bytes, scree


def test_scree_draws_on_a_given_axes():
    ax = Figure().add_subplot()
    assert scree([5, 2, 0], [3, 2.5, 1], n_kept=1, log=True, ax=ax) is ax.figure
    data, scrambled, cut = ax.lines
    assert_allclose(data.get_xydata(), [[1, 5], [2, 2], [3, 0]])
    assert_allclose(scrambled.get_ydata(), [3, 2.5, 1])
    assert_allclose(cut.get_xdata(), 1.5)


def test_biplot_keeps_the_longest_arrows_in_proportion(rng):
    directions = [[3, 0, 0.1], [9, 9, 9], [0, -1, 0.1]]
    names = ["$x_{$", "b", "c"]
    figure = biplot(rng.normal(size=(30, 3)), directions, names, pair=(0, 2), max_arrows=2)
    texts = figure.axes[0].texts
    tips = np.array([arrow.xy for arrow in texts[::2]])
    assert_allclose(tips / tips[0, 0], [[1, 0], [0, -1 / 3]])
    assert [text.get_text() for text in texts[1::2]] == names[:2]
    assert png_bytes(figure).startswith(b"\x89PNG")


def test_loadings_keep_the_largest_columns_and_blank_the_zeros():
    figure = loadings([[0.6, 0.01, -0.8], [0, 0, 1]], ["$x_{$", "b", "c"], max_columns=2)
    ax = figure.axes[0]
    assert [label.get_text() for label in ax.get_yticklabels()] == ["$x_{$", "c"]
    assert ax.images[0].get_array().tolist() == [[0.6, None], [-0.8, 1]]
    assert png_bytes(figure).startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("plot", "arguments", "message"),
    [
        (scree, ([3, 2], [1]), "scrambled has 1 entries"),
        (scree, ([3, np.nan],), "NaN at row 1"),
        (biplot, (np.ones((4, 1)), [[1, 0]]), "Fit at least two"),
        (biplot, (np.ones((4, 2)), np.eye(3)), "directions has 3 entries"),
        (loadings, (np.eye(2), ["a"]), "names has 1 entries"),
    ],
)
def test_bad_arguments(plot, arguments, message):
    with pytest.raises(ValueError, match=message):
        plot(*arguments)
