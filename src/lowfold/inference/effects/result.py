"""The answer of `effect_test`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from lowfold.inference.effects.entries import entry_scale
from lowfold.inference.result import Result
from lowfold.messages import listing
from lowfold.plot.canvas import panel_grid, shorten
from lowfold.plot.significance import entry_map, null_histogram
from lowfold.spaces import Space

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_LEVEL = 0.05
_FEW_UNITS = 15


@dataclass(frozen=True, repr=False, eq=False)
class EffectTest(Result):
    """A test of whether `features` move the conditional Fréchet mean, given the other predictors.

    Attributes
    ----------
    statistic : float
        The share of the remaining variation that the tested terms explain.
    adjusted_statistic : float
        That share beyond what as many useless terms would explain, as in the adjusted R².
    pvalue : float
    resampled : ndarray of shape (n_resamples,)
        The statistic's values where there is no effect.
    entries : DataFrame or None
        For matrices and networks, a row for each entry on or below the diagonal: its slope in each
        tested column, its statistic, and a p-value adjusted for the family of all entries.
    entry_space : Space or None
        The flat space in whose embedding the `entries` were tested.
    """

    statistic: float
    pvalue: float
    resampled: np.ndarray
    features: list[str]
    given: list[str]
    is_linear: bool
    space: str
    n_rows: int
    n_units: int
    is_filtered: bool
    entries: pd.DataFrame | None
    entry_space: Space | None = None

    @property
    def entry_scale(self) -> str:
        """What the `entries` belong to, such as "matrix logarithm"; empty for the matrix itself."""
        return entry_scale(self.entry_space)

    @property
    def adjusted_statistic(self) -> float:
        """Use this to compare predictors that differ in their number of terms or levels."""
        chance = float(self.resampled.mean())
        return (self.statistic - chance) / (1 - chance) if chance < 1 else 0.0

    def summary(self) -> str:
        grouping = f" in {self.n_units:,} groups" if self.n_units < self.n_rows else ""
        lines = [
            self._title(),
            f"  {self.space} responses, {self.n_rows:,} rows{grouping}"
            + ", filtered for their order in time" * self.is_filtered,
            f"  {self._statistic_name()} = {self.statistic:.3g}, p = {self.pvalue:.3g} "
            f"({len(self.resampled):,} sign flips)",
        ]
        if self.entries is not None:
            found = self.entries.query(f"adjusted_pvalue <= {_LEVEL}")
            ranked = found.sort_values("statistic", ascending=False)
            places = [f"({i}, {j})" for i, j in zip(ranked["row"], ranked["column"], strict=True)]
            lines.append(
                f"  {len(found):,} of {len(self.entries):,} entries show it at family-wise level "
                f"{_LEVEL:.0%}" + (f": {listing(places)}" if places else "")
            )
        if self.n_units < _FEW_UNITS:
            lines.append(f"  With only {self.n_units} independent units, the p-value is rough.")
        return "\n".join(lines)

    def to_frame(self) -> pd.DataFrame:
        """One row, so that several tests can be concatenated. See also `entries`."""
        figures = {
            name: getattr(self, name) for name in ("statistic", "pvalue", "n_rows", "n_units")
        }
        return pd.DataFrame(figures, pd.Index([", ".join(self.features)], name="features"))

    def plot(self) -> "Figure":
        """The statistic among its resampled values and, for matrices, a map of the entries."""
        title = f"Effect of {shorten(', '.join(self.features), 32)}"
        figure, panels = panel_grid(1 if self.entries is None else 2, title)
        null_histogram(
            self.resampled, self.statistic, self.pvalue, self._statistic_name(), ax=panels[0]
        )
        if (entries := self.entries) is not None:
            slopes = [name for name in entries if name.startswith("slope")]
            shown = slopes[0] if self.is_linear and len(slopes) == 1 else "statistic"
            marked = entries["adjusted_pvalue"] <= _LEVEL
            entry_map(
                entries["row"], entries["column"], entries[shown], marked, shown, ax=panels[1]
            )
            panels[1].set_title(f"Dots: adjusted p ≤ {_LEVEL}")
        return figure

    def _title(self) -> str:
        kind = "a linear" if self.is_linear else "a linear or curved"
        given = f", given {listing(self.given)}" if self.given else ""
        return f"Test for {kind} effect of {listing(self.features)}{given}"

    def _statistic_name(self) -> str:
        return f"{'' if self.is_linear else 'weighted '}{'partial ' if self.given else ''}R²"
