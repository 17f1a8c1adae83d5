"""A bootstrapped subspace: its errors, selection frequencies and coefficients' intervals."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from lowfold.plot.canvas import COLOUR, name_ticks, panel_grid
from lowfold.plot.posterior import draw_intervals, largest_estimates

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

_MAX_COMPONENTS, _MAX_VARIABLES = 4, 20


def subspace_uncertainty(
    distances: Any, radius: float, table: pd.DataFrame, level: float = 0.95
) -> Figure:
    """Draw a subspace's errors, the columns most often selected, and its first four directions.

    Parameters
    ----------
    distances : array of shape (n_resamples,)
        In radians.
    radius : float
        The confidence radius at `level`, in radians.
    table : DataFrame
        Indexed by component and variable, with columns "estimate", "lower", "upper" and "selected".
    level : float, default=0.95
    """
    components = table.index.unique(0)[:_MAX_COMPONENTS]
    figure, (errors, bars, *panels) = panel_grid(2 + len(components), "Uncertainty of the subspace")
    errors.hist(np.degrees(distances), 20, color=COLOUR)
    errors.axvline(np.degrees(radius), color="0.2", ls="--", label=f"{100 * level:g}% radius")
    errors.set(title="Error of the fit", xlabel="Distance (degrees)", ylabel="Resamples")
    errors.set_xlim(left=0)
    errors.legend(frameon=False)

    shares = table.loc[components[0]]["selected"].nlargest(_MAX_VARIABLES)
    bars.barh(np.arange(len(shares)), shares, color=COLOUR)
    bars.set(title="Selection", xlabel="Share of the half samples", xlim=(0, 1))
    name_ticks(bars.yaxis, shares.index)
    bars.invert_yaxis()

    for number, (component, panel) in enumerate(zip(components, panels, strict=True), 1):
        draw_intervals(panel, largest_estimates(table.loc[component]))
        panel.set(title=f"Direction {number}", xlabel=f"Coefficient, {100 * level:g}% interval")
    return figure
