"""What must hold for every estimator."""

import copy
import os
import pickle
from collections.abc import Callable
from dataclasses import dataclass
from inspect import isclass
from typing import ClassVar
from unittest.mock import patch

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, clone
from sklearn.utils import get_tags

import lowfold
from lowfold import (
    PCA,
    PHD,
    SAVE,
    SIR,
    AdditiveIndexClassifier,
    AdditiveIndexRegressor,
    AdditiveIndexSurvival,
    BayesianLinearRegression,
    BayesianLogisticRegression,
    BayesianMixtureOfInverses,
    FrechetForest,
    GlobalFrechetRegression,
    GradientLearning,
    LocalFrechetRegression,
    LocalizedSIR,
    MixedModel,
    MultiTaskGradientLearning,
    PrincipalCurve,
    PrincipalFittedComponents,
    PrincipalSurface,
    PrincipalTree,
    ProbabilisticPCA,
    SCoTLASS,
    SectionedSIR,
    SpaceCoordinates,
    SparsePCA,
    SubspaceClassifier,
    SubspaceRegressor,
    TopicModel,
    VariationalMixture,
)
from lowfold.spaces import Euclidean

# scikit-learn 1.6.0 cannot import its checks without this, once array-api-compat is installed.
with patch.dict(os.environ, SCIPY_ARRAY_API="1"):
    from sklearn.utils.estimator_checks import estimator_checks_generator

NAMES = list("abcde")
RNG = np.random.default_rng(1)
X, QUERIES = RNG.normal(size=(120, 5)), RNG.normal(size=(9, 5))
NUMBERS = np.sin(X[:, 0] + X[:, 1] / 2) + X[:, 2] ** 2 / 3 + 0.1 * RNG.normal(size=120)
LABELS = np.array(["low", "middle", "high"])[np.digitize(NUMBERS, [0, 0.7])]


@dataclass(frozen=True)
class Case:
    estimator: BaseEstimator
    y: np.ndarray | None
    method: str
    is_scale_free: bool = True
    # The laws that the method's own definition rules out, each with the reason.
    exempt: ClassVar[dict[str, str]] = {}

    def fit(self, X, y=None, **settings):
        return self.refit(clone(self.estimator).set_params(**settings), X, y)

    def refit(self, model, X, y=None):
        return model.fit(X, self.y if y is None else y)

    def y_at(self, rows):
        return None if self.y is None else self.y[rows]

    def output(self, fitted, queries):
        return getattr(fitted, self.method)(queries)

    def after(self, change: Callable):
        """The output when both the training rows and the queries have been changed."""
        return self.output(self.fit(change(X)), change(QUERIES))


class CountsCase(Case):
    """Takes the squares of the table as counts."""

    exempt: ClassVar = dict.fromkeys(
        ["large_shift", "shift_in_single_precision", "units", "constant_column"],
        "counts have an origin and a unit, and every word has a say",
    ) | {"too_few_rows": "one document is enough"}

    def refit(self, model, X, y=None):
        return model.fit(X if len(X) > 10**6 else X * X)

    def output(self, fitted, queries):
        return fitted.transform(queries * queries)


class FormulaCase(Case):
    """Puts the table in a frame, with y's first column as the response and its second as groups."""

    exempt: ClassVar = dict.fromkeys(
        ["a_table_past_memory_is_refused", "lazy_queries", "lazy_fit"],
        "the input is one frame in memory",
    ) | {"more_columns_than_rows": "fixed effects have no prior"}

    def refit(self, model, X, y=None):
        frame, y = self._frame(X), self.y if y is None else y
        model.set_params(formula=f"response ~ {' + '.join(frame)} + (1 | group)")
        return model.fit(frame.assign(response=y[:, 0], group=y[:, 1]))

    def output(self, fitted, queries):
        return fitted.predict(self._frame(queries), groups=False)

    def _frame(self, X):
        names = list(X.columns) if hasattr(X, "columns") else [f"x{j}" for j in range(X.shape[1])]
        return pd.DataFrame(np.asarray(X), columns=names)


