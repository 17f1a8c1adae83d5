"""Fit a factor model, with a number of factors that is given or cross-validated."""

from functools import cache

import numpy as np

from lowfold.decomposition.factors.model import FactorModel
from lowfold.decomposition.factors.problem import FactorFit, FactorProblem, with_means
from lowfold.decomposition.grouped import Grouped
from lowfold.decomposition.pca import PCA
from lowfold.messages import N_COMPONENTS_IS, OR_RAISE_LIMITS, THE_X
from lowfold.model_selection.folds import deal_folds
from lowfold.numerics.iteration import Run, progress, warn_unconverged
from lowfold.numerics.sampling import generator
from lowfold.preprocessing.shuffle import Shuffle

# Every count that is tried costs a run of EM, though only to this share of a factor's penalty.
_MAX_SEARCHED_BY_EM = 20
_SEARCH_TOL = 0.01
_SEARCH_STEPS = 50
_SEARCH_PATIENCE = 2
# A factor that gains this many times its penalty is beyond doubt.
_STEEP = 3

_FOLDS = 3

# The folds share at most this many distinct rows, or this many for each column if that is more.
_TRIAL_ROWS = 3000
_TRIAL_ROWS_PER_COLUMN = 10

# Counts are tried in steps of this ratio, and pass within this ratio of the least squared error.
_COUNT_RATIO = 0.85
_ERROR_RATIO = 1.02

# Past this ratio the counts are too small. The closed form is cheap enough to search so far.
_STOPPING_ERROR_RATIO = 1.5

# An error counts for at most this many standard deviations, so that no one cell dominates.
_LARGEST_ERROR = 4


class TooManyFactorsError(ValueError):
    """`ProbabilisticPCA` would fit the cells exactly. `most` is the largest sound count."""

    def __init__(self, wanted: int, most: int) -> None:
        super().__init__(wanted, most)
        self.wanted, self.most = wanted, most

    def __str__(self) -> str:
        remedy = f"Ask for at most {self.most}" if self.most else "No count is sound: use PCA"
        return (
            "With "
            + N_COMPONENTS_IS
            + f"{self.wanted} the model fits every observed cell of "
            + THE_X
            + " exactly, "
            "which leaves nothing to estimate the noise from: it needs fewer components than there "
            f"are columns, and than the directions in which the rows vary. {remedy}."
        )


def fit_factors(
    X: np.ndarray,
    n_components: int | None,
    groups: np.ndarray | None,
    *,
    is_isotropic: bool,
    tol: float,
    max_iter: int,
) -> FactorFit:
    """Fit rows with missing values as NaN. No row or column is empty; None chooses the count."""
    problem = FactorProblem(X, is_isotropic)
    if (most := problem.sound_count(n_components or 1)) < (n_components or 1):
        raise TooManyFactorsError(n_components or 1, most)
    if n_components is None:
        with progress("Counting components"):
            n_components = problem.sound_count(_best_count(X, problem, groups))
    with progress("Fitting factors"):
        run = problem.solve(n_components, tol * problem.counts[problem.kept].sum(), max_iter)
    if not run.converged:
        remedy = "Ask for fewer components" + OR_RAISE_LIMITS + "."
        warn_unconverged("ProbabilisticPCA", run.n_iter, remedy)
    return problem.in_users_units(run)


def _best_count(X: np.ndarray, problem: FactorProblem, groups: np.ndarray | None) -> int:
    varies = problem.deviations > 0
    if not varies.all():
        # Constant columns would pass for directions without noise, and so raise the count.
        X = X[:, varies]
        problem = FactorProblem(X, problem.is_isotropic)
    proposed = _penalised_count(problem)
    if proposed > 1 and groups is not None:
        # The criterion finds weak factors, and parallel analysis those that few groups support.
        rows = with_means(X)
        effect = Grouped.of(rows, groups).design_effect
        above_chance = PCA("auto", scale=True).fit(rows, groups=groups).n_components_
        proposed = min(proposed, max(_penalised_count(problem, effect), above_chance))
    return _cross_validated_count(X, problem, proposed, groups) if proposed > 1 else 1


def _parameter_penalty(problem: FactorProblem) -> float:
    """The Hannan–Quinn penalty for one parameter, in nats."""
    return np.log(np.log(max(problem.n_rows, 16)))


def _rough_fit(problem: FactorProblem, d: int) -> Run[FactorModel]:
    tol = _SEARCH_TOL * _parameter_penalty(problem) * len(problem.axes)
    return problem.solve(d, tol, _SEARCH_STEPS)


