"""Rows that depend on the others of their group."""

from functools import partial
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import r2_score
from sklearn.model_selection import GroupKFold, KFold, TimeSeriesSplit

import lowfold as lf
from lowfold.spaces import Euclidean

CLOSED_FORMS = [lf.SIR, lf.SAVE, lf.PHD, lf.PrincipalFittedComponents]
LINEAR = [lf.SIR, lf.SectionedSIR, lf.PrincipalFittedComponents, lf.GradientLearning]
REDUCERS = [*dict.fromkeys(CLOSED_FORMS + LINEAR), lf.LocalizedSIR, lf.MultiTaskGradientLearning]
MIXTURE = partial(lf.BayesianMixtureOfInverses, 1, n_chains=1, n_draws=10, max_r_hat=None)
GROUPS = np.repeat(np.arange(30), 8)


def clustered(rng, share, *shape, groups=GROUPS):
    shared = rng.normal(size=(groups.max() + 1, *shape))[groups]
    return share**0.5 * shared + (1 - share) ** 0.5 * rng.normal(size=shared.shape)


@pytest.fixture(scope="module")
def patients():
    table = pd.read_csv(Path(__file__).parents[1] / "cases" / "repeated_patients.csv")
    y, groups = table.pop("y").to_numpy(), table.pop("patient_id").to_numpy()
    return table.to_numpy(), y, groups


@pytest.mark.parametrize("method", [*REDUCERS, MIXTURE])
def test_noise_from_repeated_patients_is_no_structure(method, patients):
    X, y, groups = patients
    assert not method().fit(X, y, groups=groups).structure_found_


@pytest.mark.rate(0.9, draws=20)
def test_nor_is_it_for_a_space(rng):
    X, y = clustered(rng, 0.99, 4), clustered(rng, 0.95, 12)
    assert lf.SIR(space=Euclidean()).fit(X, y).structure_found_
    assert not lf.SIR(space=Euclidean()).fit(X, y, groups=GROUPS).structure_found_


@pytest.mark.parametrize("method", LINEAR)
def test_a_relationship_between_or_within_patients_is_found(method, rng):
    X = clustered(rng, 0.99, 4)
    between = method().fit(X, X[:, 0] + 0.3 * clustered(rng, 0.9), groups=GROUPS)
    X[:, 0] = rng.normal(size=len(X))
    within = method().fit(X, X[:, 0] + clustered(rng, 0.8), groups=GROUPS)
    for fit in between, within:
        assert fit.structure_found_
        assert np.abs(fit.loadings_[0]).argmax() == 0


@pytest.mark.parametrize("method", [lf.SIR, lf.PrincipalFittedComponents, lf.GradientLearning])
@pytest.mark.rate(0.9)
def test_a_dozen_units_can_show_a_plain_difference(method, rng):
    groups = GROUPS[:96]
    X = clustered(rng, 0.9, 3, groups=groups)
    X[:, 0] += 8 * (groups % 2)
    assert method().fit(X, groups % 2, groups=groups).structure_found_


@pytest.mark.parametrize("method", [lf.SAVE, lf.PHD, lf.LocalizedSIR])
@pytest.mark.rate(0.9)
def test_so_is_a_symmetric_one(method, rng):
    X = clustered(rng, 0.3, 3)
    fit = method().fit(X, X[:, 0] ** 2 + 0.3 * clustered(rng, 0.5), groups=GROUPS)
    assert (fit.structure_found_, fit.n_components_) == (True, 1)
    assert abs(fit.loadings_[0, 0]) > 0.95


@pytest.mark.parametrize("method", [lf.SIR, lf.GradientLearning])
def test_groups_of_independent_rows_cost_nothing(method, rng):
    X = rng.normal(size=(240, 3))
    y = X[:, 0] + rng.normal(size=240)
    assert_array_equal(
        method().fit(X, y, groups=GROUPS).components_, method().fit(X, y).components_
    )


