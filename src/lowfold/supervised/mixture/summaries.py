"""What a fitted mixture of inverses says about its subspace and its parameters."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri
from sklearn.utils.validation import check_is_fitted

from lowfold.memory import require_room
from lowfold.numerics.parallel import row_chunks
from lowfold.preprocessing.indicators import IndicatorsMixin
from lowfold.reducer import LinearReducer
from lowfold.spaces.grassmann import Grassmann
from lowfold.supervised.mixture.model import Mixture
from lowfold.supervised.mixture.workspace import Workspace
from lowfold.validation import check_basis, check_columns, check_level, variable_names

# The side of the largest covariance matrix that is formed: 1.8 GB.
MAX_BLOCK = 15_000


class PosteriorSummaries(IndicatorsMixin, LinearReducer):
    """A reducer whose `fit` stores a workspace, and draws of its subspace and of the mixture."""

    distances_: np.ndarray
    narrowing_variance_: float
    _space: Workspace
    _bases: np.ndarray
    _mixtures: list[Mixture]
    _signs: np.ndarray

    @property
    def draws_(self) -> np.ndarray:
        check_is_fitted(self)
        size = 8 * self.distances_.size * self.components_.size
        require_room(size, "draws_", "Use variable_intervals, or fit with a lower n_draws.")
        return self._space.whitening @ self._whitened_draws()

    def credible_radius(self, level: float = 0.95) -> float:
        """The distance from the mean within which a share `level` of the draws lie.

        For a narrowed fit, its square also holds `narrowing_variance_`.
        """
        check_is_fitted(self)
        radius = np.quantile(self.distances_, check_level(level))
        farthest = np.pi / 2 * np.sqrt(self.n_components_)
        return float(min(np.hypot(radius, np.sqrt(self.narrowing_variance_)), farthest))

    def distance_to(self, basis: Any) -> float:
        """The distance from the mean to the span of `basis`, of shape (n_features, n_components_).

        The basis is in the units of X. For another reducer, give its ``components_.T``.
        """
        check_is_fitted(self)
        basis = check_basis(basis, self.components_.T.shape)
        root = self._space.root
        return float(Grassmann().distance(root @ self.components_.T, root @ basis))

    def variable_intervals(self, level: float = 0.95) -> pd.DataFrame:
        """Equal-tailed credible intervals for each column's coefficient in each direction.

        Coefficients are for standardised columns and scores. Turning within the subspace is not
        counted, since each draw is taken in its basis nearest to the mean. A narrowed fit shares
        `narrowing_variance_` evenly among the coefficients, those of columns left out included.

        Returns
        -------
        DataFrame
            Indexed by component and variable, with columns "estimate", "lower" and "upper".
        """
        check_is_fitted(self)
        tails = (1 + np.array([-1, 1]) * check_level(level)) / 2
        standardised = self._space.whitening * self._space.deviations[:, None]
        draws = self._whitened_draws().T
        chunks = row_chunks(len(standardised), draws.shape[-1])
        bounds = np.hstack(
            [np.quantile(standardised[c] @ part, tails, axis=1) for part in draws for c in chunks]
        )
        estimates = (self.components_ * self._space.deviations).ravel()
        if self.narrowing_variance_:
            varies = np.tile(self._space.deviations > 0, self.n_components_)
            hidden = ndtri(tails)[:, None] * np.sqrt(self.narrowing_variance_ / varies.sum())
            bounds = estimates + np.copysign(np.hypot(bounds - estimates, hidden * varies), hidden)
        index = pd.MultiIndex.from_product(
            [range(self.n_components_), variable_names(self)], names=["component", "variable"]
        )
        return pd.DataFrame({"estimate": estimates, "lower": bounds[0], "upper": bounds[1]}, index)

    def noise_covariance(self, features: Any = None) -> np.ndarray:
        """The posterior mean of Δ, for the columns in `features`, by name or position, or for all.

        Along A the model leaves Δ open, since several narrow components can stand for a wide one.
        There it is the inverse of the Fisher information of x given y, which is Δ if that law is
        normal or has clusters that lie well apart, and is larger if they overlap.
        """
        check_is_fitted(self)
        columns = check_columns(self, features)
        if len(columns) > MAX_BLOCK:
            raise ValueError(
                f"{len(columns):,} columns are too many for one matrix. Name at most "
                f"{MAX_BLOCK:,} in features."
            )
        root, covariances = self._space.root[:, columns], self._space.covariances[columns]
        return root.T @ root - covariances @ _explained(self._mixtures) @ covariances.T

    def to_arviz(self) -> Any:
        """The draws for ArviZ: `basis` as in `draws_`, and `distance` to the mean."""
        check_is_fitted(self)
        try:
            import arviz
        except ImportError as error:
            raise ImportError('to_arviz needs ArviZ: pip install "lowfold[arviz]".') from error
        basis = self.draws_.reshape(*self.distances_.shape, len(self.mean_), -1)
        draws = {"basis": basis, "distance": self.distances_}
        labels: dict[str, Any] = {
            "coords": {"feature": variable_names(self)},
            "dims": {"basis": ["feature", "component"]},
        }
        if arviz.__version__.startswith("0."):
            return arviz.from_dict(posterior=draws, **labels)
        return arviz.from_dict({"posterior": draws}, **labels)

    def _whitened_draws(self) -> np.ndarray:
        return np.concatenate(self._bases) * self._signs


def _explained(mixtures: list[Mixture]) -> np.ndarray:
    """The mean of U (I − Δᵤ) Uᵀ: the whitened covariance that is not noise."""
    identity, rng = np.eye(len(mixtures[0].frame)), np.random.default_rng(0)
    total = sum(
        draw.frame.T @ (identity - draw.noise_covariance(rng)) @ draw.frame for draw in mixtures
    )
    return np.divide(total, len(mixtures))
