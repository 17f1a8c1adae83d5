"""Bands, balls and intervals, which print, plot, and say whether they hold a point."""

import textwrap
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from lowfold.inference.result import Result
from lowfold.plot.bands import ball_radii, interval_panels, level_bands
from lowfold.plot.canvas import shorten
from lowfold.spaces import Euclidean, Space, Wasserstein
from lowfold.spaces.levels import check_levels
from lowfold.validation import column_names, in_memory

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# A point that is outside by no more than this share is on the edge, and was moved by rounding.
_ROUNDING = 1e-12


@dataclass(frozen=True, repr=False, eq=False)
class _Region(Result):
    queries: pd.DataFrame
    level: float
    jointly: bool
    method: str

    def _beside_queries(self, repeats: int = 1, **columns: Any) -> pd.DataFrame:
        queries = self.queries.iloc[np.arange(len(self.queries)).repeat(repeats)]
        queries = queries.rename(columns={name: f"at_{name}" for name in columns})
        return queries.reset_index(drop=True).assign(**columns)

    def _report(self, claim: str, repeats: int = 1, **columns: Any) -> str:
        scope = "all at once" if self.jointly else "each on its own"
        heading = claim if len(self.queries) * repeats == 1 else f"{claim}, {scope}"
        table = self._beside_queries(repeats, **columns).to_string(
            index=False, max_rows=20, max_cols=10, float_format="{:.4g}".format
        )
        return f"{heading}\nFrom {self.method}.\n\n{table}"

    def _labels(self) -> list[str]:
        """A few words for each query, from the first columns that tell the queries apart."""
        differs = self.queries.nunique() > 1
        shown = self.queries.loc[:, differs if differs.any() else ~differs].iloc[:, :2]
        return [
            ", ".join(
                f"{shorten(name)} = {format(value, '.5g' if isinstance(value, float) else '')}"
                for name, value in row.items()
            )
            for row in shown.to_dict("records")
        ]

    def _axis(self) -> tuple[Any, str]:
        """The queries' places along the one number that varies, and its name; or else labels."""
        varying = self.queries.loc[:, self.queries.nunique() > 1]
        if varying.shape[1] == 1 and varying.dtypes.iloc[0].kind in "iuf":
            return varying.iloc[:, 0].to_numpy(), str(varying.columns[0])
        return self._labels(), ""


