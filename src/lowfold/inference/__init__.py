"""Tests, bands and bootstraps for fitted estimators."""

from lowfold.inference.anova import GroupComparison, compare_groups
from lowfold.inference.bootstrap import bootstrap_subspace
from lowfold.inference.bootstrap_result import SubspaceBootstrap
from lowfold.inference.effect import effect_test
from lowfold.inference.effect_result import EffectTest

__all__ = [
    "EffectTest",
    "GroupComparison",
    "SubspaceBootstrap",
    "bootstrap_subspace",
    "compare_groups",
    "effect_test",
]
