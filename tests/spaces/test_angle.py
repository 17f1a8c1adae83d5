"""Numbers that wrap around."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from lowfold.spaces import Angle, NonUniqueMeanWarning, check_space

DEGREES = Angle(period=360)


def arcs(a, b):
    return np.degrees(np.abs(np.angle(np.exp(1j * np.radians(np.subtract.outer(a, b))))))


@pytest.mark.parametrize("space", [Angle(), DEGREES, Angle(24, signed=True)], ids=repr)
def test_laws(space, rng):
    check_space(space, rng.uniform(0, space.turn, 9))


def test_results_wrap():
    assert DEGREES.mean([350, 10]) == 0
    assert_allclose(DEGREES.mean([[340], [720]]), 350)
    assert_allclose(Angle(360, signed=True).mean([340, 720]), -10)
    assert_allclose(DEGREES.distance([359, -1, 181], 1), [2, 2, 180])
    assert_allclose(Angle().distance(1e-20, -1e-20), 2e-20)


@pytest.mark.parametrize("n", [2, 7, 40])
def test_means_and_medians_are_the_lowest_on_a_grid(n, rng):
    angles, grid = rng.uniform(-400, 400, n), np.linspace(0, 360, 7201)
    weights = rng.dirichlet(np.ones(n), 60) * 3 - 2 * rng.dirichlet(np.ones(n), 60)
    costs = np.sum(arcs(DEGREES.mean(angles, weights), angles) ** 2 * weights, axis=1)
    assert np.all(costs <= (arcs(grid, angles) ** 2 @ weights.T).min(axis=0) + 1e-8)
    for row in np.abs(weights[:10]):
        least = (arcs(grid, angles) @ row).min()
        assert arcs(DEGREES.median(angles, row), angles) @ row <= least + 1e-9


@pytest.mark.parametrize("angles", [[0, 180], [10, 130, 250]])
def test_a_tie_warns(angles):
    with pytest.warns(NonUniqueMeanWarning):
        DEGREES.mean(angles)
