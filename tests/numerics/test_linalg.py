import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose

from lowfold.numerics.linalg import conjugate_gradients, partial_eigenpairs


def test_conjugate_gradients_solve_the_system(rng):
    root, right_side = rng.normal(size=(9, 12)), rng.normal(size=9)
    matrix = root @ root.T
    run = conjugate_gradients(
        matrix.dot, right_side, lambda r: r / matrix.diagonal(), tol=1e-12, max_iter=50
    )
    assert_allclose(run.state, np.linalg.solve(matrix, right_side))


def test_conjugate_gradients_take_an_operator_that_is_self_adjoint_in_another_inner_product(rng):
    metric, symmetric = (root @ root.T for root in rng.normal(size=(2, 6, 12)))
    matrix, right_side = symmetric @ metric, rng.normal(size=6)
    run = conjugate_gradients(
        matrix.dot, right_side, tol=1e-9, max_iter=8, inner=lambda a, b: a @ metric @ b
    )
    assert run.converged
    assert_allclose(run.state, np.linalg.solve(matrix, right_side))


def test_conjugate_gradients_can_refuse_an_indefinite_operator():
    with pytest.raises(ValueError, match="A saddle"):
        conjugate_gradients(
            np.diag([3.0, -1.0]).dot, np.ones(2), tol=1e-9, max_iter=5, if_indefinite="A saddle"
        )


def fails(matrix, subset_by_index):
    raise np.linalg.LinAlgError


def returns_too_few(matrix, subset_by_index):
    return np.empty(0), np.empty((len(matrix), 0))


@pytest.mark.parametrize("subset_solver", [scipy.linalg.eigh, fails, returns_too_few])
@pytest.mark.parametrize("count", [1, 3, 20])
def test_partial_eigenpairs_cut_through_tied_eigenvalues(rng, monkeypatch, subset_solver, count):
    spectrum = np.repeat([5.0, 2.0, 0.0], [1, 14, 5])
    axes = np.linalg.qr(rng.normal(size=(20, 20)))[0]
    matrix = axes * spectrum @ axes.T
    monkeypatch.setattr(scipy.linalg, "eigh", subset_solver)
    values, vectors = partial_eigenpairs(matrix, count)
    assert_allclose(values, spectrum[:count], atol=1e-12)
    assert_allclose(matrix @ vectors, vectors * values, atol=1e-12)
    assert_allclose(vectors.T @ vectors, np.eye(count), atol=1e-12)
