"""Additive index models of sparse matrices and AnnData objects.

A large one is fitted as its `narrowed` table. The pooled scores enter as straight lines, so the
model is still a sum of one curve for each of the original columns, and is read as one.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import wraps
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier, is_regressor

from lowfold.model_selection.groups import read_groups
from lowfold.model_selection.survival import martingale_residuals
from lowfold.preprocessing.survival import Survival, joined
from lowfold.preprocessing.table_encoder import TableEncoder, as_table
from lowfold.preprocessing.target import Target
from lowfold.state import saved
from lowfold.supervised.additive.adjusters import adjuster_positions
from lowfold.supervised.additive.target import read_target
from lowfold.supervised.index_model.model import IndexModel
from lowfold.supervised.screening import Screen, narrowed
from lowfold.validation import (
    MatrixTable,
    all_or_nothing,
    check_sample_weight,
    is_matrix_table,
    paired_in_memory,
    require_target,
)

# A pooled column's line is shown from its zero to this many deviations beyond its mean.
_REACH = 3


class SparseInputMixin:
    """Lets the `fit` of each subclass take sparse matrices and AnnData objects."""

    def __init_subclass__(cls, **options: Any) -> None:
        if "fit" in vars(cls):
            cls.fit = all_or_nothing(_taking_matrices(vars(cls)["fit"]))  # type: ignore[attr-defined]
        super().__init_subclass__(**options)


@saved("screened_encoder")
@dataclass(frozen=True)
class ScreenedEncoder(TableEncoder):
    """Describes the original columns, and gives the codes of the `narrow` table."""

    screen: Screen
    narrow: TableEncoder

    def __call__(self, X: Any, first_row: int = 0) -> np.ndarray:
        p = len(self.screen.mean)
        if is_matrix_table(X):
            table = MatrixTable.of(X).select(self.names)
            self._require_width(table)
        else:
            frame = pd.DataFrame(self._select(as_table(X)), copy=False)
            numbers = frame.iloc[:, :p].to_numpy(float, na_value=np.nan)
            table = MatrixTable(numbers, list(frame)[:p], frame, tuple(frame.columns[p:]))
        narrow = self.screen(table).dense()
        if isinstance(narrow, pd.DataFrame) and self.narrow.names is not None:
            narrow.columns = self.narrow.names
        return self.narrow(narrow, first_row)

    @property
    def sources(self) -> np.ndarray:
        """The position of each narrow column among the original ones, or −1 for a pooled score."""
        return _sources(self.screen, self.n_columns)

    @property
    def places(self) -> np.ndarray:
        """The position of each original column among the narrow ones, or −1 if it is pooled."""
        places = np.full(self.n_columns + 1, -1)
        places[self.sources] = np.arange(self.narrow.n_columns)
        return places[:-1]

    def own(self, columns: np.ndarray) -> tuple[TableEncoder, np.ndarray]:
        """The narrow encoder under the original names, and the places of the unpooled `columns`."""
        places = self.places[columns]
        return replace(self.narrow, names=list(map(self.name, self.sources))), places[places >= 0]

    def unpooled(self, wanted: dict[int, Any], must: bool) -> tuple[TableEncoder, dict[int, Any]]:
        """As `own`, for a value for each column. If they `must` all be kept, none may be pooled."""
        places = self.places
        if must and (pooled := [self.name(j) for j in wanted if places[j] < 0]):
            raise ValueError(
                f"Column {pooled[0]!r} was pooled with other weak ones, so it has no interval of "
                "its own. Fit the columns of interest apart from the rest."
            )
        own = {int(places[j]): value for j, value in wanted.items() if places[j] >= 0}
        return self.own(np.array(list(wanted), int))[0], own

    def pooled_slopes(self, model: IndexModel, turn: np.ndarray) -> np.ndarray:
        """The slope of each direction on each pooled score."""
        basis, slopes = model.basis, np.zeros((len(turn), self.narrow.n_columns))
        slopes[:, basis.column] = turn @ model.coefficients / basis.scale[basis.column]
        return slopes[:, self.sources < 0]

    def curves(
        self, table_of: Callable[..., pd.DataFrame], slopes: np.ndarray, columns: np.ndarray
    ) -> pd.DataFrame:
        """The curves that `table_of` gives for `own` columns, and the others' bandless lines."""
        screen, (encoder, places) = self.screen, self.own(columns)
        pooled = columns[self.places[columns] < 0]
        mean, reach = screen.mean[pooled], _REACH * screen.deviations[pooled]
        ends = np.sort(np.column_stack([0 * mean, mean + np.copysign(reach, mean)]))[:, None]
        effects = (screen.weights[pooled] @ slopes.T)[..., None] * (ends - mean[:, None, None])
        lines = {
            "variable": [self.name(j) for j in np.repeat(pooled, 2 * len(slopes)).tolist()],
            "value": pd.Series(np.broadcast_to(ends, effects.shape).ravel(), dtype=object),
            "direction": np.indices(effects.shape)[1].ravel() + 1,
            "effect": effects.ravel(),
        }
        tables = [table_of(encoder, places)] if len(places) else []
        tables += [pd.DataFrame(lines).assign(low=np.nan, high=np.nan)] if len(pooled) else []
        table = pd.concat(tables, ignore_index=True)
        ranks = table.variable.map({self.name(j): k for k, j in enumerate(columns.tolist())})
        return table.iloc[np.argsort(ranks, kind="stable")].reset_index(drop=True)


