import numpy as np
import pytest
from scipy.signal import lfilter

from lowfold.numerics.diagnostics import effective_sample_size, r_hat


def autoregression(rng, correlation, n_draws):
    return lfilter([1], [1, -correlation], rng.normal(size=(4, n_draws + 200)))[:, 200:]


@pytest.mark.parametrize("correlation", [0, 0.5, 0.9])
def test_effective_size_of_an_autoregression(rng, correlation):
    chains = autoregression(rng, correlation, 200_000)
    expected = chains.size * (1 - correlation) / (1 + correlation)
    assert effective_sample_size(chains) == pytest.approx(expected, rel=0.1)
    assert r_hat(chains) < 1.01


def test_chains_that_differ_in_place_or_spread_or_drift_are_caught(rng):
    chains = rng.normal(size=(4, 1000))
    one = np.array([[1], [0], [0], [0]])
    assert r_hat(chains + one) > 1.05
    assert r_hat(chains * (1 + 3 * one)) > 1.05
    assert r_hat(chains + np.linspace(0, 2, 1000)) > 1.05


def test_constant_chains():
    assert r_hat(np.ones((4, 10))) == 1
    assert effective_sample_size(np.ones((4, 10))) == 40
    assert r_hat(np.arange(4.0)[:, None] * np.ones(10)) == np.inf


def test_agreement_with_arviz(rng):
    arviz = pytest.importorskip("arviz")
    chains = np.exp(autoregression(rng, 0.7, 1001)) + np.array([[0.1], [0], [0], [0]])
    assert r_hat(chains) == pytest.approx(float(arviz.rhat(chains)), rel=1e-9)
    assert effective_sample_size(chains) == pytest.approx(float(arviz.ess(chains)), rel=0.02)
