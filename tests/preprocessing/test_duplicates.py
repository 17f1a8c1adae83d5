import numpy as np
from numpy.testing import assert_array_equal

from lowfold.preprocessing.duplicates import Duplicates, groups_of_copies, row_hashes
from lowfold.preprocessing.shuffle import Shuffle


def test_each_row_of_a_bootstrap_sample_points_to_its_first_copy(rng):
    X, y, drawn = rng.normal(size=(100, 3)), rng.integers(2, size=100), rng.integers(100, size=300)
    duplicates = Duplicates.among(row_hashes(X[drawn]), y[drawn])
    expected = np.array([drawn.tolist().index(row) for row in drawn])
    assert_array_equal(duplicates.originals, expected)
    assert_array_equal(duplicates.is_original, expected == np.arange(300))


def test_discrete_rows_repeat_by_chance(rng):
    X, y = rng.integers(4, size=(2000, 3)), rng.integers(3, size=2000)
    assert Duplicates.among(row_hashes(X), y) is None


def test_points_alone_can_show_that_rows_are_duplicates(rng):
    X, points = rng.integers(2, size=(40, 1)), rng.normal(size=(40, 2, 2))
    twice = np.tile(np.arange(40), 2)
    assert groups_of_copies(X, points) is None
    assert_array_equal(groups_of_copies(X[twice], points[twice]), twice)


def test_hashes_follow_the_values_and_not_their_storage():
    X = np.array([[0.0, np.nan, 0.5], [-0.0, -np.nan, 0.5], [0.5, np.nan, 0.0]])
    hashes = row_hashes(X)
    assert hashes[0] == hashes[1] != hashes[2]
    assert_array_equal(row_hashes(np.asfortranarray(X, np.float32)), hashes)


def test_a_shuffle_with_duplicates_ignores_the_order_of_the_rows(rng):
    drawn, other = rng.integers(100, size=300), rng.permutation(300)
    X, y = rng.normal(size=(100, 3))[drawn], rng.integers(2, size=100)[drawn]
    first = Shuffle.of(X, y, np.random.default_rng(0))
    second = Shuffle.of(X[other], y[other], np.random.default_rng(0))
    assert first.n_distinct == len(set(drawn))
    assert_array_equal(X[first.order], X[other][second.order])
