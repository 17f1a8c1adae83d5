import numpy as np
import pytest

from lowfold.datasets import load_concrete, make_swiss_roll


def test_concrete_is_whole():
    concrete = load_concrete()
    assert concrete.shape == (1030, 9)
    assert concrete.notna().all(axis=None)
    assert concrete["compressive_strength"].mean() == pytest.approx(35.818, abs=1e-3)


def test_swiss_roll_response_follows_from_the_projection():
    X, y, basis = make_swiss_roll(300, n_features=6, noise=0)
    across, height, up = (X @ basis).T
    t = np.hypot(across, up)
    theta = (t / (1.5 * np.pi) - 1) / 2
    assert X.shape == (300, 6)
    np.testing.assert_allclose(across, t * np.cos(t), atol=1e-12)
    np.testing.assert_allclose(y, np.sin(5 * np.pi * theta) + height**2, atol=1e-12)


def test_swiss_roll_noise_is_a_standard_deviation():
    noise = make_swiss_roll(5000)[1] - make_swiss_roll(5000, noise=0)[1]
    assert noise.std() == pytest.approx(0.1, rel=0.05)


def test_swiss_roll_needs_three_columns():
    with pytest.raises(ValueError, match="at least 3"):
        make_swiss_roll(10, n_features=2)
