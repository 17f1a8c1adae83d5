"""``lowfold curve`` on rows that branch."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose


@pytest.fixture
def fork(run, rng):
    time, side = rng.uniform(0, 2, 300), rng.choice([-1, 1], 300)
    x, y = np.array([time, side * np.maximum(time - 1, 0)]) + rng.normal(0, 0.03, (2, 300))
    pd.DataFrame({"x": x, "y": 1000 * y, "age": time}).to_csv("fork.csv", index=False)
    return "fork.csv"


def test_rows_that_branch_get_a_tree_that_places_new_rows(run, fork):
    summary = run("curve", fork, "--label", "age", "--start-low", "age", out="out")
    assert (summary["tree"], summary["ends"], summary["ends_in_halves"]) == (True, 2, [2, 2])
    assert [branch["parent"] for branch in summary["branches"]] == [-1, 0, 0]
    found, points = pd.read_csv("out/positions.csv"), pd.read_csv("out/curve.csv")
    assert found["position"].corr(found["age"], method="spearman") > 0.97
    assert list(points) == ["branch", "position", "x", "y"]
    assert_allclose(points["y"].agg(["min", "max"]), [-1000, 1000], rtol=0.15)
    assert "A tree with 2 ends" in Path("out/report.html").read_text(encoding="utf-8")
    run("apply", "out/model.lowfold", fork, out="new")
    pd.testing.assert_frame_equal(pd.read_csv("new/positions.csv"), found)


def test_either_shape_can_be_forced(run, fork):
    assert not run("curve", fork, "--ignore", "age", "--no-tree", out="curve")["tree"]
    assert run("curve", fork, "--ignore", "y", "--tree", out="tree")["ends"] == 1
