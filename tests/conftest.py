import json
import os
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatchcase
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import scipy.linalg  # noqa: F401  (its BLAS must be loaded to be limited)
from joblib import cpu_count
from scipy.stats import binom
from threadpoolctl import threadpool_limits

TESTS = Path(__file__).parent
SHARED = Path(os.environ.get("LOWFOLD_SHARED", TESTS.parents[1] / "shared"))

# `pytest -m "not slow"` leaves out the tests in this file, which `pytest --record-slow` writes.
SLOW_TESTS = TESTS / "slow.txt"
SLOW_SECONDS = 0.5  # for all the cases of a test together
# These stay, so that the quick tier runs every command, estimator and saved format.
ALWAYS_QUICK = [
    "cli/test_apply.py::test_columns_are_matched_by_name_*",
    "cli/test_mixed_command.py::test_fit_and_apply_agree_with_the_library",
    "cli/test_reduce.py::test_an_untidy_table_of_classes_is_accounted_for",
    "cli/test_reduce_additive.py::test_no_row_is_lost_*",
    "cli/test_regress.py::test_long_table_agrees_with_the_library",
    "cli/test_saved_commands.py::*",
    "cli/test_streaming.py::test_pca_of_an_awkward_text_equals_that_in_memory",
    "storage/test_fixtures.py::*",
    "test_estimator_laws.py::test_pickling*",
    "test_estimator_laws.py::test_row_order*",
]


def pytest_addoption(parser):
    parser.addoption("--draws", type=int, help="run each test marked `rate` on this many seeds")
    parser.addoption("--record-slow", action="store_true", help="update tests/slow.txt by this run")


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers(config):
    """Files that are named run in this process. Each worker takes a gigabyte, so there are few."""
    return 0 if all(".py" in argument for argument in config.args) else min(cpu_count(), 4)


def pytest_configure(config):
    if hasattr(config, "workerinput"):  # the other workers have the other cores
        # The thread that sets a lasting limit owns it for as long as it lives.
        with ThreadPoolExecutor(1) as thread:
            thread.submit(threadpool_limits, 1, "blas").result()


def function_of(nodeid):
    return nodeid.removeprefix("tests/").partition("[")[0]


@pytest.hookimpl(tryfirst=True)  # before -m selects
def pytest_collection_modifyitems(items):
    listed = set(SLOW_TESTS.read_text().split())
    for item in items:
        name, fixtures = function_of(item.nodeid), item.fixturenames
        is_listed = name in listed and not any(fnmatchcase(name, kept) for kept in ALWAYS_QUICK)
        if is_listed or "cluster" in fixtures or "shared" in fixtures:
            item.add_marker("slow")


def record_slow(reports):
    """List the tests that were slow in this run, and keep the entries of those that did not run."""
    seconds = Counter()
    for report in reports:
        if report.nodeid.startswith("tests/"):  # docstrings' examples always run
            seconds[function_of(report.nodeid)] += report.duration
    slow = {name for name in seconds if seconds[name] > SLOW_SECONDS}
    for name in set(SLOW_TESTS.read_text().split()) - set(seconds):
        file, _, function = name.partition("::")
        if (TESTS / file).exists() and f"def {function}(" in (TESTS / file).read_text("utf-8"):
            slow.add(name)
    SLOW_TESTS.write_text("".join(f"{name}\n" for name in sorted(slow)))


@pytest.hookimpl(wrapper=True)
def pytest_pyfunc_call(pyfuncitem):
    """Run a test marked `rate` with an `rng` from each of several seeds."""
    test, marker = pyfuncitem.obj, pyfuncitem.get_closest_marker("rate")
    if marker:
        pyfuncitem.obj = partial(judge_rate, pyfuncitem, test, *marker.args, **marker.kwargs)
    try:
        return (yield)
    finally:
        pyfuncitem.obj = test


def judge_rate(item, test, share, /, *, rng, draws=5, **fixtures):
    """Fail if a binomial test at the 1% level rejects that `test` passes on `share` of all seeds.

    It stops once enough have passed, unless --draws asks for the rate itself.
    """
    asked = item.config.getoption("draws")
    draws = asked or draws
    needed, passed, failures = max(1, int(binom.ppf(0.01, draws, share))), 0, {}
    for seed in range(draws):
        try:
            test(rng=np.random.default_rng(seed), **fixtures)
            passed += 1
        except AssertionError as error:
            failures[seed] = error
        if passed == needed and not asked:
            return
    verdict = f"{passed} of {draws} seeds passed, and a rate of {share} needs {needed}"
    item.user_properties.append(("rate", verdict))
    if passed < needed:
        raise AssertionError(f"{verdict}. Failed: {list(failures)}") from failures[min(failures)]


def pytest_terminal_summary(terminalreporter, config):
    passed = terminalreporter.getreports("passed")
    if config.getoption("record_slow") and not hasattr(config, "workerinput"):
        record_slow(passed)
    for report in passed:
        if verdict := dict(report.user_properties).get("rate"):
            terminalreporter.line(f"{report.nodeid}: {verdict}")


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
