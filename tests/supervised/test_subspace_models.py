import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import euclidean_distances, log_loss, r2_score, roc_auc_score
from sklearn.model_selection import GridSearchCV, LeaveOneOut, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC

from lowfold import SIR, GradientLearning, SubspaceClassifier, SubspaceRegressor
from lowfold.preprocessing.target import read_response
from lowfold.supervised.prediction import estimators
from lowfold.supervised.prediction.link import OddsLink


def test_the_regressor_recovers_a_smooth_mean(rng):
    X = rng.uniform(-2, 2, size=(900, 6))
    mean = np.column_stack([100 + np.sin(2 * X[:, 0]) * X[:, 1], X[:, 0] ** 2])
    model = SubspaceRegressor().fit(X[:400], mean[:400] + 0.2 * rng.normal(size=(400, 2)))
    assert model.reducer_.n_components_ == 2
    assert r2_score(mean[400:], model.predict(X[400:])) > 0.99


def test_any_reducer_serves_and_is_left_unfitted(rng):
    X = rng.normal(size=(300, 5)) * [5, 1, 1, 1, 1]
    reducer = PCA(1)
    assert SubspaceRegressor(reducer).fit(X, np.abs(X[:, 0])).score(X, np.abs(X[:, 0])) > 0.99
    assert not hasattr(reducer, "components_")
    classifier = SubspaceClassifier(LinearDiscriminantAnalysis()).fit(X, X[:, 1] > 0)
    assert classifier.score(X, X[:, 1] > 0) > 0.95


def test_the_reducer_is_told_the_kind_of_target(rng):
    X = rng.normal(size=(90, 3))
    ratings = np.digitize(X[:, 0], [-1, 0, 1])
    assert SubspaceRegressor().fit(X, ratings).reducer_.target_type_ == "continuous"
    nested = SubspaceRegressor(make_pipeline(StandardScaler(), GradientLearning())).fit(X, ratings)
    assert nested.reducer_[-1].target_type_ == "continuous"


def test_a_grid_search_reaches_the_reducer(rng):
    X = rng.normal(size=(150, 4))
    search = GridSearchCV(
        SubspaceRegressor(GradientLearning()), {"reducer__n_components": [1, 2]}, cv=2
    )
    assert search.fit(X, X[:, 0] * X[:, 1]).best_params_ == {"reducer__n_components": 2}


def test_probabilities_are_nearly_as_good_as_the_true_models(rng):
    X = rng.normal(size=(9000, 5))
    y = rng.random(9000) < expit(2 * X[:, 0] - 1)
    ours, logistic = (
        log_loss(y[1000:], model.fit(X[:1000], y[:1000]).predict_proba(X[1000:]))
        for model in (SubspaceClassifier(), LogisticRegression())
    )
    assert ours < logistic + 0.01


@pytest.mark.parametrize("shift", [0, 0.45])
def test_wide_data_do_not_make_it_overconfident(rng, shift):
    def excess_confidence():
        y = np.arange(1080) % 2
        X = rng.normal(size=(1080, 400))
        X[:, :40] += shift * y[:, None]
        probabilities = SubspaceClassifier().fit(X[:80], y[:80]).predict_proba(X[80:])
        return probabilities.max(axis=1).mean() - np.mean(probabilities.argmax(axis=1) == y[80:])

    assert abs(np.mean([excess_confidence() for _ in range(6)])) < 0.1


def test_a_class_with_one_row_keeps_its_column(rng):
    X = rng.normal(size=(60, 3))
    y = np.where(X[:, 0] > 0, "b", "c")
    y[0] = "a"
    model = SubspaceClassifier().fit(X, y)
    assert_allclose(model.predict_proba(X).sum(axis=1), 1)
    assert list(model.classes_) == ["a", "b", "c"]
    assert np.mean(model.held_out_predictions(X, y) == y) > 0.85


