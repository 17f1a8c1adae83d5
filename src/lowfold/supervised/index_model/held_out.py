"""Predictions of a fit's own rows as if it had not seen them, at a fraction of a search's cost."""

from dataclasses import replace

import numpy as np
import pandas as pd

from lowfold.model_selection.effective_size import effective_weights
from lowfold.model_selection.folds import N_FOLDS, deal_folds
from lowfold.supervised.index_model.fit import Fit
from lowfold.supervised.index_model.model import IndexModel
from lowfold.supervised.index_model.sweeps import converge
from lowfold.supervised.index_model.training import Training

# With fewer, the priors remember the held-out units.
_SWEEPS = 3


def held_out_means(fit: Fit, training: Training, count: int) -> tuple[np.ndarray, float]:
    """The predictions of the first `count` rows, each without itself or the rest of its group.

    A row leaves by one Newton step. A group's leverage is too high for that, so folds of groups are
    refitted by a few sweeps from the `fit`.

    Also the factor by which errors on new rows exceed theirs, since the priors and the choice of
    model remember every row. Measured on new rows, that costs half as many degrees of freedom
    again as the coefficients have, and the sweeps undo half of it.
    """
    values, y, _, groups = training.first(count)
    odds = np.sum(fit.rows.derivatives(fit.eta).information * fit.left_out[1], axis=0)
    optimism = float(np.mean(1 / (1 + odds))) ** -0.5
    if groups is None or not 1 < len(np.unique(groups)) < len(y):
        return fit.likelihood.mean(*fit.left_out)[0, :count], optimism
    # The groups are numbered as they come, so that their names do not matter.
    means, groups = np.empty(len(y)), pd.factorize(groups)[0]
    for fold in deal_folds(N_FOLDS, y, groups=groups):
        problem = fit.problem.take(fold.training)
        problem = replace(problem, weights=effective_weights(problem.weights))
        refit = converge(fit.on(problem), min_iter=_SWEEPS, max_iter=_SWEEPS)
        model = IndexModel.of(refit.with_effects_shrunk())
        means[fold.held] = model.predict(values[fold.held])[0]
    return means, optimism**0.5
