"""Supervised estimators on frames with text, categories, booleans and dates."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.decomposition import PCA as ForeignPCA

import lowfold as lf
from lowfold.inference import bootstrap_subspace

N = 90
RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "site": RNG.choice(["north", "south", "west"], N, p=[0.5, 0.3, 0.2]),
        "dose": RNG.normal(size=N),
        "arm": pd.Categorical(RNG.choice(["drug", "placebo"], N)),
        "smokes": RNG.random(N) < 0.4,
    }
)
Y = (FRAME["dose"] + 2 * (FRAME["site"] == "west") + 0.2 * RNG.normal(size=N)).to_numpy()
NAMES = ["dose", "smokes", "site: north", "site: south", "site: west", "arm: placebo"]
DUMMIES = pd.get_dummies(FRAME, prefix_sep=": ")[NAMES].astype(float)
MATRIX = np.ascontiguousarray(DUMMIES)

ESTIMATORS = [
    lf.GradientLearning(1),
    lf.MultiTaskGradientLearning(1),
    lf.SIR(1),
    lf.SAVE(1),
    lf.PHD(1),
    lf.LocalizedSIR(1),
    lf.SectionedSIR(1),
    lf.PrincipalFittedComponents(1),
    lf.BayesianMixtureOfInverses(1, n_draws=10, n_chains=2, max_r_hat=None),
    lf.SubspaceRegressor(lf.SIR(1)),
    lf.SubspaceRegressor(lf.PCA(2)),
    lf.SubspaceClassifier(lf.SIR(1)),
]


def answers(model, X):
    return model.transform(X) if hasattr(model, "transform") else model.predict(X)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda model: type(model).__name__)
def test_a_frame_is_fitted_as_its_dummies_are_and_is_saved(estimator, tmp_path):
    y = Y > 0 if isinstance(estimator, lf.SubspaceClassifier) else Y
    model = clone(estimator).fit(FRAME, y)
    assert_allclose(answers(model, FRAME), answers(clone(estimator).fit(MATRIX, y), MATRIX), 1e-5)
    assert list(model.encoded_names_) == NAMES
    assert (model.n_features_in_, list(model.feature_names_in_)) == (4, list(FRAME))
    lf.save(model, tmp_path / "model")
    loaded = lf.load(tmp_path / "model")
    assert_array_equal(answers(loaded, pl.from_pandas(FRAME.iloc[:, ::-1])), answers(model, FRAME))


def test_polars_and_dask_frames_give_the_same_fit():
    dd = pytest.importorskip("dask.dataframe")
    expected = lf.SIR(1).fit(FRAME, Y).transform(FRAME)
    lazy = dd.from_pandas(FRAME, npartitions=3)
    typed = pl.from_pandas(FRAME).cast({"site": pl.Enum(["west", "south", "north"])})
    for X in typed, lazy:
        assert_allclose(np.asarray(lf.SIR(1).fit(X, Y).transform(X)), expected)
    assert_allclose(
        lf.SubspaceRegressor(lf.SIR(1)).fit(lazy, Y).predict(lazy).compute(),
        lf.SubspaceRegressor(lf.SIR(1)).fit(FRAME, Y).predict(FRAME),
    )


def test_an_unseen_label_is_an_average_one():
    model = lf.SIR(1).fit(FRAME, Y)
    shares = FRAME["site"].value_counts(normalize=True)
    mean = sum(share * model.transform(FRAME.assign(site=site)) for site, share in shares.items())
    assert_allclose(model.transform(FRAME.assign(site="east")), mean)


def test_dates_and_durations_are_days():
    days = RNG.integers(0, 400, N)
    waits = pd.to_timedelta(days, "D")
    for column in waits, pd.Timestamp("1970-01-01") + waits:
        X = FRAME[["dose"]].assign(when=column)
        assert_array_equal(lf.SIR(1).fit(X, Y).encode(X)["when"], days)


def test_results_name_the_encoded_columns():
    model = lf.GradientLearning(1).fit(FRAME, Y)
    pd.testing.assert_frame_equal(model.encode(FRAME), DUMMIES, check_column_type=False)
    whole = model.gradient_outer_product()
    assert_allclose(model.gradient_outer_product("site"), whole[2:5, 2:5])
    assert_allclose(model.gradient_outer_product(["site: west"]), whole[4:5, 4:5])
    assert model.gradients(FRAME).shape == (N, 6)
    posterior = clone(ESTIMATORS[8]).fit(FRAME, Y)
    assert list(posterior.variable_intervals().loc[0].index) == NAMES
    result = bootstrap_subspace(lf.SIR(1), FRAME, Y, n_resamples=19)
    assert list(result.selection_frequencies().index) == NAMES


def test_a_predictors_reducers_take_the_frame_or_its_encoding():
    model = lf.SubspaceRegressor(lf.SIR(1))
    held_out = model.fit_and_hold_out(FRAME, Y)
    assert_array_equal(held_out.predictions, clone(model).held_out_predictions(FRAME, Y))
    for reducer in [model.reducer_, *(refit for refit, _ in held_out.refits)]:
        assert_allclose(reducer.transform(FRAME), (MATRIX - reducer.mean_) @ reducer.components_.T)
    foreign = lf.SubspaceRegressor(ForeignPCA(4)).fit(FRAME, Y)
    assert list(foreign.reducer_.feature_names_in_) == NAMES
    assert foreign.score(FRAME, Y) > 0.8


def test_a_refit_to_numbers_forgets_the_labels():
    model = lf.SIR(1).fit(FRAME, Y).fit(MATRIX, Y)
    assert model.transform(MATRIX).shape == (N, 1)
    assert list(model.encoded_names_[:2]) == ["x0", "x1"]


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (FRAME.assign(site=FRAME["site"].mask(FRAME.index == 7)), "row 7, column 'site'"),
        (FRAME.assign(id=[f"p{i}" for i in range(N)]), "'id' of X has 90 different labels"),
        (FRAME.assign(dose=["<0.1", *Y[1:].astype(str)]), "'dose' .* row 0 holds '<0.1'"),
    ],
)
def test_faulty_columns_are_named(X, message):
    with pytest.raises(ValueError, match=message):
        lf.SIR(1).fit(X, Y)


def test_later_tables_need_the_fitted_columns():
    model = lf.SIR(1).fit(FRAME, Y)
    with pytest.raises(ValueError, match="must be a frame"):
        model.transform(MATRIX[:, :4])
    with pytest.raises(ValueError, match="missing:\n- arm"):
        model.transform(FRAME.drop(columns="arm"))