def test_held_out_predictions_do_not_see_their_rows(rng):
    X, y = rng.normal(size=(60, 300)), rng.normal(size=60)
    assert r2_score(y, SubspaceRegressor().held_out_predictions(X, y)) < 0.1
    assert r2_score(X[:, 0], SubspaceRegressor().held_out_predictions(X[:, :3], X[:, 0])) > 0.99


def test_a_rare_class_is_ranked_well_beyond_the_data(rng):
    X = rng.normal(size=(3500, 10))
    y = X[:, 0] + 0.3 * rng.normal(size=3500) > 2
    model = SubspaceClassifier().fit(X[:500], y[:500])
    assert roc_auc_score(y[500:], model.predict_proba(X[500:])[:, 1]) > 0.97
    assert model.predict_proba(6 * np.eye(1, 10))[0, 1] > 0.9


def test_one_wild_response_does_not_spoil_the_predictions(rng):
    X = rng.normal(size=(1300, 8))
    y = X[:, 0] + X[:, 1] ** 2 + 0.2 * rng.normal(size=1300)
    y[3] = 1000
    assert SubspaceRegressor().fit(X[:300], y[:300]).score(X[300:], y[300:]) > 0.95


def test_a_signal_too_hard_to_find_costs_little(rng):
    X = rng.normal(size=(1100, 100))
    y = X.mean(axis=1) ** 2 * 100 + 0.3 * rng.normal(size=1100)
    assert SubspaceRegressor().fit(X[:100], y[:100]).score(X[100:], y[100:]) > -0.1


def test_a_copy_does_not_predict_its_original(rng):
    X, y = np.tile(rng.normal(size=(100, 4)), (2, 1)), np.tile(rng.normal(size=100), 2)
    assert r2_score(y, SubspaceRegressor().held_out_predictions(X, y)) < 0.05


def test_three_leukemias_are_told_apart_as_well_as_by_a_linear_machine(shared):
    data = np.load(shared("data/golub.npz"))
    X, y = (np.concatenate([data[f"{name}_train"], data[f"{name}_test"]]) for name in "Xy")
    machine = make_pipeline(StandardScaler(), SVC(kernel="linear"))
    ours, theirs = (cross_val_score(m, X, y).mean() for m in (SubspaceClassifier(), machine))
    assert ours > theirs - 0.03


@pytest.mark.parametrize("model_type", [SubspaceRegressor, SubspaceClassifier])
@pytest.mark.parametrize("n_columns", [3, 50])
def test_fitting_and_holding_out_share_six_fits(rng, monkeypatch, model_type, n_columns):
    X = rng.normal(size=(40, n_columns))
    y = X[:, 0] > 0 if model_type is SubspaceClassifier else X[:, 0]
    apart, together = model_type(PCA(2)).fit(X, y), model_type(PCA(2))
    expected, fit, sizes = apart.held_out_predictions(X, y), PCA.fit, []
    monkeypatch.setattr(PCA, "fit", lambda self, X, y: sizes.append(len(X)) or fit(self, X))
    predictions, refits = together.fit_and_hold_out(X, y)
    assert sizes == [40] + [32] * 5
    assert vars(together).keys() == vars(apart).keys()
    np.testing.assert_array_equal(predictions, expected)
    np.testing.assert_array_equal(together.predict(X), apart.predict(X))
    for reducer, held in refits:
        assert_allclose(reducer.mean_, X[~held].mean(axis=0))


def test_shrinkage_does_not_flatter_wide_noise(rng):
    samples = [(rng.normal(size=(30, 100)), rng.normal(size=30)) for _ in range(8)]
    scores = [r2_score(y, SubspaceRegressor().held_out_predictions(X, y)) for X, y in samples]
    # No honest prediction of noise matches, on average, the sample's own mean.
    assert -0.2 < np.mean(scores) < 0


