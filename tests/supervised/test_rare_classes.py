import numpy as np
import pytest

from lowfold import GradientLearning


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


@pytest.mark.rate(0.9, draws=10)
def test_a_rare_class_keeps_a_true_second_direction(rng):
    X = rng.normal(size=(1000, 10))
    y = top_rows(X[:, :2].max(axis=1) + 0.3 * rng.normal(size=1000), 30)
    reducer = GradientLearning().fit(X, y)
    assert reducer.n_components_ == 2
    assert set(np.flatnonzero(reducer.ranking_ <= 2)) == {0, 1}


def test_a_flag_of_three_rows_in_twenty_thousand_gets_its_weight(rng):
    X = np.column_stack([rng.normal(size=(20_000, 2)), np.arange(20_000) < 3])
    y = X[:, 0] + 2 * X[:, 2] + 0.1 * rng.normal(size=20_000)
    weights = GradientLearning().fit(X, y).components_[0]
    assert weights[2] / weights[0] == pytest.approx(2, abs=0.3)
