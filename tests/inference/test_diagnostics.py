"""The commands' checks, on the inputs that a Python caller has."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import r2_score

from lowfold import PCA, GlobalFrechetRegression, PrincipalCurve
from lowfold.decomposition import (
    Standardised,
    check_components,
    check_curve,
    fit_parallel_analysis,
    residual_autocorrelation,
    root_where_lowest,
    trace_curve,
)
from lowfold.inference import (
    find_gross_responses,
    held_out_errors,
    residuals_differ,
)
from lowfold.model_selection import find_gross_errors, leaks_target


def test_a_slip_is_found_and_scored_without(rng):
    predicted = rng.normal(size=80)
    y = pd.Series(predicted + 0.2 * rng.normal(size=80), index=np.arange(80) + 100)
    assert find_gross_errors(y, predicted) is None
    y.iloc[5] = 90
    found = find_gross_errors(y, predicted, np.repeat(list("abcdefgh"), 10))
    assert found.rows.tolist() == [5]
    assert found.score == pytest.approx(r2_score(y.drop(105), np.delete(predicted, 5)))


def test_a_mistyped_response_is_found_and_refitted_without(rng):
    X, model = rng.normal(size=(80, 1)), GlobalFrechetRegression()
    y = X * [1, 2] + 0.2 * rng.normal(size=(80, 2))
    y[5] = 90
    found = find_gross_responses(model, X, y, held_out_errors(model, X, y))
    assert found.rows.tolist() == [5]
    assert found.score == held_out_errors(model, np.delete(X, 5, 0), np.delete(y, 5, 0)).r2


def test_labels_and_their_indicators_leak_alike(rng):
    labels = pd.Series(rng.choice(list("abc"), 150), name="ward")
    folds = [np.arange(150) % 5 == k for k in range(5)]
    for column in (labels, pd.get_dummies(labels).to_numpy()):
        assert leaks_target(column, labels == "a", folds, classes=True)
        assert not leaks_target(column, rng.random(150) < 0.5, folds, classes=True)


def test_residuals_seldom_differ_by_chance(rng):
    labels = np.repeat(list("abcde"), 20)
    noise = rng.standard_t(2, size=(400, 100))
    assert np.mean([residuals_differ(row, labels) for row in noise]) < 0.02
    assert np.mean([residuals_differ(row + 3 * (labels == "a"), labels) for row in noise]) > 0.9


def test_checks_of_a_frame_are_those_of_its_array(rng):
    t = np.linspace(-2, 2, 100)
    array = (np.c_[30 * t, 10 * t**2, 20 * t] + rng.normal(size=(100, 3))).round().astype(int)
    found = []
    for X, groups in [
        (array * 1.0, np.arange(100) % 10),
        (pd.DataFrame(array, columns=list("xyz")), list("abcdefghij") * 10),
    ]:
        curve = Standardised(PrincipalCurve()).fit(X)
        found.append(
            [
                fit_parallel_analysis(X, scale=True).n_components_,
                check_components(PCA(1, scale=True).fit(X), X, groups).explained,
                check_curve(curve, X, groups).explained,
                trace_curve(curve, X).explained,
                residual_autocorrelation(curve, X, t),
            ]
        )
    np.testing.assert_allclose(*found, rtol=1e-6)


def test_parallel_analysis_of_all_rows_fills_gaps_with_the_samples_means(rng):
    X = rng.normal(size=(600, 1)) + rng.normal(size=(600, 5))
    X[rng.random(X.shape) < 0.1] = np.nan
    test = fit_parallel_analysis(X[:50], all_rows=da.from_array(X, chunks=(200, 5)))
    filled = pd.DataFrame(X).fillna(pd.DataFrame(X[:50]).mean())
    assert (test.n_samples_seen_, test.n_components_) == (600, 1)
    assert test.explained_variance_[0] == pytest.approx(np.linalg.eigvalsh(filled.cov())[-1])


def test_a_root_is_not_moved_by_one_stray_row():
    X, values = np.arange(100.0)[:, None], np.arange(100.0)
    values[[90, 50]] = -1, np.nan
    assert root_where_lowest(X, values) == [2]