class SurvivalCase(Case):
    """Has a time and an event for y, which scikit-learn's own checks cannot supply."""


TIMES = np.random.default_rng(2).exponential(np.exp(X[:, 1] - 2 * np.tanh(X[:, 0])))
GROUPS = np.arange(120) % 12
CASES = {
    "topics": CountsCase(TopicModel(2), None, "transform"),
    "mixed": FormulaCase(MixedModel(""), np.c_[NUMBERS + np.sin(GROUPS), GROUPS], "predict"),
    "additive": Case(AdditiveIndexRegressor(), NUMBERS, "predict"),
    "additive-scores": Case(AdditiveIndexRegressor(), NUMBERS, "transform"),
    "additive-classes": Case(AdditiveIndexClassifier(), LABELS, "predict_proba"),
    "survival": SurvivalCase(AdditiveIndexSurvival(), np.c_[TIMES, GROUPS > 2], "predict"),
    "gradient": Case(GradientLearning(), NUMBERS, "transform"),
    "gradient-classes": Case(GradientLearning(), LABELS, "transform"),
    "gradient-unrefined": Case(GradientLearning(refine=False), NUMBERS, "transform"),
    "pfc": Case(PrincipalFittedComponents(), NUMBERS, "transform"),
    "pfc-classes": Case(PrincipalFittedComponents(), LABELS, "transform"),
    "pfc-diagonal": Case(PrincipalFittedComponents(noise="diagonal"), NUMBERS, "transform"),
    "pfc-isotropic": Case(
        PrincipalFittedComponents(noise="isotropic"), NUMBERS, "transform", is_scale_free=False
    ),
    "multi-task": Case(MultiTaskGradientLearning(1), NUMBERS, "transform"),
    "sir": Case(SIR(), NUMBERS, "transform"),
    "sir-space": Case(SIR(space=Euclidean()), np.c_[NUMBERS, X[:, 3] ** 3], "transform"),
    "sir-shrunk": Case(SIR(shrinkage=0.1), LABELS, "transform"),
    "save": Case(SAVE(), NUMBERS, "transform"),
    "phd": Case(PHD(), NUMBERS, "transform"),
    "localized-sir": Case(LocalizedSIR(), LABELS, "transform"),
    "sectioned-sir": Case(SectionedSIR(), NUMBERS, "transform"),
    "mixture": Case(BayesianMixtureOfInverses(2, n_draws=20, max_r_hat=None), NUMBERS, "transform"),
    "regressor": Case(SubspaceRegressor(), NUMBERS, "predict"),
    "classifier": Case(SubspaceClassifier(), LABELS, "predict_proba"),
    "pca": Case(PCA(), None, "transform", is_scale_free=False),
    "pca-scaled": Case(PCA(2, scale=True), None, "transform"),
    "ppca": Case(ProbabilisticPCA(), None, "transform", is_scale_free=False),
    "ppca-diagonal": Case(ProbabilisticPCA(noise="diagonal"), None, "transform"),
    "curve": Case(PrincipalCurve(), None, "transform", is_scale_free=False),
    "curve-bent": Case(PrincipalCurve(0.03), None, "transform", is_scale_free=False),
    "tree": Case(PrincipalTree(), None, "transform", is_scale_free=False),
    "surface": Case(PrincipalSurface(), None, "transform", is_scale_free=False),
    "sparse-pca": Case(SparsePCA(), None, "transform", is_scale_free=False),
    "sparse-pca-penalty": Case(SparsePCA(l1=0.02, scale=True), None, "transform"),
    "scotlass": Case(SCoTLASS(), None, "transform", is_scale_free=False),
    "variational-mixture": Case(VariationalMixture(2, prune=False), None, "predict_proba"),
    "bayesian-linear": Case(BayesianLinearRegression(), NUMBERS, "predict"),
    "bayesian-relevance": Case(BayesianLinearRegression(relevance=True), NUMBERS, "predict"),
    "bayesian-logistic": Case(BayesianLogisticRegression(), LABELS, "predict_proba"),
    "frechet-forest": Case(
        FrechetForest(None, 20, max_features=0.8, splitter="random"), NUMBERS, "predict"
    ),
    "global-frechet": Case(GlobalFrechetRegression(), NUMBERS, "predict"),
    "local-frechet": Case(LocalFrechetRegression(), NUMBERS, "predict"),
}


