"""hidimstat's and knockpy's lists of variables, as masks of the columns of a frame."""

import numpy as np
import pandas as pd
from scipy.special import ndtri
from scipy.stats import false_discovery_control, rankdata
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LassoCV, RidgeCV
from sklearn.model_selection import GroupKFold, KFold

from benchmarks.harness import optional

FDR = 0.1


def as_numbers(X, y):
    """Normal scores, which suit the peers' Gaussian samplers. Labels count in their true order."""
    codes = X.apply(lambda cells: cells.cat.codes if cells.dtype == "category" else cells)
    scores = ndtri((rankdata(codes, axis=0) - 0.5) / len(X))
    y = pd.factorize(y)[0].astype(float) if y.dtype.kind in "UO" else y
    return (scores - scores.mean(axis=0)) / scores.std(axis=0), y


def knockpy(statistic):
    def select(X, y, groups):
        X, y = as_numbers(X, y)
        np.random.seed(0)  # noqa: NPY002 (knockpy draws from the global generator)
        knockoffs = optional("knockpy").KnockoffFilter(statistic, "gaussian")
        return knockoffs.forward(X, y, fdr=FDR) > 0

    return select


def hidimstat_knockoffs(X, y, groups):
    test = optional("hidimstat").ModelXKnockoff(random_state=0)
    test.fit_importance(*as_numbers(X, y))
    return test.fdr_selection(FDR)


def hidimstat_dcrt(X, y, groups):
    # By default it screens out all but a tenth of the columns, which would cap its power here.
    test = optional("hidimstat").D0CRT(
        LassoCV(alphas=10), screening_threshold=min(100, 5000 // X.shape[1]), random_state=0
    )
    test.fit_importance(*as_numbers(X, y))
    return false_discovery_control(test.pvalues_) <= FDR


def hidimstat_cfi(X, y, groups):
    X, y = as_numbers(X, y)
    train, held = next(KFold(3).split(X) if groups is None else GroupKFold(3).split(X, y, groups))
    model = HistGradientBoostingRegressor(max_depth=3, random_state=0).fit(X[train], y[train])
    test = optional("hidimstat").CFI(
        model, imputation_model_continuous=RidgeCV(), feature_types="continuous", random_state=0
    )
    test.fit(X[train], y[train]).importance(X[held], y[held])
    return false_discovery_control(np.nan_to_num(test.pvalues_, nan=1)) <= FDR


PEERS = {
    "knockpy lasso": knockpy("lasso"),
    "knockpy forest": knockpy("randomforest"),
    "hidimstat knockoffs": hidimstat_knockoffs,
    "hidimstat dCRT": hidimstat_dcrt,
    "hidimstat CFI": hidimstat_cfi,
}
