from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import solve_toeplitz
from scipy.signal import lfilter

from lowfold import change_points, spaces
from lowfold.inference.changes.autoregression import Autoregression
from lowfold.inference.changes.steps import Steps
from lowfold.plot import png_bytes

ROWS = np.arange(200)[:, None]
quick = partial(change_points, n_resamples=39)


def noise(rng, memory=0.0, n=200, width=3):
    shocks = np.sqrt(1 - memory**2) * rng.normal(size=(n + 50, width))
    return lfilter([1], [1, -memory], shocks, axis=0)[50:]


def directions(series):
    points = 0.2 * series + [0, 0, 1]
    return points / np.linalg.norm(points, axis=1, keepdims=True)


def assert_near(positions, truth, rows):
    assert len(positions) == len(truth)
    assert np.abs(positions - truth).max() <= rows


def test_autoregression_solves_yule_walker_for_the_reflected_series(rng):
    series = noise(rng, 0.6, 60, 1)[:, 0]
    circle = np.r_[series, series[::-1]]
    covariances = np.array([circle @ np.roll(circle, lag) for lag in range(4)])
    filters = Autoregression.of(series, 3).filters
    assert_allclose(-filters[1:], solve_toeplitz(covariances[:-1], covariances[1:]), atol=1e-8)


def test_levels_are_those_of_generalised_least_squares(rng):
    level = Steps.level(noise(rng, 0.6, 60, 1).T[None], 3, 5)
    series, design = level.series[0, 0], np.eye(3)[np.repeat([0, 1, 2], [9, 31, 20])]

    def whiten(table):
        circle = np.concatenate([table, table[::-1]])
        return sum(w * np.roll(circle, lag, 0) for lag, w in enumerate(level.noise.filters[0, 0]))

    levels = np.linalg.lstsq(whiten(design), whiten(series))[0]
    assert_allclose(level.at(np.array([[9, 40]])).residuals[0, 0], series - design @ levels)


def test_scan_of_independent_rows_is_the_distance_between_means(rng):
    y = noise(rng, n=50)
    gaps = [k * (50 - k) / 50 * np.sum((y[:k].mean(0) - y[k:].mean(0)) ** 2) for k in range(5, 46)]
    assert_allclose(Steps.level(y.T[None], 0, 5).scan()[0, 5:46], gaps / y.var(axis=0).sum())


@pytest.mark.parametrize(
    ("memory", "space", "place"),
    [(0, None, np.asarray), (0.7, None, np.asarray), (0.7, spaces.Sphere(), directions)],
)
@pytest.mark.rate(0.95, draws=40)
def test_no_change_is_found_in_noise(rng, memory, space, place):
    result = quick(place(noise(rng, memory, 100)), space, random_state=rng)
    assert result.pvalue > 0.05
    assert result.positions.size == 0


@pytest.mark.rate(0.95, draws=30)
def test_a_slow_direction_among_quick_ones_is_no_change(rng):
    y = np.hstack([noise(rng, 0.8, width=1), noise(rng)]) @ np.linalg.qr(rng.normal(size=(4, 4)))[0]
    assert quick(y, random_state=rng).pvalue > 0.05


