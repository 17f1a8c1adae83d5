"""Which predictors a global Fréchet regression needs."""

from functools import partial
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from lowfold.inference.resampling import resample
from lowfold.inference.selection.data import DEFAULT_BUDGETS, Data
from lowfold.inference.selection.results import Selection, StableSelection
from lowfold.model_selection.cross_fitting import hold_out
from lowfold.model_selection.folds import Fold, deal_folds
from lowfold.model_selection.one_standard_error import excess_losses, simplest_within_one_error
from lowfold.numerics.iteration import warn_unconverged
from lowfold.numerics.parallel import threads
from lowfold.numerics.sampling import generator
from lowfold.validation import check_positive

# A Newton step costs the cube of the variables in use.
_DEFAULT_MAX_VARIABLES = 100
_N_FOLDS = 10
MAX_BUDGET = 1e5


def select_variables(
    model: Any,
    X: Any,
    y: Any,
    *,
    budgets: Any = None,
    cv: Any = _N_FOLDS,
    groups: Any = None,
    max_variables: int | None = None,
    random_state: Any = 0,
    n_jobs: int | None = None,
) -> Selection:
    """Select predictors for a global Fréchet regression (Tucker, Wu and Müller, 2023).

    Each standardised predictor j has a ridge penalty 1 / λⱼ of its own. The allowances λⱼ ≥ 0 sum
    to a budget τ, and minimise the squared residuals of the fit with weights

        wᵢ(x) = 1 + xᵢᵀ (Σ + diag(1 / λ))⁻¹ x.

    Those left at zero are dropped. Residuals are measured in the embedding of a flat space, before
    the projection that the authors apply, and in the tangents at the mean of a curved one.

    The budget is the smallest whose variables, refitted by least squares, have a cross-validated
    error within one standard error of the best. The error is that of the paired difference.

    Parameters
    ----------
    model : GlobalFrechetRegression
        It gives the space, and need not be fitted.
    X : array or frame of shape (n_samples, n_features)
        A text or categorical column is kept or dropped as a whole.
    y : array of shape (n_samples, ...)
    budgets : float or sequence of float, optional
        The values of τ; a larger one is a weaker penalty. By default they rise from 0 until
        `max_variables` are in use.
    cv : int, splitter, list of (train, test) or None, default=10
        The number of folds, or scikit-learn's splits, which may hold a row out at most once. With
        None, or with one budget, the largest budget is taken.
    groups : array of shape (n_samples,), optional
        The unit, such as a patient, that each row belongs to. Folds hold whole units. Without
        groups, exact copies of a row are one unit, unless the data are discrete.
    max_variables : int, optional
        The path ends once it uses at least this many. Without `budgets` the default is half the
        rows or 100, whichever is fewer.
    random_state : int, generator or None, default=0
        Chooses the folds.
    n_jobs : int, optional
        The number of threads, which never changes the result. By default, as many as BLAS uses.
        Under ``joblib.parallel_config`` the folds go to that backend's workers.

    Examples
    --------
    >>> from lowfold import GlobalFrechetRegression
    >>> from lowfold.spaces import Wasserstein
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(size=(100, 8))
    >>> y = X[:, [2]] + (0.2 + X[:, [5]]) * np.sort(rng.normal(size=(100, 30)))
    >>> select_variables(GlobalFrechetRegression(Wasserstein()), X, y).selected
    ['x2', 'x5']
    """
    if isinstance(cv, Real) and check_positive("cv", cv, whole=True) == 1:
        raise ValueError("cv must be at least 2 folds, or None for no cross-validation.")
    if max_variables is not None:
        check_positive("max_variables", max_variables, whole=True)
    grid = None if budgets is None else _check_budgets(budgets)
    rng = generator(random_state)
    with threads(n_jobs):
        data = Data.of(model, X, y, groups)
        # A splitter that takes no groups warns when it is given some.
        units = data.units.codes if groups is not None or isinstance(cv, Integral) else None
        folds = []
        if cv is not None:
            folds = deal_folds(cv, data.design, data.table, groups=units, random_state=rng)
        return _select(data, grid, folds, max_variables, n_jobs)


