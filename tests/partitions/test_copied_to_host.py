"""Arguments on a device that NumPy cannot read, given to methods that work on the host."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lowfold
from lowfold.arrays import to_host

xp = pytest.importorskip("array_api_strict")
X = np.random.default_rng(0).normal(size=(60, 4)).cumsum(axis=1)


def on_device(array):
    return xp.asarray(array, device=xp.Device("device1"))


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (lowfold.BayesianLinearRegression(), np.sin(X[:, 0])),
        (lowfold.BayesianLogisticRegression(), X[:, 0] > 0),
    ],
)
def test_bayesian_regressions_fit_and_score(model, y):
    expected = model.fit(X, y).score(X, y)
    assert_allclose(
        model.fit(on_device(X), on_device(y)).score(on_device(X), on_device(y)), expected
    )


@pytest.mark.parametrize("model", [lowfold.ProbabilisticPCA(2), lowfold.PrincipalCurve()])
def test_rows_are_rebuilt(model):
    scores = model.fit_transform(X)
    rebuilt = model.inverse_transform(on_device(scores))
    assert_allclose(to_host(rebuilt), model.inverse_transform(scores))


def test_a_root_and_a_covariance():
    curve = lowfold.PrincipalCurve(root=on_device(X[X[:, 3].argmax()])).fit(X)
    assert np.corrcoef(curve.transform(X)[:, 0], X[:, 3])[0, 1] < -0.9
    pca = lowfold.PCA(2).fit_covariance(on_device(np.cov(X.T)), on_device(X.mean(axis=0)))
    assert_allclose(pca.transform(X), lowfold.PCA(2).fit_transform(X))
