"""The trade between sparsity and variance, along a sequence of fits."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from lowfold.plot import sparsity_path

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class SparsityPath:
    """The fits of `SparsePCA.path`, in the order of their settings.

    Attributes
    ----------
    settings : ndarray of shape (n_steps, n_components)
        The penalties or counts that were asked for.
    n_nonzero, explained_variance_ratio : ndarray of shape (n_steps, n_components)
        Both are zero for a component that its penalty emptied.
    components : ndarray of shape (n_steps, n_components, n_features)
    converged : ndarray of shape (n_steps,)
    pca_ratio : float
        The share of the variance that as many ordinary components explain: the ceiling.
    """

    settings: np.ndarray
    n_nonzero: np.ndarray
    explained_variance_ratio: np.ndarray
    components: np.ndarray = field(repr=False)
    converged: np.ndarray
    pca_ratio: float

    def plot(self, ax: Axes | None = None) -> Figure:
        """Draw the adjusted variance against the number of non-zero loadings."""
        return sparsity_path(self.n_nonzero, self.explained_variance_ratio, self.pca_ratio, ax=ax)
