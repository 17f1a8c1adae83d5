import io
import threading

import pytest
from numpy.testing import assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_info

from lowfold.numerics import iteration
from lowfold.numerics.iteration import iterate
from lowfold.numerics.neighbours import nearest_rows
from lowfold.numerics.parallel import thread_map, threads


def halve(value):
    return value / 2, value / 2


def test_the_loop_stops_at_the_tolerance():
    run = iterate(halve, 1.0, tol=0.2, max_iter=9, name="Halving")
    assert (run.state, run.history, run.converged) == (0.125, [0.5, 0.25, 0.125], True)


def test_a_named_loop_warns_when_it_runs_out():
    with pytest.warns(ConvergenceWarning, match="Halving had not converged after 2 steps"):
        assert not iterate(halve, 1.0, tol=0, max_iter=2, name="Halving").converged


@pytest.mark.parametrize("on_terminal", [True, False])
def test_a_bar_shows_only_on_a_terminal(monkeypatch, on_terminal):
    stream = io.StringIO()
    stream.isatty = lambda: on_terminal
    monkeypatch.setattr("sys.stderr", stream)
    monkeypatch.setattr(iteration, "_SECONDS_BEFORE_BAR", 0)
    iterate(halve, 1.0, tol=0.2, max_iter=9, name="Halving")
    assert ("Halving" in stream.getvalue()) == on_terminal


def test_nearest_rows_match_a_full_sort(rng):
    queries, X = rng.normal(size=(300, 4)), rng.normal(size=(900, 4))
    assert_array_equal(nearest_rows(queries, X, 5)[0], cdist(queries, X).argsort(axis=1)[:, :5])


def test_tasks_run_at_once_and_blas_gets_its_threads_back():
    meeting = threading.Barrier(2, timeout=20)

    def task(number):
        meeting.wait()
        with threads(2):
            return sum(thread_map(abs, [number, -number]))

    with threads(1):
        pass  # loads every BLAS
    before = threadpool_info()
    with threads(2):
        assert list(thread_map(task, [1, 2])) == [2, 4]
    assert threadpool_info() == before
