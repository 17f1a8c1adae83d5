"""What is saved comes back the same."""

import datetime as dt
import pickle
import subprocess
import sys
from decimal import Decimal
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from numpy.testing import assert_array_equal

import lowfold
from lowfold.storage import archive_bytes, read_archive

from .saved_cases import CODES, COUNTS, FRAME, GROUP, LONG, NAMES, X, Y, fit, outputs

ANSWER_ALL = """
import pickle, sys
from pathlib import Path
import lowfold
from saved_cases import outputs
folder = Path(sys.argv[1])
queries = pickle.loads((folder / "queries").read_bytes())
answers = {name: outputs(lowfold.load(folder / name), rows) for name, rows in queries.items()}
(folder / "answers").write_bytes(pickle.dumps(answers))
"""
FIXED_KERNEL = dict.fromkeys(["bandwidth", "kernel_bandwidth", "penalty", "task_penalty"], 1.0)
DAYS = pd.date_range("2021-03-20", periods=12)
LABELS = {
    "text": pd.array(list("abcdefghijkl"), "string"),
    "objects": pd.Index(list("abcdefghijké"), object),
    "nullable": pd.array(range(12), "Int16"),
    "huge": np.arange(12, dtype=np.uint64) + 2**63,
    "ordered": pd.Categorical(list("abcdefghijkl"), list("lkjihgfedcbaz"), ordered=True),
    "bins": pd.cut(np.arange(12), 12),
    "times": DAYS.as_unit("ns") + pd.Timedelta(1),
    "zoned": DAYS.tz_localize("Europe/Paris"),
    "offset": DAYS.tz_localize(dt.timezone(dt.timedelta(hours=5.5))),
    "dates": DAYS.date,
    "periods": DAYS.to_period("D"),
    "durations": DAYS - DAYS[0],
    "decimals": np.array([Decimal(i) / 10 for i in range(12)]),
}


@pytest.fixture
def reloaded(tmp_path):
    def through_a_file(model):
        lowfold.save(model, tmp_path / "model")
        return lowfold.load(tmp_path / "model")

    return through_a_file


def test_every_model_answers_identically_in_a_new_process(tmp_path):
    queries, expected = {}, {}
    for name in NAMES:
        model, queries[name] = fit(name)
        fresh = archive_bytes(model)
        expected[name] = outputs(model, queries[name])
        lowfold.save(model, tmp_path / name)
        assert (tmp_path / name).read_bytes() == fresh, f"{name} stored a cached property"
    (tmp_path / "queries").write_bytes(pickle.dumps(queries))
    command = [sys.executable, "-c", ANSWER_ALL, str(tmp_path)]
    subprocess.run(command, cwd=Path(__file__).parent, check=True)
    answers = pickle.loads((tmp_path / "answers").read_bytes())
    for name in NAMES:
        for method, values in expected[name].items():
            assert_array_equal(answers[name][method], values, f"{name}.{method}", strict=True)


@pytest.mark.parametrize("kind", LABELS)
def test_groups_of_any_type_are_recognised(kind, reloaded):
    frame = LONG.assign(g=pd.Series(LABELS[kind][GROUP], dtype=LABELS[kind].dtype))
    model = lowfold.MixedModel("y ~ x + (1 | g)").fit(frame)
    loaded = reloaded(model)
    assert_array_equal(loaded.predict(frame), model.predict(frame))
    found, expected = loaded.group_effects_["g"], model.group_effects_["g"]
    # Types are compared by name, since pandas 2 takes a zone from pytz and `load` from zoneinfo.
    pd.testing.assert_frame_equal(found, expected, check_index_type=False)
    assert str(found.index.dtype) == str(expected.index.dtype)
    assert loaded.summary() == model.summary()


@pytest.mark.parametrize("kind", ["text", "ordered", "bins", "zoned", "dates", "periods"])
def test_categorical_predictors_of_any_type(kind, reloaded):
    frame = FRAME.assign(level=pd.Categorical(LABELS[kind][CODES]))
    model = lowfold.GlobalFrechetRegression().fit(frame, Y)
    assert_array_equal(reloaded(model).predict(frame), model.predict(frame))


