import os

import array_api_strict as xp
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from joblib import parallel_config
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_info

from lowfold import (
    PCA,
    SIR,
    BayesianMixtureOfInverses,
    GlobalFrechetRegression,
    effect_test,
    inference,
)
from lowfold.decomposition.stability import check_components
from lowfold.inference.effects import flips
from lowfold.numerics.jobs import job_map
from lowfold.spaces import LogEuclidean

_rng = np.random.default_rng(0)
X = _rng.normal(size=(60, 3))
Y = X[:, 0] + _rng.normal(size=60) / 2
GROUPS = np.arange(60) // 2
MODEL = GlobalFrechetRegression()

STUDIES = {
    "permutations": lambda X, y, groups: (
        inference.compare_groups(y, np.arange(60) % 2, groups=groups, n_resamples=300).resampled
    ),
    "band": lambda X, y, groups: (
        inference.confidence_band(MODEL, X, y, X, groups=groups, n_resamples=300).radius
    ),
    "ball": lambda X, y, groups: (
        inference.prediction_ball(MODEL, X, y, X, groups=groups, level=0.8).radius
    ),
    "bootstrap": lambda X, y, groups: (
        inference.bootstrap_subspace(SIR(1), X, y, groups, n_resamples=9, level=0.9).distances
    ),
    "stability": lambda X, y, groups: (
        inference.stability_selection(
            MODEL, X, y, groups=groups, n_variables=2, n_pairs=3
        ).frequencies
    ),
    "selection": lambda X, y, groups: (
        inference.select_variables(MODEL, X, y, groups=groups, cv=2, budgets=[0.1, 1]).scores
    ),
}


def on_cluster(client, study):
    """The result of `study()` under Dask's backend, and how many batches the workers ran."""
    events = client.cluster.scheduler.transition_log
    events.clear()
    with parallel_config(backend="dask"):
        result = study()
    return result, sum("run_packed" in str(e[0]) and e[2] == "memory" for e in list(events))


def test_data_reach_the_workers_once_and_blas_is_serial(client, monkeypatch):
    table, sent, scatter = np.arange(200_000.0), [], client.scatter

    def counted(data, **options):
        sent.append(data.nbytes)
        return scatter(data, **options)

    def look(row):
        pools = [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]
        return table[row], os.getpid(), max(pools)

    monkeypatch.setattr(client, "scatter", counted)
    with parallel_config(backend="dask"):
        values, pids, counts = zip(*job_map(look, range(12)), strict=True)
        assert {pid for _, pid, _ in job_map(look, range(2), n_jobs=1)} == {os.getpid()}
    assert values == tuple(range(12))
    assert set(pids) <= set(client.run(os.getpid).values())
    assert set(counts) == {1}
    assert table.nbytes < sum(sent) < 1.1 * table.nbytes


def test_a_workers_error_reaches_the_caller(client):
    with parallel_config(backend="dask"), pytest.raises(ValueError, match="invalid literal"):
        list(job_map(int, ["1", "one"]))


def test_the_cluster_gives_the_same_inference(client, monkeypatch, rng):
    monkeypatch.setattr(flips, "_WORKSPACE", 2**10)
    x, roots = rng.normal(size=(600, 1)), rng.normal(size=(600, 3, 6))
    matrices = GlobalFrechetRegression(LogEuclidean()), x, roots @ roots.mT

    def effect():
        test = inference.effect_test(*matrices, n_resamples=99)
        return np.append(test.resampled, test.entries)

    studies = [lambda study=study: study(X, Y, GROUPS) for study in STUDIES.values()]
    studies += [effect, lambda: check_components(PCA(2).fit(X), X).scores]
    for study in studies:
        result, n_batches = on_cluster(client, study)
        assert n_batches >= 2
        assert_array_equal(result, study())


def test_chains_go_on_from_where_a_worker_left_them(client):
    def fit():
        model = BayesianMixtureOfInverses(1, n_chains=2, n_draws=8, max_r_hat=None)
        return model.fit(X, Y).draws_

    draws, n_batches = on_cluster(client, fit)
    assert n_batches > 4  # two runs of each chain, and the pilots
    assert_array_equal(draws, fit())


@pytest.mark.parametrize("name", [*STUDIES, "effect"])
def test_lazy_and_device_inputs_are_brought_into_memory(uneven, name):
    study = STUDIES.get(
        name, lambda *data: inference.effect_test(MODEL, *data[:2], 0, data[2]).pvalue
    )
    expected = study(X, Y, GROUPS)
    frames = pd.DataFrame(X, columns=list("abc")), pd.Series(Y), pd.Series(GROUPS)
    on_device = [xp.asarray(array, device=xp.Device("device1")) for array in (X, Y, GROUPS)]
    assert_array_equal(study(*on_device), expected)
    assert_array_equal(study(*map(uneven, (X, Y, GROUPS))), expected)
    assert_array_equal(study(*map(uneven, frames)), study(*frames))


def test_a_test_refuses_rows_that_dask_has_sorted(rng):
    frame = pd.DataFrame(rng.normal(size=(30, 2)), rng.permutation(30), ["x", "y"])
    with pytest.raises(ValueError, match="matched by position"):
        effect_test(GlobalFrechetRegression(), dd.from_pandas(frame[["x"]], 2), frame["y"])