def test_the_order_of_the_rows_and_the_names_of_the_groups_do_not_matter(patients, rng):
    (X, y, groups), order = patients, rng.permutation(240)
    model, names = lf.SubspaceRegressor(lf.SIR()), np.char.add("p", (-groups).astype(str))
    expected = model.held_out_predictions(X, y, groups=groups)[order]
    found = model.held_out_predictions(X[order], y[order], groups=names[order])
    assert_allclose(found, expected, atol=1e-5)


def test_predictions_and_refits_hold_out_whole_patients(patients):
    X, y, groups = patients
    model = lf.SubspaceRegressor(lf.SIR())
    predictions, folds = model.fit_and_hold_out(X, y, groups=groups)
    assert r2_score(y, predictions) < 0.05
    for _, held in folds:
        assert not np.isin(groups[held], groups[~held]).any()


def test_classes_of_patients_are_not_predicted_from_noise(rng):
    X, y = clustered(rng, 0.99, 4), GROUPS % 2
    predictions = lf.SubspaceClassifier(lf.SIR()).held_out_predictions(X, y, groups=GROUPS)
    assert np.mean(predictions == y) < 0.7


def test_splitters_and_splits_are_followed(rng):
    X = rng.normal(size=(60, 2))
    y, groups = X[:, 0] + 0.1 * rng.normal(size=60), np.arange(60) // 3
    model = lf.SubspaceRegressor(lf.PrincipalFittedComponents(degree=1))
    folds = model.fit_and_hold_out(X, y, groups=groups, cv=GroupKFold(2)).refits
    expected = [held.tolist() for _, held in GroupKFold(2).split(X, y, groups)]
    assert sorted(np.flatnonzero(held).tolist() for _, held in folds) == sorted(expected)
    predictions = model.held_out_predictions(X, y, cv=TimeSeriesSplit(2))
    assert_array_equal(np.isnan(predictions), np.arange(60) < 20)
    assert r2_score(y[20:], predictions[20:]) > 0.9
    pairs = [(np.arange(40), np.arange(40, 60))]
    labels = lf.SubspaceClassifier(lf.SIR()).held_out_predictions(X, y > 0, cv=pairs)
    assert labels[:40].tolist() == [None] * 40
    assert np.mean(labels[40:] == (y[40:] > 0)) > 0.8
    with pytest.raises(ValueError, match="others of its group"):
        model.held_out_predictions(X, y, groups=groups, cv=list(KFold(3).split(X)))


def test_variables_are_selected_on_given_splits(rng):
    X = rng.normal(size=(90, 4))
    y = X[:, [1]] + 0.3 * rng.normal(size=(90, 2))
    select = partial(lf.select_variables, lf.GlobalFrechetRegression(), X, y, budgets=[0, 0.1, 1])
    assert select(cv=TimeSeriesSplit(2)).selected == ["x1"]
    with pytest.raises(ValueError, match="others of its group"):
        select(cv=list(KFold(3).split(X)), groups=np.arange(90) % 9)


@pytest.mark.parametrize("method", [lf.SIR, lf.PrincipalFittedComponents])
def test_a_tall_dask_frame_brings_its_groups(method, rng):
    groups = np.arange(100_200) // 3340
    table = pd.DataFrame(clustered(rng, 0.9, 3, groups=groups), columns=["a", "b", "y"])
    frame = dd.from_pandas(table.assign(unit=groups), npartitions=3)
    X, y = frame[["a", "b"]], frame["y"]
    assert method().fit(X, y).structure_found_
    assert not method().fit(X, y, groups=frame["unit"]).structure_found_


@pytest.mark.parametrize("method", [*REDUCERS, MIXTURE, lf.SubspaceRegressor])
def test_bad_groups_are_refused(method, patients):
    X, y, groups = patients
    with pytest.raises(ValueError, match="one label to each of 240 rows"):
        method().fit(X, y, groups=groups[1:])
