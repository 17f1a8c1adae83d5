"""Intervals for functionals, against Student's and by their coverage."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from lowfold import GlobalFrechetRegression, LocalFrechetRegression, confidence_band, spaces

SPACE = spaces.Wasserstein()
MODEL = GlobalFrechetRegression(SPACE)
SHAPE = stats.norm.ppf((np.arange(20) + 0.5) / 20)


def in_range(laws):
    return laws.probability(-1, 1)


def test_shifts_give_students_interval_and_its_image(rng):
    half = rng.normal(size=8)
    shifts = np.r_[half, -half]  # so there is no skewness to allow for
    x, y = np.zeros((16, 1)), shifts[:, None] + SHAPE
    limits = np.array(stats.t.interval(0.95, 15, 0, stats.sem(shifts)))
    above = SPACE.distributions(limits[:, None] + SHAPE).probability(1)
    options = {"at": [[0.0]], "n_resamples": 200_000}
    found = confidence_band(MODEL, x, y, functional="mean", **options)
    assert_allclose([found.lower.item(), found.upper.item()], limits, rtol=0.01)
    found = confidence_band(MODEL, x, y, functional=lambda laws: laws.probability(1), **options)
    assert_allclose([found.lower.item(), found.upper.item()], above, rtol=0.01)


def test_a_label_gives_the_pooled_interval_for_balanced_groups(rng):
    a, b = (np.r_[half, -half] for half in rng.normal(size=(2, 10)))
    X = pd.DataFrame({"arm": ["a"] * 20 + ["b"] * 20})
    options = {"effect": "arm", "functional": np.exp, "n_resamples": 200_000}
    model, y = GlobalFrechetRegression(), np.r_[a, b + 1]
    assert_allclose(confidence_band(model, X, y, **options).estimate, np.e - 1)
    found = confidence_band(model, X, y, **options | {"functional": np.ravel})
    expected = stats.ttest_ind(b + 1, a).confidence_interval()
    assert_allclose([found.lower.item(), found.upper.item()], expected, rtol=0.01)


@pytest.mark.rate(0.93)
@pytest.mark.parametrize("query", [0.0, 0.8])
def test_time_in_range_is_covered_with_groups(rng, query):
    groups = np.arange(20).repeat(5)
    x = rng.uniform(-1, 1, (20, 1))[groups]
    shifts = rng.normal(size=(20, 1))[groups] + 0.3 * rng.normal(size=(100, 1))
    y = x + shifts + rng.uniform(0.8, 1.2, (20, 1))[groups] * SHAPE
    found = confidence_band(MODEL, x, y, [[query]], functional=in_range, groups=groups)
    assert found.contains(in_range(SPACE.distributions(query + SHAPE))).all()


def test_it_is_the_barycentres_value_and_says_so(rng):
    x = rng.normal(size=(400, 1))
    y = 2 * rng.normal(size=(400, 1)) + SHAPE
    found = confidence_band(MODEL, x, y, [[0.0]], functional=in_range)
    assert_allclose(
        found.estimate[0], in_range(SPACE.distributions(MODEL.fit(x, y).predict([[0]])))
    )
    assert not found.contains(in_range(SPACE.distributions(y)).mean()).any()
    assert "not the mean of the individuals'" in " ".join(found.summary().split())


def test_a_probability_of_one_can_still_have_an_interval(rng):
    x, y = np.zeros((10, 1)), np.linspace(-1, 1, 10)[:, None] + SHAPE / 10
    found = confidence_band(MODEL, x, y, [[0.0]], functional=lambda laws: laws.cdf(0.45))
    assert found.lower < found.estimate == found.upper == 1


@pytest.mark.parametrize("model", [MODEL, LocalFrechetRegression(SPACE, 1.0)], ids=repr)
def test_several_functionals_at_several_rows(model, rng):
    x = rng.normal(size=(60, 1))
    y = x + np.sort(rng.normal(size=(60, 20)))
    options = {"at": [[0.0], [0.5], [1.0]], "functional": ["median", in_range], "time": range(60)}
    joint = confidence_band(model, x, y, **options)
    single = confidence_band(model, x, y, **options, jointly=False)
    assert (joint.upper - joint.lower > single.upper - single.lower).all()
    table = joint.to_frame()
    assert table["functional"].tolist() == ["median", "in_range"] * 3
    assert_allclose(table.query("x0 == 0.5")["lower"], joint.lower[1])
    assert len(joint.plot().axes) == 2


def test_responses_without_noise_give_no_width():
    found = confidence_band(MODEL, np.c_[0:9], [SHAPE] * 9, [[3]], functional="std")
    assert found.lower == found.upper
    assert "coincide" in found.summary()


@pytest.mark.parametrize(
    ("space", "functional", "message"),
    [
        (SPACE, "mode", "any of"),
        (SPACE, [], "any of"),
        (SPACE, (70, 140), "For time in a range"),
        (SPACE, [lambda laws: laws.mean(), lambda laws: laws.std()], "share a name"),
        (SPACE, lambda laws: 1.0, "one number for each"),
        (SPACE, lambda laws: laws.mean() * np.nan, "not finite"),
        (spaces.Sphere(), np.ravel, "flat space"),
    ],
)
def test_refusals(space, functional, message, rng):
    y = np.sort(rng.random((12, 3)))
    y /= np.linalg.norm(y, axis=1, keepdims=True)
    with pytest.raises(ValueError, match=message):
        confidence_band(
            GlobalFrechetRegression(space), np.c_[0:12], y, [[1]], functional=functional
        )


@pytest.mark.parametrize("space", [SPACE, spaces.Euclidean()], ids=repr)
def test_many_units_are_resampled_through_their_covariance(space, rng, monkeypatch):
    x = rng.normal(size=(1100, 1))
    y = np.sort(rng.normal(size=(1100, 4))) * (1 + x**2)

    def widths():
        model = GlobalFrechetRegression(space)
        found = confidence_band(model, x, y, [[-1], [0], [2]], n_resamples=9999)
        return found.upper - found.lower if space is SPACE else found.radius

    through_covariance = widths()
    monkeypatch.setattr("lowfold.inference.bands.errors._MANY", 0)
    by_unit = widths()
    assert not np.array_equal(by_unit, through_covariance)
    assert_allclose(through_covariance, by_unit, rtol=0.03)


def test_a_predictor_of_zeros_and_ones_is_compared_as_labels_are(rng):
    treated = np.arange(40) % 5 == 0
    y = (2 * treated + 0.3 * rng.normal(size=40))[:, None] + SHAPE
    as_labels, as_numbers = (
        confidence_band(MODEL, pd.DataFrame({"arm": arm}), y, effect="arm", functional=in_range)
        for arm in (np.where(treated, "b", "a"), 1.0 * treated)
    )
    ends = [in_range(SPACE.distributions(y[rows].mean(axis=0))) for rows in (treated, ~treated)]
    assert_allclose(as_numbers.estimate, ends[0] - ends[1])
    assert_allclose(as_numbers.lower, as_labels.lower)


def test_an_interval_on_its_own_is_students_whatever_is_asked_beside_it(rng):
    half = rng.normal(size=3)
    shifts = np.r_[half, -half]
    x, y = np.zeros((6, 1)), shifts[:, None] + SHAPE
    expected = stats.t.interval(0.95, 5, 0, stats.sem(shifts))[1]
    for functional in ("mean", ["mean", in_range]):
        found = confidence_band(MODEL, x, y, [[0.0]], functional=functional, jointly=False)
        assert found.upper[0, 0] == pytest.approx(expected, rel=0.005)
