"""Columns of one Dask frame stay paired, in whatever order its rows come."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from lowfold import SIR
from lowfold.partitions import Partitions
from lowfold.validation import UnstableRowsError, keeps_rows_paired, paired_in_memory

RNG = np.random.default_rng(0)
ROWS = pd.DataFrame(RNG.normal(size=(3000, 3)), columns=list("abc"))
ROWS["y"], ROWS["key"] = ROWS.a + ROWS.b + 0.1 * ROWS.c**2, RNG.integers(12, size=3000)
KEYS = pd.DataFrame({"key": range(12), "extra": 1.0})
NAMES = list("abc")

SHUFFLES = {
    "merge": lambda frame: frame.merge(dd.from_pandas(KEYS, 3), on="key", broadcast=False),
    "shuffle": lambda frame: frame.shuffle("key"),
    "sort with ties": lambda frame: frame.sort_values("key"),
    "index with ties": lambda frame: frame.set_index("key"),
    "drop_duplicates": lambda frame: frame.drop_duplicates("a"),
}


@pytest.fixture
def frame():
    return dd.from_pandas(ROWS, 4)


def assert_paired(X, y):
    a, b, c = np.asarray(X).T
    assert_allclose(y, a + b + 0.1 * c**2, atol=1e-12)


@keeps_rows_paired
def computed_apart(X, y):
    return X.compute(), y.compute()


@pytest.mark.parametrize("shuffle", SHUFFLES)
def test_a_shuffle_is_run_once_for_all_the_columns(shuffle, frame, tmp_path):
    reads = []
    counted = frame.map_partitions(lambda part: reads.append(1) or part, meta=ROWS)
    shuffled = SHUFFLES[shuffle](counted)
    shuffled.__dask_graph__()  # a sort reads its key to choose the partitions
    reads.clear()
    with dask.config.set(temporary_directory=str(tmp_path)):
        X, y = computed_apart(shuffled[NAMES], y=shuffled.y)
    assert_paired(X, y)
    assert (len(y), len(reads)) == (len(ROWS), frame.npartitions)
    assert not list(tmp_path.glob("lowfold*"))


def test_columns_of_one_shuffled_array_stay_paired(frame):
    array = frame.shuffle("key")[[*NAMES, "y"]].to_dask_array()
    assert_paired(*computed_apart(array[:, :3], array[:, 3]))


def test_tables_that_were_shuffled_apart_are_refused(frame):
    merged, ordered = SHUFFLES["merge"](frame), frame.sort_values("key")
    for X, y in [
        (merged[NAMES].values, merged.y.values),
        (merged[NAMES], frame.y),
        (ordered[NAMES], ROWS.y.to_numpy()),
    ]:
        with pytest.raises(ValueError, match=r"shuffles these tables apart.*persist"):
            SIR().fit(X, y)


def test_a_unique_index_vouches_for_a_sort(frame):
    y = ROWS.sort_values("a").y
    assert_paired(*paired_in_memory(frame.sort_values("a")[NAMES], y))
    indexed = frame.assign(place=frame.a).set_index("place")
    assert_paired(*paired_in_memory(indexed[NAMES], y.to_numpy()))


def test_a_sample_of_parquet_files_stays_paired(tmp_path):
    """Dask joins more files into one partition of y than of X, and then samples other rows."""
    dd.from_pandas(ROWS, 8).to_parquet(tmp_path / "folder")
    sampled = dd.read_parquet(tmp_path / "folder").sample(frac=0.5, random_state=0)
    assert_paired(*paired_in_memory(sampled[NAMES], sampled.y))


def test_collected_partitions_unite_their_categories(frame):
    labels = frame.a.round().astype(int).astype("category")
    collected = paired_in_memory(frame[NAMES], labels)[1]
    assert collected.dtype == "category"
    assert_array_equal(collected.astype(int), ROWS.a.round())


def test_rows_that_change_their_order_between_passes_are_stored(frame):
    def two_passes(X, y):
        table = Partitions(X)
        responses = table.collected(y)
        return table.take(np.arange(len(table)))[0], responses

    restless = frame.map_partitions(lambda part: part.sample(frac=1), meta=ROWS)
    with pytest.raises(UnstableRowsError, match="same order"):
        two_passes(restless[NAMES], restless.y)
    assert_paired(*keeps_rows_paired(two_passes)(restless[NAMES], restless.y))
