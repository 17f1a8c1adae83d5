import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

from lowfold.plot import effect_curves, reduction_figure


def curve(values, predictions):
    table = {"value": pd.Series(values, dtype=object), "outcome": None, "prediction": predictions}
    return pd.DataFrame(table).assign(low=np.nan, high=np.nan)


def test_labels_are_sorted_and_ratios_stand_at_their_logarithms():
    days = list(pd.date_range("2020-01-01", periods=3, freq="YS"))
    curves = {"site": curve(["a", "b", None], [1.0, -2, 0]), "day": curve(days, [0.0, 1, 2])}
    dots, line = effect_curves(curves, scale="ratio").axes
    assert [text.get_text() for text in dots.get_yticklabels()] == ["b", "(missing)", "a"]
    assert dots.get_xlim() == line.get_ylim()
    ratios = [float(text.get_text()) for text in line.get_yticklabels()]
    assert_allclose(np.log(ratios), line.get_yticks())


def test_a_link_is_smoothed_over_the_other_direction_and_classes_are_named(rng):
    scores = rng.normal(size=(2000, 2))
    fitted = 2 * scores[:, 0] + scores[:, 1]
    x, heights = reduction_figure(scores, fitted, link=fitted).axes[0].lines[0].get_data()
    assert_allclose(heights.ravel(), 2 * x, atol=0.35)
    plane = reduction_figure(scores, np.where(fitted > 0, "up", "down"), classes=True).axes[-1]
    assert {text.get_text(): text.get_position()[0] > 0 for text in plane.texts} == {
        "down": False,
        "up": True,
    }
