"""Compositions, angles and off-log correlations go through fits, files, bands and tests."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lowfold
from lowfold import inference, spaces


def shares(x, rng):
    return rng.multinomial(30, np.column_stack([0.1 + x / 2, 0.85 - x / 2, 0.05 + 0 * x])) / 30


def degrees(x, rng):
    return (320 + 80 * x + rng.normal(0, 15, len(x))) % 360


def correlations(x, rng):
    samples = rng.normal(size=(len(x), 3, 30))
    samples[:, 1] += 2 * x[:, None] * samples[:, 0]
    return np.array([np.corrcoef(sample) for sample in samples])


every_space = pytest.mark.parametrize(
    ("space", "draw"),
    [
        (spaces.Composition(), shares),
        (spaces.Angle(360), degrees),
        (spaces.OffLogCorrelation(), correlations),
    ],
)
MODELS = [lowfold.GlobalFrechetRegression, lowfold.LocalFrechetRegression, lowfold.FrechetForest]


@every_space
@pytest.mark.parametrize("model", MODELS)
def test_fits_predict_and_are_saved(model, space, draw, rng, tmp_path):
    X, new = rng.random((2, 80, 1))
    fitted = model(space).fit(X, draw(X[:, 0], rng))
    assert fitted.score(new, draw(new[:, 0], rng)) > 0.3
    lowfold.save(fitted, tmp_path / "model.lowfold")
    assert_array_equal(lowfold.load(tmp_path / "model.lowfold").predict(new), fitted.predict(new))


@pytest.mark.rate(0.95)
@every_space
@pytest.mark.parametrize("model", MODELS[:2])
def test_balls_cover_the_mean_and_tell_two_apart(model, space, draw, rng):
    X, at = rng.random((80, 1)), np.array([[0.2], [0.8]])
    y = draw(X[:, 0], rng)
    band = inference.confidence_band(model(space).fit(X, y), X, y, at)
    truths = [space.mean(draw(np.full(1000, x), rng)) for x in at[:, 0]]
    assert np.all(space.distance(band.estimate, truths) < band.radius)
    assert np.all(band.radius < space.distance(*truths))


@every_space
def test_effects_are_found(space, draw, rng):
    X = rng.random((80, 2))
    y = draw(X[:, 0], rng)
    for model in MODELS[:2]:
        test = inference.effect_test(model(space).fit(X, y), X, y, [0], n_resamples=199)
        assert test.pvalue < 0.01
    assert inference.compare_groups(y, X[:, 0] > 0.5, space, n_resamples=199).pvalue < 0.02