@dataclass(frozen=True, repr=False, eq=False)
class Band(_Region):
    """Confidence bands across quantile levels, for m predictions or effects.

    Attributes
    ----------
    queries : DataFrame of m rows
        The predictors' values, or the effects' names.
    level : float
    jointly : bool
        Whether `level` is for all m bands at once.
    method : str
    quantile_levels : ndarray of shape (q,)
    estimate, lower, upper : ndarray of shape (m, q)
    is_effect : bool
    """

    quantile_levels: np.ndarray
    estimate: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    is_effect: bool

    @classmethod
    def of(
        cls,
        space: Wasserstein,
        averages: np.ndarray,
        margins: np.ndarray,
        *,
        is_effect: bool,
        **description: Any,
    ) -> "Band":
        """From estimates and half-widths in the embedding."""
        count = averages.shape[1]
        # The projection keeps order: it takes a band around a curve to one around its projection.
        estimate, lower, upper = (
            curves / space.embed(np.ones((1, count))) if is_effect else space.restore(curves)
            for curves in (averages, averages - margins, averages + margins)
        )
        return cls(
            quantile_levels=check_levels(space.levels, count),
            estimate=estimate,
            lower=lower,
            upper=upper,
            is_effect=is_effect,
            **description,
        )

    def contains(self, curves: Any) -> np.ndarray:
        """Whether each band holds, at every level, a number, a curve, or its own of m curves."""
        curves, shape = np.asarray(in_memory(curves), dtype=np.float64), self.estimate.shape
        if curves.shape not in [(), shape[1:], (1, shape[1]), shape] or np.isnan(curves).any():
            raise ValueError(
                f"Give a number, {shape[1]} values or an array of shape {shape}, without NaN; "
                f"these have shape {curves.shape}."
            )
        slack = _ROUNDING * np.abs(self.estimate).max(axis=1, keepdims=True)
        return np.all((self.lower - slack <= curves) & (curves <= self.upper + slack), axis=1)

    def summary(self) -> str:
        middle = np.abs(self.quantile_levels - 0.5).argmin()
        columns = {
            "estimate": self.estimate[:, middle],
            "lower": self.lower[:, middle],
            "upper": self.upper[:, middle],
            "widest": (self.upper - self.lower).max(axis=1),
        }
        if self.is_effect:
            columns["excludes_zero"] = ~self.contains(0)
        return self._report(self._claim(), 1, **columns) + (
            f"\n\nThe estimates and limits shown are at level {self.quantile_levels[middle]:.3g}, "
            f"of the {len(self.quantile_levels)} that a band covers."
        )

    def to_frame(self) -> pd.DataFrame:
        """A row for each query or effect, and each quantile level."""
        return self._beside_queries(
            len(self.quantile_levels),
            quantile_level=np.tile(self.quantile_levels, len(self.queries)),
            estimate=self.estimate.ravel(),
            lower=self.lower.ravel(),
            upper=self.upper.ravel(),
        )

    def plot(self) -> "Figure":
        """The bands against the quantile level."""
        return level_bands(
            self.quantile_levels,
            self.estimate,
            self.lower,
            self.upper,
            self.queries["effect"].tolist() if self.is_effect else self._labels(),
            effects=self.is_effect,
            title=f"{100 * self.level:g}% simultaneous confidence bands",
        )

    def _claim(self) -> str:
        subject = "effects on the quantiles" if self.is_effect else "quantile functions"
        return f"{100 * self.level:g}% simultaneous confidence bands for {subject}"


@dataclass(frozen=True, repr=False, eq=False)
class Ball(_Region):
    """Balls in a space around m predictions, for the true mean or for a new response.

    Attributes
    ----------
    queries : DataFrame of m rows
    level : float
    jointly : bool
        Whether `level` is for all m balls at once.
    method : str
    space : Space
    estimate : ndarray of shape (m, ...)
        The centres.
    radius : ndarray of shape (m,)
        In the space's distance.
    target : str
        What a ball is meant to hold.
    """

    space: Space
    estimate: np.ndarray
    radius: np.ndarray
    target: str

    def contains(self, points: Any) -> np.ndarray:
        """Whether each ball holds one given point, or its own of a stack of m points."""
        centres, points = self.estimate, in_memory(points)
        if centres.dtype == object:
            is_single = isinstance(points, str) or not hasattr(points, "__len__")
        else:
            is_single = np.ndim(points) < centres.ndim
        stack = self.space.validate([points] if is_single else points)
        is_alike = object in (stack.dtype, centres.dtype) or stack.shape[1:] == centres.shape[1:]
        if len(stack) not in (1, len(centres)) or not is_alike:
            raise ValueError(
                f"The points have shape {stack.shape}, and the centres {centres.shape}. Give one "
                "point, or one for each ball."
            )
        return self.space.metric(stack, centres) <= self.radius * (1 + _ROUNDING)

    def summary(self) -> str:
        return self._report(self._claim(), 1, **self._columns())

    def to_frame(self) -> pd.DataFrame:
        """A row for each query, with the radius, and with the limits if responses are numbers."""
        return self._beside_queries(1, **self._columns())

    def plot(self) -> "Figure":
        """The radius, or for numbers the interval, against the predictor that varies."""
        (places, label), centres = self._axis(), self._columns().get("estimate")
        return ball_radii(places, self.radius, centres, label=label, title=self._claim())

    def _claim(self) -> str:
        return f"{100 * self.level:g}% balls for {self.target}"

    def _columns(self) -> dict[str, np.ndarray]:
        if not (isinstance(self.space, Euclidean) and self.estimate.size == len(self.radius)):
            return {"radius": self.radius}
        centres = self.estimate.ravel()
        limits = {"lower": centres - self.radius, "upper": centres + self.radius}
        return {"estimate": centres, **limits, "radius": self.radius}