def stability_selection(
    model: Any,
    X: Any,
    y: Any,
    *,
    threshold: float = 0.8,
    n_variables: int | None = None,
    n_pairs: int = 50,
    groups: Any = None,
    random_state: Any = 0,
    n_jobs: int | None = None,
) -> StableSelection:
    """Keep the predictors that most halves of the data select (Meinshausen and Bühlmann, 2010).

    The rows, or the groups, are split at random into pairs of halves (Shah and Samworth, 2013).
    Each half follows the path of `select_variables` to its first q variables. If the useless ones
    among the p are exchangeable, the expected number of them that are kept is at most
    q² / ((2 · threshold − 1) p).

    Parameters
    ----------
    model, X, y, groups
        As in `select_variables`.
    threshold : float, default=0.8
        The share of the halves that must select a variable: above 0.5, and at most 1.
    n_variables : int, optional
        q. By default the most that hold the bound to 1, or the number that `select_variables`
        keeps if that is more. Fix it in advance for the bound to be strict.
    n_pairs : int, default=50
    random_state : int, generator or None, default=0
    n_jobs : int, optional
        The number of threads, which never changes the result.
        Under ``joblib.parallel_config`` the halves go to that backend's workers.

    Examples
    --------
    >>> from lowfold import GlobalFrechetRegression
    >>> X = np.random.default_rng(0).normal(size=(60, 10))
    >>> y = X[:, [1, 4]] + np.random.default_rng(1).normal(size=(60, 2))
    >>> stability_selection(GlobalFrechetRegression(), X, y, n_pairs=10).selected
    ['x1', 'x4']
    """
    if not 0.5 < check_positive("threshold", threshold) <= 1:
        raise ValueError(f"threshold must be above 0.5 and at most 1, but got {threshold}.")
    check_positive("n_pairs", n_pairs, whole=True)
    rng = generator(random_state)
    with threads(n_jobs):
        data = Data.of(model, X, y, groups)
        p = len(np.unique(data.standardised(np.ones(len(data.table), bool))[1]))
        if n_variables is None:
            folds = deal_folds(_N_FOLDS, data.design, groups=data.units.codes, random_state=rng)
            needed = len(_select(data, None, folds, None, n_jobs).selected)
            n_variables = max(needed, int(np.sqrt((2 * threshold - 1) * p)))
        elif check_positive("n_variables", n_variables, whole=True) > p:
            raise ValueError(
                f"n_variables is {n_variables}, but only {p} columns vary. Ask for fewer."
            )
    draw = partial(_halves, data, n_variables)
    chosen = resample(draw, n_pairs, rng, n_jobs, batch_size=1, width=2 * p)
    return StableSelection(
        pd.Series(chosen.mean(axis=0), data.names, name="frequency"),
        threshold,
        n_variables,
        len(chosen),
        n_variables**2 / ((2 * threshold - 1) * max(p, 1)),
    )


def _check_budgets(budgets: Any) -> np.ndarray:
    try:
        grid = np.unique(np.asarray(budgets, dtype=float))
    except (TypeError, ValueError):
        grid = np.empty(0)
    if not (grid.size and grid[0] >= 0 and grid[-1] <= MAX_BUDGET):
        raise ValueError(
            f"budgets must be one or more numbers from 0 to {MAX_BUDGET:g}, but got "
            f"{budgets!r:.80}. Leave it out for a path that covers the useful range."
        )
    return grid


def _select(
    data: Data,
    budgets: np.ndarray | None,
    folds: list[Fold],
    max_variables: int | None,
    n_jobs: int | None,
) -> Selection:
    everyone = np.ones(len(data.table), bool)
    Z, sources = data.standardised(everyone)
    p, most = len(np.unique(sources)), max_variables or np.inf
    if budgets is None:
        budgets = DEFAULT_BUDGETS
        most = min(max_variables or min(len(Z) // 2, _DEFAULT_MAX_VARIABLES), p)
    path = data.path(Z, sources, everyone, budgets, most)
    if not path.converged:
        warn_unconverged("Variable selection", path.n_iter, "Drop nearly collinear columns.")
    budgets = budgets[: len(path.allowances)]
    scores, chosen = None, len(budgets) - 1
    if folds and len(budgets) > 1:
        scores, chosen = _cross_validate(data, budgets, folds, most, n_jobs)
    allowances = pd.DataFrame(path.allowances, pd.Index(budgets, name="budget"), data.names)
    is_cut_short = chosen == len(budgets) - 1 and most <= np.count_nonzero(path.allowances[-1]) < p
    return Selection(
        allowances, float(budgets[chosen]), scores, bool(is_cut_short), path.n_iter, path.converged
    )


def _cross_validate(
    data: Data, budgets: np.ndarray, folds: list[Fold], most: float, n_jobs: int | None
) -> tuple[pd.DataFrame, int]:
    """Each budget's R² with the standard error of its gap from the best, and the one to take."""
    found = hold_out(
        lambda fold: (None, data.held_out_errors(fold, budgets, most)),
        folds,
        len(data.table),
        n_jobs,
    )
    is_held, scored = found.is_held, data.table[found.is_held]
    totals = data.units.totals(np.where(is_held[:, None], found.predictions, 0))
    errors = totals[np.unique(data.units.codes[is_held])] / (np.vdot(scored, scored) or 1)
    if len(errors) < 2:
        raise ValueError("cv holds out only one group or row. Hold out at least two.")
    losses, units = list(errors.T), np.arange(len(errors))
    # Rounding alone must not admit more variables where the fit is already exact.
    chosen = simplest_within_one_error(losses, units, tolerance=1e-14)
    scores = {"r2": 1 - errors.sum(axis=0), "standard_error": excess_losses(losses, units)[1]}
    return pd.DataFrame(scores, pd.Index(budgets, name="budget")), chosen


def _halves(data: Data, count: int, rng: np.random.Generator, n_pairs: int) -> np.ndarray:
    """Which variables are the first `count` on the path of each half, for some pairs of halves."""
    chosen = []
    for _ in range(n_pairs):
        first = (rng.permutation(data.units.count) % 2 == 0)[data.units.codes]
        for rows in (first, ~first):
            # Only the order of entry matters, which a coarser path finds too.
            path = data.path(*data.standardised(rows), rows, DEFAULT_BUDGETS[1::2], count)
            last = path.allowances[-1]
            least = np.sort(last)[-count] if count else np.inf
            chosen.append((last > 0) & (last >= (1 - 1e-4) * least))
    return np.array(chosen)
