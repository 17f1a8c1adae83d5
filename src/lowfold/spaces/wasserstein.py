"""Distributions on the line, held as quantiles."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import isotonic_regression

from lowfold.messages import Message, slot
from lowfold.spaces import quantiles as convert
from lowfold.spaces.base import as_stack
from lowfold.spaces.distributions import VALUE_ROUNDING, Distributions
from lowfold.spaces.embedded import EmbeddedSpace
from lowfold.spaces.levels import check_level_weights, check_levels
from lowfold.spaces.long_table import join_predictors, read_long_table
from lowfold.spaces.matrices import ROUNDING
from lowfold.state import saved
from lowfold.validation import check_points, check_positive, refuse_points

MAX_LEVELS = 10**6
DEFAULT_LEVELS = 200

_OTHER_FORMS = Message(
    "Each row must hold quantiles; ",
    slot(
        "other_forms",
        "convert other forms with the space's from_samples, from_histograms, from_densities or "
        "from_table",
    ),
    ".",
)


@saved("Wasserstein")
class Wasserstein(EmbeddedSpace):
    """Distributions on the line under the 2-Wasserstein distance. A point is a row of q quantiles.

    The squared distance is Σₖ wₖ (aₖ − bₖ)², a quadrature of ∫ (F⁻¹ − G⁻¹)². A mean averages the
    quantiles, then takes the nearest non-decreasing row within the bounds under the same weights
    (Petersen and Müller, 2019).

    Parameters
    ----------
    levels : array of shape (q,), optional
        Increasing probabilities in [0, 1]. By default (k + ½) / q, the midpoints of q equal cells.
    level_weights : array of shape (q,), optional
        The positive wₖ, which are scaled to sum to 1. By default each is the mean gap between its
        level and the neighbouring ones, so evenly spaced levels count equally.
    bounds : (lower, upper), optional
        Limits of the support; either may be None. Data must respect them, and means always do.

    Examples
    --------
    >>> space = Wasserstein()
    >>> space.mean([[0, 4], [1, 2]], weights=[-1, 2])
    array([1., 1.])
    >>> a, b = space.from_samples([[5, 0], [1]], weights=[[0.25, 0.75], [1]])
    >>> print(round(space.distance(a, b) ** 2, 10))
    4.75
    """

    def __init__(self, levels: Any = None, level_weights: Any = None, bounds: Any = None) -> None:
        self.levels = levels
        self.level_weights = level_weights
        self.bounds = bounds

    def validate(self, points: Any) -> np.ndarray:
        try:
            array = check_points(points, 1, "Wasserstein")
        except ValueError as error:
            raise ValueError(str(error) + " " + _OTHER_FORMS) from None
        self._weights(array.shape[1])
        if (suspects := _falling_rows(array)).size:
            drops = np.zeros(len(array))
            drops[suspects] = -np.diff(array[suspects], axis=1).min(axis=1)
            refuse_points(
                drops > _tolerance(array),
                lambda i: (
                    f"decreases by {drops[i]:.3g} after column {np.diff(array[i]).argmin()}. "
                    + _OTHER_FORMS
                ),
            )
        self._require_within_bounds(array)
        return array

    def embed(self, points: np.ndarray) -> np.ndarray:
        return points * np.sqrt(self._weights(points.shape[1]))

    def restore(self, coordinates: np.ndarray) -> np.ndarray:
        weights = self._weights(coordinates.shape[1])
        points = coordinates / np.sqrt(weights)
        for i in _falling_rows(points):
            points[i] = isotonic_regression(points[i], weights=weights).x
        # With the same bounds at every level, clipping the isotonic fit is the exact projection.
        return points if self.bounds is None else points.clip(*self.support())

    def support(self) -> tuple[float, float]:
        """The checked bounds, with infinities for those that are absent."""
        try:
            lower, upper = (None, None) if self.bounds is None else self.bounds
            lower = -np.inf if lower is None else float(lower)
            upper = np.inf if upper is None else float(upper)
        except (TypeError, ValueError):
            lower = upper = np.nan
        if not lower < upper:
            raise ValueError(
                f"bounds must be (lower, upper) with lower < upper, and None for an open end, but "
                f"got {self.bounds!r}."
            )
        return lower, upper

    def distributions(self, quantiles: Any) -> Distributions:
        """The CDF, density, moments and more of a stack of quantiles, or of a single row."""
        stack, shape = as_stack(self, quantiles)
        levels = check_levels(self.levels, stack.shape[1])
        return Distributions(stack if shape else stack[0], levels, self.support())

    def from_samples(
        self, samples: Any, weights: Any = None, *, n_levels: int | None = None
    ) -> np.ndarray:
        """The quantiles of raw samples, by inverting each one's CDF. Ties stay point masses.

        Parameters
        ----------
        samples : list of n arrays
            They may differ in length, and need not be sorted.
        weights : list of n arrays, optional
            A non-negative weight for each value. One flat array serves every sample.
        n_levels : int, optional
            How many quantiles to take where the space has no `levels`; by default 200.

        Returns
        -------
        ndarray of shape (n, q)
        """
        return self._converted(partial(convert.sample_quantiles, samples, weights), n_levels)

    def from_histograms(
        self, counts: Any, edges: Any, *, n_levels: int | None = None
    ) -> np.ndarray:
        """The quantiles of histograms or life tables, with mass uniform within each bin.

        Parameters
        ----------
        counts : list of n arrays
            The count or share in each bin, not its height. Bins may be empty.
        edges : array, or list of n arrays
            Finite, and one more than the bins. A bin of no width is a point mass.
        n_levels : int, optional
            As in `from_samples`.
        """
        return self._converted(partial(convert.histogram_quantiles, counts, edges), n_levels)

    def from_survivors(
        self, survivors: Any, edges: Any, *, n_levels: int | None = None
    ) -> np.ndarray:
        """As `from_histograms`, from an n × k array of the numbers alive as each bin starts."""
        return self.from_histograms(convert.deaths_of(survivors), edges, n_levels=n_levels)

    def from_densities(
        self, densities: Any, grid: Any, *, n_levels: int | None = None
    ) -> np.ndarray:
        """The quantiles of densities, taken as linear between grid points and zero beyond them.

        Parameters
        ----------
        densities : list of n arrays
            Non-negative heights, known up to a factor.
        grid : array, or list of n arrays
            The place of each height, in increasing order.
        n_levels : int, optional
            As in `from_samples`.
        """
        return self._converted(partial(convert.density_quantiles, densities, grid), n_levels)

    def from_table(
        self,
        table: Any,
        *,
        unit: Any,
        value: Any,
        weight: Any = None,
        predictors: Any = None,
        n_levels: int | None = None,
    ) -> tuple[Any, np.ndarray]:
        """The quantiles of each unit's values in a long table, matched to its predictors by id.

        Parameters
        ----------
        table : pandas or polars frame
            One row for each measurement, in any order.
        unit : name, or list of names
            The column or columns that identify a unit.
        value, weight : name
            The column of measurements and, optionally, of their non-negative weights.
        predictors : pandas or polars frame, optional
            Exactly one row for each unit, with `unit` among its columns or as its index.
        n_levels : int, optional
            As in `from_samples`.

        Returns
        -------
        X : frame
            `predictors` in its own order, less the id columns; in pandas they become the index.
            Without `predictors`, a pandas frame of no columns, indexed by the sorted ids.
        quantiles : ndarray of shape (n_units, q)
            One row for each row of X.
        """
        keys = unit if isinstance(unit, list) else [unit]
        values, masses, owners, ids = read_long_table(table, keys, value, weight)
        X = pd.DataFrame(index=ids)
        if predictors is not None:
            X, positions = join_predictors(predictors, keys, ids)
            owners = np.argsort(positions)[owners]
        quantiles_at = partial(convert.grouped_quantiles, values, masses, owners)
        return X, self._converted(quantiles_at, n_levels)

    def _weights(self, count: int) -> np.ndarray:
        return check_level_weights(self.level_weights, check_levels(self.levels, count))

    def _converted(
        self, quantiles_at: Callable[[np.ndarray], np.ndarray], n_levels: int | None
    ) -> np.ndarray:
        if n_levels is not None:
            if check_positive("n_levels", n_levels, whole=True) > MAX_LEVELS:
                raise ValueError(
                    f"n_levels={n_levels:,} would take {8 * n_levels / 1e6:,.0f} MB for each "
                    f"distribution. Use at most {MAX_LEVELS:,}; a few hundred are usually ample."
                )
        elif self.levels is None:
            n_levels = DEFAULT_LEVELS if self.level_weights is None else np.size(self.level_weights)
        # Levels 0 and 1 expose any mass outside the bounds, however little.
        padded = quantiles_at(np.r_[0, check_levels(self.levels, n_levels), 1])
        self._require_within_bounds(padded)
        return padded[:, 1:-1].copy()

    def _require_within_bounds(self, rows: np.ndarray) -> None:
        if self.bounds is None:
            return
        lower, upper = self.support()
        excess = np.maximum(lower - rows[:, 0], rows[:, -1] - upper)
        refuse_points(
            excess > _tolerance(rows),
            lambda i: (
                f"runs from {rows[i, 0]:g} to {rows[i, -1]:g}, which is {excess[i]:.3g} outside "
                f"the bounds [{lower:g}, {upper:g}]. Widen the bounds, or clip the data to them."
            ),
        )


def _falling_rows(rows: np.ndarray) -> np.ndarray:
    # One comparison along the flattened stack is faster than one for each short row.
    flat, falls = rows.ravel(), np.empty(rows.shape, bool)
    np.less(flat[1:], flat[:-1], out=falls.ravel()[:-1])
    falls[:, -1] = False
    return np.flatnonzero(falls.any(axis=1))


def _tolerance(rows: np.ndarray) -> np.ndarray:
    """How far rounding may take each row out of order, or out of bounds."""
    first, last = rows[:, 0], rows[:, -1]
    return ROUNDING * np.abs(last - first) + VALUE_ROUNDING * np.abs(last)
