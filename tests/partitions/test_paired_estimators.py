"""Every estimator and function gives a Dask frame's columns the result of its rows in memory."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import is_classifier

import lowfold
from lowfold import PHD, SAVE, SIR, GlobalFrechetRegression, SubspaceClassifier, SubspaceRegressor
from lowfold.model_selection import cross_fit
from lowfold.spaces import Sphere

N, NAMES = 120, list("ab")
RNG = np.random.default_rng(0)
ROWS = pd.DataFrame(RNG.normal(size=(N, 2)), columns=NAMES)
ROWS["y"] = ROWS.a + ROWS.b / 2 + 0.1 * RNG.normal(size=N)
ROWS["label"] = np.where(ROWS.y + 0.3 * RNG.normal(size=N) > 0, "up", "down")
ROWS["weight"], ROWS["unit"], ROWS["task"] = np.exp(ROWS.a / 2), np.arange(N) % 30, np.arange(N) % 2
ROWS["cos"], ROWS["sin"] = np.cos(ROWS.y / 3), np.sin(ROWS.y / 3)

WEIGHTED = {"sample_weight": "weight"}
GROUPED = WEIGHTED | {"groups": "unit"}
FITS = [
    *((model, {}) for model in (SIR(1), SAVE(1), PHD(1), lowfold.SectionedSIR(1))),
    (lowfold.LocalizedSIR(1), {}),
    (lowfold.PrincipalFittedComponents(1), {}),
    (lowfold.GradientLearning(1, refine=False), {}),
    (lowfold.MultiTaskGradientLearning(1, refine=False), {"tasks": "task"}),
    (lowfold.BayesianMixtureOfInverses(1, n_chains=1, n_draws=20, max_r_hat=None), {}),
    (SubspaceRegressor(SIR(1)), {}),
    (SubspaceClassifier(SIR(1)), {}),
    (lowfold.AdditiveIndexRegressor(), GROUPED),
    (lowfold.AdditiveIndexClassifier(), GROUPED),
    (lowfold.BayesianLinearRegression(), {}),
    (lowfold.BayesianLogisticRegression(), {}),
    (GlobalFrechetRegression(), WEIGHTED),
    (GlobalFrechetRegression(Sphere()), WEIGHTED),
    (lowfold.LocalFrechetRegression(), GROUPED),
    (lowfold.FrechetForest(n_estimators=10), GROUPED),
    (lowfold.PrincipalCurve(), WEIGHTED),
]


@pytest.fixture
def frame():
    """Partitions that reorder their rows every time. Unlike a shuffle, no graph shows this."""
    lazy = dd.from_pandas(ROWS, 2)
    return lazy.map_partitions(lambda part: part.sample(frac=1), meta=lazy._meta)


def columns(model, rows, extras):
    is_curved = isinstance(getattr(model, "space", None), Sphere)
    y = ["cos", "sin"] if is_curved else "label" if is_classifier(model) else "y"
    return {"X": rows[NAMES], "y": rows[y], **{key: rows[name] for key, name in extras.items()}}


def output(model):
    method = next(
        name for name in ("predict_proba", "predict", "transform") if hasattr(model, name)
    )
    return getattr(model, method)(ROWS[NAMES][:10])


@pytest.mark.parametrize(("model", "extras"), FITS, ids=[type(model).__name__ for model, _ in FITS])
def test_fits_and_scores(model, extras, frame):
    expected = output(model.fit(**columns(model, ROWS, extras)))
    assert_allclose(output(model.fit(**columns(model, frame, extras))), expected, atol=1e-5)
    if hasattr(model, "score"):
        weights = WEIGHTED if extras else {}
        scores = [model.score(**columns(model, rows, weights)) for rows in (frame, ROWS)]
        assert_allclose(*scores)


@pytest.mark.parametrize("model", [GlobalFrechetRegression(), lowfold.BayesianLinearRegression()])
def test_a_merged_frame(model):
    units = dd.from_pandas(pd.DataFrame({"unit": range(30)}), 2)
    merged = dd.from_pandas(ROWS, 4).merge(units, on="unit", broadcast=False)
    scores = [model.fit(rows[NAMES], rows.y).score(rows[NAMES], rows.y) for rows in (merged, ROWS)]
    assert_allclose(*scores)


def test_held_out_predictions(frame):
    model = SubspaceRegressor(SIR(1))
    found = [np.sort(model.held_out_predictions(rows[NAMES], rows.y)) for rows in (frame, ROWS)]
    assert_allclose(*found)


def test_cross_fit(frame):
    model = GlobalFrechetRegression()
    found = [cross_fit(model, **columns(model, rows, GROUPED), cv=30) for rows in (frame, ROWS)]
    assert_allclose(*(np.sort(each.predictions) for each in found))


FEW, AT = {"n_resamples": 99}, ROWS[NAMES][:3]
LINEAR = GlobalFrechetRegression()
FUNCTIONS = {
    "effect_test": lambda X, y: lowfold.effect_test(LINEAR, X, y, **FEW).statistic,
    "confidence_band": lambda X, y: lowfold.confidence_band(LINEAR, X, y, AT, **FEW).estimate,
    "prediction_ball": lambda X, y: lowfold.prediction_ball(LINEAR, X, y, AT).contains(0),
    "compare_groups": lambda X, y: lowfold.compare_groups(y, X.a > 0, **FEW).statistic,
    "select_variables": lambda X, y: len(lowfold.select_variables(LINEAR, X, y, cv=3).selected),
    "stability_selection": lambda X, y: (
        lowfold.stability_selection(LINEAR, X, y, n_variables=1, n_pairs=5).selected == ["a"]
    ),
    "bootstrap_subspace": lambda X, y: (
        lowfold.bootstrap_subspace(SIR(1), X, y, n_resamples=19).confidence_radius() < 0.2
    ),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_functions(name, frame):
    assert_allclose(*(FUNCTIONS[name](rows[NAMES], rows.y) for rows in (frame, ROWS)))
