"""Factors with Gaussian errors, and the prior that suits their precisions."""

from typing import Any

import numpy as np
from scipy.special import gammaln

from lowfold.numerics.parallel import row_chunks
from lowfold.variational.engine import arguments
from lowfold.variational.engine.family import Natural, above, cholesky, log_determinant
from lowfold.variational.engine.gaussian import LOG_TWO_PI, Gaussian, times
from lowfold.variational.engine.graph import Beliefs, Factor, Variable
from lowfold.variational.engine.precisions import Gamma, Wishart


class _Errors(Factor):
    """`count` independent errors of length d, from N(0, precision⁻¹)."""

    def __init__(self, count: int, d: int, precision: Any, *others: Any) -> None:
        if isinstance(precision, Variable):
            shape = arguments.shape_of("precision", precision, Gamma, Wishart)
            allowed = [(d, d)] if isinstance(precision.start, Wishart) else [(), (d,)]
        else:
            precision = np.asarray(precision, dtype=np.float64)
            shape, allowed = precision.shape, [(), (d,), (d, d)]
        if shape not in allowed:
            raise ValueError(f"precision has shape {shape}. Give it one of the shapes {allowed}.")
        if not isinstance(precision, Variable):
            matrix = precision if len(shape) == 2 else precision * np.eye(d)
            self._known = matrix, log_determinant(cholesky("precision", matrix))
        self.count, self.d, self.precision = count, d, precision
        self.variables = tuple(v for v in (*others, precision) if isinstance(v, Variable))

    def scatter(self, q: Beliefs) -> np.ndarray:
        """The expected sum of the errors' outer products."""
        raise NotImplementedError

    def pull(self, variable: Variable, q: Beliefs, precision: np.ndarray) -> Natural:
        """The message to a Gaussian variable, given the expected precision matrix."""
        raise NotImplementedError

    def expected_log_density(self, q: Beliefs) -> float:
        matrix, log_volume = self._expected_precision(q)
        squares = np.sum(matrix * self.scatter(q))
        return (self.count * (log_volume - self.d * LOG_TWO_PI) - squares) / 2

    def message(self, variable: Variable, q: Beliefs) -> Natural:
        if variable is not self.precision:
            return self.pull(variable, q, self._expected_precision(q)[0])
        scatter, half = self.scatter(q), np.asarray(self.count / 2)
        if isinstance(variable.start, Wishart):
            return half, -scatter / 2
        if np.ndim(variable.start.mean) == 1:
            return half, -scatter.diagonal() / 2
        return half * self.d, -scatter.trace() / 2

    def _expected_precision(self, q: Beliefs) -> tuple[np.ndarray, Any]:
        """The precision's mean as a matrix, and the mean of its log determinant."""
        if not isinstance(self.precision, Variable):
            return self._known
        belief = q[self.precision]
        if isinstance(belief, Wishart):
            return belief.mean, belief.mean_log_determinant
        return belief.mean * np.eye(self.d), self.d * np.mean(belief.mean_log)


class Normal(_Errors):
    """xᵢ ~ N(mean[groupsᵢ], precision⁻¹), as a likelihood or as a prior.

    Parameters
    ----------
    x : array of shape (n,) or (n, d), or a `Gaussian` variable of shape (d,) or (n, d)
    mean : number, array of shape (d,), or a `Gaussian` variable of shape (d,) or (g, d)
    precision : number, array, `Gamma` variable or `Wishart` variable
        Of shape () if the d entries share it, (d,) if each has its own, or (d, d).
    groups : integer array of shape (n,), optional

    Examples
    --------
    >>> from lowfold.variational import ascend
    >>> mean = Variable("mean", Gaussian(0, 1))
    >>> float(ascend([Normal([1, 2, 5], mean, precision=1)])["mean"].mean())
    2.0
    """

    def __init__(self, x: Any, mean: Any, precision: Any, groups: Any = None) -> None:
        if isinstance(x, Variable):
            *rows, d = arguments.shape_of("x", x, Gaussian)
        else:
            x = arguments.data("x", x)
            *rows, d = (x := x[:, None] if x.ndim == 1 else x).shape
        if isinstance(mean, Variable):
            *batch, length = arguments.shape_of("mean", mean, Gaussian)
        else:
            mean = arguments.data("mean", mean)
            *batch, length = (mean := np.repeat(mean, d) if mean.shape == (1,) else mean).shape
        if length != d or len(rows) > 1 or x is mean:
            raise ValueError(
                f"x has shape {(*rows, d)} and mean {(*batch, length)}. Give two different things "
                "of shapes (n, d), and (d,) or (g, d); g numbers have shape (g, 1)."
            )
        super().__init__(rows[0] if rows else 1, d, precision, x, mean)
        self.x, self.mean, self._batch = x, mean, tuple(batch)
        self._codes = arguments.members(groups, self.count, self._batch)
        self._sizes = arguments.totals(np.ones(self.count), self._codes, self._batch)

    def scatter(self, q: Beliefs) -> np.ndarray:
        gaps = self._rows(self.x, q) - self._rows(self.mean, q)[self._codes]
        scatter = gaps.T @ gaps
        for part, repeats in ((self.x, 1), (self.mean, self._sizes[..., None, None])):
            if isinstance(part, Variable):
                scatter += (repeats * q[part].covariance).reshape(-1, self.d, self.d).sum(axis=0)
        return scatter

    def pull(self, variable: Variable, q: Beliefs, precision: np.ndarray) -> Natural:
        if variable is self.x:
            centres = self._rows(self.mean, q)[self._codes].reshape(variable.start.mean.shape)
            return centres @ precision, -precision / 2
        sums = arguments.totals(self._rows(self.x, q), self._codes, self._batch)
        return sums @ precision, -self._sizes[..., None, None] * precision / 2

    def _rows(self, part: Any, q: Beliefs) -> np.ndarray:
        return (q[part].mean if isinstance(part, Variable) else part).reshape(-1, self.d)


