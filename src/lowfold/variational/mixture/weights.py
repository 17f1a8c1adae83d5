"""Mixing weights as products of Dirichlet entries: log πₖ = paths[k] · log x."""

from dataclasses import dataclass

import numpy as np

from lowfold.variational.engine import Dirichlet


@dataclass(frozen=True)
class WeightPrior:
    """A symmetric Dirichlet on `n_components` weights, or a Dirichlet process truncated there.

    `concentration` is the total for either, so the first tends to the second.
    """

    n_components: int
    concentration: float
    is_process: bool

    def on(self, n_used: int) -> tuple[Dirichlet, np.ndarray]:
        """The prior and the paths of the first `n_used` weights. The rest are lumped together."""
        n_unused = self.n_components - n_used
        if self.is_process and self.n_components > 1:
            n_sticks = n_used if n_unused else n_used - 1
            taken, passed = np.eye(n_used, n_sticks), np.tri(n_used, n_sticks, -1)
            sticks = Dirichlet(np.tile([1, self.concentration], (n_sticks, 1)))
            return sticks, np.stack([taken, passed], axis=-1)
        sizes = np.append(np.ones(n_used), [n_unused] if n_unused else [])
        return Dirichlet(sizes * self.concentration / self.n_components), np.eye(n_used, len(sizes))


def along(paths: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The sum of `values`, which have the Dirichlet's shape, along each path."""
    return paths.reshape(len(paths), -1) @ values.ravel()


def expected_product(belief: Dirichlet, powers: np.ndarray) -> float:
    """E[∏ x^powers], so that one path gives a weight's mean and two give a second moment."""
    raised = belief.moved((powers,), 1)
    return float(np.exp(np.sum(raised.log_normaliser() - belief.log_normaliser())))
