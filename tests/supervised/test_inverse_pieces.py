"""Slices and candidate matrices, against their definitions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import polar

from lowfold.numerics.moments import Moments
from lowfold.preprocessing.target import Target
from lowfold.supervised.inverse.candidates import (
    localized_candidate,
    save_candidate,
    sir_candidate,
)
from lowfold.supervised.inverse.sections import Sections, bisect
from lowfold.supervised.inverse.slices import SliceMeans, SliceMoments, slice_codes
from lowfold.supervised.inverse.training import spot_rows, suspected_columns


def whitened(X):
    return np.linalg.qr(X - X.mean(axis=0))[0] * np.sqrt(len(X))


@pytest.mark.parametrize("seed", range(30))
def test_slices_are_ordered_and_keep_ties_together(seed):
    rng = np.random.default_rng(seed)
    y = np.round(rng.standard_cauchy(rng.integers(5, 300)), rng.integers(3))
    y = np.clip(y, *np.quantile(y, np.sort(rng.uniform(size=2))))
    n_slices, order = rng.integers(2, 20), rng.permutation(len(y))
    codes = slice_codes(y, "continuous", n_slices)
    assert_array_equal(slice_codes(y[order], "continuous", n_slices), codes[order])
    steps = np.diff(codes[np.argsort(y)])
    assert codes.min() == 0
    assert set(steps) <= {0, 1}
    assert not steps[np.diff(np.sort(y)) == 0].any()
    assert (codes.max() > 0) == (np.ptp(y) > 0)


@pytest.mark.parametrize(
    ("tie", "sizes"),
    [((0, 950), [950, 50]), ((50, 1000), [50, 950]), ((20, 970), [20, 950, 30])],
)
def test_a_common_value_has_its_own_slice(tie, sizes):
    y = np.arange(1000.0)
    y[slice(*tie)] = tie[0]
    assert np.bincount(slice_codes(y, "continuous", 10)).tolist() == sizes


def test_moments_merged_from_parts_give_the_definitions(rng):
    z, codes = whitened(rng.exponential(size=(90, 4))), rng.integers(3, size=90)
    groups = [z[codes == h] for h in range(3)]
    merged = SliceMoments.stack([Moments.of(g[:7]) + Moments.of(g[7:]) for g in groups])
    sir = sum(len(g) / 90 * np.outer(g.mean(axis=0), g.mean(axis=0)) for g in groups)
    gaps = [np.eye(4) - np.cov(g.T, ddof=0) for g in groups]
    save = sum(len(g) / 90 * gap @ gap for g, gap in zip(groups, gaps, strict=True))
    assert_allclose(sir_candidate(merged), sir)
    assert_allclose(sir_candidate(SliceMeans.about(z + 5, codes, np.full(4, 5.0))), sir)
    assert_allclose(save_candidate(merged), save)


def test_localized_candidate_is_its_definition(rng):
    z, codes = whitened(rng.normal(size=(60, 3))), rng.integers(3, size=60)
    means = []
    for row, code in zip(z, codes, strict=True):
        peers = z[codes == code]
        means.append(peers[np.argsort(np.linalg.norm(peers - row, axis=1))[:4]].mean(axis=0))
    assert_allclose(localized_candidate(z, codes, 4), np.transpose(means) @ means / 60)


def test_blocks_of_a_large_slice_hold_every_row_once(rng):
    z = whitened(rng.normal(size=(4500, 2)))
    assert_allclose(localized_candidate(z, np.zeros(4500, int), 1), np.eye(2), atol=1e-9)


def test_sectioned_sum_is_its_definition(rng):
    z = whitened(rng.normal(size=(400, 3)))
    y = np.sin(z[:, 0]) + z[:, 1] ** 2
    cut, targets = bisect(z * [1, 2, 0], 2), Target("continuous", y[:, None])
    assert sorted(np.concatenate([part.rows for part in cut.parts])) == list(range(400))

    def inverse(rows):
        n = len(rows)
        return np.linalg.inv((n * np.cov(z[rows].T, ddof=0) + np.eye(3) / 4) / (n + 1 / 4))

    expected = 0
    for rows, _ in cut.parts:
        codes = slice_codes(y[rows], "continuous", 5)
        means = [z[rows][codes == code].mean(axis=0) for code in codes]
        between = np.cov(means, rowvar=False, ddof=0)
        expected += len(rows) / 400 * y[rows].var() * inverse(rows) @ between @ inverse(rows)
    slopes = np.linalg.lstsq(z, y)[0]
    gap = np.outer(slopes, slopes) - expected
    expected += (gap + polar(gap)[1]) / 2
    sections = Sections(z, np.eye(3), targets, targets.numbers(), 5)
    assert_allclose(sections.outer_product(cut)[0], expected)


@pytest.mark.parametrize("kind", ["Gaussian", "skewed", "discrete"])
def test_clean_rows_pass_the_spot_check(kind, rng):
    X = rng.normal(size=(150_000, 4))
    X = {"Gaussian": X, "skewed": X**2, "discrete": np.sign(X)}[kind]
    X[:, 3] = 0.1
    assert not len(suspected_columns(X[spot_rows(len(X))], np.append(X[:, :3].std(axis=0), 0)))


def test_more_neighbours_than_memory_holds_are_refused():
    z = np.zeros((10**6, 1))
    with pytest.raises(ValueError, match="neighbours would take 32,000 GB"):
        localized_candidate(z, np.zeros(len(z), int), len(z))
