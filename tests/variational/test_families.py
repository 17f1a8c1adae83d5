import numpy as np
import pytest
from numpy.testing import assert_allclose

from lowfold.variational import Beta, Categorical, Dirichlet, Gamma, Gaussian, Wishart

S = np.array([[2, 0.6], [0.6, 1]])
ARGUMENTS = {
    Gaussian: [([1, -2], S), ([0, 1], S / 2 + np.eye(2))],
    Gamma: [(2.5, 3), (4, 2)],
    Wishart: [(5, S), (7, np.eye(2))],
    Dirichlet: [([2, 3, 1.5],), ([1, 1, 4],)],
    Beta: [(2, 5), (3, 1.5)],
    Categorical: [([0.2, 0.3, 0.5],), ([0.6, 0.3, 0.1],)],
}
pytestmark = pytest.mark.parametrize("family", ARGUMENTS)


def pair(family):
    return [family(*arguments) for arguments in ARGUMENTS[family]]


def dot(a, b):
    return sum(np.sum(x * y) for x, y in zip(a, b, strict=True))


def test_entropy_is_scipys(family):
    q, _ = pair(family)
    assert_allclose(q.entropy(), q.to_scipy().entropy())


def test_divergence_and_mean_match_simulation(family, rng):
    q, p = pair(family)
    draws = q.to_scipy().rvs(size=5000, random_state=rng)
    points = np.moveaxis(draws, 0, -1) if family in (Wishart, Dirichlet) else draws
    method = "logpmf" if family is Categorical else "logpdf"
    ratios = getattr(q.to_scipy(), method)(points) - getattr(p.to_scipy(), method)(points)
    for values, exact in [(ratios, q.kl(p)), (draws, q.mean)]:
        assert np.all(np.abs(values.mean(axis=0) - exact) < 4 * values.std(axis=0) / 5000**0.5)


def test_natural_parameters_round_trip(family):
    q, _ = pair(family)
    assert_allclose(family.from_natural(*q.natural).kl(q), 0, atol=1e-12)


def test_statistics_and_whitening_are_derivatives(family):
    q, p = pair(family)
    u, h = p.natural, 1e-5
    ahead, behind = q.moved(u, h), q.moved(u, -h)
    if family is not Categorical:  # whose natural parameters are always normalised
        slope = (ahead.log_normaliser() - behind.log_normaliser()) / (2 * h)
        assert_allclose(slope, dot(u, q.statistics), rtol=1e-6)
    variance = (dot(u, ahead.statistics) - dot(u, behind.statistics)) / (2 * h)
    assert_allclose(dot(q.whiten(u), q.whiten(u)), variance, rtol=1e-6)


def test_a_batch_is_its_members(family):
    batch, members = family(*map(np.array, zip(*ARGUMENTS[family], strict=True))), pair(family)
    assert_allclose(batch.entropy(), [q.entropy() for q in members])
    assert_allclose(batch.kl(members[1]), [q.kl(members[1]) for q in members], atol=1e-12)
    assert_allclose(batch.whiten(batch.natural)[0], [q.whiten(q.natural)[0] for q in members])


def test_invalid_parameters_are_refused(family):
    *others, last = ARGUMENTS[family][0]
    with pytest.raises(ValueError, match="must be"):
        family(*others, -np.array(last))
