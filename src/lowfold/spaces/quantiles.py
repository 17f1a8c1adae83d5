"""Quantiles of samples, histograms and densities.

Each form is a run of pieces (values, bins or trapezoids) that hold some mass. The pieces of all
the distributions lie end to end in flat arrays, and `owners` says whose each one is.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from lowfold.spaces.levels import LEVEL_ROUNDING
from lowfold.validation import check_points, refuse_points


def sample_quantiles(samples: Any, weights: Any, levels: np.ndarray) -> np.ndarray:
    """The quantiles of ragged samples, one row for each."""
    values, sizes = _flatten(samples, "samples")
    owners = _owners(sizes)
    _refuse_entries(~np.isfinite(values), values, owners, "samples", "Drop that value.")
    if weights is None:
        return grouped_quantiles(values, np.ones(len(values)), owners, levels)
    masses, weight_sizes = _flatten(weights, "weights", shared_by=len(sizes))
    refuse_points(
        weight_sizes != sizes,
        lambda i: f"has {sizes[i]} values but {weight_sizes[i]} weights. Give one to each value.",
    )
    _require_mass(masses, owners, "weights")
    return grouped_quantiles(values, masses, owners, levels)


def grouped_quantiles(
    values: np.ndarray, masses: np.ndarray, owners: np.ndarray, levels: np.ndarray
) -> np.ndarray:
    """For each owner and level, the least of its values at which its CDF reaches the level."""
    order = np.argsort(values)
    order = order[np.argsort(owners[order], kind="stable")]
    return values[order][_locate(masses[order], owners[order], levels)[0]]


def histogram_quantiles(counts: Any, edges: Any, levels: np.ndarray) -> np.ndarray:
    """The quantiles of histograms whose mass is uniform within each bin."""
    masses, sizes = _flatten(counts, "counts")
    owners = _owners(sizes)
    _require_mass(masses, owners, "counts")
    remedy = "Close an open bin with a plausible edge, such as 105 for ages of 100 and over."
    left, right = _intervals(edges, sizes + 1, "edges", remedy)
    bins, shares = _locate(masses, owners, levels)
    return _between(left[bins], right[bins], shares)


def deaths_of(survivors: Any) -> np.ndarray:
    """The deaths in each bin, from the numbers alive at its start. None outlives the last."""
    alive = check_points(survivors, 1, "from_survivors")
    deaths = -np.diff(alive, axis=1, append=0)
    refuse_points(
        deaths.min(axis=1) < 0,
        lambda i: (
            f"has survivors that rise by {-deaths[i].min():.3g} after column {deaths[i].argmin()}. "
            "If these are deaths in each bin, use from_histograms."
        ),
    )
    return deaths


def density_quantiles(densities: Any, grid: Any, levels: np.ndarray) -> np.ndarray:
    """The quantiles of densities that are linear between grid points, and zero beyond them."""
    heights, sizes = _flatten(densities, "densities")
    _require_mass(heights, _owners(sizes), "densities")
    left, right = _intervals(grid, sizes, "grid", "Give the finite place of each density value.")
    first, last = _neighbours(heights, sizes)
    areas, owners = (first + last) * (right - left), _owners(sizes - 1)
    refuse_points(
        np.bincount(owners, areas, len(sizes)) == 0,
        lambda i: "has a density of no area. Give it at two or more distinct places.",
    )
    cells, shares = _locate(areas, owners, levels)
    # A trapezoid holds the share 2at + (1 − 2a)t² up to t. This root of it never cancels.
    a = first[cells] / (first + last)[cells]
    divisor = a + np.sqrt((1 - shares) * a**2 + shares * (1 - a) ** 2)
    return _between(left[cells], right[cells], shares / np.where(divisor > 0, divisor, 1))


def _locate(
    masses: np.ndarray, owners: np.ndarray, levels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each owner and level, the piece that holds it and the share of that piece below it."""
    held = np.flatnonzero(masses)
    masses, owners = masses[held], owners[held]
    # Summing within owners keeps the digits that one running sum over all of them would lose.
    running = pd.Series(masses).groupby(owners).cumsum().to_numpy()
    totals = running[np.flatnonzero(np.diff(owners, append=-1))][owners]
    reached = np.searchsorted(levels, running / totals + LEVEL_ROUNDING) + owners * len(levels)
    pieces = np.repeat(np.arange(len(held)), np.diff(reached, prepend=0)).reshape(-1, len(levels))
    shares = (levels * totals[pieces] - (running - masses)[pieces]) / masses[pieces]
    return held[pieces], shares.clip(0, 1)


def _between(left: np.ndarray, right: np.ndarray, fractions: np.ndarray) -> np.ndarray:
    return np.minimum(left + fractions * (right - left), right)


def _flatten(rows: Any, name: str, shared_by: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Lay ragged rows end to end, with their sizes. One flat row may stand for `shared_by`."""
    if isinstance(rows, Mapping):
        raise ValueError(f"{name} is a mapping. List its values in the order of the predictors.")
    try:
        listed = np.asarray(rows) if hasattr(rows, "columns") else rows
        arrays = [np.asarray(row, dtype=np.float64) for row in listed]
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a list of rows of numbers: {error}.") from error
    if shared_by is not None and all(array.ndim == 0 for array in arrays):
        arrays = [np.array(arrays)] * shared_by
    if not arrays or any(array.ndim != 1 for array in arrays):
        raise ValueError(
            f"{name} must be a list with one row of numbers for each distribution. Wrap a single "
            "one in a list, or use from_table for a table of (unit, value) rows."
        )
    if shared_by not in (None, len(arrays)):
        raise ValueError(
            f"{name} has {len(arrays)} rows for {shared_by} distributions. Give one row for each, "
            "or one flat list for all."
        )
    sizes = np.array([len(array) for array in arrays])
    refuse_points(sizes == 0, lambda i: f"has no {name}. Drop it, and its row of predictors.")
    return np.concatenate(arrays), sizes


def _owners(sizes: np.ndarray) -> np.ndarray:
    return np.repeat(np.arange(len(sizes)), sizes)


def _neighbours(flat: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each entry but the last of its row, and the entry after it."""
    ends = np.cumsum(sizes)
    return np.delete(flat, ends - 1), np.delete(flat, ends - sizes)


def _intervals(
    places: Any, sizes: np.ndarray, name: str, remedy: str
) -> tuple[np.ndarray, np.ndarray]:
    """The ends of the intervals between `places`, which are shared or given row by row."""
    flat, found = _flatten(places, name, shared_by=len(sizes))
    refuse_points(
        found != sizes, lambda i: f"needs {sizes[i]} entries in {name}, not {found[i]}. {remedy}"
    )
    _refuse_entries(~np.isfinite(flat), flat, _owners(sizes), name, remedy)
    left, right = _neighbours(flat, sizes)
    _refuse_entries(
        right < left, right, _owners(sizes - 1), name, "That is less than the entry before; sort."
    )
    return left, right


def _require_mass(masses: np.ndarray, owners: np.ndarray, name: str) -> None:
    sound = np.isfinite(masses) & (masses >= 0)
    _refuse_entries(~sound, masses, owners, name, "Make it finite and non-negative.")
    refuse_points(
        np.bincount(owners, masses) == 0,
        lambda i: f"has {name} that are all zero. Drop it, and its row of predictors.",
    )


def _refuse_entries(
    bad: np.ndarray, entries: np.ndarray, owners: np.ndarray, name: str, remedy: str
) -> None:
    refuse_points(
        np.bincount(owners[bad]) > 0, lambda i: f"has {entries[bad][0]:g} in its {name}. {remedy}"
    )
