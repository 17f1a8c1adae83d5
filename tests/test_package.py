import subprocess
import sys

import pytest

import lowfold


def modules_after(code):
    script = f"{code}; import sys; print(*sys.modules)"
    return subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout.split()


def test_importing_the_package_loads_nothing_heavy():
    assert not {"sklearn", "matplotlib", "numba"} & set(modules_after("import lowfold"))


def test_importing_every_estimator_loads_no_plotting_or_compiler():
    assert not {"matplotlib", "numba"} & set(modules_after("from lowfold import *"))


def test_public_names_resolve():
    assert all(getattr(lowfold, name).__name__ == name for name in lowfold.__all__)
    with pytest.raises(AttributeError, match="Nothing"):
        _ = lowfold.Nothing