@pytest.fixture(params=CASES, scope="module")
def case(request):
    return CASES[request.param]


@pytest.fixture(autouse=True)
def _skip_exempt_laws(request):
    if "case" in request.fixturenames:
        law = request.node.originalname.removeprefix("test_")
        if reason := request.getfixturevalue("case").exempt.get(law):
            pytest.skip(reason)


@pytest.fixture(scope="module")
def fitted(case):
    return case.fit(X)


@pytest.fixture(scope="module")
def expected(case, fitted):
    return case.output(fitted, QUERIES)


def test_every_estimator_has_a_case():
    public = {getattr(lowfold, name) for name in lowfold.__all__}
    public.remove(SpaceCoordinates)  # its X is a stack of objects, not a table
    assert {type(case.estimator) for case in CASES.values()} == set(filter(isclass, public))


DISTINCT = {repr(case.estimator): name for name, case in CASES.items() if type(case) is Case}


@pytest.mark.parametrize(
    ("estimator", "check"),
    [
        pytest.param(model, check, id=f"{name}-{check.func.__name__}")
        for name in DISTINCT.values()
        for model, check in estimator_checks_generator(CASES[name].estimator)
    ],
)
def test_scikit_learn_contract(estimator, check):
    check(estimator)


def test_row_order(case, expected, rng):
    order = rng.permutation(len(X))
    assert_allclose(case.output(case.fit(X[order], case.y_at(order)), QUERIES), expected, atol=1e-6)


def test_column_order(case, expected):
    assert_allclose(case.after(lambda A: A[:, [3, 0, 4, 2, 1]]), expected, atol=1e-6)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_frames_are_matched_by_name(case, expected, frame):
    fitted = case.fit(frame(dict(zip(NAMES, X.T, strict=True))))
    queries = frame(dict(zip(NAMES, QUERIES.T, strict=True)))
    assert_allclose(case.output(fitted, queries[NAMES[::-1]]), expected, atol=1e-6)
    with pytest.raises(ValueError, match=r"yet now missing:\n- e|No column is named 'e'"):
        case.output(fitted, queries[NAMES[:-1]])


def test_large_shift(case, expected):
    assert_allclose(case.after(lambda A: A + 1e8), expected, atol=1e-4)


def test_shift_in_single_precision(case):
    def stored(A):
        return (A + 1e4).astype(np.float32)

    assert_allclose(
        case.after(stored), case.after(lambda A: stored(A).astype(float) - 1e4), atol=1e-5
    )


def test_units(case, expected):
    """A method that is not scale-free must at least follow a change of unit common to all."""
    if case.is_scale_free:
        assert_allclose(case.after(lambda A: A * np.logspace(-8, 8, 5)), expected, atol=1e-6)
    else:
        for unit in (1e-8, 1e8):
            result = case.after(lambda A, unit=unit: A * unit)
            assert_allclose(
                result / np.abs(result).max(), expected / np.abs(expected).max(), atol=1e-6
            )


def test_constant_column(case, expected):
    assert_allclose(case.after(lambda A: np.insert(A, 2, 0.1, axis=1)), expected, atol=1e-6)


def test_duplicated_column(case, expected):
    result = case.after(lambda A: A[:, [0, 1, 2, 3, 4, 4]])
    assert np.isfinite(result).all()
    if case.y is not None:  # without a response, a second copy rightly doubles a column's say
        assert np.corrcoef(result.ravel(), expected.ravel())[0, 1] > 0.98


