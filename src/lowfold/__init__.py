"""Find the low-dimensional structure in data, and regress on responses that are not numbers."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lowfold.decomposition import PCA as PCA
    from lowfold.decomposition import PrincipalCurve as PrincipalCurve
    from lowfold.decomposition import PrincipalSurface as PrincipalSurface
    from lowfold.decomposition import PrincipalTree as PrincipalTree
    from lowfold.decomposition import ProbabilisticPCA as ProbabilisticPCA
    from lowfold.decomposition import SCoTLASS as SCoTLASS
    from lowfold.decomposition import SparsePCA as SparsePCA
    from lowfold.frechet import FrechetForest as FrechetForest
    from lowfold.frechet import GlobalFrechetRegression as GlobalFrechetRegression
    from lowfold.frechet import LocalFrechetRegression as LocalFrechetRegression
    from lowfold.frechet import SpaceCoordinates as SpaceCoordinates
    from lowfold.inference import bootstrap_subspace as bootstrap_subspace
    from lowfold.inference import change_points as change_points
    from lowfold.inference import compare_groups as compare_groups
    from lowfold.inference import confidence_band as confidence_band
    from lowfold.inference import effect_test as effect_test
    from lowfold.inference import prediction_ball as prediction_ball
    from lowfold.inference import select_variables as select_variables
    from lowfold.inference import stability_selection as stability_selection
    from lowfold.inference import variable_tests as variable_tests
    from lowfold.storage import load as load
    from lowfold.storage import save as save
    from lowfold.supervised import PHD as PHD
    from lowfold.supervised import SAVE as SAVE
    from lowfold.supervised import SIR as SIR
    from lowfold.supervised import AdditiveIndexClassifier as AdditiveIndexClassifier
    from lowfold.supervised import AdditiveIndexRegressor as AdditiveIndexRegressor
    from lowfold.supervised import AdditiveIndexSurvival as AdditiveIndexSurvival
    from lowfold.supervised import BayesianMixtureOfInverses as BayesianMixtureOfInverses
    from lowfold.supervised import GradientLearning as GradientLearning
    from lowfold.supervised import LocalizedSIR as LocalizedSIR
    from lowfold.supervised import MultiTaskGradientLearning as MultiTaskGradientLearning
    from lowfold.supervised import PrincipalFittedComponents as PrincipalFittedComponents
    from lowfold.supervised import SectionedSIR as SectionedSIR
    from lowfold.supervised import SubspaceClassifier as SubspaceClassifier
    from lowfold.supervised import SubspaceRegressor as SubspaceRegressor
    from lowfold.variational import BayesianLinearRegression as BayesianLinearRegression
    from lowfold.variational import BayesianLogisticRegression as BayesianLogisticRegression
    from lowfold.variational import MixedModel as MixedModel
    from lowfold.variational import TopicModel as TopicModel
    from lowfold.variational import VariationalMixture as VariationalMixture
    from lowfold.variational import approximate_posterior as approximate_posterior

# Families load on first use, so that `lowfold --help` never waits for scikit-learn.
_FAMILIES = {
    "decomposition": [
        "PCA",
        "PrincipalCurve",
        "PrincipalSurface",
        "PrincipalTree",
        "ProbabilisticPCA",
        "SCoTLASS",
        "SparsePCA",
    ],
    "frechet": [
        "FrechetForest",
        "GlobalFrechetRegression",
        "LocalFrechetRegression",
        "SpaceCoordinates",
    ],
    "inference": [
        "bootstrap_subspace",
        "change_points",
        "compare_groups",
        "confidence_band",
        "effect_test",
        "prediction_ball",
        "select_variables",
        "stability_selection",
        "variable_tests",
    ],
    "storage": ["load", "save"],
    "supervised": [
        "PHD",
        "SAVE",
        "SIR",
        "AdditiveIndexClassifier",
        "AdditiveIndexRegressor",
        "AdditiveIndexSurvival",
        "BayesianMixtureOfInverses",
        "GradientLearning",
        "LocalizedSIR",
        "MultiTaskGradientLearning",
        "PrincipalFittedComponents",
        "SectionedSIR",
        "SubspaceClassifier",
        "SubspaceRegressor",
    ],
    "variational": [
        "BayesianLinearRegression",
        "BayesianLogisticRegression",
        "MixedModel",
        "TopicModel",
        "VariationalMixture",
        "approximate_posterior",
    ],
}
_SUBPACKAGES = ["datasets", "model_selection", "plot", "spaces", *_FAMILIES]

__all__ = [name for names in _FAMILIES.values() for name in names]


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("lowfold")
    if name in _SUBPACKAGES:
        return import_module(f"lowfold.{name}")
    for family, names in _FAMILIES.items():
        if name in names:
            return getattr(import_module(f"lowfold.{family}"), name)
    raise AttributeError(f"module 'lowfold' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*__all__, *_SUBPACKAGES])
