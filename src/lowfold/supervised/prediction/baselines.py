"""A ridge model and gradient boosting on a predictor's own folds, to judge it by."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax
from threadpoolctl import threadpool_limits

from lowfold.model_selection.cross_fitting import hold_out
from lowfold.model_selection.folds import Fold, deal_folds
from lowfold.model_selection.ridge_cox import RidgeCox
from lowfold.model_selection.survival import martingale_residuals
from lowfold.numerics.parallel import row_chunks, threads
from lowfold.preprocessing.indicators import one_hot, one_hot_sources
from lowfold.preprocessing.survival import Survival
from lowfold.preprocessing.table_encoder import TableEncoder, as_table
from lowfold.validation import check_choice, check_labels, check_numbers

# What keeps the baselines to seconds. Boosting grows a tree for each class in each round.
_MAX_ROWS, _FEWEST_ROWS, _MAX_CELLS = 50_000, 2000, 2**23
_LINEAR_COLUMNS, _BOOSTED_COLUMNS, _FEWEST_COLUMNS = 2000, 200, 30
_MAX_BOOSTED_CLASSES, _MAX_LABELS = 30, 250
_PENALTIES = np.logspace(5, -3, 9)

# The loss of some rows' linear predictors, and its gradient.
Loss = Callable[[np.ndarray], tuple[float, np.ndarray]]


@dataclass(frozen=True)
class Baseline:
    """What one of the `baseline_predictions` made of the held-out rows.

    Attributes
    ----------
    predictions : ndarray of shape (n_samples,) or (n_samples, n_classes)
        Numbers, probabilities of the sorted classes, or log relative hazards.
    max_rows, max_columns : int or None
        How many training rows and columns each fit saw, if it did not see them all.
    """

    predictions: np.ndarray
    max_rows: int | None
    max_columns: int | None


def baseline_predictions(
    X: Any, y: Any, cv: Any, *, task: str = "continuous", n_jobs: int | None = None
) -> dict[str, Baseline]:
    """Predict held-out rows by a linear model, and by scikit-learn's histogram gradient boosting.

    The linear model is ridge, logistic or Cox regression on standardised columns and indicators,
    with gaps at the mean. `RidgeCox` chooses its own penalty. The others take the one that does
    best on these folds, which flatters them a little.
    Boosting has its default settings. For a survival time it takes the Poisson form of the
    proportional hazards likelihood, with Nelson and Aalen's cumulative hazard as the exposure.

    A fit sees at most 50,000 rows, and fewer if the columns or classes are many. The linear model
    sees at most 2,000 columns, and boosting 200 or with many classes as few as 30, chosen in each
    fold by their correlation with y. There is no boosting for over 30 classes.

    Parameters
    ----------
    X : DataFrame or array-like of shape (n_samples, n_features)
    y : array-like of shape (n_samples,)
        For "survival", a time and an event, as `AdditiveIndexSurvival` takes them.
    cv : splitter or list of (train, test)
        For the folds of `cross_fit`, ``[(~held, held) for _, held in result.refits]``.
    task : {"continuous", "classes", "survival"}, default="continuous"
    n_jobs : int, optional

    Returns
    -------
    dict
        A `Baseline` under "linear", and one under "boosting".

    Examples
    --------
    >>> from sklearn.model_selection import KFold
    >>> X = np.random.default_rng(0).normal(size=(60, 2))
    >>> linear = baseline_predictions(X, X @ [1, 2], KFold(3))["linear"]
    >>> np.allclose(linear.predictions, X @ [1, 2], atol=0.01)
    True
    """
    from sklearn import ensemble

    check_choice("task", task, ["continuous", "classes", "survival"])
    table = as_table(X)
    encoder, target = TableEncoder.of(table), _Target.of(y, len(table), task)
    values, marked = _common_labels(encoder(table), encoder)
    folds = deal_folds(cv, values, target.outputs.argmax(axis=1) if task == "classes" else None)
    sources, width = one_hot_sources(values.shape[1], marked), target.outputs.shape[1]
    n_trees = width if width > 2 else 1
    n_rows = max(min(_MAX_ROWS // n_trees, _MAX_CELLS // len(sources)), _FEWEST_ROWS)
    n_boosted = max(_BOOSTED_COLUMNS // n_trees, _FEWEST_COLUMNS)
    boosts = width <= _MAX_BOOSTED_CLASSES

    def fit_fold(fold: Fold) -> tuple[None, np.ndarray]:
        rows = np.sort(np.random.default_rng(0).permutation(fold.training)[:n_rows])
        standardise = _standardiser(encoded := one_hot(values[rows], marked))
        Z = standardise(encoded)
        order = _by_relevance(Z, target.outputs[rows])
        kept = np.sort(order[:_LINEAR_COLUMNS])
        intercepts, slopes = _ridge_path(Z[:, kept], target, rows)
        found = np.zeros((len(fold.held), len(_PENALTIES) + 1, width))
        for chunk in row_chunks(len(fold.held), len(sources), 256):
            new = standardise(one_hot(values[fold.held[chunk]], marked))[:, kept]
            found[chunk, :-1] = np.tensordot(new, slopes, (1, 1)) + intercepts
        if boosts:
            columns = np.sort(pd.unique(sources[order])[:n_boosted])
            cells, new = (values[np.ix_(part, columns)] for part in (rows, fold.held))
            cells[:, np.isnan(cells).all(axis=0)] = 0
            options = {"categorical_features": np.isin(columns, list(marked)), "random_state": 0}
            # OpenMP's threads would fight those of the folds, and can hang after a fork.
            with threadpool_limits(1, "openmp"):
                found[:, -1] = target.boosted(ensemble, options, cells, rows, new)
        return None, found

    with threads(n_jobs):
        held_out = hold_out(fit_fold, folds, len(values), n_jobs)
    losses = [
        sum(target.loss(fold.held)(path[fold.held])[0] for fold in folds)
        for path in held_out.predictions.swapaxes(0, 1)[:-1]
    ]
    seen = n_rows if any(len(fold.training) > n_rows for fold in folds) else None

    def baseline(position: int, limit: int, n_columns: int) -> Baseline:
        predictions = target.predictions(held_out.predictions[:, position])
        return Baseline(predictions, seen, limit if n_columns > limit else None)

    linear = {"linear": baseline(int(np.argmin(losses)), _LINEAR_COLUMNS, len(sources))}
    return linear | ({"boosting": baseline(-1, n_boosted, values.shape[1])} if boosts else {})


@dataclass(frozen=True)
class _Target:
    """`outputs` are standardised numbers, indicators of classes, or martingale residuals."""

    task: str
    outputs: np.ndarray
    centre: float = 0
    scale: float = 1
    survival: Any = None

    @classmethod
    def of(cls, y: Any, n_rows: int, task: str) -> "_Target":
        if task == "classes":
            classes, codes = check_labels(y, n_rows)
            return cls(task, np.equal.outer(codes, np.arange(len(classes))) * 1.0)
        if task == "survival":
            records = Survival.of(y, n_rows).records
            return cls(
                task, martingale_residuals(records, np.zeros(n_rows))[:, None], survival=records
            )
        numbers = check_numbers(y, n_rows).reshape(n_rows, 1)
        centre, scale = numbers.mean(), numbers.std() or 1
        return cls(task, (numbers - centre) / scale, centre, scale)

    def loss(self, rows: np.ndarray) -> Loss:
        """Minus the log likelihood of some rows: normal or multinomial."""
        outputs = self.outputs[rows]

        def normal(eta: np.ndarray) -> tuple[float, np.ndarray]:
            return np.sum((eta - outputs) ** 2) / 2, eta - outputs

        def multinomial(eta: np.ndarray) -> tuple[float, np.ndarray]:
            logs = log_softmax(eta, axis=1)
            return -np.sum(logs * outputs), np.exp(logs) - outputs

        return multinomial if self.task == "classes" else normal

    def boosted(
        self, ensemble: Any, options: dict[str, Any], X: np.ndarray, rows: Any, new: np.ndarray
    ) -> np.ndarray:
        """The linear predictors of `new` rows, by boosting on `X`, which holds those `rows`."""
        outputs = self.outputs[rows]
        if self.task == "classes":
            codes, counts = outputs.argmax(axis=1), outputs.sum(axis=0)
            # As in `cross_fit`, a class that the fit never saw is as likely as half a row.
            odds = np.tile(np.maximum(counts, 0.5) / len(rows), (len(new), 1))
            if np.count_nonzero(counts) > 1:
                # Early stopping sets aside some rows of every class.
                options = options | ({"early_stopping": False} if 1 in counts else {})
                fit = ensemble.HistGradientBoostingClassifier(**options).fit(X, codes)
                odds[:, fit.classes_] = fit.predict_proba(new)
            return np.log(np.maximum(odds, 1e-300))
        model = ensemble.HistGradientBoostingRegressor(**options)
        if self.task == "continuous":
            return model.fit(X, outputs[:, 0]).predict(new)[:, None]
        event = self.survival["event"][rows]
        exposure = event - martingale_residuals(self.survival[rows], np.zeros(len(rows)))
        used = exposure > 1e-12
        model.set_params(loss="poisson").fit(X[used], event[used] / exposure[used], exposure[used])
        return np.log(model.predict(new))[:, None]

    def predictions(self, eta: np.ndarray) -> np.ndarray:
        is_classes = self.task == "classes"
        return softmax(eta, axis=1) if is_classes else self.centre + self.scale * eta[:, 0]


def _common_labels(values: np.ndarray, encoder: TableEncoder) -> tuple[np.ndarray, Any]:
    """Number each column's commonest labels from 0, and pool the rest, as boosting needs."""
    values, marked = values.copy() if encoder.labels else values, {}
    for position in encoder.labels:
        cells = pd.Series(values[:, position])
        common = cells.value_counts(dropna=False).index[:_MAX_LABELS]
        codes = common.get_indexer(pd.Index(cells))
        values[:, position] = np.where(codes < 0, len(common), codes)
        marked[position] = range(len(common))
    return values, marked


