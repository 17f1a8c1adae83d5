import array_api_strict
import numpy as np
import pytest
from numpy.testing import assert_allclose

from lowfold.numerics.coordinates import PrincipalCoordinates
from lowfold.numerics.moments import Moments, moments


@pytest.mark.parametrize("diagonal", [False, True])
def test_uneven_and_empty_chunks_merge_to_the_whole(rng, diagonal):
    X, weights = rng.normal(size=(50, 3)) + 1e6, rng.random(50)
    chunks = [slice(0, 0), slice(0, 1), slice(1, 37), slice(37, 37), slice(37, 50)]
    first, *rest = [Moments.of(X[rows], weights[rows], diagonal=diagonal) for rows in chunks]
    total, expected = sum(rest, first), np.cov(X.T, aweights=weights, ddof=0)
    assert_allclose(total.mean, np.average(X, axis=0, weights=weights), rtol=1e-14)
    assert_allclose(total.covariance(), expected.diagonal() if diagonal else expected, atol=1e-9)


def test_shifted_single_precision_keeps_its_variances(rng):
    X = (rng.normal(size=(100_000, 3)) * [3, 1, 0.3] + 1e4).astype(np.float32)
    assert_allclose(moments(X).covariance().diagonal(), [9, 1, 0.09], rtol=0.02)


def test_moments_use_only_the_array_api(rng):
    X = rng.normal(size=(20, 3))
    assert_allclose(np.asarray(moments(array_api_strict.asarray(X)).covariance(1)), np.cov(X.T))


@pytest.mark.parametrize("shape", [(40, 6), (6, 40)])
def test_principal_coordinates_keep_inner_products_and_are_uncorrelated(rng, shape):
    X = rng.normal(size=shape) * rng.uniform(1, 9, shape[1])
    coordinates = PrincipalCoordinates.of(X, standardise=True)
    Z, standardised = coordinates(X), (X - X.mean(axis=0)) / X.std(axis=0)
    assert_allclose(Z @ Z.T, standardised @ standardised.T, atol=1e-10)
    assert_allclose(Z.T @ Z / len(X), np.diag(coordinates.variances), atol=1e-10)


def test_a_table_too_large_both_ways_is_refused_at_once():
    with pytest.raises(ValueError, match="20,000 × 30,000"):
        PrincipalCoordinates.of(np.broadcast_to(0.0, (20_000, 30_000)), standardise=True)


def test_long_chunks_keep_their_digits_when_every_sixteenth_row_is_wild(rng):
    X = np.column_stack([rng.normal(size=(4096, 2)) + 1e8, np.full(4096, 0.1)])
    X[::16, 0] += 1e4
    total = Moments.of(X)
    assert_allclose(total.covariance(1)[:2, :2], np.cov((X - X[1]).T)[:2, :2], rtol=1e-10)
    assert not total.scatter[2].any()
