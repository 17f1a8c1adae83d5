"""The Bayesian regressions take the frames that the commands take."""

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import lowfold


@pytest.mark.parametrize("name", ["BayesianLinearRegression", "BayesianLogisticRegression"])
def test_text_is_fitted_as_its_indicators_are(name, rng, tmp_path):
    X = pd.DataFrame({"site": rng.choice(list("abc"), 120), "dose": rng.normal(size=120)})
    y = X["dose"] + (X["site"] == "b") + rng.normal(size=120)
    y, method = (y > 0, "predict_proba") if "Logistic" in name else (y, "predict")
    dummies = pd.get_dummies(X, dtype=float)
    model, plain = (getattr(lowfold, name)().fit(table, y) for table in (X, dummies))
    assert list(model.intervals().index) == ["intercept", "dose", "site: a", "site: b", "site: c"]
    lowfold.save(model, tmp_path / "model.lowfold")
    loaded = lowfold.load(tmp_path / "model.lowfold")
    assert_allclose(getattr(loaded, method)(X), getattr(plain, method)(dummies), atol=1e-6)