def _penalised_count(problem: FactorProblem, design_effect: float = 1) -> int:
    """Add factors while the Hannan–Quinn criterion, corrected for few cells, improves.

    Each `design_effect` rows count as one.
    """
    p = len(problem.axes)
    # Near the rank of the rows the likelihood grows without bound.
    limit = len(problem.variances) - 1
    if not problem.is_isotropic:  # Ledermann's bound: no more parameters than covariances
        limit = min(limit, int((2 * p + 1 - np.sqrt(8 * p + 1)) / 2))
    if not problem.has_closed_form:
        limit = min(limit, _MAX_SEARCHED_BY_EM)
    penalties = _penalties(problem, limit, design_effect)

    @cache
    def criterion(d: int) -> float:
        return _rough_fit(problem, d).history[-1] - penalties[d - 1]

    # Columns in mixed units reward every factor. Two fits confirm that, in place of twenty.
    if problem.is_isotropic and problem.has_missing and len(penalties) == _MAX_SEARCHED_BY_EM:
        filled = [problem.closed_form(d)[1] for d in range(1, limit + 1)]
        steep = _STEEP * np.diff(penalties)
        if np.all(np.diff(filled) > steep) and criterion(limit) - criterion(limit - 1) > steep[-1]:
            return limit
    best = 1
    for d in range(2, len(penalties) + 1):
        if criterion(d) > criterion(best):
            best = d
        elif d - best >= _SEARCH_PATIENCE:
            break
    return best


def _penalties(problem: FactorProblem, limit: int, design_effect: float) -> list[float]:
    """The penalty for 1, 2, … factors, up to `limit` or as many as the cells can support."""
    p, penalties = len(problem.axes), []
    for d in range(1, limit + 1):
        # Of the cells that the rows' own factors cannot fit, the subspace can fit a share.
        spare, absorbed = np.maximum(problem.row_counts - d, 0).sum(), (d + 1) * (p - d)
        if 2 * absorbed * design_effect > spare:
            break
        n_parameters = (p * d - d * (d - 1) / 2) / (1 - absorbed * design_effect / spare)
        penalties.append(_parameter_penalty(problem) * design_effect * n_parameters)
    return penalties


def _cross_validated_count(
    X: np.ndarray, problem: FactorProblem, proposed: int, groups: np.ndarray | None
) -> int:
    """The most factors, up to `proposed`, before the error in held-out cells starts to rise.

    Likelihood, even of held-out rows, rewards a count that leaves only nearly constant columns
    to the noise. That noise is close to zero, and a new row in which they vary is imputed badly.
    """
    trials = _trials(X, problem, groups)
    d = min(proposed, min((len(part.variances) - 1 for part, _ in trials), default=1))
    stopping_ratio = _STOPPING_ERROR_RATIO if problem.has_closed_form else _ERROR_RATIO
    errors: dict[int, float] = {}
    while d >= 1:
        errors[d] = sum(_squared_error(part, rows, d) for part, rows in trials)
        if errors[d] > stopping_ratio * min(errors.values()):
            break
        d = int(_COUNT_RATIO * d)
    # The error can dip again after it has risen, if no held-out row happens to be imputed badly.
    best, least = 1, np.inf
    for d, error in sorted(errors.items()):
        if error > _ERROR_RATIO * least:
            break
        best, least = d, min(least, error)
    return best


def _trials(
    X: np.ndarray, problem: FactorProblem, groups: np.ndarray | None
) -> list[tuple[FactorProblem, np.ndarray]]:
    """For each fold, the problem of the other rows, and its own rows in that problem's units."""
    filled = with_means(X) if problem.has_missing else X
    shuffle = Shuffle.of(filled, np.zeros(len(X)), generator(0))
    n_trial_rows = max(_TRIAL_ROWS, _TRIAL_ROWS_PER_COLUMN * X.shape[1])
    chosen = shuffle.distinct[:n_trial_rows]
    is_used = np.isin(shuffle.originals, chosen)  # a duplicate goes with its original
    if groups is None:
        folds = deal_folds(_FOLDS, chosen)
        masks = [np.isin(shuffle.originals[is_used], chosen[fold.held]) for fold in folds]
    else:
        folds = deal_folds(_FOLDS, groups[is_used], groups=groups[is_used])
        masks = [np.isin(np.arange(is_used.sum()), fold.held) for fold in folds]
    X, trials = X[is_used], []
    for is_held in masks:
        training, rows = X[~is_held], X[is_held]
        ranges = np.fmax.reduce(training, initial=np.nan) - np.fmin.reduce(training, initial=np.nan)
        if len(rows) and np.any(ranges > 0):
            if (is_empty := np.isnan(ranges)).any():
                training, rows = training[:, ~is_empty], rows[:, ~is_empty]
            part = FactorProblem(training, problem.is_isotropic)
            trials.append((part, part.scaled(rows)))
    return trials


def _squared_error(problem: FactorProblem, rows: np.ndarray, d: int) -> float:
    """Of predicting each cell of the scaled `rows` from the rest of its row, with d factors."""
    model = _rough_fit(problem, d).state
    errors = (model.prediction_errors(part) for _, part in model.posteriors(rows))
    return sum(np.sum(np.minimum(chunk**2, _LARGEST_ERROR**2)) for chunk in errors)
