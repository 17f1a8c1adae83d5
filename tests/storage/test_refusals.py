"""Models that cannot be saved, and files that cannot be loaded."""

import json
import os
import pickle
import sys
import tracemalloc
from dataclasses import replace
from zipfile import ZIP_BZIP2, ZIP_DEFLATED, ZipFile

import numpy as np
import pytest
from sklearn.decomposition import PCA as ForeignPCA

import lowfold
from lowfold import spaces
from lowfold.storage import archive_bytes, container, versions

from .saved_cases import FIXTURES, X, Y, fit


class MySphere(spaces.Sphere):
    pass


@pytest.fixture
def path(tmp_path):
    lowfold.save(fit("pca")[0], tmp_path / "model.lowfold")
    return tmp_path / "model.lowfold"


def rewrite(path, edit=lambda document: None, members=(), compression=ZIP_DEFLATED):
    with ZipFile(path) as archive:
        contents = {name: archive.read(name) for name in archive.namelist()}
    document = json.loads(contents["model.json"])
    edit(document)
    with ZipFile(path, "w", compression) as archive:
        for name, content in (
            contents | {"model.json": json.dumps(document)} | dict(members)
        ).items():
            archive.writestr(name, content)


def record(document):
    return document["model"]["record"]


def state(document):
    return record(document)[3]


def annotated():
    model = lowfold.PCA().fit(X)
    model.note = "mine"
    return model


def without_mean():
    model = lowfold.PCA().fit(X)
    del model.mean_
    return model


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (
            lambda: lowfold.GlobalFrechetRegression(
                spaces.CustomMetric(lambda a, b: abs(a - b))
            ).fit(X[:9], Y[:9]),
            r"model\.space\.distance: <lambda> is a function",
        ),
        (lambda: lowfold.FrechetForest(MySphere()), r"model\.space: .*MySphere is a subclass"),
        (
            lambda: lowfold.SubspaceRegressor(ForeignPCA(2)).fit(X, Y),
            r"model\.reducer: sklearn.*another library's estimator",
        ),
        (lambda: lowfold.PCA({"a": [1, object()]}), r"model\.n_components\['a'\]\[1\]"),
        (annotated, "has 'note', which PCA does not"),
        (without_mean, "lacks 'mean_'"),
        (lambda: X, "Only lowfold's models"),
        (lambda: "model.lowfold", "The model comes first"),
    ],
)
def test_save_says_why_and_where_and_touches_nothing(make, message, path):
    before = path.read_bytes()
    with pytest.raises(TypeError, match=message):
        lowfold.save(make(), path)
    assert (list(path.parent.iterdir()), path.read_bytes()) == ([path], before)


def test_a_model_that_holds_itself():
    model = lowfold.SubspaceRegressor()
    model.reducer = model
    with pytest.raises(ValueError, match="holds itself"):
        archive_bytes(model)


def test_an_interrupted_save_leaves_the_earlier_file(path, monkeypatch):
    def interrupt(descriptor):
        raise KeyboardInterrupt

    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", interrupt)
    with pytest.raises(KeyboardInterrupt):
        lowfold.save(lowfold.SIR(), path)
    assert (list(path.parent.iterdir()), path.read_bytes()) == ([path], before)


def test_paths_that_cannot_be_used(tmp_path):
    with pytest.raises(FileNotFoundError, match="no folder"):
        lowfold.save(lowfold.PCA(), tmp_path / "absent" / "model")
    with pytest.raises(OSError, match="not a plain file"):
        lowfold.save(lowfold.PCA(), tmp_path)
    with pytest.raises(FileNotFoundError):
        lowfold.load(tmp_path / "absent")


@pytest.mark.parametrize("content", [b"a,b\n1,2\n", pickle.dumps(lowfold.PCA())])
def test_another_kind_of_file(content, path):
    path.write_bytes(content)
    with pytest.raises(ValueError, match="not a lowfold model"):
        lowfold.load(path)


def test_every_truncation(path):
    whole = path.read_bytes()
    for length in range(0, len(whole), 7):
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match="truncated or damaged"):
            lowfold.load(path)


def test_a_flipped_bit_is_refused_or_changes_nothing(path, rng):
    whole, outcomes = path.read_bytes(), set()
    for position in range(0, len(whole), 3):
        damaged = bytearray(whole)
        damaged[position] ^= 1 << rng.integers(8)
        path.write_bytes(damaged)
        try:
            outcomes.add(archive_bytes(lowfold.load(path)) == whole)
        except ValueError as error:
            outcomes.add(str(error)[:11])
    assert outcomes == {True, "Cannot load"}


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda d: d.update(version=versions.VERSION + 1, arrays=0), "newer.*Upgrade lowfold"),
        (lambda d: d.update(version="1"), "damaged"),
        (lambda d: d.update(model=[1]), "list in place of a model"),
        (lambda d: d.update(model={"record": ["this.s", 1, {}, {}]}), "not one of lowfold's"),
        (lambda d: d.update(model={"import": ["this"]}), "not a valid 'import'"),
        (lambda d: state(d).pop("mean_"), "model lacks 'mean_'"),
        (lambda d: record(d).__setitem__(1, 2), "version 2 of PCA.*Upgrade lowfold"),
        (lambda d: record(d).__setitem__(1, 0), "not a valid 'record'"),
        (lambda d: record(d)[2].update(whiten=True), "has 'whiten'.*Upgrade lowfold"),
        (lambda d: record(d)[2].update(mean_=0), "has 'mean_', which PCA does not"),
        (lambda d: state(d).update(transform=1), "has 'transform', which PCA does not"),
        (lambda d: state(d)["moments"]["record"][2].pop("mean"), "model.moments lacks 'mean'"),
        (lambda d: state(d).update(mean_={"array": [99]}), "not a valid 'array'"),
        (lambda d: state(d).update(mean_={"range": [0, 10**12, 1]}), "too large"),
        (lambda d: state(d).update(mean_=json.loads("[" * 150 + "]" * 150)), "nested more than"),
        (lambda d: state(d).update(mean_={"zone": ["this/s"]}), "does not know the time zone"),
        (lambda d: d["arrays"][0].update(dtype="|O"), "not plain"),
        (lambda d: d["arrays"][0].update(shape=[10**12], axes=[0]), "too large"),
        (lambda d: d["arrays"][0].update(shape=[10**12, 0], axes=[0, 1]), "too large"),
        (lambda d: d["arrays"][0].update(shape=[10**6], axes=[0]), "does not match its shape"),
    ],
)
def test_an_edited_document(edit, message, path):
    rewrite(path, edit)
    with pytest.raises(ValueError, match=message):
        lowfold.load(path)
    assert "this" not in sys.modules


