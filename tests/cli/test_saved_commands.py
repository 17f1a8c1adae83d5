"""A command's model from any release must still apply. Never remake one to get this to pass."""

from pathlib import Path

import pandas as pd
import pytest

from lowfold.cli import main

FOLDERS = sorted((Path(__file__).parent / "fixtures").glob("v*/*"))


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda path: f"{path.parent.name}-{path.name}")
def test_a_released_model_gives_its_tables(folder, tmp_path, monkeypatch):
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)
    assert main(["apply", str(folder), str(folder / "new.csv"), "--out", str(tmp_path)]) == 0
    tables = sorted((folder / "expected").glob("*.csv"))
    assert tables
    for path in tables:
        expected, found = pd.read_csv(path), pd.read_csv(tmp_path / path.name)
        pd.testing.assert_frame_equal(found[expected.columns], expected, rtol=1e-6, atol=1e-9)
