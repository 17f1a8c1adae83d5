"""No check or tolerance of the matrix spaces depends on the variables' units."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from lowfold.spaces import (
    AffineInvariant,
    BuresWasserstein,
    Cholesky,
    LogCholesky,
    LogEuclidean,
    PowerEuclidean,
)

DEFINITE = [AffineInvariant(), Cholesky(), LogCholesky(), LogEuclidean()]
POWERS = [PowerEuclidean(power) for power in (0.25, 0.5, 1)]
EVERY = [*DEFINITE, *POWERS, BuresWasserstein()]


def in_units(matrices, units):
    return np.asarray(matrices) * np.outer(units, units)


@pytest.fixture
def covariances(rng):
    samples = rng.normal(size=(5, 12, 4))
    return samples.mT @ samples / 12


@pytest.mark.parametrize("space", EVERY)
def test_volts_beside_teslas_are_accepted(space):
    assert space.distance(np.diag([1e-10, 1e-26]), np.diag([4e-10, 1e-26])) > 0


@pytest.mark.parametrize("space", DEFINITE + POWERS)
def test_a_variable_in_tiny_units_keeps_its_digits(space, covariances):
    units = np.array([1e-13, 1e-5, 1e-13, 1e-5])
    means = space.mean(in_units(covariances, units), np.eye(5))
    assert_allclose(in_units(means, 1 / units), covariances, atol=1e-6)


@pytest.mark.parametrize("space", EVERY)
@pytest.mark.parametrize("factor", [1e-26, 1e26])
def test_means_scale_with_the_matrices(space, factor, covariances):
    weights = [-1, 1, 2, 3, 4]
    mean = space.mean(factor * covariances, weights)
    assert_allclose(mean / factor, space.mean(covariances, weights), atol=1e-8)


@pytest.mark.parametrize("space", EVERY)
@pytest.mark.parametrize("units", [[1, 1], [1e-5, 1e-13], [np.pi, 1e9]])
def test_faults_do_not_hide_in_small_units(space, units):
    with pytest.raises(ValueError, match="Point 0 is not positive"):
        space.validate(in_units([[[1, 2], [2, 1]]], units))
    with pytest.raises(ValueError, match="Point 0 is not symmetric"):
        space.validate(in_units([[[1, 0.5], [0.1, 1]]], units))


@pytest.mark.parametrize("space", DEFINITE)
def test_a_singular_matrix_is_refused_in_any_units(space):
    with pytest.raises(ValueError, match="not positive definite"):
        space.validate(in_units([np.ones((2, 2))], [1e-5, 1e-13]))
