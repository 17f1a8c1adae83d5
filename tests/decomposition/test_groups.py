"""Choices of dimension and smoothness, and held-out checks, for rows that depend on each other."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array

from lowfold import PCA, PrincipalCurve, ProbabilisticPCA, SparsePCA
from lowfold.decomposition.stability import check_components, check_curve
from lowfold.model_selection import time_blocks


def patients(rng, p):
    groups = np.repeat(np.arange(30), 8)
    return rng.normal(size=(30, p))[groups] + 0.05 * rng.normal(size=(240, p)), groups


def walks(rng, p):
    return rng.normal(size=(200, p)).cumsum(axis=0), time_blocks(np.arange(200))


def walking_patients(rng, p):
    return rng.normal(size=(30, 8, p)).cumsum(axis=1).reshape(-1, p), np.repeat(np.arange(30), 8)


@pytest.mark.parametrize("draw", [patients, walks, walking_patients])
def test_unrelated_columns_seldom_show_a_component(draw):
    tables = [draw(np.random.default_rng(seed), 8) for seed in range(40)]
    model = PCA("auto", scale=True)
    assert sum(model.fit(X, groups=groups).structure_found_ for X, groups in tables) <= 3
    assert sum(model.fit(X).structure_found_ for X, _ in tables[:10]) >= 9


@pytest.mark.parametrize("estimator", [PCA, SparsePCA, ProbabilisticPCA])
@pytest.mark.parametrize(("draw", "count"), [(patients, 2), (walks, 1)])
def test_true_components_are_kept_and_no_others(estimator, draw, count, rng):
    (factors, groups), (noise, _) = draw(rng, count), draw(rng, 12)
    X = (factors / factors.std(axis=0))[:, np.arange(12) % count] + 0.3 * noise / noise.std(axis=0)
    assert estimator("auto").fit(X, groups=groups).n_components_ == count


def test_groups_may_be_any_labels_of_any_table(rng):
    X, groups = patients(rng, 5)
    expected = PCA("auto").fit(X, groups=groups).scrambled_spectrum_
    for table in csr_array(X), pytest.importorskip("dask.array").from_array(X, (100, 5)):
        found = PCA("auto").fit(table, groups=[f"P{group}" for group in groups])
        assert_allclose(found.scrambled_spectrum_, expected)
    with pytest.raises(ValueError, match="one label to each of 240 rows"):
        PCA("auto").fit(X, groups=groups[1:])


def test_repeat_visits_do_not_bend_a_curve_or_flatter_a_check(rng):
    X, groups = patients(rng, 6)
    assert np.isfinite(PrincipalCurve().fit(X).smoothness_).any()
    line = PrincipalCurve().fit(X, groups=groups)
    assert np.isinf(line.smoothness_).all()
    assert check_curve(line, X, groups).explained < 0.25
    X, groups = patients(rng, 200)
    model = PCA(10).fit(X)
    assert check_components(model, X).explained > 1 / 3  # 10 of the 30 patients
    assert check_components(model, X, groups).explained == pytest.approx(0.05, abs=0.02)


@pytest.mark.parametrize("is_series", [False, True])
def test_a_true_bend_is_kept(is_series, rng):
    groups = np.repeat(np.arange(30), 8)
    angles = np.linspace(0, 4, 240) if is_series else rng.uniform(0, 4, 30)[groups]
    X = np.c_[np.cos(angles), np.sin(angles)] + 0.04 * rng.normal(size=(30, 2))[groups]
    curve = PrincipalCurve().fit(X + 0.02 * rng.normal(size=X.shape), groups=groups)
    assert abs(np.corrcoef(curve.transform(X)[:, 0], angles)[0, 1]) > 0.99
    assert curve.length_ > 0.9 * np.ptp(angles)
