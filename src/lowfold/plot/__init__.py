"""Figures from plain arrays. Matplotlib is imported on use, and its settings are left alone."""

from lowfold.plot.assessment import (
    calibration_figure,
    effect_curves,
    rank_stability,
    survival_directions,
)
from lowfold.plot.bands import ball_radii, level_bands
from lowfold.plot.bootstrap import subspace_uncertainty
from lowfold.plot.canvas import png_bytes, rows_to_draw
from lowfold.plot.components import biplot, loadings, scree
from lowfold.plot.curves import column_curves
from lowfold.plot.distributions import density_ridges, quantile_fan
from lowfold.plot.effects import bound_trace, estimate_intervals, group_effects
from lowfold.plot.held_out import coordinate_profiles, held_out_distances
from lowfold.plot.importances import importance_intervals
from lowfold.plot.manifolds import curve_through, surface_through, tree_through
from lowfold.plot.matrices import matrix_heatmaps
from lowfold.plot.networks import networks
from lowfold.plot.objects import objects
from lowfold.plot.positions import curve_profiles, score_strip
from lowfold.plot.posterior import chain_distances, coefficient_intervals
from lowfold.plot.reduction import reduction_figure
from lowfold.plot.residuals import quantile_residuals
from lowfold.plot.selection import selection_frequencies, selection_path
from lowfold.plot.shapes import shapes
from lowfold.plot.significance import entry_map, group_spreads, null_histogram
from lowfold.plot.sparsity import sparsity_path
from lowfold.plot.sphere import sphere_path
from lowfold.plot.survival import survival_curves
from lowfold.plot.vector import VectorFigure, vector_figure

__all__ = [
    "VectorFigure",
    "ball_radii",
    "biplot",
    "bound_trace",
    "calibration_figure",
    "chain_distances",
    "coefficient_intervals",
    "column_curves",
    "coordinate_profiles",
    "curve_profiles",
    "curve_through",
    "density_ridges",
    "effect_curves",
    "entry_map",
    "estimate_intervals",
    "group_effects",
    "group_spreads",
    "held_out_distances",
    "importance_intervals",
    "level_bands",
    "loadings",
    "matrix_heatmaps",
    "networks",
    "null_histogram",
    "objects",
    "png_bytes",
    "quantile_fan",
    "quantile_residuals",
    "rank_stability",
    "reduction_figure",
    "rows_to_draw",
    "score_strip",
    "scree",
    "selection_frequencies",
    "selection_path",
    "shapes",
    "sparsity_path",
    "sphere_path",
    "subspace_uncertainty",
    "surface_through",
    "survival_curves",
    "survival_directions",
    "tree_through",
    "vector_figure",
]
