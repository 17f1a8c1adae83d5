"""Tests, bands and bootstraps for fitted estimators."""

from lowfold.inference.anova import GroupComparison, compare_groups
from lowfold.inference.bands.confidence import confidence_band
from lowfold.inference.bands.conformal import prediction_ball
from lowfold.inference.bands.results import Ball, Band, Intervals
from lowfold.inference.bootstrap.refits import bootstrap_subspace
from lowfold.inference.bootstrap.result import SubspaceBootstrap
from lowfold.inference.changes.analysis import change_points
from lowfold.inference.changes.result import ChangePoints
from lowfold.inference.diagnostics import (
    find_gross_responses,
    residuals_differ,
)
from lowfold.inference.effects.partial import effect_test
from lowfold.inference.effects.result import EffectTest
from lowfold.inference.held_out import HeldOutErrors, held_out_errors
from lowfold.inference.selection.results import Selection, StableSelection
from lowfold.inference.selection.variables import select_variables, stability_selection
from lowfold.inference.variables.analysis import variable_tests
from lowfold.inference.variables.result import VariableTests
from lowfold.inference.verdict import SIGNIFICANCE_LEVELS, relationship_found

__all__ = [
    "SIGNIFICANCE_LEVELS",
    "Ball",
    "Band",
    "ChangePoints",
    "EffectTest",
    "GroupComparison",
    "HeldOutErrors",
    "Intervals",
    "Selection",
    "StableSelection",
    "SubspaceBootstrap",
    "VariableTests",
    "bootstrap_subspace",
    "change_points",
    "compare_groups",
    "confidence_band",
    "effect_test",
    "find_gross_responses",
    "held_out_errors",
    "prediction_ball",
    "relationship_found",
    "residuals_differ",
    "select_variables",
    "stability_selection",
    "variable_tests",
]