def _standardiser(X: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    is_known = ~np.isnan(X)
    means = X.sum(axis=0, where=is_known) / np.maximum(is_known.sum(axis=0), 1)
    deviations = np.nan_to_num(X - means, copy=False).std(axis=0)
    scales = np.where(deviations > 1e-12 * np.abs(means), deviations, np.inf)
    return lambda cells: np.nan_to_num((cells - means) / scales, copy=False)


def _by_relevance(Z: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    """Order the columns by how well they, or their absolute values, correlate with an output."""
    outputs = (outputs - outputs.mean(axis=0)) / np.maximum(outputs.std(axis=0), 1e-300)
    sizes = np.abs(Z)
    bends = outputs.T @ sizes / np.maximum(sizes.std(axis=0), 1e-3)
    return np.argsort(-np.maximum(np.abs(outputs.T @ Z), np.abs(bends)).max(axis=0), kind="stable")


def _ridge_path(Z: np.ndarray, target: _Target, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The intercepts and the slopes at each penalty, by L-BFGS on the principal components."""
    if target.task == "survival":  # which chooses its own penalty, and so has one fit
        slopes = RidgeCox().fit(Z, target.survival[rows]).coef_
        return np.zeros((1, 1)), slopes[None, :, None]
    is_long = len(Z) >= Z.shape[1]
    sizes, axes = np.linalg.eigh(Z.T @ Z if is_long else Z @ Z.T)
    sizes, axes = sizes[kept := sizes > 1e-12 * max(sizes[-1], 1)], axes[:, kept]
    axes = axes if is_long else Z.T @ axes / np.sqrt(sizes)
    scores, loss = np.column_stack([np.ones(len(Z)), Z @ axes]), target.loss(rows)
    curvature = np.append(len(Z), sizes)[:, None] * (target.outputs.var(axis=0).mean() or 1)
    path = [np.zeros((scores.shape[1], target.outputs.shape[1]))]

    def objective(flat: np.ndarray, ridge: np.ndarray, unit: np.ndarray) -> tuple[float, Any]:
        weights = unit * flat.reshape(len(unit), -1)
        value, gradient = loss(scores @ weights)
        gradient = unit * (scores.T @ gradient + ridge * weights)
        return value + np.sum(ridge * weights**2) / 2, gradient.ravel()

    for penalty in _PENALTIES:
        ridge = np.append(0, np.full(len(sizes), penalty))[:, None]
        unit = 1 / np.sqrt(curvature + ridge)
        start, options = (path[-1] / unit).ravel(), {"maxiter": 40, "gtol": 1e-3, "ftol": 1e-7}
        found = minimize(objective, start, (ridge, unit), "L-BFGS-B", jac=True, options=options)
        path.append(unit * found.x.reshape(len(unit), -1))
    weights = np.array(path[1:])
    return weights[:, 0], axes @ weights[:, 1:]
