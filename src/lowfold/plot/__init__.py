"""Figures from plain arrays. Matplotlib is imported on use, and its settings are left alone."""

from lowfold.plot.canvas import png_bytes
from lowfold.plot.reduction import reduction_figure

__all__ = ["png_bytes", "reduction_figure"]
