"""Which way each column moves a predictor's output, and how far, in the user's own units."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from lowfold.preprocessing.table_encoder import TableEncoder, as_table, filled
from lowfold.validation import check_level

# A curve is traced at these quantiles, or at finer ones if that takes few values or they are dates.
_LEVELS = np.array([0.025, 0.05, *np.arange(1, 10) / 10, 0.95, 0.975])
_FINE_LEVELS, _FEW_VALUES = np.arange(1, 40) / 40, 31
_TYPICAL = 0.1, 0.9
_MAX_LABELS = 20
# Quantiles come from a sample of rows. The model is averaged over fewer, and each refit over fewer.
_SAMPLE_ROWS, _AVERAGED_ROWS, _REFIT_STEP, _MAX_CELLS = 5000, 200, 4, 2**23
_NEAR_COPY = 0.9
# A curve turns if it gives back this share of its range.
_TURN = 0.2


@dataclass(frozen=True)
class ColumnEffect:
    """How the average prediction changes along one column.

    Attributes
    ----------
    variable : column name or position
    outcome : label or None
        For a classifier, the class whose probability is described.
    shape : {"rises", "falls", "peaks", "dips", "waves", "labels", "mixed", "flat"}
        "mixed" means that rows move in opposite ways, so that their average says little.
    values, predictions : list
        The landmarks of the curve: the 10th percentile, any turning points, and the 90th. If most
        of the change lies beyond those, the ends are the 2.5th and the 97.5th. For labels, they are
        the two with the least and the greatest prediction.
    change : float
        The greatest step between consecutive landmarks. If "mixed", a row's mean absolute change.
    interval : list of float, or None
        That of `change`, if there were refits.
    agreement : float or None
        The share of the refits in which that step has the same sign.
    missing : float or None
        The prediction where a number is missing, if a twentieth of them are.
    copies : list
        The columns that were moved with it, since they correlate with it by 0.9 or more.
    curve : DataFrame
        ``value``, ``outcome``, ``prediction``, and the pointwise band ``low`` and ``high``.
    """

    variable: Any
    outcome: Any
    shape: str
    values: list[Any]
    predictions: list[float]
    change: float
    interval: list[float] | None
    agreement: float | None
    missing: float | None
    copies: list[Any]
    curve: pd.DataFrame


def column_effects(
    model: Any,
    X: Any,
    columns: Iterable[Any],
    *,
    refits: Sequence[Any] = (),
    outcome: Any = None,
    fixed: Iterable[Any] = (),
    level: float = 0.95,
) -> list[ColumnEffect]:
    """The partial dependence of a predictor on each of some columns, with its shape and size.

    A column is set to each of its quantiles, or of its 20 outermost labels, in 200 rows that span
    the predictions. Its near-copies take the values of real rows at that quantile, since no model
    knows what happens when they part. This describes the model, and is no evidence of a cause.

    Parameters
    ----------
    model : fitted predictor
        Its ``predict_proba`` is used if it has ``classes_``, and otherwise ``predict``.
    X : DataFrame or array-like of shape (n_samples, n_features)
    columns : iterable
        Names in a frame, or positions in an array. A near-copy of an earlier one is passed over.
    refits : sequence of fitted predictors, optional
        The fits that each missed one fold. They give intervals by the delete-a-group jackknife,
        which counts the variation of the whole fit but not the bias of its shrinkage.
    outcome : label, optional
        The class to describe. By default the second of two, or else the one that moves most.
    fixed : iterable, optional
        Columns that never move with another, such as those that were adjusted for.
    level : float, default=0.95

    Returns
    -------
    list of ColumnEffect

    Examples
    --------
    >>> from sklearn.linear_model import LinearRegression
    >>> X = pd.DataFrame({"dose": np.arange(101.0)})
    >>> [effect] = column_effects(LinearRegression().fit(X, 2 * X["dose"]), X, ["dose"])
    >>> effect.shape, effect.values, round(effect.change)
    ('rises', [10.0, 90.0], 160)
    """
    check_level(level)
    table, fixed = as_table(X), list(fixed)
    is_frame, classes = isinstance(table, pd.DataFrame), getattr(model, "classes_", None)
    size = np.clip(_MAX_CELLS // table.shape[1], _AVERAGED_ROWS, _SAMPLE_ROWS)
    frame = pd.DataFrame(table, copy=False)
    frame = frame.take(np.random.default_rng(0).permutation(len(frame))[:size])
    if outcome is not None and outcome not in list(() if classes is None else classes):
        raise ValueError(f"outcome is {outcome!r}, which is not one of the model's classes.")

    def outputs(fit: Any, rows: pd.DataFrame) -> np.ndarray:
        cells = rows if is_frame else rows.to_numpy()
        if classes is None:
            return np.asarray(fit.predict(cells), float)[:, None]
        found = np.zeros((len(rows), len(classes)))
        found[:, np.isin(classes, fit.classes_)] = fit.predict_proba(cells)
        return found

    encoder, rows = TableEncoder.of(frame), _spanning_rows(outputs(model, frame), frame.shape[1])
    codes, effects = encoder(frame), list[ColumnEffect]()
    numbers = filled(codes)
    numbers = (numbers - numbers.mean(axis=0)) / np.maximum(numbers.std(axis=0), 1e-300)
    numbers[:, list(encoder.labels)] = 0
    for name in columns:
        if name not in frame.columns:
            raise ValueError(f"X has no column {name!r}. Give a frame's names, or else positions.")
        if any(name in effect.copies for effect in effects):
            continue
        position = list(frame.columns).index(name)
        is_copy = np.abs(numbers[:, position] @ numbers) >= _NEAR_COPY * len(frame)
        copies = list(frame.columns[is_copy].drop([name, *fixed], errors="ignore"))
        grid = _Grid.of(codes[:, position], position in encoder.labels, position in encoder.dates)
        if not grid.is_ordered and len(grid.rows) > _MAX_LABELS:
            few = grid.table(frame, rows[len(rows) // 8 :: max(len(rows) // 4, 1)], name, copies)
            grid = grid.outermost(_traced(outputs, [model], few, len(grid.rows))[0].mean(axis=1))
        own = _traced(outputs, [model], grid.table(frame, rows, name, copies), len(grid.rows))[0]
        fewer = grid.table(frame, rows[_REFIT_STEP // 2 :: _REFIT_STEP], name, copies)
        others = _traced(outputs, refits, fewer, len(grid.rows))
        cells = frame[name].take(grid.rows).tolist()
        values = encoder.decode(position, grid.codes[grid.rows]) if grid.is_date else cells
        reading = _Reading(grid, own, [trace.mean(axis=1) for trace in others], level)
        effects.append(reading.effect(name, values, classes, outcome, copies))
    return effects


def _spanning_rows(outputs: np.ndarray, n_columns: int) -> np.ndarray:
    """A systematic sample along the predictions, whose mean is close to that of all the rows."""
    order = np.lexsort([outputs.max(axis=1), outputs.argmax(axis=1)])
    count = min(len(order), np.clip(_MAX_CELLS // (n_columns * 20), 40, _AVERAGED_ROWS))
    return order[((np.arange(count) + 0.5) * len(order) / count).astype(int)]


def _traced(
    outputs: Callable[..., np.ndarray], fits: Sequence[Any], table: pd.DataFrame, n_values: int
) -> list[np.ndarray]:
    """Each fit's outputs, of shape (n_values, n_rows, n_outputs)."""
    return [outputs(fit, table).reshape(n_values, len(table) // n_values, -1) for fit in fits]


@dataclass(frozen=True)
class _Grid:
    """A row that holds each value at which a column is traced. A missing cell comes last."""

    codes: np.ndarray
    rows: np.ndarray
    is_ordered: bool
    is_date: bool

    @classmethod
    def of(cls, codes: np.ndarray, has_labels: bool, is_date: bool) -> "_Grid":
        gaps = np.flatnonzero(np.isnan(codes))
        distinct, rows, counts = np.unique(codes, return_index=True, return_counts=True)
        is_known = distinct >= 0 if has_labels else ~np.isnan(distinct)
        distinct, rows, counts = distinct[is_known], rows[is_known], counts[is_known]
        is_ordered = not has_labels and len(distinct) > 1
        if is_ordered:
            levels = _FINE_LEVELS if is_date or len(distinct) <= _FEW_VALUES else _LEVELS
            chosen = np.unique(np.searchsorted(np.cumsum(counts), levels * counts.sum()))
            if len(chosen) == 1:  # nearly constant, so the other value is the median of the rest
                rest = np.delete(np.arange(len(counts)), chosen)
                chosen = np.union1d(chosen, rest[len(rest) // 2])
        else:
            chosen = np.arange(len(counts))
        has_gaps = len(gaps) >= len(codes) / 20 or len(chosen) < 2
        rows = np.append(rows[chosen], gaps[: int(has_gaps)])
        return cls(codes, rows if len(rows) else np.zeros(1, int), is_ordered, is_date)

    def outermost(self, curves: np.ndarray) -> "_Grid":
        """The labels at each end of the one of these `curves` that varies most."""
        order, half = np.argsort(curves[:, np.ptp(curves, axis=0).argmax()]), _MAX_LABELS // 2
        return replace(self, rows=self.rows[np.r_[order[:half], order[-half:]]])

    def table(self, frame: pd.DataFrame, rows: np.ndarray, name: Any, copies: list[Any]) -> Any:
        """The `rows` once for each value."""
        table = frame.take(np.tile(rows, len(self.rows))).reset_index(drop=True)
        table[name] = frame[name].take(np.repeat(self.rows, len(rows))).array
        if copies:
            distances = np.abs(self.codes[self.rows, None] - self.codes)
            nearest = np.argsort(distances, kind="stable")[:, : max(len(frame) // 20, 1)]
            donors = nearest[:, np.arange(len(rows)) % nearest.shape[1]]
            is_gap = np.isnan(self.codes[self.rows])
            donors[is_gap] = rows
            moved = frame[copies].take(donors.ravel()).reset_index(drop=True)
            # The column's own cell comes from the same row, or their difference would be unreal.
            own = np.where(is_gap[:, None], self.rows[:, None], donors)
            moved[name] = frame[name].take(own.ravel()).array
            table = pd.concat([table.drop(columns=moved.columns), moved], axis=1)[frame.columns]
        return table

    def landmarks(self, curve: np.ndarray) -> tuple[str, list[int]]:
        """The shape of a curve, and the positions of its ends and its turns."""
        if not self.is_ordered:
            return "labels", [int(curve.argmin()), int(curve.argmax())]
        values = self.codes[self.rows]
        values = values[~np.isnan(values)]
        typical = np.nanquantile(self.codes, _TYPICAL, method="inverted_cdf")
        first, last = np.abs(values - typical[:, None]).argmin(axis=1).tolist()
        if np.ptp(curve[first : last + 1]) <= np.ptp(curve[: len(values)]) / 3:
            first, last = 0, len(values) - 1
        part = curve[first : last + 1]
        slack, ends = _TURN * np.ptp(part), part[[0, -1]]
        peaks, dips = part.max() > ends.max() + slack, part.min() < ends.min() - slack
        turns = [first + int(part.argmax())] * int(peaks) + [first + int(part.argmin())] * int(dips)
        points = [first, *sorted(turns), last]
        # Half of what the curve travels beyond these landmarks is given back.
        detour = np.abs(np.diff(part)).sum() - np.abs(np.diff(curve[points])).sum()
        if (peaks and dips) or detour > 4 * slack:
            return "waves", sorted(
                {*points, first + int(part.argmin()), first + int(part.argmax())}
            )
        trend = "rises" if ends[1] > ends[0] else "falls"
        return "peaks" if peaks else "dips" if dips else trend, points


@dataclass(frozen=True)
class _Reading:
    """The model's outputs along a grid, row by row, and each refit's mean outputs."""

    grid: _Grid
    traces: np.ndarray
    refits: list[np.ndarray]
    level: float

    def margin(self, of: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """Half the width of the jackknife interval of a function of the curves."""
        if (count := len(self.refits)) < 2:
            return np.full(np.shape(of(self.traces[:, 0])), np.nan)
        variance = (count - 1) * np.var([of(curves) for curves in self.refits], axis=0)
        return stdtrit(count - 1, (1 + self.level) / 2) * np.sqrt(variance)

    def effect(
        self, name: Any, values: list[Any], classes: Any, outcome: Any, copies: list[Any]
    ) -> ColumnEffect:
        curves, labels = self.traces.mean(axis=1), [None] if classes is None else classes.tolist()
        k = 1 if len(labels) == 2 else int(np.ptp(self.traces, axis=0).mean(axis=0).argmax())
        k = k if outcome is None else labels.index(outcome)
        shape, points = self.grid.landmarks(curves[:, k])
        steps = np.diff(curves[points, k])
        start, end = points[(leg := int(np.abs(steps).argmax())) : leg + 2]
        change, margin = float(steps[leg]), self.margin(lambda c: c[end, k] - c[start, k])
        interval = None if np.isnan(margin) else [change - float(margin), change + float(margin)]
        signs = [np.sign(c[end, k] - c[start, k]) == np.sign(change) for c in self.refits]
        agreement = float(np.mean(signs)) if signs else None

        has_gap = self.grid.is_ordered and bool(pd.isna(values[-1]))
        along = slice(points[0], points[-1] + 1) if self.grid.is_ordered else slice(None)
        by_row = np.ptp(self.traces[along, :, k], axis=0).mean()
        if by_row <= 1e-9 * np.abs(curves[:, k]).max():
            shape = "flat"
        elif np.ptp(curves[along, k]) < by_row / 2:
            shape, change, interval, agreement = "mixed", float(by_row), None, None

        reach, limits = self.margin(lambda c: c), (None, None) if classes is None else (0, 1)
        values = [None if pd.isna(value) else value for value in values]
        curve = {
            "value": pd.Series(values * len(labels), dtype=object),
            "outcome": pd.Series([label for label in labels for _ in values], dtype=object),
            "prediction": curves.T.ravel(),
            "low": np.clip((curves - reach).T.ravel(), limits[0], np.inf),
            "high": np.clip((curves + reach).T.ravel(), -np.inf, limits[1]),
        }
        return ColumnEffect(
            variable=name,
            outcome=labels[k],
            shape=shape,
            values=[values[point] for point in points],
            predictions=curves[points, k].tolist(),
            change=change,
            interval=interval,
            agreement=agreement,
            missing=float(curves[-1, k]) if has_gap else None,
            copies=copies,
            curve=pd.DataFrame(curve),
        )