def _taking_matrices(fit: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(fit)
    def wrapper(self: Any, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Any:
        if not is_matrix_table(X):
            return fit(self, X, y, sample_weight, groups)
        table = MatrixTable.of(X).with_covariates(self.adjust)
        if not table.is_large:
            return fit(self, table.dense(), y, sample_weight, groups)
        _, y, sample_weight, groups = paired_in_memory(table, y, sample_weight, groups)
        rows = np.flatnonzero(check_sample_weight(sample_weight, len(table)))
        adjusters = adjuster_positions(self.adjust, table.columns, table.shape[1])
        narrow, screen = narrowed(
            table,
            _target(self, y, len(table), rows),
            read_groups(groups, len(table)),
            rows=rows,
            adjusters=adjusters,
            at_least=self.n_components,
        )
        if screen is None:
            return fit(self, narrow, y, sample_weight, groups)
        inner, sources = clone(self), _sources(screen, table.shape[1])
        if len(adjusters):
            inner.adjust = np.flatnonzero(np.isin(sources, adjusters)).tolist()
        fit(inner, narrow, y, sample_weight, groups)
        vars(self).update(vars(inner) | self.get_params(deep=False))
        _widen(self, table, screen, sources)
        return self

    return wrapper


def _target(model: Any, y: Any, n_rows: int, rows: np.ndarray) -> Target:
    """What the columns are screened on. For a time to an event, the martingale residuals."""
    require_target(y)
    if is_classifier(model) or is_regressor(model):
        classes, values = read_target(y, n_rows, rows, is_classifier(model))
        return Target("continuous" if classes is None else "classes", values[:, None], classes)
    outcome = Survival.of(joined(y), n_rows)
    outcome.require_events()
    residuals = martingale_residuals(outcome.records, np.zeros(n_rows))
    return Target("continuous", residuals[:, None])


def _sources(screen: Screen, n_columns: int) -> np.ndarray:
    p, n_pooled = screen.weights.shape
    return np.concatenate([screen.kept, np.full(n_pooled, -1), np.arange(p, n_columns)])


def _widen(model: Any, table: MatrixTable, screen: Screen, sources: np.ndarray) -> None:
    """Make a fit to the narrow table take, and speak of, the original columns."""
    narrow, (_, width), p = model._encoder, table.shape, len(screen.mean)
    labels = {int(sources[j]): own for j, own in narrow.labels.items()}
    dates = sources[narrow.dates].tolist()
    model._encoder = ScreenedEncoder(table.columns, width, labels, dates, screen, narrow)
    is_pooled = sources < 0

    def spread(own: np.ndarray, pooled: np.ndarray) -> np.ndarray:
        wide = np.zeros((*own.shape[:-1], width), own.dtype)
        wide[..., :p], wide[..., sources[~is_pooled]] = pooled, own[..., ~is_pooled]
        return wide

    # The pooled scores have unit variance, and the importance of a line goes as its square.
    parts = screen.weights.T * screen.deviations
    loadings = spread(model.loadings_, model.loadings_[:, is_pooled] @ parts)
    model.loadings_ = loadings / np.maximum(np.linalg.norm(loadings, axis=1, keepdims=True), 1e-300)
    shares = spread(model.feature_importances_, model.feature_importances_[is_pooled] @ parts**2)
    model.feature_importances_ = shares / shares.sum()
    model.shapes_ = spread(model.shapes_, np.where(loadings[:, :p].any(0), "straight", "unused"))
    model.n_features_in_, model.structure_found_ = width, model.structure_found_ and screen.found
    vars(model).pop("feature_names_in_", None)
    if table.columns is not None:
        model.feature_names_in_ = np.array(table.columns, dtype=object)
