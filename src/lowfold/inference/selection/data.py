"""A study's predictors and responses, standardised afresh for any subset of its rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from lowfold.frechet import GlobalFrechetRegression
from lowfold.inference.linearised import Study
from lowfold.inference.resampling import Units
from lowfold.inference.selection.path import Problem, fewer_columns, follow_path
from lowfold.model_selection.folds import Fold
from lowfold.numerics.coordinates import column_scales
from lowfold.numerics.iteration import Run
from lowfold.numerics.linalg import leading_eigenpairs
from lowfold.numerics.moments import moments
from lowfold.spaces.chart import linearise
from lowfold.validation import column_names

MIN_UNITS = 6
# With uncorrelated predictors a variable's allowance grows as the cube root of its effect's
# variance, so the last budget admits effects 10¹² times weaker than the first.
DEFAULT_BUDGETS = np.append(0, np.geomspace(0.01, 1e4, 64))


@dataclass(frozen=True)
class Path:
    """The allowances (budgets × variables), and how the search for each row ended."""

    allowances: np.ndarray
    n_iter: int
    converged: bool


@dataclass(frozen=True)
class Data:
    """Encoded predictors, the column of X behind each, and the responses' centred coordinates."""

    design: np.ndarray
    sources: np.ndarray
    names: list[Any]
    table: np.ndarray
    units: Units

    @classmethod
    def of(cls, model: Any, X: Any, y: Any, groups: Any) -> "Data":
        if not isinstance(model, GlobalFrechetRegression):
            raise TypeError(
                f"Variables are selected for a GlobalFrechetRegression(space), not {model!r:.80}. "
                "For effects that are not linear, see the importances_ of a FrechetForest."
            )
        study = Study.of(model, X, y, groups)
        table, units = linearise(study.space, study.points, "Variable selection"), study.units
        if units.count < MIN_UNITS:
            raise ValueError(
                f"Variable selection needs at least {MIN_UNITS} "
                f"{'distinct rows' if groups is None else 'groups'}, but got {units.count}. "
                "Supply more."
            )
        table = (table - table[0]).reshape(len(table), -1)
        table = fewer_columns(table - table.mean(axis=0))
        table /= np.abs(table).max() or 1
        order = np.argsort(study.sources, kind="stable")
        names = column_names(X) or study.names
        return cls(study.design[:, order], study.sources[order], names, table, units)

    def standardised(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Every row in columns of unit variance on a mask of `rows`, and those columns' sources.

        Constant columns are dropped. A factor's k indicators become uncorrelated, so that its
        first level is not special, with variance 1 / k, so that many levels are no advantage.
        """
        total = moments(self.design[rows], diagonal=True)
        deviations = column_scales(total, self.design.dtype, standardise=True)[0]
        varies = deviations > 0
        Z, sources = self.design[:, varies] - total.mean[varies], self.sources[varies]
        Z /= deviations[varies]
        kept = np.ones(len(sources), bool)
        for factor in np.flatnonzero(np.bincount(sources) > 1):
            columns = np.flatnonzero(sources == factor)
            block = Z[np.ix_(rows, columns)]
            values, vectors = leading_eigenpairs(block.T @ block / len(block), 1e-10)
            Z[:, columns[: len(values)]] = Z[:, columns] @ (vectors / np.sqrt(values * len(values)))
            kept[columns[len(values) :]] = False
        return (Z, sources) if kept.all() else (Z[:, kept], sources[kept])

    def path(
        self, Z: np.ndarray, sources: np.ndarray, rows: np.ndarray, budgets: np.ndarray, most: float
    ) -> Path:
        """The path on a mask of `rows`, until it uses at least `most` variables."""
        variables, owners = np.unique(sources, return_inverse=True)
        allowances = np.zeros((len(budgets), len(self.names)))
        if not len(variables):
            return Path(allowances, 0, converged=True)
        X, Y = Z[rows], self.table[rows] - self.table[rows][0]
        runs: list[Run[np.ndarray]] = []
        X /= np.sqrt(len(X))
        for run in follow_path(Problem(X, Y - Y.mean(axis=0), owners), budgets):
            allowances[len(runs), variables] = run.state
            runs.append(run)
            if np.count_nonzero(run.state) >= most:
                break
        n_iter, converged = sum(run.n_iter for run in runs), all(run.converged for run in runs)
        return Path(allowances[: len(runs)], n_iter, converged)

    def held_out_errors(self, fold: Fold, budgets: np.ndarray, most: float) -> np.ndarray:
        """The held-out squared errors (rows × budgets) of the variables that a fold chooses.

        They are refitted by least squares. The shrunken fit would gain from a larger budget, and
        would admit noise to get it. A path that ends early keeps its last variables.
        """
        rows = np.isin(np.arange(len(self.table)), fold.training)
        Z, sources = self.standardised(rows)
        supports = self.path(Z, sources, rows, budgets, most).allowances[:, sources] > 0
        used = supports.any(axis=0)
        train, held, centre = (
            Z[np.ix_(rows, used)],
            Z[np.ix_(fold.held, used)],
            self.table[rows].mean(0),
        )
        # One wild value would make every model with its column look worse than no model at all.
        low, high = train.min(axis=0), train.max(axis=0)
        held = held.clip(2 * low - high, 2 * high - low)
        gram, cross = train.T @ train, train.T @ (self.table[rows] - centre)
        targets, errors = self.table[fold.held] - centre, np.empty((len(held), len(budgets)))
        for i, support in enumerate(supports[:, used]):
            if i == 0 or np.any(supports[i] != supports[i - 1]):
                inverse = np.linalg.pinv(gram[np.ix_(support, support)], 1e-11, hermitian=True)
                residuals = targets - held[:, support] @ (inverse @ cross[support])
                errors[:, i:] = np.vecdot(residuals, residuals)[:, None]
        return errors
