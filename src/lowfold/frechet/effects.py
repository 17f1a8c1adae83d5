"""How far, and in which entries, each predictor moves a global Fréchet regression's prediction."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from lowfold.frechet.predictors import Encoding
from lowfold.messages import listing
from lowfold.numerics.coordinates import PrincipalCoordinates
from lowfold.spaces import CurvedSpace, Means, Space, Wasserstein
from lowfold.spaces.levels import check_levels

# The width of a central difference, in the whitened predictors. Its own error and that of a search
# for a mean then both leave about six digits.
_STEP = 1e-3
_MAX_ROWS = 40


@dataclass(frozen=True, repr=False, eq=False)
class Effects:
    """The m effects of a global regression: one for each number, and each label but the first.

    A number's effect is the derivative of the prediction at the predictors' mean. A label's is the
    change from the first label, with the other predictors at their means. An effect that the rows
    do not determine, of a constant or collinear column, is NaN.

    Attributes
    ----------
    names : list of m str
        Such as "age" or "site: south − north".
    predictors : list of m str
        The column of X behind each effect.
    baseline : ndarray
        The prediction at the predictors' mean, which is the Fréchet mean of the responses.
    changes : ndarray of shape (m, ...)
        The change in each of a point's own entries.
    distances : ndarray of shape (m,)
        How far the prediction moves, in the space's distance.
    distances_per_sd : ndarray of shape (m,)
        The same for a standard deviation of a number, which compares predictors. NaN for labels.
    space : Space
    """

    names: list[str]
    predictors: list[str]
    baseline: np.ndarray
    changes: np.ndarray
    distances: np.ndarray
    distances_per_sd: np.ndarray
    space: Space
    _points: np.ndarray = field(kw_only=True)
    _steps: np.ndarray = field(kw_only=True)

    def change_in(self, function: Callable[[np.ndarray], Any]) -> np.ndarray:
        """Each effect on a smooth `function` from a stack of points to a result for each."""
        return _quotients(np.asarray(function(self._points), dtype=np.float64), self._steps)

    def to_frame(self) -> pd.DataFrame:
        """A row for each effect: its size, and the entry that changes most."""
        columns: dict[str, Any] = {}
        flat, space = self.changes.reshape(len(self.names), self.baseline.size), self.space
        if isinstance(space, Wasserstein):
            columns["mean_change"] = self.change_in(lambda ends: space.distributions(ends).mean())
            columns["sd_change"] = self.change_in(lambda ends: space.distributions(ends).std())
        if flat.shape[1] == 1:
            columns["change"] = flat[:, 0]
        else:
            places = np.abs(flat).argmax(axis=1)
            columns["largest_change"] = flat[np.arange(len(flat)), places]
            found = zip(places, self.distances > 0, strict=True)
            columns["at"] = [self._entry_name(place) if moves else "" for place, moves in found]
        sizes = {"distance": self.distances, "distance_per_sd": self.distances_per_sd}
        return pd.DataFrame(sizes | columns, pd.Index(self.names, name="effect"))

    def summary(self) -> str:
        """The table of `to_frame`, and how to read it."""
        frame = self.to_frame().dropna(axis=1, how="all")
        table = frame.to_string(
            float_format="{:.4g}".format, na_rep="-", index_names=False, max_rows=_MAX_ROWS
        )
        lines = ["Effects of one unit or one label, at the predictors' mean:", "", table]
        if unknown := [self.names[j] for j in np.flatnonzero(np.isnan(self.distances))]:
            lines += ["", f"Constant or collinear, so not determined: {listing(unknown)}."]
        return "\n".join(lines)

    def __repr__(self) -> str:
        return self.summary()

    def _entry_name(self, place: int) -> str:
        if isinstance(self.space, Wasserstein):
            return f"level {check_levels(self.space.levels, self.baseline.size)[place]:.3g}"
        return str([int(index) for index in np.unravel_index(place, self.baseline.shape)])


def effect_names(encoding: Encoding, columns: list[str]) -> list[str]:
    """The name of each encoded column's effect, given the names of the `columns` of X."""
    numbers = [columns[j] for j in np.flatnonzero(~encoding.is_categorical)]
    factors = zip(np.flatnonzero(encoding.is_categorical), encoding.levels.values(), strict=True)
    return numbers + [
        f"{columns[j]}: {label} − {levels[0]}" for j, levels in factors for label in levels[1:]
    ]


def whitened_units(coordinates: PrincipalCoordinates) -> np.ndarray:
    """A row for each encoded column: how one unit of it moves the whitened predictors."""
    return coordinates.axes / coordinates.scale[:, None] / np.sqrt(coordinates.variances)


def find_effects(
    space: Space,
    encoding: Encoding,
    columns: list[str],
    coordinates: PrincipalCoordinates,
    means_at: Callable[[np.ndarray], Means],
    slopes: np.ndarray | None = None,
) -> Effects:
    """Difference the predictions that `means_at` gives for rows of whitened predictors.

    Where the `slopes` of the encoded columns are known exactly, they stand for the differences.
    """
    order = np.argsort(encoding.sources, kind="stable")
    sources, units = encoding.sources[order], whitened_units(coordinates)[order]
    is_label = encoding.is_categorical[sources]
    # A column is free of the others if its own axis lies within the span of the rows.
    known = np.vecdot(coordinates.axes, coordinates.axes)[order] > 1 - 1e-8
    steps = np.full(len(order), np.nan)
    steps[known] = np.where(is_label[known], 1, _STEP / np.linalg.norm(units[known], axis=1))
    moves = steps[known, None] * units[known]
    starts = -moves / 2
    for source in np.unique(sources[known & is_label]):
        own = sources == source
        starts[own[known]] = -coordinates.mean[order][own] @ units[own]

    rows = np.vstack([np.zeros((1, units.shape[1])), starts, starts + moves])
    points = means_at(rows).checked("step")
    if isinstance(space, CurvedSpace):
        # A shape or a basis has many forms, and a mere rotation is no change.
        points = space.lower(space.lift(points), space.lift(points[:1])[0])
    # An effect that is not determined stays at the baseline, and its step of NaN marks it.
    is_found = np.r_[True, known, known]
    points = points[is_found * (is_found.cumsum() - 1)]
    if slopes is None:
        changes = _quotients(points, steps)
        if isinstance(space, CurvedSpace) and points.ndim == 1:
            # A number may wrap around, as an angle does, and its tangent is the signed change.
            changes = space.log(*np.split(space.lift(points[1:]), 2)).ravel() / steps
        distances = space.metric(*np.split(points[1:], 2)) / steps if len(order) else steps
    else:
        changes = np.where(known, slopes[order].T, np.nan).T
        distances = np.linalg.norm(changes.reshape(len(order), points[0].size), axis=1)
    names = effect_names(encoding, columns)
    return Effects(
        names=[names[j] for j in order],
        predictors=[columns[j] for j in sources],
        baseline=points[0],
        changes=changes,
        distances=distances,
        distances_per_sd=np.where(is_label, np.nan, distances * coordinates.deviations[order]),
        space=space,
        _points=points,
        _steps=steps,
    )


def _quotients(values: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Difference quotients, from values at the baseline, the steps' starts, and their ends."""
    before, after = np.split(values[1:], 2)
    return ((after - before).T / steps).T
