"""Figures from plain arrays. Matplotlib is imported on use, and its settings are left alone."""

from lowfold.plot.canvas import png_bytes
from lowfold.plot.distributions import density_ridges, quantile_fan
from lowfold.plot.reduction import reduction_figure

__all__ = [
    "density_ridges",
    "png_bytes",
    "quantile_fan",
    "reduction_figure",
]
