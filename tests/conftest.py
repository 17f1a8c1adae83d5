import json
import os
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import scipy.linalg  # noqa: F401  (its BLAS must be loaded to be limited)
from joblib import cpu_count
from threadpoolctl import threadpool_limits

TESTS = Path(__file__).parent
SHARED = Path(os.environ.get("LOWFOLD_SHARED", TESTS.parents[1] / "shared"))


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers(config):
    """Files that are named run in this process. Each worker takes a gigabyte, so there are few."""
    return 0 if all(".py" in argument for argument in config.args) else min(cpu_count(), 4)


def pytest_configure(config):
    if hasattr(config, "workerinput"):  # the other workers have the other cores
        # The thread that sets a lasting limit owns it for as long as it lives.
        with ThreadPoolExecutor(1) as thread:
            thread.submit(threadpool_limits, 1, "blas").result()


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def reference():
    """A function from a name to the inputs and R's outputs in that file of tests/reference."""
    return lambda name: json.loads((TESTS / "reference" / f"{name}.json").read_text("utf-8"))


@pytest.fixture(scope="session")
def shared():
    """A function from a name to its path among the real data that cannot be redistributed."""

    def find(name):
        if not (SHARED / name).exists():
            pytest.skip(f"{name} is not part of the project, and is absent from {SHARED}")
        return SHARED / name

    return find


@pytest.fixture(scope="session")
def subspace_error():
    """The mean squared sine of the principal angles between the row spans of two matrices."""

    def error(estimate, truth):
        overlap = np.linalg.qr(truth.T)[0].T @ np.linalg.qr(estimate.T)[0]
        return 1 - np.sum(overlap**2) / len(truth)

    return error


@pytest.fixture(scope="module")
def cluster():
    """Two worker processes on loopback. A killed one is restarted.

    The scheduler lives in this process, where it would disturb later tests that measure memory.
    """
    from distributed import LocalCluster

    settings = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, silence_logs=50, **settings) as started:
        yield started


@pytest.fixture
def client(cluster):
    """Makes `cluster` the scheduler for one test."""
    from distributed import Client

    with Client(cluster) as connected:
        connected.wait_for_workers(2)
        yield connected


@pytest.fixture(scope="session")
def uneven():
    """A function from an array, a frame or a series to Dask's, in uneven and empty partitions."""
    import dask.array as da
    import dask.dataframe as dd

    def cut(table, shares=(0, 0.3, 0.3, 0.301, 0.55, 1, 1)):
        spans = list(pairwise([0, *(int(share * len(table)) for share in shares)]))
        if hasattr(table, "iloc"):
            return dd.from_map(lambda span: table.iloc[slice(*span)], spans, meta=table.iloc[:0])
        return da.from_array(table, (tuple(b - a for a, b in spans), *table.shape[1:]))

    return cut
