import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import TimeSeriesSplit

from lowfold import SIR, SubspaceClassifier
from lowfold.model_selection.cross_fitting import hold_out
from lowfold.model_selection.folds import deal_folds
from lowfold.model_selection.one_standard_error import excess_losses, simplest_within_one_error
from lowfold.preprocessing.shuffle import Shuffle


@pytest.mark.parametrize("group_size", [None, 3])
def test_folds_part_the_rows_and_share_out_each_stratum(group_size, rng):
    units = rng.permutation(120) // (group_size or 1)
    strata, groups = units % 4 == 0, units if group_size else None
    folds = deal_folds(5, units, strata=strata, groups=groups)
    assert sorted(np.concatenate([fold.held for fold in folds])) == list(range(120))
    for training, held in folds:
        assert (len(training), len(held), strata[held].sum()) == (96, 24, 6)
        assert not np.isin(units[held], units[training]).any()


def test_there_are_no_more_folds_than_units():
    assert len(deal_folds(5, np.zeros(3))) == 3
    assert len(deal_folds(5, np.zeros(8), groups=np.arange(8) % 2)) == 2


@pytest.mark.parametrize("has_groups", [False, True])
def test_shuffled_folds_ignore_the_order_of_rows_and_the_names_of_groups(has_groups, rng):
    X, found = rng.normal(size=(60, 2)), []
    for _ in range(2):
        rows = rng.permutation(60)
        groups = rng.permutation(20)[rows % 20] if has_groups else None
        shuffle = Shuffle.of(X[rows], X[rows, 0], np.random.default_rng(0))
        folds = deal_folds(4, X[rows], groups=groups, shuffle=shuffle)
        found.append([rows[fold.training] for fold in folds])
    assert_array_equal(*found)


@pytest.mark.parametrize("missing", [np.nan, None])
def test_values_return_to_their_rows_and_the_rest_are_missing(missing):
    folds = deal_folds(TimeSeriesSplit(2), np.zeros(6))
    table = np.arange(12).reshape(6, 2)
    found = hold_out(lambda fold: (len(fold.training), table[fold.held]), folds, 6, missing=missing)
    assert_array_equal(found.predictions, [[missing] * 2] * 2 + table[2:].tolist())
    assert [(fit, np.flatnonzero(held).tolist()) for fit, held in found.refits] == [
        (2, [2, 3]),
        (4, [4, 5]),
    ]


def test_a_subspace_model_is_the_same_on_other_workers(rng):
    X = rng.normal(size=(60, 3))
    model, y = SubspaceClassifier(SIR(1)), X[:, 0] > rng.normal(size=60)
    expected = model.fit(X, y).predict_proba(X)
    with joblib.parallel_config("multiprocessing", n_jobs=2):
        assert_allclose(model.fit(X, y).predict_proba(X), expected)


def test_the_simplest_model_within_one_paired_error_is_chosen(rng):
    best, wobble = 100 * rng.uniform(size=100), np.resize([1.0, -1.0], 100)
    losses = [best + wobble + 0.11, best + wobble + 0.09, best]
    assert_allclose(excess_losses(losses), [[11, 9, 0], [10, 10, 0]])
    assert simplest_within_one_error(losses) == 1
    # Within two groups the wobble adds up, and within pairs it cancels.
    assert simplest_within_one_error(losses, np.arange(100) % 2) == 0
    assert simplest_within_one_error(losses, np.arange(100) // 2) == 2
