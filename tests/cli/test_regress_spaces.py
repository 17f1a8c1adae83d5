"""``lowfold regress`` reads and writes shares, angles and off-log correlations."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose


def regress(run, table, space, *more, status=0):
    table.to_csv("table.csv", index=False)
    words = ["--response", *table.columns[1:], "--space", space, *more]
    return run("regress", "table.csv", *words, status=status)


def predicted(folder="out"):
    return pd.read_csv(f"{folder}/predictions.csv").filter(like="predicted_").to_numpy()


def test_shares_stay_on_the_simplex(run, rng):
    x = rng.random(60)
    shares = np.array([rng.dirichlet([1 + 20 * t, 20 - 19 * t, 3]) for t in x]).round(2)
    table = pd.DataFrame(np.column_stack([x, shares]), columns=["x", "sand", "silt", "clay"])
    regress(run, table, "composition")
    pd.DataFrame({"x": [-50, 0.5, 50]}).to_csv("new.csv", index=False)
    run("apply", "out/model.lowfold", "new.csv", out="new")
    assert predicted("new").min() == 0
    assert_allclose(predicted("new").sum(axis=1), 1, atol=1e-5)
    assert "use --space composition" in regress(run, table, "sphere", status=1)
    assert "line 2 is not a composition" in regress(run, 100 * table, "composition", status=1)


@pytest.mark.parametrize(("least", "method"), [(0, "global"), (-180, "local")])
def test_angles_are_written_in_the_range_they_came_in(least, method, run, rng):
    x = rng.random(80)
    angles = (80 * x - 40 + rng.normal(0, 5, 80) - least) % 360 + least
    table = pd.DataFrame({"x": x, "heading": angles})
    regress(run, table, "degrees", "--method", method)
    found = predicted()[:, 0]
    assert least <= found.min() < found.max() <= least + 360
    assert np.abs((found - angles + 180) % 360 - 180).max() < 25
    assert "--space degrees" in regress(run, table, "radians", status=1)


def test_off_log_correlations_keep_their_diagonal(run, rng):
    x, samples = rng.random(50), rng.normal(size=(50, 3, 30))
    samples[:, 1] += 2 * x[:, None] * samples[:, 0]
    entries = np.array([np.corrcoef(sample)[np.tril_indices(3)] for sample in samples])
    table = pd.DataFrame(np.column_stack([x, entries]), columns=list("xabcdef"))
    regress(run, table, "off-log-correlation")
    assert_allclose(predicted()[:, [0, 2, 5]], 1)
    assert "with its diagonal" in regress(run, table[list("xbde")], "correlation", status=1)
