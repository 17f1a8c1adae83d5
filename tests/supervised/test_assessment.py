import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn.metrics import balanced_accuracy_score, r2_score

from lowfold import SIR, MultiTaskGradientLearning
from lowfold.supervised.assessment import (
    held_out_scores,
    prediction_score,
    refits,
    score_of_tasks_alone,
    scores_flatter,
)
from lowfold.supervised.multi_task.prediction import predict_by_task


def test_held_out_scores_lose_the_order_that_was_fitted_to_noise(rng):
    X, y = rng.normal(size=(60, 200)), np.arange(60) % 2
    reducer = SIR(1, shrinkage=0.5).fit(X, y)
    scores = held_out_scores(reducer, X, list(refits(reducer, X, y)))
    assert scores_flatter(reducer, X, y)
    assert abs(np.corrcoef(reducer.transform(X)[:, 0], y)[0, 1]) > 0.85
    assert abs(np.corrcoef(scores[:, 0], y)[0, 1]) < 0.4


def test_held_out_scores_share_the_axes_of_the_whole_fit(rng):
    y = np.arange(600) % 3
    X = rng.normal(size=(600, 5)) + 5 * np.eye(5)[y]  # equal eigenvalues, so the axes rotate
    reducer = SIR(2).fit(X, y)
    scores = held_out_scores(reducer, X, list(refits(reducer, X, y)))
    assert not scores_flatter(reducer, X, y)
    np.testing.assert_allclose(scores, reducer.transform(X), atol=0.1)


def test_copies_of_a_row_are_held_out_together(rng):
    X, y = np.tile(rng.normal(size=(40, 3)), (2, 1)), np.tile(rng.normal(size=40), 2)
    masks = np.array([held for _, held in refits(SIR(1).fit(X, y), X, y)])
    assert (masks.sum(axis=0) == 1).all()
    np.testing.assert_array_equal(masks[:, :40], masks[:, 40:])


def test_accuracy_agrees_with_peers(rng):
    y, predicted = rng.choice(["a", "b", "b"], size=(2, 50))
    score = prediction_score(y, predicted, classes=True)
    wilson = binomtest(int((y == predicted).sum()), 50).proportion_ci(method="wilson")
    assert score["interval"] == pytest.approx(list(wilson))
    assert score["balanced"] == pytest.approx(balanced_accuracy_score(y, predicted))


def test_the_interval_of_r2_covers(rng):
    signal, noise = rng.normal(size=(2, 1000, 200))
    scores = [prediction_score(s + e, s, classes=False) for s, e in zip(signal, noise, strict=True)]
    assert scores[0]["score"] == pytest.approx(r2_score(signal[0] + noise[0], signal[0]))
    assert 0.92 < np.mean([s["interval"][0] < 0.5 < s["interval"][1] for s in scores]) < 0.98


def test_tasks_alone_guess_their_means_or_commonest_classes():
    y, tasks = np.array([0, 0, 3, 4, 4, 1]), np.array(list("aaabbb"))
    assert score_of_tasks_alone(y, tasks, classes=True) == pytest.approx(4 / 6)
    assert score_of_tasks_alone(y, tasks, classes=False) == pytest.approx(1 - 12 / 18)


@pytest.mark.parametrize("labels", [("uv", "uv"), ("uv", "wv"), ("uvw", "uvw")])
def test_each_task_predicts_its_own_labels(rng, labels):
    y = np.concatenate([np.resize(list(own), 30) for own in labels])
    tasks = np.repeat(["a", "b"], 30)
    shifts = {"u": [0, 0], "v": [9, 0], "w": [0, 9 * (len(labels[0]) > 2)]}
    X = rng.normal(size=(60, 2)) + [shifts[label] for label in y]
    fit = MultiTaskGradientLearning().fit(X, y, tasks)
    np.testing.assert_array_equal(predict_by_task(fit, X, tasks), y)
    np.testing.assert_array_equal(predict_by_task(fit, X[:30], np.full(30, "new")), y[:30])


def test_the_interval_of_r2_nearly_covers_with_five_rows(rng):
    signal, noise = rng.normal(size=(2, 1000, 5))
    scores = [prediction_score(s + e, s, classes=False) for s, e in zip(signal, noise, strict=True)]
    assert np.mean([s["interval"][0] < 0.5 < s["interval"][1] for s in scores]) > 0.87
    assert prediction_score(signal[0], signal[0], classes=False)["interval"] == [1, 1]