def test_nesting_past_the_parser(path):
    rewrite(path, members={"model.json": "[" * 10**6})
    with pytest.raises(ValueError, match="nested more than"):
        lowfold.load(path)


def test_compression_that_cannot_be_bounded(path):
    rewrite(path, compression=ZIP_BZIP2)
    with pytest.raises(ValueError, match="compression"):
        lowfold.load(path)


@pytest.mark.parametrize("is_understated", [False, True])
@pytest.mark.parametrize("member", ["model.json", "arrays/0"])
def test_a_large_member_is_never_unpacked(member, is_understated, path, monkeypatch):
    with ZipFile(path) as archive:
        honest = archive.getinfo(member).file_size
    rewrite(path, members={member: bytes(10**7)})
    if is_understated:
        sizes = [size.to_bytes(4, "little") for size in (10**7, honest)]
        path.write_bytes(path.read_bytes().replace(*sizes))
    monkeypatch.setattr(container, "MAX_BYTES", 10**6)
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="damaged" if is_understated else "too large"):
            lowfold.load(path)
        assert tracemalloc.get_traced_memory()[1] < 10**6
    finally:
        tracemalloc.stop()


def test_save_keeps_to_the_limits_of_load(monkeypatch):
    monkeypatch.setattr(container, "MAX_BYTES", 1000)
    with pytest.raises(ValueError, match="Cannot save the model: it is too large"):
        archive_bytes(fit("pca")[0])


@pytest.mark.parametrize(
    ("name", "edit", "message"),
    [
        ("pca", lambda fields: fields.pop("mean_"), "lacks 'mean_'"),
        ("pca", lambda fields: fields.update(transform=1), "has 'transform'"),
        ("inverses", lambda fields: fields.update(_posterior=None), "damaged"),
        ("forest-text", lambda fields: fields.update(_trees=None), "do not form trees"),
    ],
)
def test_an_edited_document_of_version_1(name, edit, message, path):
    path.write_bytes((FIXTURES / "v1" / f"{name}.lowfold").read_bytes())
    rewrite(path, lambda document: edit(record(document)[1]))
    with pytest.raises(ValueError, match=message):
        lowfold.load(path)


@pytest.fixture(scope="module")
def forest():
    return lowfold.FrechetForest(None, 3, min_samples_split=5).fit(X, Y)


@pytest.mark.parametrize(
    ("field", "change"),
    [
        ("children", lambda a: a * 0),
        ("children", lambda a: a + len(a)),
        ("children", lambda a: a[:, :1]),
        ("columns", lambda a: np.where(a >= 0, 3, a)),
        ("columns", lambda a: a.astype(float)),
        ("roots", lambda a: a - 1),
        ("roots", lambda a: a * 1000),
        ("roots", lambda a: a[:0]),
        ("thresholds", lambda a: a[:-1]),
        ("bounds", lambda a: np.r_[a[0], 10**6, a[2:]]),
        ("members", lambda a: a + 1000),
        ("members", lambda a: -a),
        ("shares", lambda a: a[:-1]),
    ],
)
def test_corrupt_trees(field, change, forest, path, monkeypatch):
    trees = replace(forest._trees, **{field: change(getattr(forest._trees, field))})
    monkeypatch.setattr(forest, "_trees", trees)
    lowfold.save(forest, path)
    with pytest.raises(ValueError, match="do not form trees"):
        lowfold.load(path)


def test_trees_outside_a_forest_never_read_past_a_row(forest, path):
    model = lowfold.LocalFrechetRegression(bandwidth=1.0).fit(X[:, :1], Y)
    model._fit = forest._trees
    lowfold.save(model, path)
    with pytest.raises(ValueError, match="need 3 columns, not 1"):
        lowfold.load(path).predict(X[:, :1])


def test_topics_over_too_few_words(path):
    model = fit("topics")[0]
    model.components_ = model.components_[:, :2]
    lowfold.save(model, path)
    with pytest.raises(ValueError, match="do not match its words"):
        lowfold.load(path)


def test_a_saved_formula_has_only_the_listed_transforms(path):
    model = fit("mixed")[0]
    model.coding_.formula = "y ~ print(x) + (1 | g)"
    lowfold.save(model, path)
    with pytest.raises(ValueError, match="'print' is not a transform"):
        lowfold.load(path)
