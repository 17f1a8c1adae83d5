"""A fitted multi-index function, with nothing of the search that found it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from lowfold.arrays import beside, namespace, to_host
from lowfold.numerics import Array
from lowfold.numerics.parallel import row_chunks
from lowfold.state import saved
from lowfold.supervised.index_model.likelihoods import Likelihood
from lowfold.supervised.index_model.link import Link


def _with_link(arguments: dict[str, Any], fitted: dict[str, Any]) -> None:
    """Version 1 held the coefficients of whitened kernels, and no linear part."""
    arguments["metric"], inducing = arguments.pop("stretch"), arguments.pop("landmarks")
    intercept, d = arguments.pop("intercept"), inducing.shape[1]
    bends = arguments["whitening"] @ arguments.pop("coefficients")
    heights = np.column_stack([intercept, np.zeros((len(intercept), d)), bends.T])
    arguments["link"] = Link(np.ones(d), inducing, heights)
    arguments["whitening"] = arguments["whitening"].T


@saved("index_model", upgrades=[_with_link])
@dataclass(frozen=True)
class IndexFunction:
    """The function x ↦ g(basisᵀx), where g is the `link`, or a `likelihood`'s mean at that.

    A `metric` multiplies the scores on their way into the link. A `whitening` replaces the link's.
    """

    basis: np.ndarray
    link: Link
    likelihood: Likelihood | None = None
    metric: np.ndarray | None = None
    whitening: np.ndarray | None = None

    @property
    def dimension(self) -> int:
        return self.basis.shape[1]

    def __call__(self, X: np.ndarray) -> np.ndarray:
        return self.at_scores(X @ self.basis)

    def at_scores(self, scores: np.ndarray) -> np.ndarray:
        """The values of g, of shape (n_rows, n_outputs)."""
        eta = self.link(self._inputs(scores).T)
        return (eta if self.likelihood is None else self.likelihood.mean(eta, 0 * eta)).T

    def gradients(self, X: Array) -> Array:
        """Gradients as combinations of the columns of `basis`: (n_rows, n_outputs, dimension)."""
        inputs = self._inputs(X @ beside(self.basis, X))
        chunks = row_chunks(X.shape[0], self.link.heights.shape[1], min_rows=1024, like=X)
        return namespace(X).concat([self._slopes(inputs[rows, :]) for rows in chunks])

    @property
    def kernel_coefficients(self) -> np.ndarray:
        """The gradients' coefficients in the kernel's basis, interpolated at inducing points."""
        link = self.link
        if link.is_straight:
            return self._slopes(np.zeros((1, self.dimension)))
        whitening = link.whitening() if self.whitening is None else self.whitening
        return np.tensordot(whitening, self._slopes(link.inducing / link.inverse_scales), 1)

    def _inputs(self, scores: Array) -> Array:
        return scores if self.metric is None else scores @ beside(self.metric, scores)

    def _slopes(self, inputs: Array) -> Array:
        xp, features = namespace(inputs), self.link.features(inputs.T)
        slopes = self.link.slopes(features).values
        slopes = xp.broadcast_to(slopes, (*slopes.shape[:2], inputs.shape[0]))
        if self.likelihood is not None:
            eta = to_host(beside(self.link.heights, inputs) @ features)
            slopes = beside(self.likelihood.mean_slopes(eta, to_host(slopes)), inputs)
        slopes = xp.permute_dims(slopes, (2, 1, 0))
        return slopes if self.metric is None else slopes @ beside(self.metric.T, inputs)
