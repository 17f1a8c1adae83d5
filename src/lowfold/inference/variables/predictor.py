"""A model's cross-fitted predictions, and what they become when cells are swapped between rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier, is_regressor
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline

from lowfold.frechet.base import FrechetRegressor
from lowfold.frechet.new_labels import label_counts, means_for_any_labels
from lowfold.inference.held_out import unit_splits
from lowfold.inference.linearised import Study
from lowfold.model_selection.cross_fitting import CrossFit, cross_fit, hold_out, predict_rows
from lowfold.model_selection.folds import Fold
from lowfold.model_selection.groups import fit_with_groups
from lowfold.model_selection.ridge_cox import RidgeCox
from lowfold.model_selection.survival import martingale_residuals
from lowfold.numerics.linalg import orthonormal_basis
from lowfold.preprocessing.duplicates import point_ranks
from lowfold.preprocessing.survival import Survival, is_survival
from lowfold.preprocessing.table_encoder import TableEncoder
from lowfold.spaces.chart import linearise
from lowfold.supervised.additive.adjusters import adjuster_positions
from lowfold.validation import check_labels, check_numbers, take_rows

# The columns that a model's effects are sought in, beyond those that show an effect of their own.
_FAVOURITES = 20
# Residuals are winsorized at this multiple of their ninth decile, which is 4 σ for normal ones.
_REACH = 2.4
_MAX_OUTPUTS = 10
# This share of the mean variance is added to each row's, since a confident fit may be wrong.
_DAMPING = 0.2
# Martingale residuals are winsorized here: one high risk that lived long would swamp the others.
_MAX_EXPECTED = 3
# The cells of a table that one call of `predict` is given.
_CELLS = 2**23

Predict = Callable[[Any], np.ndarray]


@dataclass(frozen=True)
class Predictor:
    """Arrays have a row for each output, and a column for each row of `X`.

    Attributes
    ----------
    response : ndarray
        Numbers, indicators of classes, or coordinates of points.
    folds : list of (callable, ndarray)
        What each fold's fit predicts for a table, and a mask of the rows that it never saw.
    reliance : ndarray of shape (n_features,) or None
        The fits' own ``feature_importances_``, if they have any.
    keys : ndarray of shape (n_samples,)
        Numbers that are equal where the responses are.
    scale : str
        What the importances are shares of.
    """

    X: Any
    response: np.ndarray
    predictions: np.ndarray
    folds: list[tuple[Predict, np.ndarray]]
    reliance: np.ndarray | None
    keys: np.ndarray
    scale: str

    def residuals(self, predictions: np.ndarray) -> np.ndarray:
        return self.response - predictions

    def working(
        self, predictions: np.ndarray, controls: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray | None, float]:
        """The residuals to test, any standard deviations that the mean implies, and dispersion."""
        return self.residuals(predictions), None, 1.0

    @property
    def variation(self) -> np.ndarray:
        """The residuals of a constant."""
        return self.response - self.response.mean(axis=1, keepdims=True)

    def take(self, rows: np.ndarray) -> "Predictor":
        return replace(
            self,
            X=take_rows(self.X, rows),
            response=self.response[:, rows],
            predictions=self.predictions[:, rows],
            folds=[(predict, is_held[rows]) for predict, is_held in self.folds],
            keys=self.keys[rows],
        )

    def swapped(self, blocks: list[np.ndarray], donors: np.ndarray) -> np.ndarray:
        """The predictions when, for each of the `blocks` of columns, other rows lend their cells.

        `donors` has the shape (n_blocks, n_draws, n_samples), and the result has an axis of outputs
        before the last. A call of `predict` has a fixed cost, so one serves many blocks.
        """
        found = np.empty((*donors.shape, len(self.predictions)))
        found[:] = self.predictions.T
        is_used = [self.reliance is None or self.reliance[block].any() for block in blocks]
        size = max(_CELLS // self.X.shape[1], 1)
        for predict, is_held in self.folds:
            needed = np.array(is_used, bool)[:, None, None] & is_held
            places = np.array(np.nonzero(np.broadcast_to(needed, donors.shape)))
            for start in range(0, places.shape[1], size):
                owners, _, rows = where = tuple(places[:, start : start + size])
                lenders = donors[where]
                swaps = [(blocks[k], np.where(owners == k, lenders, rows)) for k in set(owners)]
                found[where] = predict(_with_cells(self.X, rows, swaps))
        return found.swapaxes(-1, -2)

    def favourites(self, rng: np.random.Generator) -> np.ndarray:
        """The columns that the model leans on most.

        If it does not say, blocks of columns are shuffled, and those that move it most are halved.
        """
        n, p = self.X.shape
        if self.reliance is not None:
            order = np.argsort(-self.reliance, kind="stable")[:_FAVOURITES]
            return order[self.reliance[order] > 0]
        blocks, donors = np.array_split(np.arange(p), min(p, 2 * _FAVOURITES)), rng.permutation(n)
        while len(blocks) > _FAVOURITES:
            swapped = self.swapped(blocks, np.broadcast_to(donors, (len(blocks), 1, n)))
            moves = np.sum((swapped - self.predictions) ** 2, axis=(1, 2, 3))
            blocks = [blocks[k] for k in np.argsort(moves)[-_FAVOURITES:] if moves[k] > 0]
            if all(len(block) == 1 for block in blocks):
                break
            blocks = [half for b in blocks for half in np.array_split(b, min(len(b), 2))]
        return np.concatenate([np.empty(0, int), *blocks])


class ClassPredictor(Predictor):
    """Its `response` holds indicators, and its predictions are probabilities."""

    def working(
        self, predictions: np.ndarray, controls: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, float]:
        """Those of a logistic regression on the `controls` and the predicted log odds.

        The controls act on the log odds, so least squares would leave much of their effect.
        """
        logs = np.log(predictions + 0.5 / len(self.keys))
        design = _design(controls, logs - logs.mean(axis=0))
        fit = LogisticRegression(tol=1e-3, max_iter=1000).fit(design, self.keys)
        shares = np.zeros(predictions.shape)
        shares[fit.classes_] = fit.predict_proba(design).T
        variances = np.sum(shares * (1 - shares), axis=0)
        return _weighed(self.response - shares, variances, design)


class SurvivalPredictor(Predictor):
    """Its `response` holds censored outcomes, and its residuals are martingale residuals.

    A prediction is a log relative hazard times the share of rows with events, so that to first
    order it moves the residuals by as much as it moves itself.
    """

    def residuals(self, predictions: np.ndarray) -> np.ndarray:
        outcomes = self.response[0]
        found = martingale_residuals(outcomes, predictions[0] / outcomes["event"].mean())
        return np.maximum(found, -_MAX_EXPECTED)[None]

    def working(
        self, predictions: np.ndarray, controls: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, float]:
        """Those of a Cox regression on the `controls` and the predicted risk."""
        outcomes, design = self.response[0], _design(controls, predictions)
        residuals = martingale_residuals(outcomes, RidgeCox().fit(design, outcomes).predict(design))
        return _weighed(residuals[None], outcomes["event"] - residuals, design)

    @property
    def variation(self) -> np.ndarray:
        return self.residuals(np.zeros(self.predictions.shape))


def adjusters_of(model: Any, encoder: TableEncoder) -> np.ndarray:
    """The positions of the columns that `model` adjusts for. A pipeline's must go by name."""
    adjust = getattr(final_step(model), "adjust", None)
    if isinstance(model, Pipeline):
        named = np.atleast_1d(np.array(adjust, object))
        return np.flatnonzero([isinstance(n, str) and n in named for n in encoder.names or []])
    return adjuster_positions(adjust, encoder.names, encoder.n_columns)


