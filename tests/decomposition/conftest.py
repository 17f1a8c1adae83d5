from importlib import import_module

import pytest


@pytest.fixture
def pitprops(monkeypatch, pytestconfig):
    """Jeffers' (1967) correlations of 13 properties of pit props."""
    monkeypatch.syspath_prepend(pytestconfig.rootpath)
    return import_module("lectures.pitprops").CORRELATIONS.copy()
