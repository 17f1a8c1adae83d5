"""Files from every release must still open. Never remake one to get these tests to pass."""

import io
import json
import re
from zipfile import ZipFile

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lowfold
from lowfold import spaces
from lowfold.state import CLASSES, SCHEMAS
from lowfold.storage import archive_bytes, records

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


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("v1/*.lowfold")), ids=lambda path: path.stem)
def test_a_file_of_version_1_keeps_its_arguments_and_public_attributes(path):
    document = json.loads(ZipFile(path).read("model.json"))
    fields, model = document["model"]["record"][1], lowfold.load(path)
    for name in (name for name in fields if not name.startswith("_")):
        value = getattr(model, name)
        assert isinstance(fields[name], dict | list) or value == fields[name]


def test_a_file_of_version_1_keeps_its_outer_products():
    for name, kinds in json.loads((FIXTURES / "outer-products-v1.json").read_text()).items():
        model = lowfold.load(FIXTURES / "v1" / f"{name}.lowfold")
        for kind, expected in kinds.items():
            found = model.gradient_outer_product(kind=kind)
            assert_allclose(found, expected, rtol=0, atol=1e-6 * np.abs(expected).max())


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
        assert records.name_of(cls) == cls.__name__


def test_no_saved_name_or_key_is_used_twice():
    names = [schema.name for schema in SCHEMAS.values() if schema.name]
    assert len(set(names)) == len(names)
    for schema in SCHEMAS.values():
        assert len(set(schema.keys.values())) == len(schema.keys), schema.name


def test_every_saved_class_is_in_a_fixture():
    seen = {"CustomMetric"}  # declared only so that the refusal names its function
    for path in FILES:
        seen.update(re.findall(r'"record":\["(\w+)"', as_saved_today(path)))
    assert seen == set(CLASSES)


@pytest.mark.parametrize("name", ["gradient-groups", "multi-task", "regressor", "inverses"])
def test_the_search_is_not_saved(name):
    path, search = FIXTURES / "v1" / f"{name}.lowfold", r'"(evidence|n_iter|n_sweeps)":'
    assert re.search(search, ZipFile(path).read("model.json").decode())
    assert not re.search(search, as_saved_today(path))


def as_saved_today(path):
    content = archive_bytes(lowfold.load(path))
    return ZipFile(io.BytesIO(content)).read("model.json").decode()
