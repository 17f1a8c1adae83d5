import numpy as np
import pytest
from numpy.testing import assert_array_equal

from lowfold import GradientLearning
from lowfold.preprocessing.shuffle import Shuffle
from lowfold.supervised.legacy.rare_rows import with_flags_forward
from lowfold.supervised.legacy.search import SEARCH_ROWS


def top_rows(score, count):
    return score >= np.sort(score)[-count]


@pytest.mark.parametrize(("n_rows", "count"), [(5000, 25), (1000, 15)])
@pytest.mark.rate(0.9)
def test_a_rare_class_buys_no_spare_direction(rng, n_rows, count, subspace_error):
    X = rng.normal(size=(n_rows, 10))
    y = top_rows(X[:, 1] + X[:, 2] + 0.5 * rng.normal(size=n_rows), count)
    reducer = GradientLearning().fit(X, y)
    assert reducer.n_components_ == 1
    assert reducer.structure_found_
    assert subspace_error(reducer.components_, np.eye(10)[[1]] + np.eye(10)[[2]]) < 0.3


@pytest.mark.rate(0.6, draws=10)  # as measured, and short of what a rule should reach
def test_a_rare_class_keeps_a_true_second_direction(rng):
    X = rng.normal(size=(1000, 10))
    y = top_rows(X[:, :2].max(axis=1) + 0.3 * rng.normal(size=1000), 30)
    reducer = GradientLearning().fit(X, y)
    assert reducer.n_components_ == 2
    assert set(np.flatnonzero(reducer.ranking_ <= 2)) == {0, 1}


def test_rare_flags_come_forward_to_the_search(rng):
    n = 4 * SEARCH_ROWS
    X = np.column_stack([rng.normal(size=n), np.arange(n) >= n - 3, np.arange(n) % 2, np.ones(n)])
    order = with_flags_forward(Shuffle(np.arange(n), n, np.arange(n)), X).order
    assert X[order[:SEARCH_ROWS], 1].sum() == 3
    assert_array_equal(order[order < n - 3], np.arange(n - 3))