@pytest.mark.parametrize(
    "value",
    [
        [float("nan"), -float("inf"), -0.0, 2**80, None, True, b"\0", range(1, 9, 2), {3}],
        {("a", 1): np.float32(0.1), 2: np.str_(""), "array": [0], None: np.datetime64("2020-01")},
        [dt.datetime(2020, 1, 1, 2, tzinfo=ZoneInfo("Asia/Tokyo")), dt.time(3), dt.timedelta(1, 2)],
        [pd.NA, pd.NaT, pd.Timedelta(3), pd.Period("2020Q1"), pd.Interval(0, 1, "left")],
        [np.empty((0, 3)), np.array(2.5), np.array(["é", ""]), np.array([(1, 2), None], object)],
        np.arange(24.0).reshape(2, 3, 4).transpose(1, 2, 0)[::-1],
    ],
)
def test_values_keep_their_types(value, reloaded):
    assert repr(reloaded(lowfold.PCA(value)).n_components) == repr(value)


@pytest.mark.parametrize("names", [[7, 3, 5], [("a", 1), ("a", 2), ("b", 1)], DAYS[:3]])
def test_columns_are_still_matched_by_name(names, reloaded):
    frame = pd.DataFrame(X, columns=pd.Index(names))
    model = lowfold.PCA(2).fit(frame)
    shuffled = frame.iloc[:, ::-1]
    assert_array_equal(reloaded(model).transform(shuffled), model.transform(shuffled))


@pytest.mark.parametrize("make", [np.random.RandomState, np.random.default_rng])
def test_a_generator_resumes_where_it_was(make, reloaded):
    model = lowfold.PCA(random_state=make(3))
    model.random_state.random(5)
    assert reloaded(model).random_state.random() == model.random_state.random()


@pytest.mark.parametrize(
    ("model", "rows", "n_first"),
    [(lowfold.PCA(2), X, 1), (lowfold.PCA(2), X, 30), (lowfold.TopicModel(2), COUNTS, 30)],
)
def test_partial_fit_continues(model, rows, n_first, reloaded):
    loaded = reloaded(model.partial_fit(rows[:n_first]))
    assert_array_equal(
        loaded.partial_fit(rows[n_first:]).components_,
        model.partial_fit(rows[n_first:]).components_,
    )


@pytest.mark.parametrize("cls", [lowfold.PCA, lowfold.SparsePCA, lowfold.SCoTLASS])
def test_a_fit_to_a_covariance_with_frames_as_output(cls, reloaded):
    model = cls(2).set_output(transform="pandas").fit_covariance(FRAME.cov())
    pd.testing.assert_frame_equal(reloaded(model).transform(FRAME), model.transform(FRAME))


def test_a_routing_request_does_not_prevent_saving(reloaded):
    with sklearn.config_context(enable_metadata_routing=True):
        model = lowfold.MultiTaskGradientLearning(2).set_fit_request(tasks=True)
    assert reloaded(model).get_params() == model.get_params()


@pytest.mark.parametrize("kind", ["text", "nullable", "ordered", "times", "zoned", "dates"])
def test_tasks_of_any_type(kind, reloaded):
    tasks = LABELS[kind][GROUP % 2]
    model = lowfold.MultiTaskGradientLearning(1, refine=False, **FIXED_KERNEL).fit(X, Y, tasks)
    loaded = reloaded(model)
    assert list(loaded.task_components_) == list(model.task_components_)
    assert_array_equal(loaded.gradients(X, tasks), model.gradients(X, tasks))


def test_polars_labels(reloaded):
    sites = pl.Series(LONG["site"].tolist(), dtype=pl.Enum(["w", "s", "n"]))
    frame = pl.DataFrame({"x": X[:, 0], "y": Y, "site": sites, "day": list(DAYS.date[GROUP])})
    mixed = lowfold.MixedModel("y ~ x + site + (1 | day)").fit(frame)
    assert_array_equal(reloaded(mixed).predict(frame), mixed.predict(frame))
    classifier = lowfold.BayesianLogisticRegression().fit(X, sites)
    assert_array_equal(reloaded(classifier).predict(X), classifier.predict(X), strict=True)


def test_metadata_comes_back_untouched(tmp_path):
    metadata = {"record": ["PCA", {}], "columns": ["<script>", 1.5, None]}
    (tmp_path / "model").write_bytes(archive_bytes(lowfold.PCA(2), metadata))
    model, stored = read_archive(tmp_path / "model")
    assert (model.n_components, stored) == (2, metadata)
