"""What a command saves beside its model, in this format version and the first."""

import json
from dataclasses import fields
from pathlib import Path
from zipfile import ZipFile

import pandas as pd
import pytest

from lowfold.cli.arguments import Options, build_parser
from lowfold.cli.saved import ReduceRecord, record_in
from lowfold.storage import read_archive

RELEASED = sorted((Path(__file__).parent / "fixtures" / "v1").glob("*/model.lowfold"))


@pytest.mark.parametrize("path", RELEASED, ids=lambda path: path.parent.name)
def test_released_metadata_gives_a_record_and_keeps_all_its_keys(path):
    with ZipFile(path) as archive:
        written = json.loads(archive.read("model.json"))["metadata"]
    metadata = read_archive(path)[1]
    assert {key: metadata[key] for key in written} == written
    command, record = record_in(metadata)
    assert (command, record.recipe) == (written["command"], written.get("plan", written)["recipe"])


def test_reduce_saves_its_record_and_not_its_summary(run, rng, no_pictures):
    frame = pd.DataFrame(rng.normal(size=(40, 2)), columns=["a", "b"])
    frame.assign(y=(frame["a"] > 0) * 7).to_csv("t.csv", index=False)
    summary = run("reduce", "t.csv", "--target", "y", "--method", "sir")
    metadata = read_archive("out/model.lowfold")[1]
    assert set(metadata) == {"command", *(each.name for each in fields(ReduceRecord))}
    assert (metadata["classes"], metadata["held_out"]) == (["0", "7"], summary["held_out"])
    assert record_in(metadata | {"added_later": 1}) == record_in(metadata)
    del metadata["target"]
    assert record_in(metadata) is None


def test_options_cannot_hold_state():
    options = Options(build_parser().parse_args(["pca", "t.csv", "--out", "out"]))
    with pytest.raises(AttributeError, match="'table' cannot be set"):
        options.table = None
