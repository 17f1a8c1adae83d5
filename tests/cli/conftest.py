import json

import pytest

from lowfold.cli import main


@pytest.fixture
def run(tmp_path, capsys, monkeypatch):
    """Run a command in a scratch folder, and return its summary or its error.

    The exit status must be `status`, unless that is None.
    """
    monkeypatch.chdir(tmp_path)

    def call(*words, out="out", status=0):
        code = main([*map(str, words), "--out", out, "--json"])
        printed = capsys.readouterr()
        assert status in (code, None), printed.err
        return printed.err if code else json.loads(printed.out)

    return call


@pytest.fixture
def no_pictures(monkeypatch):
    monkeypatch.setattr("lowfold.cli.figures.png_bytes", lambda figure: b"")
    monkeypatch.setattr("lowfold.cli.figures.vector_figure", lambda figure: (b"", (1, 1), []))
