"""One safeguarded Gauss–Newton step, solved by preconditioned conjugate gradients."""

from typing import Protocol

import numpy as np

from lowfold.numerics.linalg import conjugate_gradients
from lowfold.supervised.index_model.likelihoods import Derivatives
from lowfold.supervised.index_model.rows import RowLikelihood

_MAX_HALVINGS = 4


class Linearisation(Protocol):
    """A model's Jacobian J in some parameters, and its quadratic penalty on them."""

    def eta_after(self, change: np.ndarray) -> np.ndarray:
        """η itself, after a change in the parameters."""

    def push(self, change: np.ndarray) -> np.ndarray:
        """J times a change in the parameters."""

    def pull(self, gradient: np.ndarray) -> np.ndarray:
        """Jᵀ times a gradient in η."""

    def penalty(self, parameters: np.ndarray) -> np.ndarray:
        """The penalty's matrix times the parameters."""

    def precondition(self, gradient: np.ndarray) -> np.ndarray:
        """An approximate inverse Hessian times a gradient."""


def newton_step(
    model: Linearisation, derivatives: Derivatives, gradient: np.ndarray, max_iter: int = 6
) -> np.ndarray:
    def hessian_times(change: np.ndarray) -> np.ndarray:
        return model.pull(derivatives.times(model.push(change))) + model.penalty(change)

    run = conjugate_gradients(
        hessian_times, gradient, model.precondition, tol=0.1, max_iter=max_iter
    )
    return run.state


def ascend(
    model: Linearisation, parameters: np.ndarray, rows: RowLikelihood
) -> tuple[np.ndarray, np.ndarray, float]:
    """A change that raises the penalised likelihood, the new η, and the gain. It may be zero."""

    def objective(change: np.ndarray) -> tuple[float, np.ndarray]:
        eta, moved = model.eta_after(change), parameters + change
        return rows.objective(eta) - np.vdot(moved, model.penalty(moved)) / 2, eta

    unchanged = np.zeros_like(parameters)
    before, eta = objective(unchanged)
    derivatives = rows.derivatives(eta)
    gradient = model.pull(derivatives.gradient) - model.penalty(parameters)
    change = newton_step(model, derivatives, gradient)
    for _ in range(_MAX_HALVINGS):
        after, moved_eta = objective(change)
        if after > before:
            return change, moved_eta, after - before
        change = change / 2.5
    return unchanged, eta, 0.0