@pytest.mark.parametrize("memory", [0, 0.7])
@pytest.mark.rate(0.85)
def test_several_shifts_do_not_pass_for_memory(rng, memory):
    result = quick(noise(rng, memory) + 3 * (ROWS // 40 % 2))
    assert_near(result.positions, [40, 80, 120, 160], 2)
    assert np.all((result.pvalue <= result.pvalues) & (result.pvalues <= 0.05))


@pytest.mark.rate(0.8)
def test_mean_and_spread_are_told_apart_on_a_sphere(rng):
    y = directions(noise(rng, 0.4) * np.where(ROWS < 130, 0.4, 1.2) + (ROWS >= 60))
    result = change_points(y, spaces.Sphere(), n_resamples=99)
    assert_near(result.positions, [60, 130], 5)
    assert result.kinds.tolist() == ["mean", "spread"]
    assert_allclose(result.means[0], spaces.Sphere().mean(y[: result.positions[0]]), atol=1e-8)


@pytest.mark.rate(0.8)
def test_a_change_in_both_is_reported_once(rng):
    result = quick(np.where(ROWS < 90, noise(rng), 3 + 3 * noise(rng)))
    assert_near(result.positions, [90], 3)
    assert result.kinds.tolist() == ["both"]


@pytest.mark.rate(0.8)
def test_a_wide_segment_hides_no_shift_in_a_calm_one(rng):
    result = quick(noise(rng) * np.where(ROWS < 120, 1, 10) + 2 * (ROWS >= 60))
    assert_near(result.positions, [60, 120], 3)


@pytest.mark.rate(0.8)
def test_distances_alone(rng):
    words = ["a" * k for k in rng.integers(1, 9, 80) + 9 * (np.arange(80) >= 50)]
    result = quick(words, spaces.CustomMetric(lambda a, b: abs(len(a) - len(b))))
    assert_near(result.positions, [50], 1)


def test_series_without_noise():
    flat = quick(np.tile([0.6, 0.8], (40, 1)), spaces.Sphere())
    assert flat.pvalue == 1
    assert "No change" in repr(flat)
    assert quick(1.0 * (ROWS // 70)).positions.tolist() == [70, 140]


def test_units_rotation_and_threads_change_nothing(rng):
    y, turn = noise(rng, 0.5) + 2 * (ROWS >= 120), np.linalg.qr(rng.normal(size=(3, 3)))[0]
    plain, moved = change_points(y), change_points(1e-20 * (y @ turn + 1e3), n_jobs=2)
    assert moved.positions.tolist() == plain.positions.tolist()
    assert_allclose(moved.resampled, plain.resampled, atol=1e-5)


def test_planted_shifts_in_taxi_networks(shared):
    y = np.load(shared("data/taxi_networks.npz"))["laplacians"].astype(float)
    y[250:400] *= 1.5
    result = quick(y, spaces.GraphLaplacian())
    assert {250, 400} <= set(result.positions)
    assert result.n_lags >= 7


def test_result_prints_tabulates_and_plots(rng):
    y, days = noise(rng) + 5 * (ROWS >= 31), pd.date_range("2020-01-01", periods=200)
    result = quick(y, time=days)
    assert "2020-02-01" in repr(result)
    assert result.to_frame().loc[0, "time"] == days[31]
    assert_allclose(result.segments.loc[0, "variance"], y[:31].var(axis=0).sum())
    assert png_bytes(result.plot()).startswith(b"\x89PNG")
    assert quick(y, time=[f"day {i}" for i in range(200)]).to_frame().loc[0, "time"] == "day 31"


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"time": np.arange(39)}, "shape"),
        ({"time": np.r_[1:40, 0]}, "goes back at row 39"),
        ({"time": np.r_[np.nan, 1:40]}, "missing at row 0"),
        ({"min_size": 21}, "too few"),
        ({"min_size": 2}, "at least 3"),
        ({"max_lag": 11}, "0 to 10"),
        ({"alpha": 5}, "below 1"),
        ({"n_resamples": 9}, "at least 19"),
    ],
)
def test_bad_settings(rng, settings, complaint):
    with pytest.raises(ValueError, match=complaint):
        change_points(rng.normal(size=40), **settings)


@pytest.mark.parametrize("row", [0, 30, 199])
def test_a_spike_does_not_hide_a_shift(row, rng):
    y = noise(rng) + 3 * (ROWS >= 120)
    y[row] = 1e4
    assert 120 in quick(y).positions


def test_many_steps_do_not_pass_for_memory(rng):
    truth = np.cumsum(rng.integers(12, 36, 19))
    levels = truth.searchsorted(np.arange(truth[-1] + 20), "right") % 2
    assert_near(quick(5 * levels + rng.normal(size=len(levels))).positions, truth, 2)


def test_a_great_shift_does_not_hide_one_in_another_column(rng):
    y = noise(rng) + [100, 0, 0] * (ROWS >= 60) + [0, 5, 0] * (ROWS >= 130)
    assert {60, 130} <= set(change_points(y, n_resamples=99).positions)


def test_exact_steps_have_no_change_in_spread():
    assert quick(np.repeat([0, 1, 0, 3.0], 25)).kinds.tolist() == ["mean"] * 3
