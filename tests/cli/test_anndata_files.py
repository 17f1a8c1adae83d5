"""The commands on .h5ad files."""

import sys

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from lowfold.cli import annotated

anndata = pytest.importorskip("anndata")
pytestmark = pytest.mark.usefixtures("no_pictures")


@pytest.fixture
def cells(rng, tmp_path):
    def write(n, p):
        y = rng.integers(2, size=n)
        rates = np.full((n, p), 0.2)
        rates[y == 1, -3:] = 3
        obs = {
            "cell_type": pd.Categorical(np.array(["B", "T"])[y]),
            "cluster": y,
            "donor": pd.Categorical([f"d{i % 10}" for i in range(n)]),
            "batch": pd.Categorical(rng.choice(["a", "b"], n)),
        }
        adata = anndata.AnnData(
            sparse.csr_matrix(rng.poisson(rates).astype(np.float32)),
            pd.DataFrame(obs, [f"cell{i}" for i in range(n)]),
            pd.DataFrame(index=[f"G{j}" for j in range(p - 1)] + ["ID2"]),
        )
        adata.write_h5ad(tmp_path / "cells.h5ad")
        return adata

    return write


@pytest.fixture(params=["whole", "narrowed"])
def is_narrowed(request, monkeypatch):
    limits = {"WHOLE_CELLS": 500, "MOST_RELATED": 5, "FEWEST_RELATED": 4, "MOST_VARIABLE": 5}
    for name, value in (limits | {"SAMPLE_ROWS": 150}).items():
        if request.param == "narrowed":
            monkeypatch.setattr(annotated, name, value)
    return request.param == "narrowed"


def test_reduce_fits_genes_alone_and_applies_by_name(run, cells, is_narrowed):
    adata = cells(300, 12)
    options = "--target cell_type --groups donor --adjust batch"
    run("reduce", "cells.h5ad", *options.split())
    used = set(pd.read_csv("out/directions.csv").iloc[:, 0])
    assert {"G9", "G10", "ID2"} <= used
    assert not used & {"cluster", "donor"}
    assert (len(used) < 12) == is_narrowed
    scores = pd.read_csv("out/scores.csv")
    assert scores["row name"].tolist() == list(adata.obs_names)
    assert "cluster" in scores
    adata[::-1, ::-1].copy().write_h5ad("new.h5ad")
    run("apply", "out/model.lowfold", "new.h5ad", out="new")
    found = pd.read_csv("new/predictions.csv")
    np.testing.assert_allclose(found.direction_1[::-1], scores.direction_1, atol=1e-5)


def test_pca_leaves_out_numeric_annotations(run, cells, is_narrowed):
    cells(300, 12)
    run("pca", "cells.h5ad", "--label", "cell_type")
    used = pd.read_csv("out/loadings.csv").variable.tolist()
    assert len(used) == (5 if is_narrowed else 12)
    assert "ID2" in used
    assert "cluster" not in used
    run("apply", "out/model.lowfold", "cells.h5ad", out="new")
    first, second = (pd.read_csv(f"{out}/scores.csv").component_1 for out in ("out", "new"))
    np.testing.assert_allclose(first, second)


def test_faults_are_named(run, cells, monkeypatch, tmp_path):
    adata = cells(20, 4)
    assert "'cell_type'" in run("reduce", "cells.h5ad", "--target", "celtype", status=1)
    anndata.AnnData(obs=adata.obs, var=adata.var, layers={"raw": adata.X}).write_h5ad("no.h5ad")
    assert "layers: 'raw'" in run("pca", "no.h5ad", status=1)
    (tmp_path / "text.h5ad").write_text("a,b\n1,2\n")
    assert "not a whole AnnData file" in run("pca", "text.h5ad", status=1)
    monkeypatch.setitem(sys.modules, "anndata.io", None)
    for command in "pca", "curve":
        assert "lowfold[anndata]" in run(command, "cells.h5ad", status=1)
