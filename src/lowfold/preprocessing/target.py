"""The encoding of y: as a checked `Target`, and as a `Response` of a few uncorrelated columns."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from lowfold.memory import require_room
from lowfold.numerics.coordinates import PrincipalCoordinates, Scaling
from lowfold.numerics.moments import moments
from lowfold.validation import TargetType, check_choice, check_labels, check_numbers, target_type

_MAX_OUTPUTS = {"continuous": 30, "classes": 100}


@dataclass(frozen=True, eq=False)
class Centring:
    """Centres columns of numbers, or the indicators of some class `codes`."""

    origin: np.ndarray
    mean: np.ndarray
    codes: np.ndarray | None = None

    def __call__(self, columns: np.ndarray) -> np.ndarray:
        table = columns if self.codes is None else columns == self.codes
        return table - self.origin - self.mean


@dataclass(frozen=True)
class Target:
    """A checked y: one column of positions among the `classes`, or any number of numeric columns.

    Several numeric columns are standardised by `scaling`, so that each has the same weight, and
    the constant ones are left out.
    """

    kind: TargetType
    columns: np.ndarray
    classes: np.ndarray | None = None
    scaling: Scaling | None = None

    @classmethod
    def read(cls, y: Any, n_rows: int, target: str) -> Self:
        """Check `y` as the kind that `target` names, or that it looks like."""
        classes, values = _checked(y, n_rows, target)
        columns = values.reshape(n_rows, -1)
        if classes is not None or columns.shape[1] == 1:
            return cls("continuous" if classes is None else "classes", columns, classes)
        scaling = _scaling(columns)
        return cls("continuous", _standardised(columns, scaling), scaling=scaling)

    def encode(self, y: Any) -> np.ndarray:
        """The `columns` for some rows of the y that was read."""
        if self.classes is not None:
            return class_codes(self.classes, y)[:, None]
        columns = check_numbers(y, len(y)).reshape(len(y), -1)
        return columns if self.scaling is None else _standardised(columns, self.scaling)

    def take(self, rows: np.ndarray | slice) -> Self:
        return replace(self, columns=self.columns[rows])

    def numbers(self) -> np.ndarray:
        """The centred columns or class indicators. Of two classes, only the second has one."""
        return self.centring()(self.columns)

    def centring(self) -> Centring:
        """The map from any rows of `columns` to their `numbers`."""
        if self.kind == "classes":
            shares = np.bincount(self.columns[:, 0]) / len(self.columns)
            present = np.flatnonzero(shares)
            codes = present if len(present) > 2 else present[-1:]
            return Centring(np.zeros(len(codes)), shares[codes], codes)
        origin = self.columns[0].copy()  # so that a constant column becomes exactly zero
        return Centring(origin, (self.columns - origin).mean(axis=0))

    def key(self) -> np.ndarray:
        """A number for each row that differs where the responses do."""
        return _row_keys(self.columns)


def class_codes(classes: np.ndarray, y: Any) -> np.ndarray:
    """Each label's position among the `classes`, or −1 if it is not one of them."""
    return pd.Index(classes).get_indexer(pd.Index(np.asarray(y).ravel()))


def _checked(y: Any, n_rows: int, target: str) -> tuple[np.ndarray | None, np.ndarray]:
    """The classes and each row's position among them, or None and the numbers."""
    check_choice("target", target, ["auto", "continuous", "classes"])
    kind = target_type(y) if target == "auto" and y is not None else target
    return check_labels(y, n_rows) if kind == "classes" else (None, check_numbers(y, n_rows))


def _scaling(columns: np.ndarray) -> Scaling:
    return Scaling.of(moments(columns, diagonal=True), columns.dtype, standardise=True)


def _standardised(columns: np.ndarray, scaling: Scaling) -> np.ndarray:
    """The columns that vary, or one column of zeros if none does."""
    varies = scaling.deviations > 0
    return scaling.rows(columns)[:, varies] if varies.any() else np.zeros((len(columns), 1))


def _row_keys(standardised: np.ndarray) -> np.ndarray:
    if standardised.shape[1] == 1:
        return standardised[:, 0].astype(np.float64)
    # A matrix product could round two equal rows differently.
    return np.vecdot(standardised, np.exp(np.linspace(0, 1, standardised.shape[1])))


