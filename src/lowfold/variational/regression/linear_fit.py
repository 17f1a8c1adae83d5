"""Linear regression with unknown noise and prior scales, in standardised units."""

from dataclasses import dataclass, replace

import numpy as np

from lowfold.numerics.coordinates import PrincipalCoordinates
from lowfold.numerics.parallel import row_chunks
from lowfold.variational.engine import Gamma, Gaussian, Posterior, Variable, ascend
from lowfold.variational.engine.normal import GammaRate, LeastSquares, Normal
from lowfold.variational.regression.heavy_tails import Likelihood, prior_variances, rescaled

# A fraction of y's variance. Without a floor an exact fit has no maximum.
_NOISE_FLOOR = 1e-20


@dataclass(frozen=True)
class LinearProblem:
    """Centred rows, reduced so that the squared error of w is residual + |target − root · w|².

    `root` is a stack of blocks, which are single numbers for uncorrelated coordinates.
    """

    coordinates: PrincipalCoordinates
    root: np.ndarray
    target: np.ndarray
    residual: float
    n_rows: int

    @classmethod
    def of(cls, X: np.ndarray, y: np.ndarray) -> "LinearProblem":
        """For a standardised `y`, on the principal coordinates of `X`."""
        coordinates, n = PrincipalCoordinates.of(X, standardise=True), len(X)
        coordinates.require_rank(1)
        chunks, mean = row_chunks(*X.shape), coordinates.mean
        products = sum(y[rows] @ (X[rows] - mean) for rows in chunks)
        lengths = np.sqrt(n * coordinates.variances)
        target = (products / coordinates.scale) @ coordinates.axes / lengths
        slopes = coordinates.in_columns(target / lengths)
        residual = sum(np.sum((y[rows] - (X[rows] - mean) @ slopes) ** 2) for rows in chunks)
        return cls(
            coordinates, lengths[:, None, None], target[:, None], residual + n * _NOISE_FLOOR, n
        )

    def with_heavy_tails(self, noise: float, shared: float, scale: float) -> "LinearProblem | None":
        """The problem rescaled for a heavy-tailed prior, or None if the shared one will do."""
        root = self.root[:, 0] * self.coordinates.axes[self.coordinates.deviations > 0].T
        likelihood = Likelihood(root, self.target[:, 0], noise, self.n_rows, self.residual)
        variances = prior_variances(likelihood, shared, scale, largest=20 * max(shared, 1))
        if variances is None:
            return None
        coordinates, rotation = rescaled(self.coordinates, variances)
        lengths = np.sqrt(self.n_rows * coordinates.variances)[:, None, None]
        return replace(self, coordinates=coordinates, root=lengths, target=rotation @ self.target)

    def on_columns(self) -> "LinearProblem":
        """The same problem with a weight for each column that varies."""
        varies = self.coordinates.deviations > 0
        root = self.root[:, 0] * self.coordinates.axes[varies].T
        axes = np.zeros((len(varies), varies.sum()))
        axes[varies] = np.eye(varies.sum())
        # Dependent columns with next to no noise would make the precision singular to rounding.
        floor = 1e-12 * self.n_rows**2 if len(root) < varies.sum() else 0
        return LinearProblem(
            replace(self.coordinates, axes=axes, variances=np.ones(varies.sum())),
            root,
            self.target[:, 0],
            max(self.residual, floor),
            self.n_rows,
        )


def maximise_elbo(problem: LinearProblem, scale: float, tol: float, max_iter: int) -> Posterior:
    """The mean-field fit, with half-Cauchy priors of scale 1 on σ and `scale` on s."""
    shape = problem.root.shape[:-2] + problem.root.shape[-1:]
    each = np.ones(shape if len(shape) == 1 else ())
    weights = Variable("weights", start=Gaussian(np.zeros(shape), 1))
    # Little noise and a wide prior at the start avoid the optimum where all weights are zero.
    noise = Variable("noise", start=Gamma(1, 0.01))
    shrinkage = Variable("shrinkage", start=Gamma(each, 1))
    # Integrating out the intercept's flat prior uses up one row.
    rows = problem.root, problem.target, problem.residual, problem.n_rows - 1
    factors = [
        LeastSquares(*rows, weights, noise),
        Normal(weights, 0, shrinkage),
        GammaRate(noise, 0.5, Variable("noise rate", Gamma(0.5, 1), Gamma(1, 100))),
        GammaRate(shrinkage, 0.5, Variable("shrinkage rate", Gamma(each / 2, scale**-2))),
    ]
    return ascend(factors, tol=tol, max_iter=max_iter, name="Regression")
