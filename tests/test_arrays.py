"""Other libraries' arrays, where they cannot be worked on as they are."""

import array_api_strict as xp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from lowfold import PCA, SIR, GlobalFrechetRegression, validation
from lowfold.arrays import to_host
from lowfold.numerics import linalg

X = np.random.default_rng(0).normal(size=(60, 3)).astype(np.float32)
Y = X[:, 0] + X[:, 1] / 2


def on(name, array):
    return xp.asarray(array, device=xp.Device(name))


@pytest.mark.parametrize(
    "check",
    [
        lambda column: validation.check_numbers(column, 6),
        lambda column: validation.check_labels(column, 6)[1],
        lambda column: validation.check_sample_weight(column, 6),
        lambda column: validation.check_groups(column, 6),
        lambda column: validation.check_basis(column, (6, 1)),
        lambda column: validation.check_scores(PCA(1).fit(X), column),
        validation.target_type,
    ],
)
def test_every_check_copies_to_the_host(check):
    column = np.array([1.0, 2, 1, 2, 1, 2])
    assert_array_equal(check(on("device1", column)), check(column))


def test_a_device_without_float64_is_served_from_the_host():
    rows, y = on("no_float64", X), on("no_float64", Y)
    for model in PCA(2), SIR(1):
        assert_array_equal(model.fit(rows, y).transform(rows), model.fit(X, Y).transform(X))
    model = GlobalFrechetRegression()
    assert model.fit(rows, y).score(rows, Y) == model.fit(X, Y).score(X, Y)


def test_bfloat16_is_read_exactly():
    torch = pytest.importorskip("torch")
    rows, y = (torch.asarray(array).bfloat16().requires_grad_() for array in (X, Y))
    held = [array.detach().double().numpy() for array in (rows, y)]
    assert_array_equal(to_host(rows), held[0])
    assert_allclose(SIR(1).fit(rows, y).components_, SIR(1).fit(*held).components_, atol=1e-4)


def test_a_long_stack_is_decomposed_in_batches_on_a_device(monkeypatch, rng):
    monkeypatch.setattr(linalg, "_DEVICE_BATCH", 4)
    factors = rng.normal(size=(2, 5, 3, 3))
    matrices, sizes, eigh = factors @ factors.mT, [], xp.linalg.eigh
    monkeypatch.setattr(xp.linalg, "eigh", lambda x: sizes.append(x.shape[0]) or eigh(x))
    found = linalg.eigh(on("device1", matrices))
    assert sizes == [4, 4, 2]
    for ours, expected in zip(found, np.linalg.eigh(matrices), strict=True):
        assert_array_equal(to_host(ours), expected)
