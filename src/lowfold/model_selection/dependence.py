"""Find how a table's rows depend on each other, and so what must be held out together."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from lowfold.model_selection import clusters
from lowfold.model_selection.drift import differ, drifts_in_order, drifts_in_time
from lowfold.model_selection.effective_size import intercept_gain, intraclass_correlations
from lowfold.model_selection.identifiers import MANY_UNITS, telling_units
from lowfold.model_selection.leakage import PLAIN_CORRELATION, accompanied, flatters
from lowfold.model_selection.serial import N_PERIODS, serial_pvalue, time_blocks, time_steps
from lowfold.model_selection.sketch import Sketch
from lowfold.numerics.sampling import generator
from lowfold.preprocessing.table_encoder import as_table
from lowfold.validation import check_groups

# The share of y's variance that rows must be able to give away, if no column says that they belong
# together. Clusters that run into each other could be mere neighbourhoods, so need more.
_LEAST_LEAK, _LEAST_LEAK_IF_BLURRED = 0.1, 0.5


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
        The names under which the identifier and the time were given.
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
) -> Dependence | None:
    """Say which rows must be held out together, lest a model be scored on what it has seen.

    The first of these to apply is taken: an identifier whose units differ in y; a time along which
    y and some predictor drift; rows that plainly come in clusters, or follow on from their
    neighbours; and any other identifier of twenty units or more.

    Parameters
    ----------
    X : DataFrame or array-like of shape (n_samples, n_features)
    y : array-like of shape (n_samples,) or (n_samples, n_outputs), optional
        Without it only `identifiers` and `times` count, since clusters may be what is sought.
    classes : bool, default=False
        Whether y holds labels.
    identifiers, times : dict or DataFrame, optional
        Columns that are not among the predictors, by name: labels, and numbers or dates.

    Returns
    -------
    Dependence or None
        None if the rows may be taken as independent.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> patients = np.repeat(rng.normal(size=(30, 4)), 8, axis=0)
    >>> visits = patients + 0.05 * rng.normal(size=patients.shape)
    >>> found = find_dependence(visits[:, :3], visits[:, 3])
    >>> found.kind, found.n_groups
    ('clusters', 30)
    """
    sketch = Sketch(as_table(X), y, classes)
    identifiers, times = _columns(sketch, identifiers), _columns(sketch, times)
    if y is not None:
        _columns(sketch, {"y": y})
        if not classes and np.asarray(y).dtype.kind not in "biuf":
            raise ValueError("y does not hold numbers. If it holds labels, pass classes=True.")
    repeating = [
        (name, check_groups(labels, len(labels)))
        for name, labels in identifiers.items()
        if 1 < _n_distinct(labels) < len(labels)
    ]
    dated = [
        Dependence.of_time(time, name) for name, time in times.items() if _n_distinct(time) > 1
    ]

    def first_drift(units: np.ndarray | None = None) -> Dependence | None:
        return next((each for each in dated if drifts_in_time(sketch, each.time, units)), None)

    if units := telling_units(sketch, repeating):
        return Dependence.of_units(units[1], units[0]).along(first_drift(units[1]))
    if found := first_drift() or (y is not None and _clustered(sketch)):
        return found
    many = [Dependence.of_units(groups, name) for name, groups in repeating]
    many = [each for each in many if each.n_groups >= MANY_UNITS]
    # Units that are listed in runs already keep neighbouring rows together.
    in_runs = any(np.all(np.diff(each.groups) >= 0) for each in many)
    ordered = None if y is None or in_runs else _ordered(sketch)
    return ordered or max(many, key=lambda each: each.n_groups, default=None)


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


def _clustered(sketch: Sketch) -> Dependence | None:
    points = clusters.measurements(sketch.numbers)
    distinct = [*clusters.nested_partitions(sketch.values), *clusters.separate_clusters(points)]
    distinct += clusters.labelled_partitions(sketch.values, sketch.numbers)
    least, groups = _LEAST_LEAK, _likeliest(sketch, distinct, _LEAST_LEAK)
    if groups is None:
        least = _LEAST_LEAK_IF_BLURRED
        groups = _likeliest(sketch, clusters.blurred_clusters(points), least)
    if groups is None or not flatters(sketch, groups, least):
        return None
    return Dependence("clusters", groups)


def _ordered(sketch: Sketch) -> Dependence | None:
    if not drifts_in_order(sketch, PLAIN_CORRELATION):
        return None
    steps = np.arange(len(sketch.table))
    found = Dependence("order", time_blocks(steps), steps)
    if sketch.classes:  # a table that is listed by class would have whole classes held out
        shares = pd.crosstab(np.asarray(sketch.y), time_blocks(steps, N_PERIODS), normalize="index")
        if len(shares) > 2 and (shares.max(axis=1) > 1 / 2).mean() > 1 / 2:
            return None
    return found if flatters(sketch, found.groups, _LEAST_LEAK, is_series=True) else None


def _likeliest(sketch: Sketch, partitions: Iterable[np.ndarray], least: float) -> np.ndarray | None:
    """Of those that could leak so much, the partition that best suits a random intercept for y."""
    best, most = None, 0.0
    # Clusters that are about as few as the classes are those classes, or their subtypes.
    fewest = N_PERIODS * _n_distinct(sketch.y) if sketch.classes else 0
    for groups in partitions:
        # A cluster too large for a fold is a kind of row, such as those with no income.
        if groups.max() + 1 < fewest or np.bincount(groups).max() > len(groups) / N_PERIODS:
            continue
        share = intraclass_correlations(sketch.outputs, groups).max() * accompanied(groups)
        gain = intercept_gain(sketch.outputs, groups) if share > least else 0
        if gain > most and differ(sketch.outputs, groups).any():
            best, most = groups, gain
    return best


def _n_distinct(column: Any) -> int:
    return len(pd.unique(np.asarray(column)))