@dataclass(frozen=True, repr=False, eq=False)
class Intervals(_Region):
    """Confidence intervals for k functionals of m predictions, or for m effects on them.

    A functional describes the conditional barycentre. Unless it is linear, as a distribution's mean
    and quantiles are, that is not the mean of the individual responses' values.

    Attributes
    ----------
    queries : DataFrame of m rows
        The predictors' values, or the effects' names.
    level : float
    jointly : bool
        Whether `level` is for all m × k intervals at once.
    method : str
    functionals : list of k str
    estimate, lower, upper : ndarray of shape (m, k)
    is_effect : bool
    """

    functionals: list[str]
    estimate: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    is_effect: bool

    def contains(self, values: Any) -> np.ndarray:
        """Whether each interval holds a number, one for each functional, or its own of m × k."""
        values, shape = np.asarray(in_memory(values), dtype=np.float64), self.estimate.shape
        if shape[1] == 1 and values.shape == shape[:1]:
            values = values[:, None]
        if values.shape not in [(), shape[1:], shape] or np.isnan(values).any():
            raise ValueError(
                f"Give a number, one for each functional, or an array of shape {shape}, without "
                f"NaN; these have shape {values.shape}."
            )
        slack = _ROUNDING * np.abs(self.estimate)
        return (self.lower - slack <= values) & (values <= self.upper + slack)

    def summary(self) -> str:
        notes = (
            "These describe the barycentre, the typical response. Unless a functional is linear, "
            "as a mean or a quantile is, that is not the mean of the individuals' own values."
        )
        if (self.lower == self.upper).any():
            notes += (
                " Limits that coincide do not make a value exact: a probability from samples of n "
                "values moves in steps of about 1 / n, and its error may lie within one."
            )
        table = self._report(self._claim(), len(self.functionals), **self._columns())
        return f"{table}\n\n{textwrap.fill(notes, 88)}"

    def to_frame(self) -> pd.DataFrame:
        """A row for each query or effect, and each functional."""
        return self._beside_queries(len(self.functionals), **self._columns())

    def plot(self) -> "Figure":
        """A panel of intervals for each functional."""
        places, label = (self.queries["effect"].tolist(), "") if self.is_effect else self._axis()
        limits = (self.estimate, self.lower, self.upper)
        title = f"{100 * self.level:g}% intervals for the barycentre"
        return interval_panels(
            places, *limits, self.functionals, effects=self.is_effect, label=label, title=title
        )

    def _claim(self) -> str:
        subject = "effects on functionals" if self.is_effect else "functionals"
        return f"{100 * self.level:g}% confidence intervals for {subject} of the barycentre"

    def _columns(self) -> dict[str, Any]:
        limits = {name: getattr(self, name).ravel() for name in ("estimate", "lower", "upper")}
        return {"functional": self.functionals * len(self.queries), **limits}


def describe_units(codes: np.ndarray) -> str:
    """How many rows there are, and how many groups if those differ."""
    rows, count = f"{len(codes):,} rows", len(np.unique(codes))
    return rows if count == len(codes) else f"{count:,} groups ({rows})"


def query_frame(rows: Any, names: list[str] | None = None) -> pd.DataFrame:
    """A copy of an array or a frame as a pandas frame. An array's columns get the `names`."""
    if (own := column_names(rows)) is not None:
        return pd.DataFrame({str(name): np.array(rows[name]) for name in own})
    frame = pd.DataFrame(np.array(rows), columns=names)
    return frame.add_prefix("x") if names is None else frame
