"""The changes that a maintainer makes to a class, and the files that must still open after them."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import BaseEstimator

import lowfold
from lowfold.state import CLASSES, SCHEMAS, saved

from .saved_cases import FIXTURES

# Every fixture is opened, in a process where only `load` can have imported its classes.
AFTER_THE_EDITS = """
import json, sys
from pathlib import Path
import numpy as np
import lowfold
assert lowfold.__file__.startswith(sys.argv[1])
fixtures = Path(sys.argv[2])
pca = {path.stem: lowfold.load(path) for path in sorted(fixtures.glob("v*/*.lowfold"))}["pca"]
assert type(pca).__module__.endswith(".moved") and pca.get_params()["whiten"] is False
assert pca._totals.cross_products.shape == (3, 3)
expected = json.loads((fixtures / "v1" / "pca.json").read_text())
assert np.allclose(pca.transform(expected["queries"]), expected["outputs"]["transform"])
assert pca.partial_fit(expected["queries"]).n_samples_seen_ == 65
"""


def test_files_open_after_renames_a_move_and_a_new_argument_in_the_source(tmp_path):
    shutil.copytree(Path(lowfold.__file__).parent, tmp_path / "lowfold")
    module = lowfold.PCA.__module__
    pca = tmp_path / f"{module.replace('.', '/')}.py"

    def replace(pattern, replacement, only=None):
        for path in [only] if only else tmp_path.rglob("*.py"):
            if re.search(pattern, text := path.read_text("utf-8")):
                path.write_text(re.sub(pattern, replacement, text), "utf-8")

    # A private attribute, by search and replace alone.
    replace(r"\b_moments\b", "_totals", pca)
    # A field of a record, which keeps its key.
    replace(r"\bscatter\b", "cross_products")
    replace(r'saved\("moments"', r'\g<0>, stored_as={"cross_products": "scatter"}')
    # An argument whose default is the old behaviour.
    replace(r"(?s)(def __init__\(.*?),?\s*\) ->", r"\1, whiten=False) ->", pca)
    # The module.
    pca.rename(pca.with_stem("moved"))
    replace(rf"{module}\b", f"{module.rpartition('.')[0]}.moved")

    command = [sys.executable, "-c", AFTER_THE_EDITS, str(tmp_path), str(FIXTURES)]
    subprocess.run(command, env=os.environ | {"PYTHONPATH": str(tmp_path)}, check=True)


@pytest.fixture
def first_release(tmp_path):
    """A file of a new estimator, whose declaration each test then replaces."""

    @saved("Spread", fitted="mean_", stored_as={"_variance": "spread"})
    class Spread(BaseEstimator):
        def fit(self, x):
            self.mean_, self._variance = np.mean(x), np.var(x)
            return self

    lowfold.save(Spread().fit([1, 5]), tmp_path / "fitted")
    lowfold.save(Spread(), tmp_path / "unfitted")
    yield tmp_path
    del CLASSES["Spread"]
    for cls in [cls for cls, schema in SCHEMAS.items() if schema.name == "Spread"]:
        del SCHEMAS[cls]


def test_a_new_estimator_needs_only_its_declaration(first_release):
    assert vars(lowfold.load(first_release / "fitted")) == {"mean_": 3, "_variance": 4}


def test_what_is_added_takes_the_value_that_keeps_the_old_behaviour(first_release):
    added = {"trim": 0, "n_trimmed_": 0}

    @saved("Spread", fitted="mean_ n_trimmed_", stored_as={"_variance": "spread"}, added=added)
    class Spread(BaseEstimator):
        def __init__(self, trim=0.1, n_jobs=1):
            self.trim, self.n_jobs = trim, n_jobs

    old = {"trim": 0, "n_jobs": 1}
    assert vars(lowfold.load(first_release / "unfitted")) == old
    fitted = {"mean_": 3, "_variance": 4, "n_trimmed_": 0}
    assert vars(lowfold.load(first_release / "fitted")) == old | fitted
    lowfold.save(Spread(), first_release / "new")
    assert lowfold.load(first_release / "new").trim == 0.1


def test_a_change_of_meaning_upgrades_older_files_once(first_release):
    def to_deviation(arguments, fitted):
        if "spread" in fitted:
            fitted["spread"] **= 0.5

    @saved("Spread", fitted="mean_", stored_as={"_deviation": "spread"}, upgrades=[to_deviation])
    class Spread(BaseEstimator):
        pass

    model = lowfold.load(first_release / "fitted")
    assert (type(model), model._deviation) == (Spread, 2)
    lowfold.save(model, first_release / "again")
    assert lowfold.load(first_release / "again")._deviation == 2