def final_step(model: Any) -> Any:
    return model[-1] if isinstance(model, Pipeline) else model


def held_out_predictor(
    model: Any, X: Any, y: Any, groups: np.ndarray | None, given: CrossFit | None, **options: Any
) -> Predictor:
    """Cross-fit `model` with these `options`, unless that is `given`."""
    if isinstance(final_step(model), FrechetRegressor):
        return _of_points(model, X, y, groups, options["cv"], options["random_state"])
    found = given or cross_fit(model, X, y, groups=groups, **options)
    if len(found.predictions) != len(X):
        raise ValueError(
            f"held_out has predictions of {len(found.predictions)} rows, but X has {len(X)}. "
            "Pass the cross_fit of this model to this X and y."
        )
    if (found.classes is not None) != is_classifier(model):
        raise ValueError(
            "Only one of held_out and the model is a classifier's. Pass the cross_fit of this "
            "model to this X and y."
        )

    is_censored = is_survival(y) and not is_regressor(model)
    outcomes = Survival.of(y, len(X)).records if is_censored else None
    rate = 1.0 if outcomes is None else outcomes["event"].mean()

    def predict_by(fit: Any) -> Predict:
        def predict(X: Any) -> np.ndarray:
            return rate * predict_rows(fit, X, np.arange(len(X)), found.classes).reshape(len(X), -1)

        return predict

    folds = [(predict_by(fit), is_held) for fit, is_held in found.refits]
    reliance = _reliance([fit for fit, _ in found.refits], X.shape[1])
    if outcomes is not None:
        risks, keys = rate * found.predictions[None], np.unique(outcomes, return_inverse=True)[1]
        scale = "the martingale residuals' variance"
        return SurvivalPredictor(X, outcomes[None], risks, folds, reliance, keys, scale)
    if found.probabilities is not None:
        classes, codes = check_labels(y, len(X))
        response = (codes == np.arange(len(classes))[:, None]).astype(float)
        return ClassPredictor(
            X, response, found.probabilities.T, folds, reliance, codes, "a constant's Brier score"
        )
    y = check_numbers(y, len(X)).reshape(len(X))
    errors = y - found.predictions
    centre = np.nanmedian(errors)
    reach = _REACH * np.nanquantile(np.abs(errors - centre), 0.9) or np.inf
    response = y - errors + np.clip(errors, centre - reach, centre + reach)
    return Predictor(
        X, response[None], found.predictions[None], folds, reliance, y, "the variance of y"
    )


