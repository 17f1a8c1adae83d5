"""Rows that repeat by chance each count, and copies count once."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from lowfold import AdditiveIndexClassifier
from lowfold.model_selection.frequencies import observations
from lowfold.supervised.additive.table import read_table

CELLS, LABELS = np.array([[0.0], [0], [1], [1]]), np.array([0, 1, 0, 1])


def worth(X, y, weights=None, groups=None):
    weights = np.ones(len(y)) if weights is None else np.asarray(weights, float)
    return len(observations(np.asarray(X, float), y, weights, groups, 10_000)[0])


def test_a_contingency_table_is_fitted_as_its_rows_are():
    table, counts = pd.DataFrame({"arm": ["a", "a", "b", "b"]}), np.array([270, 30, 30, 270])
    weighted = AdditiveIndexClassifier().fit(table, LABELS, counts)
    listed = AdditiveIndexClassifier().fit(
        table.loc[table.index.repeat(counts)], LABELS.repeat(counts)
    )
    assert weighted.structure_found_
    assert_allclose(weighted.predict_proba(table)[:, 1], [0.1, 0.1, 0.9, 0.9], atol=0.01)
    assert_allclose(weighted.predict_proba(table), listed.predict_proba(table), atol=1e-6)


def test_huge_frequencies_keep_their_proportions():
    counts = np.array([9e9, 1, 1e9, 9e9])
    rows, weights = observations(CELLS, LABELS, counts, None, 1000)
    assert len(rows) <= 1004
    assert_allclose(np.bincount(rows, weights), counts)


def test_each_group_may_have_its_own_table():
    X, y, groups = np.tile(CELLS, (3, 1)), np.tile(LABELS, 3), np.arange(12) // 4
    assert worth(X, y, np.arange(1, 13), groups) == 78


def test_a_repeated_line_adds_to_its_cell(rng):
    cells, counts = np.indices((6, 2, 2)).reshape(3, -1).T, rng.integers(8, 500, 24)
    lines = np.r_[:24, 0]
    assert worth(cells[lines, :2], cells[lines, 2], counts[lines]) == counts.sum() + counts[0]


@pytest.mark.rate(0.95)
@pytest.mark.parametrize(("n_points", "n_classes"), [(20, 2), (60, 2), (30, 8)])
def test_a_survey_that_seldom_repeats_a_cell_has_no_frequencies(rng, n_points, n_classes):
    X, y = rng.integers(n_points, size=(100, 1)), rng.integers(n_classes, size=100)
    assert worth(X, y, rng.integers(100, 900, 100)) <= 100


def test_survey_weights_are_no_frequencies(rng):
    y, weights = rng.integers(2, size=200), rng.integers(100, 900, 200)
    for X in rng.integers(2, size=(200, 3)), rng.normal(size=(200, 1)), np.c_[:200]:
        assert worth(X, y, weights) == 200


def test_four_weighted_measurements_are_still_too_few(rng):
    with pytest.raises(ValueError, match="at least 5 rows"):
        AdditiveIndexClassifier().fit(rng.normal(size=(4, 2)), LABELS, [5, 9, 2, 7])


@pytest.mark.rate(0.95, draws=20)
def test_discrete_rows_each_count_even_where_x_determines_y(rng):
    X = rng.integers(2, size=(1001, 3))
    assert worth(X, X[:, 0] * X[:, 1]) == 1001
    assert worth(X[:, :1], X[:, 0] * X[:, 1]) == 1001


@pytest.mark.parametrize("n_columns", [5, 10, 40])
def test_a_pasted_table_is_worth_one_copy(rng, n_columns):
    X, y = rng.integers(2, size=(150, n_columns)), rng.integers(2, size=150)
    assert worth(np.tile(X, (7, 1)), np.tile(y, 7)) == worth(X, y) == 150


def test_uneven_copies_of_measurements_are_merged(rng):
    X, y, counts = rng.normal(size=(30, 1)), rng.integers(2, size=30), rng.integers(2, 9, 30)
    ones = np.ones(counts.sum())
    assert_array_equal(
        observations(X.repeat(counts, 0), y.repeat(counts), ones, None, 999)[1], counts
    )


def test_any_first_rows_are_a_fair_sample(rng):
    X = rng.integers(2, size=(2001, 5))
    training = read_table(X, X[:, 0], None, None, has_classes=True, random_state=0)[1]
    assert len(training.y) == 2001
    assert training.y[:500].mean() == pytest.approx(0.5, abs=0.1)
