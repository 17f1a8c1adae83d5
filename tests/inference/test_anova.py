from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose

from lowfold import compare_groups, spaces
from lowfold.plot import png_bytes

LABELS = np.repeat(list("abc"), [10, 14, 21])


def transcription(space, y, labels):
    squares = [space.distance(y[labels == j], space.mean(y[labels == j])) ** 2 for j in set(labels)]
    share, V, s = np.array([(len(d) / len(y), d.mean(), d.var()) for d in squares]).T
    pairs = combinations(range(len(V)), 2)
    U = sum(share[j] * share[k] * (V[j] - V[k]) ** 2 / (s[j] * s[k]) for j, k in pairs)
    return len(y) * (U / np.sum(share / s) + (space.variance(y) - share @ V) ** 2 / (share**2 @ s))


def test_reference(reference):
    recorded = reference("frechet_tests")
    data = recorded["input"]
    trapezoid = np.convolve(np.diff(data["qSup"]), [0.5, 0.5])
    for case, y, space in [
        ("DenANOVA", data["Q"], spaces.Wasserstein(data["qSup"], trapezoid)),
        ("NetANOVA", data["L"], spaces.GraphLaplacian()),
    ]:
        result, expected = compare_groups(y, data["g"], space), recorded["cases"][case]["outputs"]
        assert_allclose(result.statistic, expected["statistic"], rtol=1e-8)
        assert_allclose(result.asymptotic_pvalue, expected["p_asymptotic"], rtol=1e-8)


@pytest.mark.parametrize("width", [3, 60])
@pytest.mark.parametrize("space", [spaces.Euclidean(), spaces.Sphere()], ids=str)
def test_statistic_matches_its_definition(rng, space, width):
    y = rng.normal(size=(45, width)) + 3
    y /= np.linalg.norm(y, axis=1, keepdims=True)
    result = compare_groups(y, LABELS, space, n_resamples=9)
    assert_allclose(result.statistic, transcription(space, y, LABELS))
    assert_allclose(result.means[1], space.mean(y[LABELS == "b"]), atol=1e-9)


def test_level_and_power_in_a_curved_space(rng):
    def pvalue(scale):
        signals = rng.normal(size=(45, 2, 3))
        signals[LABELS == "c", 0] *= scale
        result = compare_groups(signals @ signals.mT, LABELS, space, n_resamples=19)
        assert result.pvalue == (1 + np.sum(result.resampled >= result.statistic)) / 20
        return result.pvalue

    space = spaces.AffineInvariant()
    # Three binomial standard errors.
    assert np.mean([pvalue(1) <= 0.25 for _ in range(100)]) == pytest.approx(0.25, abs=0.13)
    assert pvalue(10) == 0.05


def test_distances_alone(rng):
    words = ["a" * k for k in rng.integers(1, 9, 45) + 9 * (LABELS == "c")]
    result = compare_groups(words, LABELS, spaces.CustomMetric(lambda a, b: abs(len(a) - len(b))))
    assert result.pvalue == 0.001
    assert len(result.means[2]) > 9 > len(result.means[0])


@pytest.mark.parametrize("groups", [None, np.arange(45) // 2, np.arange(45) % 9])
def test_order_units_and_threads_change_nothing(rng, groups):
    y, order = rng.normal(size=(45, 2)), rng.permutation(45)
    shuffled = None if groups is None else groups[order]
    moved = compare_groups(1e-8 * (y[order] + 1e8), LABELS[order], groups=shuffled, n_jobs=2)
    assert_allclose(moved.resampled, compare_groups(y, LABELS, groups=groups).resampled, rtol=1e-4)


def test_level_with_repeated_visits(rng):
    units = np.repeat(np.arange(12), np.arange(12) % 3 + 3)
    samples = rng.normal(size=(200, 12))[:, units] + 0.3 * rng.normal(size=(200, len(units)))
    pvalues = [compare_groups(y, units % 2, groups=units, n_resamples=19).pvalue for y in samples]
    # Three binomial standard errors.
    assert np.mean(np.array(pvalues) <= 0.1) == pytest.approx(0.1, abs=0.064)


def test_pairs_reveal_a_change_that_their_differences_hide(rng):
    units, labels = np.divmod(np.arange(60), 2)
    y = rng.normal(size=30)[units] * (1 + 0.2 * labels) + 0.01 * rng.normal(size=60)
    assert compare_groups(y, labels, groups=units).pvalue < 0.01 < compare_groups(y, labels).pvalue


def test_samples_without_spread():
    assert compare_groups(np.tile([0.6, 0.8], (45, 1)), LABELS, spaces.Sphere()).pvalue == 1
    assert compare_groups(1.0 * (LABELS == "a"), LABELS).pvalue == 0.001


def test_result_prints_tabulates_and_plots(rng):
    y = rng.normal(size=45)
    result = compare_groups(y, LABELS)
    assert "3 samples" in repr(result)
    assert_allclose(result.to_frame().loc["a", "variance"], y[:10].var())
    assert png_bytes(result.plot()).startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("labels", "complaint"),
    [
        (LABELS[1:], "shape"),
        (["a"] * 45, "one label"),
        ([*LABELS[1:], "d"], "'d' has only 1"),
        ([*LABELS[1:], None], "row 44"),
    ],
)
def test_bad_labels(rng, labels, complaint):
    with pytest.raises(ValueError, match=complaint):
        compare_groups(rng.normal(size=45), labels)
