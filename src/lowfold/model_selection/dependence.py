"""Find how a table's rows depend on each other, and so what must be held out together."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from lowfold.model_selection.clusters import labelled_partitions, nested_partitions
from lowfold.model_selection.drift import drifts_in_time
from lowfold.model_selection.effective_size import intraclass_correlations
from lowfold.model_selection.identifiers import MANY_UNITS, telling_units
from lowfold.model_selection.leakage import flatters, likeliest_partition
from lowfold.model_selection.order import find_clock, is_series, wanders_along
from lowfold.model_selection.serial import N_PERIODS, serial_pvalue, time_blocks, time_steps
from lowfold.model_selection.sketch import Sketch
from lowfold.model_selection.ward import ward_clusters
from lowfold.numerics.sampling import generator
from lowfold.preprocessing.table_encoder import as_table
from lowfold.validation import check_groups

# Groups with this intraclass correlation in most columns are what Ward's method would find again.
_ALIKE = 0.75


@dataclass(frozen=True)
class Dependence:
    """What `find_dependence` found.

    Attributes
    ----------
    kind : {"units", "clusters", "time", "order"}
        What is held out: the units of an identifier, clusters of alike rows, blocks of time, or
        blocks of consecutive rows.
    groups : ndarray of shape (n_samples,)
        Those, numbered from 0, to be passed as ``groups``.
    time : ndarray of shape (n_samples,) or None
        Each row's place in time, from 0, if the data drift. Units may drift together.
    unit_column, time_column : str or None
        The names of the identifier and the time, if they have any.
    """

    kind: str
    groups: np.ndarray
    time: np.ndarray | None = None
    unit_column: str | None = None
    time_column: str | None = None

    @classmethod
    def of_units(cls, labels: Any, name: str | None = None) -> "Dependence":
        """Hold out the rows of each label together."""
        return cls("units", check_groups(labels, len(labels)), unit_column=name)

    @classmethod
    def of_time(cls, time: Any, name: str | None = None) -> "Dependence":
        """Hold out blocks of time."""
        return cls("time", time_blocks(time), time_steps(time), time_column=name)

    def along(self, drift: "Dependence | None") -> "Dependence":
        """The same groups, with the time of `drift`."""
        return replace(self, time=drift.time, time_column=drift.time_column) if drift else self

    @property
    def n_groups(self) -> int:
        """The number of independent units."""
        return int(self.groups.max()) + 1

    def cv(self, random_state: Any = 0) -> Any:
        """What to pass as ``cv``, beside the `groups`.

        A series is held out a fifth of its time at once. Units that drift together are predicted
        by fits that saw neither them nor their period, which takes 25 fits in place of 5.
        """
        if self.time is None:
            return N_PERIODS
        sides = [time_blocks(self.time, N_PERIODS)]
        if self.kind == "units":
            sides.append(
                generator(random_state).permutation(self.n_groups)[self.groups] % N_PERIODS
            )
        folds = np.column_stack(sides)
        pairs = [
            (
                np.flatnonzero((folds != fold).all(axis=1)),
                np.flatnonzero((folds == fold).all(axis=1)),
            )
            for fold in np.unique(folds, axis=0)
        ]
        return pairs if all(len(train) for train, _ in pairs) else N_PERIODS

    def pvalue(self, y: Any, predicted: Any) -> float:
        """Test whether a series' predictions, held out by `cv`, follow y beyond any shared drift.

        Unrelated series often drift alike, so their held-out score proves nothing. For classes,
        give a column of indicators and one of probabilities for each.
        """
        if self.time is None:
            raise ValueError("These rows have no time. Judge them by their score's interval.")
        y, predicted = (
            np.asarray(side, float).reshape(len(self.time), -1) for side in (y, predicted)
        )
        units = self.groups if self.kind == "units" else None
        return serial_pvalue(y, predicted, self.time, units)


def find_dependence(
    X: Any,
    y: Any = None,
    *,
    classes: bool = False,
    identifiers: Any = None,
    times: Any = None,
    clocks: Any = None,
) -> Dependence | None:
    """Say which rows must be held out together, lest a model be scored on what it has seen.

    The first of these to apply is taken: an identifier whose units differ in y; a time along which
    y and some predictor drift; rows that plainly come in clusters, or follow on in the table's
    order or along one of its columns; and any other identifier of twenty units or more.

    Parameters
    ----------
    X : DataFrame or array-like of shape (n_samples, n_features)
    y : array-like of shape (n_samples,) or (n_samples, n_outputs), optional
        Without it only `identifiers` and `times` count, since clusters may be what is sought.
    classes : bool, default=False
        Whether y holds labels.
    identifiers, times : dict or DataFrame, optional
        Columns that are not among the predictors, by name: labels, and numbers or dates.
    clocks : dict or DataFrame, optional
        Numbers that may be times or measurements, such as a year among the predictors, by name.
        One counts as a time only if y wanders about a smooth curve in it.

    Returns
    -------
    Dependence or None
        None if the rows may be taken as independent.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> patients = np.repeat(rng.normal(size=(30, 5)), 8, axis=0)
    >>> visits = patients + 0.05 * rng.normal(size=patients.shape)
    >>> found = find_dependence(visits[:, :4], visits[:, 4])
    >>> found.kind, found.n_groups
    ('clusters', 30)
    """
    sketch = Sketch(as_table(X), y, classes)
    identifiers, times, clocks = (_columns(sketch, each) for each in (identifiers, times, clocks))
    if y is not None:
        _columns(sketch, {"y": y})
        if not classes and np.asarray(y).dtype.kind not in "biuf":
            raise ValueError("y does not hold numbers. If it holds labels, pass classes=True.")
    repeating = [
        (name, check_groups(labels, len(labels)))
        for name, labels in identifiers.items()
        if 1 < _n_distinct(labels) < len(labels)
    ]
    dated, wandering = (
        [Dependence.of_time(time, name) for name, time in each.items() if _n_distinct(time) > 1]
        for each in (times, {} if y is None else clocks)
    )
    wandering = [each for each in wandering if wanders_along(sketch, each.time)]

    def first_drift(times: list[Dependence], units: np.ndarray | None = None) -> Dependence | None:
        return next((each for each in times if drifts_in_time(sketch, each.time, units)), None)

    if units := telling_units(sketch, repeating):
        return Dependence.of_units(units[1], units[0]).along(
            first_drift(dated + wandering, units[1])
        )
    if found := first_drift(dated) or next(iter(wandering), None):
        return found
    many = [Dependence.of_units(groups, name) for name, groups in repeating]
    many = [each for each in many if each.n_groups >= MANY_UNITS]
    # Units that are listed in runs already keep neighbouring rows together.
    in_runs = any(np.all(np.diff(each.groups) >= 0) for each in many)
    found = None if y is None else _undeclared(sketch, may_be_series=not in_runs)
    return found or max(many, key=lambda each: each.n_groups, default=None)


def _columns(sketch: Sketch, named: Any) -> dict[str, Any]:
    if named is not None and not isinstance(named, Mapping | pd.DataFrame):
        raise TypeError(
            "Give identifiers and times by name, as in identifiers={'patient': labels}."
        )
    columns = {} if named is None else dict(named.items())
    for name, column in columns.items():
        if len(column) != len(sketch.table):
            raise ValueError(f"X has {len(sketch.table)} rows, but {name} has {len(column)}.")
    return columns


def _undeclared(sketch: Sketch, *, may_be_series: bool) -> Dependence | None:
    """Distinct clusters, or else a series, or else blurred clusters, which a series also forms."""
    groups, is_distinct = _clusters(sketch)
    clusters = None if groups is None else Dependence("clusters", groups)
    if (clusters and is_distinct) or not may_be_series:
        return clusters
    if is_series(sketch):
        steps = np.arange(len(sketch.table))
        return Dependence("order", time_blocks(steps), steps)
    if (j := find_clock(sketch)) is None:
        return clusters
    names = getattr(sketch.table, "columns", None)
    name = None if names is None else str(names[sketch.number_columns[j]])
    return Dependence.of_time(sketch.numbers[:, j], name)


def _clusters(sketch: Sketch) -> tuple[np.ndarray | None, bool]:
    exact = [*nested_partitions(sketch.values), *labelled_partitions(sketch.values, sketch.numbers)]
    if (groups := likeliest_partition(sketch, exact)) is not None:
        if flatters(sketch, groups):
            return groups, True
        is_alike = intraclass_correlations(sketch.numbers, groups) > _ALIKE
        if 2 * is_alike.sum() > len(is_alike):
            return None, False
    return ward_clusters(sketch)


def _n_distinct(column: Any) -> int:
    return len(pd.unique(np.asarray(column)))
