"""The matrix-free solver for a gradient field in a reproducing kernel Hilbert space."""

from lowfold.arrays import namespace
from lowfold.numerics import Array
from lowfold.numerics.iteration import Run
from lowfold.numerics.linalg import conjugate_gradients, leading_eigenpairs
from lowfold.numerics.local_sums import LocalSums


def evaluate_field(features: Array, coefficients: Array) -> Array:
    """Σₖ features[j, k] · coefficients[k] for each j, where coefficients[k] is a matrix."""
    xp = namespace(features)
    flat = features @ xp.reshape(coefficients, (coefficients.shape[0], -1))
    return xp.reshape(flat, (-1, *coefficients.shape[1:]))


class FieldSolver:
    """Minimises the local losses of the field f(xⱼ) = Σₖ Φⱼₖ Aₖ, plus penalty · |A|².

    The normal equations Φᵀ[Bⱼ f(xⱼ)]ⱼ + penalty · A = ΦᵀR are solved by conjugate gradients. The
    preconditioner takes every Bⱼ to be a multiple of their sum. That makes the system a Kronecker
    product, which two small eigendecompositions invert for any penalty.
    """

    def __init__(self, sums: LocalSums, features: Array) -> None:
        xp = namespace(features)
        self._sums, self._features = sums, features
        self._right_side = evaluate_field(features.T, sums.right_side)
        shares = sums.traces / (xp.sum(sums.traces) + 1e-300)
        across_centres, self._centre_axes = leading_eigenpairs((features.T * shares) @ features)
        across_columns, self._column_axes = leading_eigenpairs(sums.total)
        self._spectrum = xp.abs(across_centres[:, None, None] * across_columns)

    def solve(
        self, penalty: float, *, tol: float, max_iter: int, name: str | None = None
    ) -> Run[Array]:
        """Find A, of shape (n_kernel_features, n_outputs, n_features)."""

        def apply(coefficients: Array) -> Array:
            pulls = self._sums.apply(evaluate_field(self._features, coefficients))
            return evaluate_field(self._features.T, pulls) + penalty * coefficients

        def precondition(residual: Array) -> Array:
            rotated = evaluate_field(self._centre_axes.T, residual) @ self._column_axes
            rotated /= self._spectrum + penalty
            return evaluate_field(self._centre_axes, rotated) @ self._column_axes.T

        return conjugate_gradients(
            apply,
            self._right_side,
            precondition,
            tol=tol,
            max_iter=max_iter,
            name=name,
            remedy="Raise the penalty or the bandwidth.",
        )
