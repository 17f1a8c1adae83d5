"""``lowfold pca --space``, and ``lowfold apply`` with its models."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.pipeline import make_pipeline

import lowfold
from lowfold import PCA, SpaceCoordinates, spaces

pytestmark = pytest.mark.usefixtures("no_pictures")
FACTORS = np.eye(3) + 0.3 * np.random.default_rng(0).normal(size=(40, 3, 3))
MATRICES = FACTORS @ FACTORS.mT


def scores(folder="out"):
    return pd.read_csv(f"{folder}/scores.csv").filter(like="component_")


@pytest.mark.parametrize("file", ["scans.npz", "scans.npy", "scans.csv"])
def test_matrices_in_any_file_get_the_pipelines_scores_and_modes(run, file):
    np.savez("scans.npz", covariances=MATRICES, site=np.repeat(["a", "b"], 20))
    np.save("scans.npy", MATRICES)
    table = pd.DataFrame(MATRICES.reshape(40, 9)).add_prefix("c")
    table.assign(id=[f"s{i}" for i in range(40)]).to_csv("scans.csv", index=False)
    summary = run("pca", file, "--space", "affine-invariant", "--components", "2")
    pipeline = make_pipeline(SpaceCoordinates(spaces.AffineInvariant()), PCA(2))
    assert_allclose(scores(), expected := pipeline.fit_transform(MATRICES), atol=1e-8)
    assert_allclose(summary["explained"], pipeline[1].explained_variance_ratio_)
    modes = pd.read_csv("out/modes.csv").query("component == 2").iloc[:, 2:]
    assert_allclose(modes, pipeline[0].modes(pipeline[1], 1).reshape(5, 9), atol=1e-8)
    assert_allclose(lowfold.load("out/model.lowfold").transform(MATRICES), expected, atol=1e-8)
    run("apply", "out/model.lowfold", file, out="new")
    assert_allclose(scores("new"), expected, atol=1e-8)


def test_the_first_mode_of_shifted_samples_is_their_mean(run, rng):
    shifts = np.repeat(np.linspace(-10, 10, 12), 50)
    rows = pd.DataFrame({"subject": np.repeat(range(12), 50), "level": rng.normal(shifts)})
    rows.assign(arm=np.where(shifts > 0, "high", "low")).to_csv("rows.csv", index=False)
    summary = run("pca", "rows.csv", "--unit", "subject", "--response", "level", "--label", "arm")
    table, modes = pd.read_csv("out/scores.csv"), pd.read_csv("out/modes.csv")
    assert summary["components"] == 1
    assert list(table["arm"]) == ["low"] * 6 + ["high"] * 6
    assert abs(np.corrcoef(table["subject"], table["component_1"])[0, 1]) > 0.99
    assert_allclose(modes["mean"].diff().abs()[1:], shifts[::50].std(ddof=1), rtol=0.05)
    assert "mean from" in Path("out/report.html").read_text("utf-8")


def test_a_correlation_matrixs_constant_diagonal_is_part_of_it(run):
    sds = np.sqrt(np.einsum("nii->ni", MATRICES))
    rows = (MATRICES / sds[:, None] / sds[:, :, None]).reshape(40, 9).round(6)
    pd.DataFrame(rows).add_prefix("r").to_csv("rows.csv", index=False)
    run("pca", "rows.csv", "--space", "off-log-correlation")
    assert_allclose(pd.read_csv("out/modes.csv")[["r0", "r4", "r8"]], 1)


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ("--space log-euclidean --sparse", "Leave out --sparse"),
        ("--response good", "Say what they are with --space"),
        ("--space log-euclidean", "after --response: good, bad"),
        ("--space log-euclidean --response bad", "row 8"),
    ],
)
def test_bad_requests_are_named(run, options, complaint):
    np.savez(
        "scans.npz",
        good=MATRICES,
        bad=MATRICES * np.where(np.arange(40) == 7, -1, 1)[:, None, None],
    )
    assert complaint in run("pca", "scans.npz", *options.split(), status=None)


@pytest.mark.parametrize("space", ["graph-laplacian", "correlation", "off-log-correlation"])
def test_a_triangle_without_its_diagonal_is_not_taken_for_a_smaller_one(run, rng, space):
    pairs = ["ba", "ca", "cb", "da", "db", "dc"]
    pd.DataFrame(rng.uniform(0.1, 0.3, (20, 6)), columns=pairs).to_csv("pairs.csv", index=False)
    error = run("pca", "pairs.csv", "--space", space, status=None)
    assert "its diagonal, so ba, cb" in error
    assert "If the diagonal was left out" in error


@pytest.mark.parametrize("count", [3, 5])
def test_no_more_components_are_given_than_directions_vary(run, rng, count):
    pd.DataFrame(rng.dirichlet([3, 3, 3], 20), columns=list("abc")).to_csv("s.csv", index=False)
    words = ["pca", "s.csv", "--space", "composition", "--components"]
    assert "only 2 directions" in run(*words, count, status=None)
    assert run(*words, 2)["components"] == 2


def test_the_modes_of_histograms_stay_within_their_edges(run, rng):
    counts = rng.dirichlet([0.3, 0.3, 2], 30)
    pd.DataFrame(counts, columns=list("abc")).to_csv("deaths.csv", index=False)
    run("pca", "deaths.csv", "--edges", 0, 5, 50, 100)
    quantiles = pd.read_csv("out/modes.csv").filter(like="q").to_numpy()
    assert quantiles.min() >= 0
    assert quantiles.max() <= 100
    run("apply", "out", "deaths.csv", out="new")
    assert_allclose(scores("new"), scores(), atol=1e-8)


def test_a_networks_mode_is_told_by_its_edges_and_their_nodes(run):
    weights = np.ones((30, 3, 3))
    weights[:, 2, 0] = weights[:, 0, 2] = np.linspace(1, 5, 30)
    laplacians = spaces.GraphLaplacian.from_adjacency(weights)
    np.savez("trips.npz", laplacians=laplacians, regions=["north", "east", "south"])
    run("pca", "trips.npz", "--space", "graph-laplacian", "--independent")
    report = Path("out/report.html").read_text("utf-8")
    ends = ("1.79 to 4.21", "4.21 to 1.79")  # 3 ± the weights' sd, in either direction
    assert any(f"edge (south, north) from {way}." in report for way in ends)


def test_a_label_that_varies_within_a_unit_is_averaged_or_refused(run, rng):
    rows = pd.DataFrame(rng.normal(size=(200, 2)), columns=["level", "heat"])
    rows = rows.assign(day=np.arange(200) % 10, sky=rng.choice(["wet", "dry"], 200))
    rows.to_csv("rows.csv", index=False)
    words = ["pca", "rows.csv", "--unit", "day", "--response", "level", "--label"]
    run(*words, "heat")
    assert_allclose(pd.read_csv("out/scores.csv")["heat"], rows.groupby("day")["heat"].mean())
    assert "'sky' changes within a unit" in run(*words, "sky", out="other", status=None)


def test_a_stray_column_among_the_parts_is_named(run, rng):
    table = pd.DataFrame(rng.dirichlet([3, 3], 20), columns=["sand", "clay"])
    table.assign(depth=rng.uniform(10, 90, 20)).to_csv("s.csv", index=False)
    assert "depth. To choose them" in run("pca", "s.csv", "--space", "composition", status=None)
