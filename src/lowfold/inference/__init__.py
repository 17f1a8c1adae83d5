"""Tests, bands and bootstraps for fitted estimators."""

from lowfold.inference.anova import GroupComparison, compare_groups
from lowfold.inference.band import confidence_band
from lowfold.inference.band_results import Ball, Band
from lowfold.inference.bootstrap import bootstrap_subspace
from lowfold.inference.bootstrap_result import SubspaceBootstrap
from lowfold.inference.conformal import prediction_ball
from lowfold.inference.effect import effect_test
from lowfold.inference.effect_result import EffectTest
from lowfold.inference.selection import select_variables, stability_selection
from lowfold.inference.selection_results import Selection, StableSelection

__all__ = [
    "Ball",
    "Band",
    "EffectTest",
    "GroupComparison",
    "Selection",
    "StableSelection",
    "SubspaceBootstrap",
    "bootstrap_subspace",
    "compare_groups",
    "confidence_band",
    "effect_test",
    "prediction_ball",
    "select_variables",
    "stability_selection",
]
