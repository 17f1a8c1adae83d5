"""SpaceCoordinates, alone and in pipelines."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, stats
from sklearn import decomposition
from sklearn.cluster import KMeans
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

import lowfold as lf
from lowfold import PCA, SpaceCoordinates, spaces
from lowfold.frechet import InCoordinates

RNG = np.random.default_rng(0)
FACTORS = np.eye(3) + 0.25 * RNG.normal(size=(30, 3, 3))
MATRICES = FACTORS @ FACTORS.mT
SDS = np.sqrt(np.einsum("nii->ni", MATRICES))
CORRELATIONS = MATRICES / SDS[:, None] / SDS[:, :, None]
CASES = [
    (spaces.Euclidean(), FACTORS[:, 0], 3),
    (spaces.Wasserstein(), np.sort(RNG.normal(size=(30, 20))), 20),
    (spaces.Sphere(), FACTORS[:, 0] / SDS[:, :1], 3),
    (spaces.AffineInvariant(), MATRICES, 6),
    (spaces.LogEuclidean(), MATRICES, 6),
    (spaces.PowerEuclidean(0.5), MATRICES, 6),
    (spaces.LogCholesky(), MATRICES, 6),
    (spaces.Cholesky(), MATRICES, 6),
    (spaces.BuresWasserstein(), MATRICES, 9),
    (spaces.Correlation(), CORRELATIONS, 3),
    (
        spaces.GraphLaplacian(),
        spaces.GraphLaplacian.from_adjacency(MATRICES**2 * (1 - np.eye(3))),
        6,
    ),
    (spaces.OffLogCorrelation(), CORRELATIONS, 3),
    (spaces.Composition(), SDS / SDS.sum(axis=1, keepdims=True), 3),
    (spaces.Angle(360), 60 * FACTORS[:, 0, 1] % 360, 1),
    (spaces.KendallShape(), FACTORS[:, :, :2], 6),
    (spaces.Grassmann(), FACTORS[:, :, :2], 6),
]


@pytest.mark.parametrize(("space", "points", "width"), CASES, ids=[str(case[0]) for case in CASES])
def test_coordinates_are_centred_keep_distances_from_the_mean_and_invert(
    space, points, width, tmp_path
):
    model = SpaceCoordinates(space).fit(points[:20])
    rows = model.transform(points)
    assert rows.shape == (30, width)
    assert_allclose(rows[:20].mean(axis=0), 0, atol=1e-8)
    assert_allclose(np.linalg.norm(rows, axis=1), space.distance(points, model.mean_), atol=1e-9)
    assert_allclose(space.distance(model.inverse_transform(rows), points), 0, atol=1e-6)
    assert_allclose(model.transform(points[25:26]), rows[25:26], atol=1e-12)
    space.validate(model.inverse_transform(3 * rows))
    pca = PCA(1).fit(rows)
    assert model.plot_modes(pca).axes
    lf.save(model, tmp_path / "model")
    assert_allclose(lf.load(tmp_path / "model").transform(points), rows, atol=1e-12)


def test_affine_invariant_inner_products_are_those_of_the_whitened_logarithms():
    model = SpaceCoordinates(spaces.AffineInvariant()).fit(MATRICES)
    root = linalg.fractional_matrix_power(model.mean_, -0.5)
    logs = np.array([linalg.logm(root @ matrix @ root).ravel() for matrix in MATRICES])
    rows = model.transform(MATRICES)
    assert_allclose(rows @ rows.T, logs @ logs.T, atol=1e-9)
    assert_allclose(model.transform(MATRICES[3]), rows[3:4])


def test_plain_numbers_are_centred():
    model = SpaceCoordinates().fit([1, 2, 6])
    assert_allclose(model.transform([3, 5]), [[0], [2]])
    assert_allclose(model.inverse_transform([[1]]), [4])


def test_weights_count_objects_that_many_times():
    counts, model = np.arange(30) % 3, SpaceCoordinates(spaces.AffineInvariant())
    weighted = model.fit(MATRICES, sample_weight=counts).mean_
    assert_allclose(model.fit(MATRICES.repeat(counts, axis=0)).mean_, weighted, atol=1e-9)


@pytest.mark.parametrize("pca", [PCA(2), decomposition.PCA(2, whiten=True)])
def test_the_modes_of_normal_distributions_are_their_location_and_then_their_spread(pca):
    z = stats.norm.ppf((np.arange(50) + 0.5) / 50)
    means, sds = np.tile([-3.0, 3], 20), np.repeat([0.8, 1.2], 20)
    pipeline = make_pipeline(SpaceCoordinates(spaces.Wasserstein()), pca)
    pipeline.fit(means[:, None] + sds[:, None] * z)
    first, second = (pipeline[0].modes(pipeline[1], k, [-1, 1]) for k in range(2))
    assert_allclose(np.abs(first - z), means.std(ddof=1))
    assert_allclose(np.abs(second / z - 1), sds.std(ddof=1))
    assert_allclose(pipeline.inverse_transform([[0, 0]])[0], z, atol=1e-12)
    with pytest.raises(ValueError, match="must be 0 to 1"):
        pipeline[0].modes(pipeline[1], 2)


def test_clusters_of_matrices_are_found_and_their_centres_are_matrices():
    sizes = np.repeat([1e-3, 1e3], 15)
    pipeline = make_pipeline(SpaceCoordinates(spaces.AffineInvariant()), KMeans(2, random_state=0))
    labels = pipeline.fit_predict(MATRICES * sizes[:, None, None])
    assert list(labels) == [labels[0]] * 15 + [1 - labels[0]] * 15
    centre = pipeline[0].inverse_transform(pipeline[1].cluster_centers_)[labels[0]]
    assert (
        spaces.AffineInvariant().distance(
            centre, spaces.AffineInvariant().mean(1e-3 * MATRICES[:15])
        )
        < 0.05
    )


@pytest.mark.parametrize("form", ["cell", "cells", "flat"])
def test_objects_are_predictors_beside_ordinary_columns(form):
    frame = pd.DataFrame(MATRICES.reshape(30, 9)).add_prefix("c")
    columns = {"cell": "scan", "cells": ["scan"], "flat": list(frame)}[form]
    frame = frame.assign(scan=list(MATRICES), age=np.arange(30.0))
    coordinates = SpaceCoordinates(spaces.LogEuclidean(), shape=(3, 3) if form == "flat" else None)
    encoder = make_column_transformer((coordinates, columns), ("passthrough", ["age"]))
    model = make_pipeline(encoder.set_output(transform="pandas"), LinearRegression())
    y = np.linalg.slogdet(MATRICES)[1] + frame.age
    assert_allclose(model.fit(frame[:20], y[:20]).predict(frame[20:]), y[20:])


def test_frames_give_the_same_coordinates_in_any_order_of_columns():
    space, points, _ = CASES[2]
    frame = pd.DataFrame(points, columns=list("xyz"))
    model = SpaceCoordinates(space).fit(frame)
    expected = SpaceCoordinates(space).fit_transform(points)
    assert_allclose(model.transform(frame[list("zxy")]), expected)
    assert_allclose(model.transform(pl.from_pandas(frame)), expected)
    with pytest.raises(ValueError, match="now missing"):
        model.transform(frame.rename(columns={"x": "w"}))
    with pytest.raises(ValueError, match="at row 4, column 'y'"):
        model.transform(frame.assign(y=frame.y.mask(frame.index == 4)))
    assert_allclose(SpaceCoordinates(space).fit_transform(pl.Series(points.tolist())), expected)


def test_a_reducer_in_coordinates_is_the_pipeline_and_can_be_saved(tmp_path):
    space = spaces.AffineInvariant()
    lf.save(InCoordinates(PCA(2), space).fit(MATRICES), tmp_path / "model")
    model, pipeline = lf.load(tmp_path / "model"), make_pipeline(SpaceCoordinates(space), PCA(2))
    assert_allclose(model.transform(MATRICES), pipeline.fit_transform(MATRICES))
    assert_allclose(model.inverse_transform([[1, 2]]), pipeline.inverse_transform([[1, 2]]))


def test_bad_input_is_named():
    model, broken = SpaceCoordinates(spaces.AffineInvariant()).fit(MATRICES), MATRICES.copy()
    broken[7] *= -1
    with pytest.raises(ValueError, match="7"):
        model.transform(broken)
    with pytest.raises(ValueError, match=r"shape \(2, 2\), but the fitted ones have \(3, 3\)"):
        model.transform(MATRICES[:, :2, :2])
    with pytest.raises(ValueError, match="a row of 6 coordinates"):
        model.inverse_transform(np.zeros((2, 9)))
    with pytest.raises(ValueError, match="row 1 overflows"):
        model.inverse_transform([[0] * 6, [1e4] * 6])
    with pytest.raises(ValueError, match="each 9 numbers"):
        SpaceCoordinates(spaces.AffineInvariant(), shape=(3, 3)).fit(np.ones((4, 6)))
    with pytest.raises(ValueError, match="has only distances"):
        SpaceCoordinates(spaces.CustomMetric(lambda a, b: abs(a - b).sum())).fit(FACTORS[:, 0])


def test_brain_responses_are_told_apart_by_their_covariances(shared):
    data = np.load(shared("data/erp_covariances.npz"))
    model = make_pipeline(SpaceCoordinates(spaces.AffineInvariant()), LogisticRegression())
    assert cross_val_score(model, data["covariances"], data["label"], cv=3).mean() > 0.8


@pytest.mark.parametrize(("space", "points", "_"), CASES)
def test_one_object_may_be_a_plain_list_or_number(space, points, _):
    model = SpaceCoordinates(space).fit(points)
    assert_allclose(model.transform(points[0].tolist()), model.transform(points)[:1], atol=1e-10)


def test_one_object_may_be_flat_or_whole_where_rows_are_flat():
    model = SpaceCoordinates(spaces.LogEuclidean(), shape=(3, 3)).fit(MATRICES.reshape(30, 9))
    for one in (MATRICES[0], MATRICES[0].ravel()):
        assert_allclose(model.transform(one), model.transform(MATRICES)[:1])


def test_a_frames_row_is_matched_by_name():
    shares = pd.DataFrame(SDS / SDS.sum(axis=1, keepdims=True), columns=["sand", "silt", "clay"])
    model = SpaceCoordinates(spaces.Composition()).fit(shares)
    assert_allclose(model.transform(shares.iloc[0, ::-1]), model.transform(shares)[:1])


def test_cells_as_many_as_an_objects_entries_are_a_batch():
    cells = pd.Series(list(FACTORS[:3, 0]))
    assert SpaceCoordinates().fit_transform(cells).shape == (3, 3)


def test_a_line_of_angles_crosses_north_without_a_jump_or_a_tick_of_370():
    axes = lf.plot.objects(spaces.Angle(360), [350, 0, 10], [0, 1, 2]).axes[0]
    assert_allclose(np.diff(axes.lines[0].get_ydata()), 10)
    assert axes.yaxis.get_major_formatter()(370) == "10"