@dataclass(frozen=True)
class Response:
    """A checked y as a few centred, uncorrelated columns.

    Attributes
    ----------
    kind : {"classes", "continuous"}
    values : ndarray of shape (n,)
        The class codes, or a number for each row that differs where the rows do.
    outputs : ndarray of shape (n, c)
        Principal coordinates of the standardised columns or the class indicators, with a mean
        variance of 1. A constant response gives one column of zeros.
    to_standard, to_user : ndarray of shape (c, n_targets)
        Maps from changes in the outputs to changes in the standardised columns, and in the columns
        as given. For classes both lead to probabilities, and for two classes to the second's.
    mean : ndarray of shape (n_targets,)
    classes : ndarray or None
    is_single : bool
        Whether results should have no axis for the targets.
    """

    kind: TargetType
    values: np.ndarray
    outputs: np.ndarray
    to_standard: np.ndarray
    to_user: np.ndarray
    mean: np.ndarray
    classes: np.ndarray | None
    is_single: bool


@dataclass(frozen=True)
class Encoding:
    """The map from more rows of a checked y to the `outputs` of a response."""

    classes: np.ndarray | None
    mean: np.ndarray
    to_outputs: np.ndarray

    @classmethod
    def of(cls, response: Response) -> "Encoding":
        standard, user = (np.abs(a).sum(axis=0) for a in (response.to_standard, response.to_user))
        factors = standard / np.where(user > 0, user, 1)
        to_outputs = np.linalg.pinv(response.to_standard) * factors[:, None]
        return cls(response.classes, response.mean, to_outputs)

    def __call__(self, y: Any) -> np.ndarray:
        if self.classes is None:
            return (np.asarray(y, float).reshape(len(y), -1) - self.mean) @ self.to_outputs
        indicators = np.eye(len(self.classes))[:, -len(self.mean) :]
        return ((indicators - self.mean) @ self.to_outputs)[class_codes(self.classes, y)]


def read_response(
    y: Any, n_rows: int, target: str, order: np.ndarray | slice = slice(None)
) -> Response:
    """Check `y` and encode it as the kind that `target` names, or that it looks like.

    Its moments are summed over the rows in `order`.
    """
    classes, values = _checked(y, n_rows, target)
    kind: TargetType = "continuous" if classes is None else "classes"
    if classes is not None:
        what = f"The indicators of {len(classes):,} classes in {n_rows:,} rows"
        require_room(16 * n_rows * len(classes), what, "Merge classes, or fit a sample of rows.")
        is_single = len(classes) <= 2
        table = np.eye(len(classes))[:, -1 if is_single else 0 :][values]
    else:
        is_single, table = values.ndim == 1, values.reshape(n_rows, -1)
        values = table[:, 0] if table.shape[1] == 1 else _row_keys(_scaling(table).rows(table))

    coordinates = PrincipalCoordinates.of(table[order], standardise=kind == "continuous")
    # The outputs' noise covariance is estimated, which takes several rows for each.
    count = min(len(coordinates.variances), _MAX_OUTPUTS[kind], max(2, n_rows // 3))
    if count == 0:
        outputs, to_standard = np.zeros((n_rows, 1)), np.zeros((1, table.shape[1]))
    else:
        spread = np.sqrt(coordinates.variances[:count].mean())
        outputs = coordinates(table)[:, :count] / spread
        to_standard = coordinates.axes[:, :count].T * spread
    to_user = to_standard * coordinates.scale
    return Response(
        kind, values, outputs, to_standard, to_user, coordinates.mean, classes, is_single
    )


def response_of_modes(modes: np.ndarray, order: np.ndarray | slice = slice(None)) -> Response:
    """Encode columns that are already few and nearly uncorrelated, so need only a common scale.

    Their principal axes, once standardised, would be set by rounding.
    """
    mean, spreads = modes[order].mean(axis=0), modes[order].std(axis=0)
    outputs = (modes - mean) / np.where(spreads > 0, spreads, 1)
    to_standard, to_user = np.eye(len(mean)), np.diag(spreads)
    return Response("continuous", modes[:, 0], outputs, to_standard, to_user, mean, None, False)