def test_many_rows_are_calibrated_on_fewer_folds(rng, monkeypatch):
    monkeypatch.setattr(estimators, "_CALIBRATION_ROWS", 50)
    fits = []
    counted = FunctionTransformer(lambda X: fits.append(len(X)) or X[:, :1])
    X = rng.normal(size=(600, 2))
    chances = expit(2 * X[:, 0])
    y = rng.random(600) < chances
    model = SubspaceClassifier(counted).fit(X, y)
    assert np.rint(np.divide(fits, 120)).tolist() == [5, 4, 1]  # all, four fifths, and the fifth
    assert np.abs(model.predict_proba(X)[:, 1] - chances).mean() < 0.06
    other = SubspaceClassifier(counted)
    other.fit_and_hold_out(X, y)
    assert_allclose(other.predict_proba(X), model.predict_proba(X))


def test_kernel_ridge_leaves_rows_out_as_refits_would(rng):
    y = np.arange(60) % 3
    X = rng.normal(size=(60, 4)) + np.eye(4)[y]
    link, left_out = OddsLink.fit(X, read_response(y, 60, "classes"), np.arange(60), None)
    kernel = 1 / (1 + euclidean_distances(X / X.std(axis=0), squared=True) / 4)
    ridge, targets = KernelRidge(alpha=0.03, kernel="precomputed"), 10 * (np.eye(3)[y] - 1 / 3)
    assert_allclose(link(X)[:, :, 1], ridge.fit(kernel, targets).predict(kernel), atol=1e-6)
    expected = cross_val_predict(ridge, kernel, targets, cv=LeaveOneOut())
    assert_allclose(left_out[:, :, 1], expected, atol=1e-6)


@pytest.mark.parametrize(("slope", "n_fits"), [(4, 1), (0, 6)])
def test_only_a_weak_signal_is_calibrated_on_folds(rng, monkeypatch, slope, n_fits):
    X = rng.normal(size=(200, 5))
    y, fit, fits = rng.random(200) < expit(slope * X[:, 0]), SIR.fit, []
    monkeypatch.setattr(SIR, "fit", lambda self, X, y: fits.append(self) or fit(self, X, y))
    SubspaceClassifier(SIR(1)).fit(X, y)
    assert len(fits) == n_fits


def test_counts_get_a_positive_mean_that_follows_their_rate(rng):
    X = rng.uniform(-2, 2, size=(400, 1))
    rates = np.exp(1.5 * X[:, 0])
    found = SubspaceRegressor(PCA(1)).fit(X, rng.poisson(rates)).predict(X)
    assert np.abs(np.log(found / rates)).mean() < 0.15


def test_a_wild_new_row_gets_a_bounded_prediction(rng):
    X = rng.normal(size=(100, 1))
    model = SubspaceRegressor(PCA(1)).fit(X, X[:, 0] + 0.1 * rng.normal(size=100))
    assert X.max() < model.predict([[1e9]])[0] < X.max() + np.ptp(X)


@pytest.mark.parametrize("factors", [[0, 0], [1, 0], [1, 1], [1, 2, 3, 4, 5]])
def test_scores_may_be_constant_or_collinear(rng, factors):
    X = rng.normal(size=(80, 2))
    reducer, y = FunctionTransformer(lambda X: X[:, :1] * factors), X[:, 0]
    for model, target in (SubspaceRegressor(reducer), y), (SubspaceClassifier(reducer), y > 0):
        score = model.fit(X, target).score(X, target)
        assert score > 0.95 if any(factors) else -0.05 < score < 0.65


@pytest.mark.parametrize("model", [SubspaceRegressor, SubspaceClassifier])
def test_the_score_takes_a_devices_arrays(model, rng):
    xp = pytest.importorskip("array_api_strict")
    X = rng.normal(size=(80, 3))
    y, weights = (X[:, 0] > 0).astype(int), rng.uniform(size=80)
    fitted = model(SIR(1)).fit(X, y)
    on_device = (xp.asarray(each, device=xp.Device("device1")) for each in (X, y, weights))
    assert fitted.score(*on_device) == pytest.approx(fitted.score(X, y, weights))