class LeastSquares(_Errors):
    """`count` errors whose squares sum to residual + |target − root · coefficients|².

    A batch of roots and targets gives blocks of coefficients whose columns are orthogonal.
    """

    def __init__(
        self,
        root: np.ndarray,
        target: np.ndarray,
        residual: float,
        count: int,
        coefficients: Variable,
        precision: Any,
    ) -> None:
        super().__init__(count, 1, precision, coefficients)
        self.root, self.target, self.residual = root, target, residual
        self.gram = root.mT @ root

    def scatter(self, q: Beliefs) -> np.ndarray:
        belief = q[self.variables[0]]
        misfit = np.sum((self.target - times(self.root, belief.mean)) ** 2)
        return np.array([[self.residual + misfit + np.sum((self.root @ belief.root) ** 2)]])

    def pull(self, variable: Variable, q: Beliefs, precision: np.ndarray) -> Natural:
        return precision.item() * times(self.root.mT, self.target), -precision * self.gram / 2


class Linear(LeastSquares):
    """yᵢ ~ N(Xᵢ · coefficients, 1 / precision), for a `Gaussian` variable.

    The precision is a number or a `Gamma` variable. X holds its own column of ones, if any. The
    rows are read once.

    Examples
    --------
    >>> from lowfold.variational import ascend
    >>> slope = Variable("slope", Gaussian(0, 1e6))
    >>> float(ascend([Linear([2, 4], [[1], [2]], slope, 1)])["slope"].mean().round(3))
    2.0
    """

    def __init__(self, y: Any, X: Any, coefficients: Variable, precision: Any) -> None:
        y = arguments.data("y", y)
        X = arguments.design(y, X, arguments.shape_of("coefficients", coefficients, Gaussian))
        # A triangular factor keeps small residuals, which cross-products would cancel away.
        triangle = np.empty((0, X.shape[1] + 1))
        for rows in row_chunks(len(X), X.shape[1], min_rows=4 * X.shape[1]):
            stacked = np.vstack([triangle, np.column_stack([X[rows], y[rows]])])
            triangle = np.asarray(np.linalg.qr(stacked, mode="r"))
        super().__init__(triangle[:, :-1], triangle[:, -1], 0, len(y), coefficients, precision)


class GammaRate(Factor):
    """x ~ Gamma(shape, rate), for `Gamma` variables: one rate, or one for each entry of x.

    With shape ½ and the prior Gamma(½, 1/s²) on the rate, 1/√x is half-Cauchy with scale s.

    Examples
    --------
    >>> precision = Variable("precision", start=Gamma(1, 1))
    >>> half_cauchy = GammaRate(precision, 0.5, Variable("rate", Gamma(0.5, 1)))
    """

    def __init__(self, x: Variable, shape: float, rate: Variable) -> None:
        entries = arguments.shape_of("x", x, Gamma)
        if arguments.shape_of("rate", rate, Gamma) not in ((), entries):
            raise ValueError(f"rate must be one number, or have the shape of x, {entries}.")
        self.variables = (x, rate)
        self.shape = np.broadcast_to(above("shape", shape), entries)

    def expected_log_density(self, q: Beliefs) -> float:
        x, rate = (q[variable] for variable in self.variables)
        logs = self.shape * rate.mean_log + (self.shape - 1) * x.mean_log - gammaln(self.shape)
        return np.sum(logs - rate.mean * x.mean)

    def message(self, variable: Variable, q: Beliefs) -> Natural:
        x, rate = (q[variable] for variable in self.variables)
        if variable is self.variables[0]:
            return self.shape - 1, -rate.mean
        return (self.shape, -x.mean) if np.ndim(rate.mean) else (self.shape.sum(), -x.mean.sum())
