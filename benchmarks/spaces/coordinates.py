"""Tangent coordinates and a logistic regression, beside pyRiemann's."""

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline

from benchmarks.harness import benchmark, compare, optional, shared_file
from lowfold import SpaceCoordinates
from lowfold.spaces import AffineInvariant


@benchmark("spaces-speed-coordinates")
def coordinates():
    data = dict(np.load(shared_file("data/erp_covariances.npz")))
    folds = StratifiedKFold(5, shuffle=True, random_state=0)

    def accuracy(transformer):
        model = make_pipeline(transformer, LogisticRegression())
        return cross_val_score(model, data["covariances"], data["label"], cv=folds).mean()

    compare(
        "Five-fold classification of 216 covariances of 32 sensors; the share misclassified",
        lambda: accuracy(SpaceCoordinates(AffineInvariant())),
        {"pyRiemann": lambda: accuracy(optional("pyriemann.tangentspace").TangentSpace())},
        lambda share: 1 - share,
        "2× pyRiemann, at its accuracy",
    )
