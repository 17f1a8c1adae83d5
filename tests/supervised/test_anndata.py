"""AnnData objects in the estimators."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

import lowfold
from lowfold.model_selection import cross_fit
from lowfold.validation import matrices

anndata = pytest.importorskip("anndata")


@pytest.fixture(params=["dense", "small", "large"])
def adata(request, rng, monkeypatch):
    n, p, y = 200, 300 if request.param == "large" else 8, np.arange(200) % 2
    if request.param == "large":
        monkeypatch.setattr(matrices, "MAX_DENSE_CELLS", 0)
    X = rng.poisson(0.2 + 3 * np.outer(y, np.arange(p) < 3)).astype(np.float32)
    obs = {
        "kind": pd.Categorical(np.array(["B", "T"])[y]),
        "donor": np.arange(n) // 20,
        "batch": pd.Categorical(rng.choice(["a", "b"], n)),
        "days": rng.exponential(np.exp(-2 * y)),
        "died": rng.random(n) < 0.8,
    }
    return anndata.AnnData(
        X if request.param == "dense" else sparse.csr_matrix(X),
        pd.DataFrame(obs, [f"c{i}" for i in range(n)]),
        pd.DataFrame(index=[f"g{j}" for j in range(p)]),
    )


@pytest.mark.parametrize(
    "name", ["AdditiveIndexClassifier", "GradientLearning", "SIR", "PCA", "SparsePCA"]
)
def test_names_stand_for_columns_of_obs_and_genes_are_matched(name, adata):
    model = getattr(lowfold, name)(n_components=1)
    expected = clone(model).fit(adata.X, adata.obs.kind, groups=adata.obs.donor).transform(adata.X)
    np.testing.assert_allclose(
        model.fit_transform(adata, "kind", groups="donor"), expected, atol=1e-5
    )
    assert list(model.feature_names_in_) == list(adata.var_names)
    np.testing.assert_allclose(model.transform(adata[:50, ::-1]), expected[:50], atol=1e-5)
    with pytest.raises(ValueError, match="missing: 'g0'"):
        model.transform(adata[:, 1:])


def test_survival_and_adjusters_are_named_from_obs(adata):
    model = lowfold.AdditiveIndexSurvival(adjust=["batch"]).fit(adata, ("days", "died"))
    assert model.score(adata, ("days", "died")) > 0.65
    assert model.shapes_[-1] == "adjusted"
    ratios = model.hazard_ratios(["g0", "g1", "g2", "batch"])
    assert ratios.variable.tolist() == ["g0", "g1", "g2", "batch"]
    assert ratios.hazard_ratio[:3].prod() > 2


def test_cross_fit_and_the_subspace_classifier(adata):
    additive = lowfold.AdditiveIndexClassifier(adjust="batch")
    for model in additive, lowfold.SubspaceClassifier(lowfold.PCA(2)), LogisticRegression():
        found = cross_fit(model, adata, "kind", groups="donor", cv=2)
        assert np.mean(found.predictions == adata.obs.kind) > 0.9


@pytest.mark.parametrize("adata", ["small"], indirect=True)
def test_faults_are_named(adata, tmp_path):
    model = lowfold.AdditiveIndexClassifier()
    with pytest.raises(ValueError, match=r"obs has no column 'kinds'\. Did you mean 'kind'"):
        model.fit(adata, "kinds")
    with pytest.raises(ValueError, match="obs has no column 'lane'"):
        clone(model).set_params(adjust="lane").fit(adata, "kind")
    with pytest.raises(ValueError, match="the target"):
        clone(model).set_params(adjust="kind").fit(adata, "kind")
    with pytest.raises(ValueError, match=r"no X.*'raw'"):
        model.fit(anndata.AnnData(obs=adata.obs, var=adata.var, layers={"raw": adata.X}), "kind")
    with pytest.raises(ValueError, match="at least one row"):
        model.fit(adata[:0], "kind")
    adata.write_h5ad(tmp_path / "cells.h5ad")
    backed = anndata.read_h5ad(tmp_path / "cells.h5ad", backed="r")
    with pytest.raises(ValueError, match="to_memory"):
        lowfold.PCA(2).fit(backed)
    backed.file.close()


def test_anndata_is_not_imported_unasked():
    code = (
        "import sys, numpy, lowfold, lowfold.cli.streaming; lowfold.PCA().fit(numpy.eye(3));"
        "sys.exit('anndata' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
