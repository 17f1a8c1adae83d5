"""Files from every release must still open. Never remake one to get these tests to pass."""

import json
import re
from zipfile import ZipFile

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lowfold
from lowfold import spaces
from lowfold.storage import registry, versions
from lowfold.storage.classes import REGISTRY

from .saved_cases import FIXTURES, NAMES, outputs, queries_from

FILES = sorted(FIXTURES.glob("v*/*.lowfold"))


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_released_file_gives_its_outputs(path):
    expected, model = json.loads(path.with_suffix(".json").read_text()), lowfold.load(path)
    assert type(model).__name__ == expected["class"]
    answers = outputs(model, queries_from(expected["queries"]))
    assert expected["outputs"]
    for method, values in expected["outputs"].items():
        if answers[method].dtype.kind == "f":
            # Another machine rounds differently, which moves an iterated mean within its tolerance.
            size = np.abs(values).max(where=np.isfinite(values), initial=0)
            assert_allclose(answers[method], values, rtol=0, atol=1e-6 * size)
        else:
            assert answers[method].tolist() == values


@pytest.mark.parametrize("name", ["sir", "gradient", "pfc", "multi-task", "regressor"])
def test_a_file_of_version_1_gains_the_new_fields(name, tmp_path):
    model = lowfold.load(FIXTURES / "v1" / f"{name}.lowfold")
    reducer = getattr(model, "reducer_", model)
    assert model.winsorize is True
    assert reducer.n_clipped_ is None
    assert "direction" in model.summary()
    lowfold.save(model, tmp_path / "again.lowfold")
    assert repr(lowfold.load(tmp_path / "again.lowfold")) == repr(model)
    if name == "regressor":  # its template is not fitted, and must not seem so
        assert model.reducer.winsorize is True
        assert not hasattr(model.reducer, "n_clipped_")


def test_every_case_has_a_fixture():
    missing = set(NAMES) - {path.stem for path in FILES}
    assert not missing, "Run python tests/storage/saved_cases.py"


def test_every_public_estimator_has_a_fixture():
    public = {name for name in lowfold.__all__ if isinstance(getattr(lowfold, name), type)}
    assert public <= {json.loads(path.read_text())["class"] for path in FIXTURES.glob("v*/*.json")}


def test_every_space_is_registered():
    bases = {spaces.Space, spaces.CurvedSpace, spaces.EmbeddedSpace}
    classes = {value for value in vars(spaces).values() if isinstance(value, type)}
    for cls in {cls for cls in classes if issubclass(cls, spaces.Space)} - bases:
        assert registry.name_of(cls) == cls.__name__


def test_every_stored_class_is_where_its_path_says():
    assert [registry.name_of(stored.cls) for stored in REGISTRY.values()] == list(REGISTRY)


def test_every_stored_class_is_in_a_fixture():
    seen = {"CustomMetric"}  # registered only so that the refusal names its function
    for path in FILES:
        with ZipFile(path) as archive:
            seen.update(re.findall(r'"record":\["(\w+)"', archive.read("model.json").decode()))
    assert seen == set(REGISTRY)


def test_every_older_version_has_a_migration():
    assert sorted(versions.MIGRATIONS) == list(range(1, versions.VERSION))