def _of_points(model: Any, X: Any, y: Any, groups: Any, cv: Any, random_state: Any) -> Predictor:
    """A Fréchet regression, in the leading principal coordinates of its responses."""
    is_chain = isinstance(model, Pipeline)
    study = Study.of(final_step(model), np.arange(len(X))[:, None] if is_chain else X, y, groups)
    space, points = study.space, study.points
    base = space.mean(points)

    def coordinates(points: np.ndarray) -> np.ndarray:
        return linearise(space, points, "A test of variables", base).reshape(len(points), -1)

    response = coordinates(points)
    axes = np.linalg.svd(response - response.mean(axis=0), full_matrices=False)[2][:_MAX_OUTPUTS].T

    def fit_fold(fold: Fold) -> tuple[Predict, np.ndarray]:
        rows, codes = take_rows(X, fold.training), study.units.codes[fold.training]
        fit = fit_with_groups(model, rows, points[fold.training], None if groups is None else codes)
        counts = None if is_chain else label_counts(fit, rows)

        def predict(X: Any) -> np.ndarray:
            means = (
                fit.predict(X) if counts is None else means_for_any_labels(fit, X, counts).points
            )
            return coordinates(means) @ axes

        return predict, predict(take_rows(X, fold.held))

    found = hold_out(fit_fold, unit_splits(study.design, study.units, cv, random_state), len(X))
    keys, scale = point_ranks(points), "the Fréchet variance"
    return Predictor(X, (response @ axes).T, found.predictions.T, found.refits, None, keys, scale)


def _design(controls: np.ndarray, predictions: np.ndarray) -> np.ndarray:
    """Uncorrelated columns of unit variance, to suit a ridge penalty, and one of zeros."""
    basis = orthonormal_basis(_centred(controls).T)
    basis = np.c_[basis, orthonormal_basis(_centred(predictions).T, basis)]
    return np.c_[basis * np.sqrt(len(basis)), np.zeros(len(basis))]


def _weighed(
    residuals: np.ndarray, variances: np.ndarray, design: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """What `working` returns, for a fit to `design` whose likelihood implies these `variances`."""
    damped = variances + _DAMPING * variances.mean()
    expected = np.sum(variances / damped) * max(1 - design.shape[1] / len(design), 0.1)
    return residuals, np.sqrt(damped), np.sum(residuals**2 / damped) / expected


def _centred(rows: np.ndarray) -> np.ndarray:
    return rows - rows.mean(axis=1, keepdims=True)


def _reliance(fits: list[Any], n_columns: int) -> np.ndarray | None:
    shares = [getattr(fit, "feature_importances_", ()) for fit in fits]
    if any(np.shape(share) != (n_columns,) for share in shares):
        return None
    # A model's adjusters move its predictions, though they have no share in its directions.
    return np.abs(np.array(shares)).sum(axis=0) + (getattr(fits[0], "shapes_", "") == "adjusted")


def _with_cells(X: Any, rows: np.ndarray, swaps: list[tuple[np.ndarray, np.ndarray]]) -> Any:
    """Some `rows` of a table, in which each of the `swaps` takes its columns from other rows."""
    if isinstance(X, pd.DataFrame):
        table = X.take(rows).reset_index(drop=True)
        for columns, donors in swaps:
            for j in columns:
                table.isetitem(j, X.iloc[:, j].array.take(donors))
        return table
    table = X[rows]
    for columns, donors in swaps:
        table[:, columns] = X[np.ix_(donors, columns)]
    return table
