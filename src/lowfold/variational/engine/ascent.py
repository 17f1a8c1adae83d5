"""Coordinate ascent variational inference (CAVI): raise the ELBO one variable at a time."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from lowfold.numerics.iteration import iterate
from lowfold.validation import check_positive, warn_caller
from lowfold.variational.engine.directions import combine, moved, natural, size, whitened
from lowfold.variational.engine.graph import Beliefs, Factor, FactorGraph, Variable
from lowfold.variational.engine.response import linear_response

# A fall of less than this fraction of the ELBO is rounding.
_ROUNDING = 1e-14
_MAX_HALVINGS = 30
_STEP = 1e-3  # of the differences that check a message, in standard deviations of q


@dataclass(frozen=True, repr=False)
class Posterior:
    """The result of `ascend`. Index it by a variable or its name for a SciPy distribution.

    Attributes
    ----------
    q : dict
        The mean-field distribution of each variable. Its spreads are usually too small.
    elbo_history : ndarray of shape (n_iter,)
    converged : bool
    """

    model: FactorGraph
    q: Beliefs
    elbo_history: np.ndarray
    converged: bool

    @property
    def elbo(self) -> float:
        """The lower bound on the log evidence, with all its constants."""
        return float(self.elbo_history[-1])

    @property
    def n_iter(self) -> int:
        return len(self.elbo_history)

    def __getitem__(self, variable: Variable | str) -> Any:
        return self.q[self._find(variable)].to_scipy()

    def __repr__(self) -> str:
        names = ", ".join(variable.name for variable in self.q)
        return f"Posterior({names}; elbo={self.elbo:.6g}, converged={self.converged})"

    def covariance(self, *variables: Variable | str) -> np.ndarray:
        """The linear-response covariance of these variables' entries, flattened and joined.

        Each entry costs a few dozen sweeps. Variables that are not named, such as one for each
        row, respond too, in memory proportional to their size.
        """
        return linear_response(self.model, self.q, [self._find(v) for v in variables or self.q])

    def standard_deviations(self, variable: Variable | str) -> np.ndarray:
        """The linear-response standard deviations of a variable, in the shape of its mean."""
        shape = np.shape(self.q[self._find(variable)].mean)
        return np.sqrt(self.covariance(variable).diagonal()).reshape(shape)

    def _find(self, wanted: Variable | str) -> Variable:
        for variable in self.q:
            if wanted in (variable, variable.name):
                return variable
        name = getattr(wanted, "name", wanted)
        raise KeyError(f"The model has no {name!r}. Choose from {[v.name for v in self.q]}.")


def ascend(
    factors: Iterable[Factor],
    *,
    order: Iterable[Variable] = (),
    tol: float = 1e-9,
    max_iter: int = 1000,
    accelerate: bool = True,
    name: str | None = "Coordinate ascent",
) -> Posterior:
    """Maximise E[log p(data, unknowns) − log q(unknowns)] over q independent between variables.

    The result can correct its covariances by linear response (Giordano, Broderick and Jordan,
    2015).

    Parameters
    ----------
    factors : iterable of Factor
    order : iterable of Variable
        Variables to update first in each sweep. The rest follow as the factors mention them.
    tol : float
        Stop once a step gains at most this many nats.
    max_iter : int
    accelerate : bool
        Make each step two sweeps and, where they are slow, a SQUAREM extrapolation (Varadhan and
        Roland, 2008) that is kept only if it raises the ELBO. Otherwise a step is one sweep.
    name : str or None
        For the progress bar and the convergence warning. None gives neither.
    """
    check_positive("max_iter", max_iter, whole=True)
    if tol != 0:
        check_positive("tol", tol)
    model = FactorGraph(factors, order)
    if not model.neighbours:
        raise ValueError("The model has no unknowns. Give a factor that mentions a Variable.")
    history: list[float] = []

    def step(q: Beliefs) -> tuple[Beliefs, float]:
        if accelerate:
            q, elbo = _squarem_step(model, q)
        else:
            q = sweep(model, q)
            elbo = model.elbo(q)
        if not np.isfinite(elbo):
            raise ValueError(f"The ELBO is {elbo}. Check each factor's expected log density.")
        # A real fall, which only a wrong message can cause, must not pass for convergence.
        change = elbo - history[-1] if history else np.inf
        history.append(elbo)
        return q, max(change - _ROUNDING * abs(elbo), -change - 1e-9 * (1 + abs(elbo)))

    start: Beliefs = {variable: variable.start for variable in model.neighbours}
    run = iterate(step, start, tol=tol, max_iter=max_iter, name=name)
    for factor in model.factors:
        # The library's own factors are checked by its tests, and may be costly.
        if run.converged and not type(factor).__module__.startswith("lowfold."):
            _check_messages(factor, run.state)
    return Posterior(model, run.state, np.array(history), run.converged)


def sweep(model: FactorGraph, q: Beliefs) -> Beliefs:
    """Update each variable once."""
    q = dict(q)
    for variable, factors in model.neighbours.items():
        try:
            best = q[variable].from_natural(*model.incoming(variable, q))
        except ValueError as error:
            raise ValueError(
                f"The messages to {variable.name!r} make no distribution. Give it a prior, and "
                f"check their signs and shapes. {error}"
            ) from error
        is_exact = all(factor.conjugate for factor in factors)
        q[variable] = best if is_exact else _damped(model, q, variable, best)
    return q


def _damped(model: FactorGraph, q: Beliefs, variable: Variable, proposal: Any) -> Any:
    """Halve a step in natural parameters until it does not lower the ELBO."""
    current, floor = q[variable], model.elbo(q)
    direction = tuple(a - b for a, b in zip(proposal.natural, current.natural, strict=True))
    for halvings in range(1, _MAX_HALVINGS):
        if model.elbo({**q, variable: proposal}) >= floor - _ROUNDING * abs(floor):
            return proposal
        proposal = current.moved(direction, 0.5**halvings)
    return current


def _squarem_step(model: FactorGraph, start: Beliefs) -> tuple[Beliefs, float]:
    first = sweep(model, start)
    second = sweep(model, first)
    elbo = model.elbo(second)
    origin, middle = natural(start), natural(first)
    first_difference = combine((1, middle), (-1, origin))
    second_difference = combine((1, natural(second)), (-1, middle), (-1, first_difference))
    curvature = size(second, second_difference)
    # SQUAREM's step length, in sweeps. It is ½ if they oscillate.
    step_length = min(size(second, first_difference) / curvature, 1e4) if curvature > 0 else 1
    for _ in range(3):
        if 0.75 < step_length < 1.5 or step_length == 0:
            break
        try:
            direction = combine((2, first_difference), (step_length, second_difference))
            extrapolated = sweep(model, moved(start, direction, step_length))
        except ValueError:  # the extrapolated parameters are invalid for the family
            pass
        else:
            if (raised := model.elbo(extrapolated)) > elbo:
                return extrapolated, raised
        step_length = np.sqrt(step_length)
    return second, elbo


def _check_messages(factor: Factor, q: Beliefs) -> None:
    """Warn of each message that is not the gradient of E[log f] at `q`.

    A wrong message usually raises the ELBO all the same, and converges to a wrong posterior.
    """
    for variable in factor.variables:
        if not _agrees(factor, variable, q):
            warn_caller(
                f"The message from {type(factor).__name__} to {variable.name!r} is not the "
                "gradient of its expected log density, so the posterior is wrong. Look in both "
                "for a wrong sign, a missing term or a missing factor of ½.",
                RuntimeWarning,
            )


def _agrees(factor: Factor, variable: Variable, q: Beliefs) -> bool:
    own = {variable: q[variable]}
    parts = zip(factor.message(variable, q), q[variable].statistics, strict=True)
    message = {variable: tuple(np.broadcast_to(part, np.shape(like)) for part, like in parts)}
    for direction in (message, {variable: q[variable].natural}):
        if (length := size(own, direction)) == 0:
            continue
        ahead, behind = (
            factor.expected_log_density({**q, **moved(own, direction, step / length)})
            for step in (_STEP, -_STEP)
        )
        predicted = whitened(own, message) @ whitened(own, direction) / length
        allowed = 1e-3 * (1 + size(own, message)) + 1e-12 * abs(ahead) / _STEP
        if abs((ahead - behind) / (2 * _STEP) - predicted) > allowed:
            return False
    return True
