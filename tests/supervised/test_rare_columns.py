"""Columns that vary in only a few rows must not swamp the scores of new rows."""

import numpy as np
import pytest

from lowfold import BayesianMixtureOfInverses, PrincipalFittedComponents
from lowfold.supervised.inverse.rare_columns import without_rare_columns


def faint_corners():
    """Two classes, and two last columns that are faintly inked in one row and in two."""
    X, y = np.random.default_rng(0).normal(size=(60, 40)), np.arange(60) % 2
    X[:, :10] += 1.5 * y[:, None]
    X[:, -2:] = -1
    X[3, -2] += 1e-3
    X[[0, 2], -1] += [1e-3, 2e-3]
    return X, y


@pytest.mark.parametrize(
    "model",
    [
        PrincipalFittedComponents(1),
        BayesianMixtureOfInverses(1, n_chains=1, n_draws=4, max_r_hat=None),
    ],
    ids=lambda model: type(model).__name__,
)
def test_ordinary_ink_in_a_faint_column_leaves_the_scores_ordinary(model):
    X, y = faint_corners()
    new = X.copy()
    new[:, -2:] = 1
    assert np.abs(model.fit(X, y).transform(new)).max() < 4


def test_the_same_columns_are_set_aside_in_any_units_and_order():
    X, y = faint_corners()
    moved = (X * -np.logspace(-8, 8, 40))[::-1]
    muted = without_rare_columns(moved, lambda: y[::-1, None] - 0.5)[0]
    assert np.flatnonzero(np.ptp(muted, axis=0) == 0).tolist() == [38, 39]
    assert np.ptp(moved, axis=0).all()


def test_flags_and_the_marker_of_a_small_class_stay():
    X, _ = faint_corners()
    X[4, -2] = X[3, -2]
    small = np.isin(np.arange(60), [0, 2])[:, None]
    assert without_rare_columns(X, lambda: small - small.mean())[0] is X


def test_a_sparse_table_and_one_with_plenty_of_rows_stay():
    X, y = faint_corners()
    sparse = np.hstack([X, np.eye(60)])
    assert without_rare_columns(sparse, lambda: y[:, None] - 0.5)[0] is sparse
    tall = np.random.default_rng(0).normal(size=(400, 40))
    tall[1:, 0] = 0
    assert without_rare_columns(tall, lambda: tall[:, 1:2])[0] is tall
