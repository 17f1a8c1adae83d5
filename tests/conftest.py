import os
from pathlib import Path

import numpy as np
import pytest

SHARED = Path(os.environ.get("LOWFOLD_SHARED", Path(__file__).parents[2] / "shared"))


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def shared():
    """A function from a name to its path among the reference outputs and real data."""

    def find(name):
        if not (SHARED / name).exists():
            pytest.skip(f"{name} is not part of the project, and is absent from {SHARED}")
        return SHARED / name

    return find


@pytest.fixture(scope="session")
def subspace_error():
    """The mean squared sine of the principal angles between the row spans of two matrices."""

    def error(estimate, truth):
        overlap = np.linalg.qr(truth.T)[0].T @ np.linalg.qr(estimate.T)[0]
        return 1 - np.sum(overlap**2) / len(truth)

    return error