def test_integers(case):
    assert_allclose(
        case.after(lambda A: np.int16(A * 9)), case.after(lambda A: np.trunc(A * 9)), atol=1e-6
    )


def test_refitting_on_any_number_of_threads(case, expected):
    has_threads = "n_jobs" in case.estimator.get_params()
    for settings in [{"n_jobs": 1}, {"n_jobs": 3}] if has_threads else [{}]:
        assert_array_equal(case.output(case.fit(X, **settings), QUERIES), expected)


def test_one_row_alone(case, fitted, expected):
    assert_allclose(case.output(fitted, QUERIES[4:5]), expected[4:5], atol=1e-8)


def test_pickling(case, fitted, expected):
    assert_array_equal(case.output(pickle.loads(pickle.dumps(fitted)), QUERIES), expected)


def test_read_only_input(case, expected):
    frozen = [None if A is None else np.broadcast_to(A, A.shape) for A in (X, case.y, QUERIES)]
    assert_array_equal(case.output(case.fit(*frozen[:2]), frozen[2]), expected)


def test_more_columns_than_rows(case, rng):
    wide = np.hstack([X[:30], rng.normal(size=(30, 200))])
    assert np.isfinite(case.output(case.fit(wide, case.y_at(slice(30))), wide)).all()


@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_bad_values_are_located(case, value, word):
    if word == "NaN" and get_tags(case.estimator).input_tags.allow_nan:
        pytest.skip("the method imputes")
    frame = pd.DataFrame(X, columns=NAMES, copy=True)
    frame.iloc[17, 3] = value
    with pytest.raises(ValueError, match=f"(?=.*{word})(?=.*'d')(?=.*at row 17).*Drop"):
        case.fit(frame)


WITH_RESPONSE = [name for name, case in CASES.items() if type(case) is Case and case.y is not None]


@pytest.mark.parametrize("case", WITH_RESPONSE, indirect=True)
def test_mismatched_lengths(case):
    with pytest.raises(ValueError, match="120 rows but y has 119"):
        case.fit(X, case.y[1:])


def test_too_few_rows(case):
    with pytest.raises(ValueError, match=r"at least \d+ rows"):
        case.fit(X[:1], case.y_at(slice(1)))


def test_lazy_queries(case, fitted, expected, uneven):
    for queries in (uneven(QUERIES), uneven(pd.DataFrame(QUERIES))):
        assert_allclose(case.output(fitted, queries).compute(), expected, atol=1e-8)


def test_lazy_fit(case, expected, uneven):
    y = None if case.y is None else uneven(case.y)
    assert_allclose(case.output(case.fit(uneven(X), y), QUERIES), expected, atol=1e-6)


def test_a_table_past_memory_is_refused(case):
    huge = np.broadcast_to(np.int8(1), (10**9, 10**4))
    with pytest.raises(ValueError, match="80,000 GB"):
        case.fit(huge)


def test_a_failed_refit_leaves_the_earlier_fit(case, fitted, expected):
    model, spoilt = copy.deepcopy(fitted), pd.DataFrame(X[:, :4], columns=NAMES[:4], copy=True)
    spoilt.iloc[3, 1] = np.inf
    with pytest.raises(ValueError, match="infinity"):
        case.refit(model, spoilt)
    assert_array_equal(case.output(model, QUERIES), expected)


@pytest.mark.parametrize("case", WITH_RESPONSE, indirect=True)
def test_rows_that_dask_has_sorted_are_not_mispaired(case):
    index = np.arange(len(X))[::-1]
    y = pd.DataFrame(case.y, index).squeeze()
    with pytest.raises(ValueError, match="matched by position"):
        case.fit(dd.from_pandas(pd.DataFrame(X, index, NAMES), 2), y)
