import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.interpolate import make_smoothing_spline

from lowfold.numerics.splines import SplineGrid


def smoothed(grid, values, bandwidth, noise=1.0):
    values = values.reshape(len(grid.basis), -1)
    fit = grid.smooth(np.ones(len(values)), values, np.full(values.shape[1], noise), bandwidth)
    return grid.basis @ fit.coefficients, fit


def test_it_is_close_to_the_smoothing_spline(rng):
    grid = SplineGrid((100,))
    (u,) = grid.positions
    y = np.sin(9 * u) + 0.3 * rng.normal(size=len(u))
    exact = make_smoothing_spline(u, y, lam=len(u) * 0.05**4)(u)
    assert_allclose(smoothed(grid, y, 0.05)[0][:, 0], exact, atol=0.01)


def test_a_ring_shrinks_each_wave_by_its_frequency():
    grid = SplineGrid((60,), closed=True)
    wave = np.cos(4 * np.pi * grid.positions[0] + 1)
    expected = wave / (1 + (4 * np.pi * 0.07) ** 4)
    assert_allclose(smoothed(grid, wave, 0.07)[0][:, 0], expected, atol=2e-3)


def test_a_plane_costs_nothing_to_fit():
    grid = SplineGrid((7, 4))
    u, v = np.meshgrid(*grid.positions, indexing="ij")
    fitted, fit = smoothed(grid, 1 + 2 * u - v, 100.0)
    assert_allclose(fitted[:, 0], (1 + 2 * u - v).ravel(), atol=1e-8)
    assert fit.dof == pytest.approx(3, abs=1e-4)


def test_each_column_gets_its_own_bandwidth(rng):
    grid = SplineGrid((40,))
    (u,) = grid.positions
    truth = np.column_stack([np.sin(20 * u), u])
    fitted, fit = smoothed(grid, truth + 0.1 * rng.normal(size=truth.shape), None, noise=0.01)
    assert fit.bandwidths[0] < fit.bandwidths[1] / 5
    assert np.std(fitted - truth) < 0.05
