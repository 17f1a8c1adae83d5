"""The result of `bootstrap_subspace`: a confidence radius, intervals and selection frequencies."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

import lowfold.plot as plot
from lowfold.decomposition.sparse.base import SparseReducer
from lowfold.inference.bootstrap.metric import METRICS, Metric
from lowfold.inference.result import Result
from lowfold.reducer import LinearReducer
from lowfold.spaces.grassmann import Grassmann
from lowfold.validation import check_basis, check_level, check_positive, variable_names

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MAX_PRINTED = 10
_MAX_RANKED = 400


@dataclass(frozen=True, repr=False, eq=False)
class SubspaceBootstrap(Result):
    """The uncertainty of a reducer's subspace. Distances are 2-norms of principal angles.

    Attributes
    ----------
    reducer : LinearReducer
        The fit to all the rows, whose subspace is the estimate.
    halves : ndarray of shape (n_resamples, 2, n_features, n_components)
        The fits to the halves, in the units of X, each in its basis nearest to the estimate.
    metric : Metric
    level : float
        The confidence level wherever no other is given.
    n_units, degrees_of_freedom : int
        The independent groups or rows, and how many contrasts between them were resampled.
    n_unconverged : int
        The halves whose fit did not converge. They are kept.
    """

    reducer: LinearReducer
    halves: np.ndarray
    metric: Metric
    level: float
    n_units: int
    degrees_of_freedom: int
    n_unconverged: int

    @cached_property
    def distances(self) -> np.ndarray:
        """From each split, a draw of the estimate's distance from the truth, in radians."""
        return np.linalg.norm(self._angles, axis=1)

    @property
    def spread(self) -> float:
        """The root mean square of `distances`: the standard error of the subspace."""
        return float(np.sqrt(np.mean(self.distances**2)))

    @cached_property
    def mean(self) -> np.ndarray:
        """The Grassmann mean of the halves' subspaces, laid out as ``components_.T``."""
        lifted = self.metric.lift(np.concatenate(self.halves))
        found = self.metric.lower(Grassmann().find_means(lifted).points[0])
        return self.metric.nearest(found, self.reducer.components_.T)

    def confidence_radius(self, level: float | None = None) -> float:
        """The distance from the estimate within which the true subspace lies, at this level.

        It is at least a right angle if more than 1 − level of the splits lose a direction. If there
        are too few resamples for the level, it is the largest distance possible.
        """
        # The estimate's own error is one more draw, as the observed statistic is in a p-value.
        rank = int(np.ceil(self._level(level) * (len(self.distances) + 1) - 1e-9))
        farthest = np.pi / 2 * np.sqrt(self.reducer.n_components_)
        return float(np.append(np.sort(self._bounds), farthest)[max(rank, 1) - 1])

    def distance_to(self, basis: Any) -> float:
        """The distance from the estimate to the span of `basis`, in the metric of the radius.

        The basis is in the units of X, with shape (n_features, n_components). For another reducer,
        give its ``components_.T``.
        """
        estimate = self.reducer.components_.T
        bases = estimate, check_basis(basis, estimate.shape)
        return float(Grassmann().distance(*map(self.metric.lift, bases)))

    def variable_intervals(self, level: float | None = None) -> pd.DataFrame:
        """A confidence interval for each column's coefficient in each direction, one at a time.

        Directions have unit length in the metric, and columns are standardised unless it is "raw".
        Turning within the subspace is not counted: the intervals are for the true subspace's
        basis that is nearest to the estimate.

        Returns
        -------
        DataFrame
            Indexed by component and variable, with "estimate", "standard_error", "lower", "upper".
        """
        estimates = (self._estimate * self.metric.scale[:, None]).T.ravel()
        errors = self._standard_errors.T.ravel()
        dof = 1 / (1 / self.degrees_of_freedom + 1 / len(self.halves))
        margins = stdtrit(dof, (1 + self._level(level)) / 2) * errors
        index = pd.MultiIndex.from_product(
            [range(self.reducer.n_components_), self._names], names=["component", "variable"]
        )
        bounds = {"lower": estimates - margins, "upper": estimates + margins}
        return pd.DataFrame({"estimate": estimates, "standard_error": errors, **bounds}, index)

    def selection_frequencies(self, n_selected: int | None = None) -> pd.Series:
        """The share of the halves in which each column is among the `n_selected` largest.

        A column's size is the norm of its coefficients, and one of size zero is never selected.
        By default a sparse reducer selects all the others. A dense one selects as many as have an
        interval clear of zero after Bonferroni's correction, and at least one for each direction.
        """
        if n_selected is None:
            n_selected = self._natural_count()
        count = min(check_positive("n_selected", n_selected, whole=True), len(self._names))
        sizes = np.linalg.norm(np.concatenate(self.halves), axis=2) * self.metric.scale
        least = np.partition(sizes, -count, axis=1)[:, [-count]]
        # Copies of a column tie to within rounding, and are selected together.
        shares = np.mean((sizes >= least * (1 - 1e-9)) & (sizes > 0), axis=0)
        return pd.Series(shares, pd.Index(self._names, name="variable"), name="selected")

    def to_frame(self) -> pd.DataFrame:
        """`variable_intervals`, with each variable's selection frequency as "selected"."""
        shares = self.selection_frequencies().to_numpy()
        selected = np.tile(shares, self.reducer.n_components_)
        return self.variable_intervals().assign(selected=selected)

    def summary(self) -> str:
        radius, table = self.confidence_radius(), self.to_frame()
        lines = [
            f"{type(self.reducer).__name__} subspace of dimension {self.reducer.n_components_}, "
            f"from {len(self.halves):,} splits of {self.n_units:,} independent units into halves",
            f"Angles are between {METRICS[self.metric.name]}.",
            f"Spread {np.degrees(self.spread):.3g}°; {100 * self.level:g}% confidence radius "
            f"{np.degrees(radius):.3g}° ({radius:.3g} radians)",
        ]
        if radius > np.pi / 4:
            lines.append("Some direction is barely determined, and intervals may be too narrow.")
        if self.n_unconverged:
            lines.append(f"The fits to {self.n_unconverged:,} halves did not converge.")
        if len(table) > _MAX_PRINTED:
            lines.append(f"The {_MAX_PRINTED} largest of {len(table):,} coefficients:")
        largest = np.argsort(-np.abs(table["estimate"].to_numpy()), kind="stable")[:_MAX_PRINTED]
        return "\n".join([*lines, table.iloc[np.sort(largest)].to_string(float_format="%.3f")])

    def plot(self) -> "Figure":
        """The distances and their radius, the selection frequencies, and the intervals."""
        radius = self.confidence_radius()
        return plot.subspace_uncertainty(self.distances, radius, self.to_frame(), self.level)

    @cached_property
    def _estimate(self) -> np.ndarray:
        return self.metric.normalised(self.reducer.components_.T)

    @cached_property
    def _angles(self) -> np.ndarray:
        """From each split, a draw of the principal angles between the estimate and the truth."""
        pairs = self.metric.lift(self.halves).swapaxes(0, 1)
        return _spearman_brown(Grassmann().principal_angles(*pairs))

    @cached_property
    def _bounds(self) -> np.ndarray:
        """The `distances`, with a right angle for each direction that a half has lost.

        A half has lost a direction if it is better aligned with a competing one: if tan²θ > k, for
        an angle θ that is shared among k competitors. The share of such splits acts as a p-value
        for the eigengap, and without a gap no angle can be ruled out, as in Fieller's interval.
        """
        lifted, estimate = self.metric.lift(self.halves), self.metric.lift(self._estimate)
        turns = np.sort(Grassmann().principal_angles(lifted, estimate)).max(axis=1)
        is_lost = turns > np.pi / 4
        if is_lost.any():
            is_lost = np.tan(turns) ** 2 > _stable_rank(np.concatenate(lifted), estimate)
        return np.linalg.norm(np.where(is_lost, np.pi / 2, np.sort(self._angles)), axis=1)

    @cached_property
    def _standard_errors(self) -> np.ndarray:
        gaps = (self.halves[:, 0] - self.halves[:, 1]) / 2
        # Noise takes up some of a unit direction's length, and so shrinks every true coefficient.
        # It does so in both halves, where their difference cannot show it.
        sines = np.minimum(np.linalg.norm(self.metric.lift(gaps), axis=1), np.sqrt(0.5))
        shrinkage = 1 - np.cos(_spearman_brown(2 * np.arcsin(sines)))
        squares = np.mean(gaps**2, axis=0) + np.mean(shrinkage**2, axis=0) * self._estimate**2
        return np.sqrt(squares) * self.metric.scale[:, None]

    @property
    def _names(self) -> list[Any]:
        return variable_names(self.reducer)

    def _natural_count(self) -> int:
        if isinstance(self.reducer, SparseReducer):
            return len(self._names)
        table = self.variable_intervals(1 - (1 - self.level) / self._estimate.size)
        is_clear = (table["lower"] * table["upper"] > 0).to_numpy().reshape(self._estimate.T.shape)
        return max(int(is_clear.any(axis=0).sum()), self.reducer.n_components_)

    def _level(self, level: float | None) -> float:
        return self.level if level is None else check_level(level)


def _stable_rank(bases: np.ndarray, estimate: np.ndarray) -> float:
    """The stable rank of the departures of the `bases` from the estimate.

    It is 1 where one eigenvalue nearly ties, and large where many columns each add a little noise.
    """
    frames, own = np.linalg.qr(bases[:_MAX_RANKED]).Q, np.linalg.qr(estimate).Q
    departures = frames - own @ (own.T @ frames)
    # Only the direction of each subspace that is farthest from the estimate can be lost.
    farthest = departures @ np.linalg.eigh(departures.mT @ departures).eigenvectors[..., -1:]
    sizes = np.linalg.svd(farthest[..., 0], compute_uv=False)
    return float(sizes @ sizes / sizes[0] ** 2) if sizes[0] else 1.0


def _spearman_brown(between_halves: np.ndarray) -> np.ndarray:
    """The angle φ between a whole sample's fit and the truth, if its halves' fits differ by θ.

    The Spearman–Brown formula gives cos²φ = 2 cos θ / (1 + cos θ), or sin φ = tan(θ / 2). That is
    θ / 2 for small angles, and a right angle where the halves have nothing in common.
    """
    return np.arcsin(np.minimum(np.tan(between_halves / 2), 1))
