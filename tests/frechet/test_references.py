"""Predictions against values computed from the definitions in R, extrapolation included."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from lowfold import GlobalFrechetRegression, LocalFrechetRegression, spaces

LEVELS = np.linspace(0, 1, 41)
QUANTILES = spaces.Wasserstein(LEVELS)
MATRIX_SPACES = {
    "frobenius": spaces.PowerEuclidean(1),
    "power_half": spaces.PowerEuclidean(0.5),
    "log_euclidean": spaces.LogEuclidean(),
    "log_cholesky": spaces.LogCholesky(),
    "cholesky": spaces.Cholesky(),
}
Global, Local = GlobalFrechetRegression, LocalFrechetRegression

# The file, the case, the model, and the names of its predictors, responses and queries.
CASES = [
    ("wasserstein", "global", Global(QUANTILES), "x Q xout"),
    ("wasserstein", "global_p2", Global(QUANTILES), "x2 Q xout2"),
    (
        "wasserstein",
        "global_bounded",
        Global(spaces.Wasserstein(LEVELS, bounds=(-6, 8))),
        "x Q xout",
    ),
    ("wasserstein", "local_gauss", Local(QUANTILES, 0.4), "x Q xl"),
    ("wasserstein", "local_epan", Local(QUANTILES, 0.5, "epanechnikov"), "x Q xe"),
    ("wasserstein", "local_p2", Local(QUANTILES, [0.6, 1.2]), "x2 Q xl2"),
    *(
        ("covariance", f"global_{k}", Global(space), "x M xout")
        for k, space in MATRIX_SPACES.items()
    ),
    *(
        ("covariance", f"local_{k}", Local(space, 0.4), "x M xl")
        for k, space in MATRIX_SPACES.items()
    ),
    ("correlation", "global_frobenius", Global(spaces.Correlation()), "x C xout"),
    ("correlation", "local_frobenius", Local(spaces.Correlation(), 0.4), "x C xl"),
    ("sphere", "global", Global(spaces.Sphere()), "x Y xout"),
    ("sphere", "local_gauss", Local(spaces.Sphere(), 0.15), "x Y xl"),
    ("sphere", "local_epan", Local(spaces.Sphere(), 0.3, "epanechnikov"), "x Y xl"),
    ("network", "global_frobenius", Global(spaces.GraphLaplacian()), "x L xout"),
    ("network", "global_power_half", Global(spaces.GraphLaplacian(0.5)), "x L xout"),
    ("network", "local_frobenius", Local(spaces.GraphLaplacian(), 0.25), "x L xl"),
]


@pytest.mark.parametrize(
    ("file", "name", "model", "keys"), CASES, ids=[" ".join(c[:2]) for c in CASES]
)
def test_exact_values(reference, file, name, model, keys):
    recorded = reference(f"frechet_{file}")
    X, y, queries = (np.array(recorded["input"][key]) for key in keys.split())
    X, case = X.reshape(len(X), -1), recorded["cases"][name]
    predicted = model.fit(X, y).predict(queries.reshape(len(queries), -1))
    assert_allclose(predicted, case["exact"], rtol=0, atol=1e-6)
    if "peer_RSquare" in case and "power" not in name:
        assert model.score(X, y) == pytest.approx(case["peer_RSquare"], abs=1e-5)
