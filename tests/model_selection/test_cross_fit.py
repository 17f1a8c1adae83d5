import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import cross_val_predict

from lowfold.model_selection import cross_fit, probability_score
from lowfold.model_selection.effective_size import (
    effective_weights,
    intraclass_correlations,
    trimmed,
)


def test_predictions_are_scikit_learns_on_the_same_folds(rng):
    X, weights = rng.normal(size=(60, 3)), rng.uniform(size=60)
    y = X[:, 0] + rng.normal(size=60)
    found = cross_fit(LinearRegression(), X, y, sample_weight=weights, refit=True)
    splits = [(np.flatnonzero(~held), np.flatnonzero(held)) for _, held in found.refits]
    theirs = cross_val_predict(
        LinearRegression(), X, y, cv=splits, params={"sample_weight": weights}
    )
    assert_allclose(found.predictions, theirs)
    assert_allclose(found.model.coef_, LinearRegression().fit(X, y, weights).coef_)


@pytest.mark.parametrize("are_named", [True, False])
def test_groups_and_copies_stay_whole(are_named, rng):
    units = rng.permutation(120) % 30
    X, y = rng.normal(size=(30, 2))[units], rng.normal(size=30)[units]
    noise = are_named * rng.normal(size=120)
    found = cross_fit(LinearRegression(), X, y + noise, groups=units if are_named else None)
    assert np.all(np.sum([held for _, held in found.refits], axis=0) == 1)
    assert not any(set(units[held]) & set(units[~held]) for _, held in found.refits)


def test_a_class_of_one_row_keeps_its_column(rng):
    y = np.array(["a"] + ["b", "c"] * 20)
    found = cross_fit(LogisticRegression(), rng.normal(size=(41, 2)), y)
    assert_allclose(found.probabilities.sum(axis=1), 1)
    assert 0 < found.probabilities[0, 0] < 0.02


@pytest.mark.parametrize("n_classes", [2, 4])
def test_scores_are_scikit_learns(n_classes, rng):
    y, probabilities = rng.integers(n_classes, size=90), rng.dirichlet(np.ones(n_classes), 90)
    score = probability_score(y, probabilities, np.arange(n_classes))
    ranked = probabilities[:, 1] if n_classes == 2 else probabilities
    assert_allclose(score["auc"], roc_auc_score(y, ranked, multi_class="ovr"))
    assert_allclose(score["log_loss"], log_loss(y, probabilities))
    assert_allclose(score["baseline_log_loss"], log_loss(y, np.tile(np.bincount(y) / 90, (90, 1))))


def test_only_dominant_weights_are_trimmed():
    assert_allclose(trimmed(np.r_[1e6, 1e3, np.ones(98)]), np.r_[12.25, 12.25, np.ones(98)])
    assert_allclose(trimmed(np.r_[9, np.ones(99)]), np.r_[9, np.ones(99)])


def test_effective_sizes(rng):
    assert_allclose(effective_weights(np.array([1.0, 1, 4])).sum(), 36 / 18)
    groups = rng.integers(500, size=5000)
    shared, own = rng.normal(size=500)[groups], rng.normal(size=5000)
    values = np.c_[own, shared + own, shared]
    assert_allclose(intraclass_correlations(values, groups), [0, 0.5, 1], atol=0.05)
