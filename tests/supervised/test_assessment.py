import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest
from sklearn.linear_model import LinearRegression
from sklearn.metrics import balanced_accuracy_score, r2_score

from lowfold import SIR, MultiTaskGradientLearning, SubspaceClassifier, SubspaceRegressor
from lowfold.model_selection import Dependence, cross_fit, prediction_score, score_of_groups_alone
from lowfold.supervised import (
    effective_sample_size,
    held_out_projections,
    judge_series,
    projections_overfit,
    refit_keeping_structure,
)


def refits(reducer, X, y):
    return SubspaceClassifier(reducer).fit_and_hold_out(X, y).refits


def test_held_out_projections_lose_the_order_that_was_fitted_to_noise(rng):
    X, y = rng.normal(size=(60, 200)), np.arange(60) % 2
    reducer = SIR(1, shrinkage=0.5).fit(X, y)
    scores = held_out_projections(reducer, X, refits(reducer, X, y))
    assert projections_overfit(effective_sample_size(X, y), X.shape[1])
    assert abs(np.corrcoef(reducer.transform(X)[:, 0], y)[0, 1]) > 0.85
    assert abs(np.corrcoef(scores[:, 0], y)[0, 1]) < 0.4


def test_held_out_projections_share_the_axes_of_the_whole_fit(rng):
    y = np.arange(600) % 3
    X = rng.normal(size=(600, 5)) + 5 * np.eye(5)[y]  # equal eigenvalues, so the axes rotate
    reducer = SIR(2).fit(X, y)
    scores = held_out_projections(reducer, X, refits(reducer, X, y))
    assert not projections_overfit(effective_sample_size(X, y), X.shape[1])
    np.testing.assert_allclose(scores, reducer.transform(X), atol=0.1)


def test_copies_of_a_row_are_held_out_together(rng):
    X, y = np.tile(rng.normal(size=(40, 3)), (2, 1)), np.tile(rng.normal(size=40), 2)
    masks = np.array([held for _, held in SubspaceRegressor(SIR(1)).fit_and_hold_out(X, y).refits])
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
    assert score_of_groups_alone(y, tasks, classes=True) == pytest.approx(4 / 6)
    assert score_of_groups_alone(y, tasks, classes=False) == pytest.approx(1 - 12 / 18)


@pytest.mark.parametrize("labels", [("uv", "uv"), ("uv", "wv"), ("uvw", "uvw")])
def test_each_task_predicts_its_own_labels(rng, labels):
    y = np.concatenate([np.resize(list(own), 30) for own in labels])
    tasks = np.repeat(["a", "b"], 30)
    shifts = {"u": [0, 0], "v": [9, 0], "w": [0, 9 * (len(labels[0]) > 2)]}
    X = rng.normal(size=(60, 2)) + [shifts[label] for label in y]
    fit = MultiTaskGradientLearning().fit(X, y, tasks)
    np.testing.assert_array_equal(fit.predict(X, tasks), y)
    np.testing.assert_array_equal(fit.predict(X[:30], np.full(30, "new")), y[:30])


def test_the_interval_of_r2_nearly_covers_with_five_rows(rng):
    signal, noise = rng.normal(size=(2, 1000, 5))
    scores = [prediction_score(s + e, s, classes=False) for s, e in zip(signal, noise, strict=True)]
    assert np.mean([s["interval"][0] < 0.5 < s["interval"][1] for s in scores]) > 0.87
    assert prediction_score(signal[0], signal[0], classes=False)["interval"] == [1, 1]


@pytest.fixture(scope="module")
def sites():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(90, 3)), columns=list("abc"))
    table["site"] = np.resize(["west", "north", "south"], 90)
    y = table.a + 10 * (table.site == "west") + 0.1 * rng.normal(size=90)
    model = MultiTaskGradientLearning(1)
    return table, y, model, model.fit_and_hold_out(table, y, "site")


def test_predictions_follow_each_rows_task(sites):
    table, y, model, _ = sites
    assert r2_score(y, model.predict(table)) > 0.99
    np.testing.assert_allclose(model.predict(table), model.functions(table, "site"))
    np.testing.assert_allclose(model.predict(table, "west"), model.functions(table, "west"))
    shared = model.functions(table)
    np.testing.assert_allclose(model.predict(table.assign(site="east")), shared)
    np.testing.assert_allclose(model.predict(table.drop(columns="site")), shared)
    with pytest.raises(ValueError, match="'sight' is not among"):
        model.predict(table, "sight")


def test_tasks_are_held_out_evenly_and_predicted_by_fits_without_them(sites):
    table, y, _, (predicted, fits) = sites
    assert all(set(table.site[held].value_counts()) == {6} for _, held in fits)
    fit, held = fits[0]
    direct = MultiTaskGradientLearning(1).fit(table[~held], y[~held], "site")
    np.testing.assert_allclose(predicted[held], direct.predict(table[held]))
    np.testing.assert_allclose(predicted[held], fit.predict(table[held]))


def test_one_task_predicts_several_targets(rng):
    X = rng.normal(size=(60, 3))
    y = X[:, :1] * [1, -2] + 0.05 * rng.normal(size=(60, 2))
    model, split = MultiTaskGradientLearning(1), [(np.arange(40), np.arange(40, 60))]
    predicted, _ = model.fit_and_hold_out(X.tolist(), y, cv=split)
    assert np.isnan(predicted[:40]).all()
    assert r2_score(y[40:], predicted[40:]) > 0.95
    assert r2_score(y, model.predict(X)) > 0.95


def test_a_series_is_judged_by_more_than_its_drift():
    series, verdicts = Dependence.of_time(np.arange(200)), []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        X, walk = rng.normal(size=(200, 2)).cumsum(axis=0), rng.normal(size=200).cumsum()
        for y in (walk, X[:, 0] + 0.1 * walk):
            held = cross_fit(LinearRegression(), X, y, groups=series.groups, cv=series.cv())
            reducer = SIR(1).fit(X, y)
            judge_series(reducer, series, y, held.predictions)
            verdicts.append(reducer.structure_found_)
    assert sum(verdicts[::2]) <= 2
    assert sum(verdicts[1::2]) >= 18


def test_a_refit_keeps_the_dimension_and_the_verdict(rng):
    X = rng.normal(size=(600, 4))
    small = SIR().fit(X[:60], rng.normal(size=60))
    large = refit_keeping_structure(small, X, X[:, 0])
    assert (large.n_components, large.n_components_) == ("auto", small.n_components_)
    assert not large.structure_found_
    assert abs(large.loadings_[0, 0]) > 0.99
