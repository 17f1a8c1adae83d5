"""Any kind of response as a few centred, uncorrelated columns."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from lowfold.memory import require_room
from lowfold.numerics.coordinates import PrincipalCoordinates
from lowfold.validation import TargetType, check_choice, check_labels, check_numbers, target_type

_MAX_OUTPUTS = {"continuous": 30, "classes": 100}


@dataclass(frozen=True)
class Response:
    """A checked response.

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
        codes = pd.Index(self.classes).get_indexer(pd.Index(np.asarray(y).ravel()))
        return ((indicators - self.mean) @ self.to_outputs)[codes]


def read_response(
    y: Any, n_rows: int, target: str, order: np.ndarray | slice = slice(None)
) -> Response:
    """Check `y` and encode it as the kind that `target` names, or that it looks like.

    Its moments are summed over the rows in `order`.
    """
    check_choice("target", target, ["auto", "continuous", "classes"])
    kind: TargetType = "classes" if target == "classes" else "continuous"
    if target == "auto" and y is not None:
        kind = target_type(y)
    classes = None
    if kind == "classes":
        classes, values = check_labels(y, n_rows)
        what = f"The indicators of {len(classes):,} classes in {n_rows:,} rows"
        require_room(16 * n_rows * len(classes), what, "Merge classes, or fit a sample of rows.")
        is_single = len(classes) <= 2
        table = np.eye(len(classes))[:, -1 if is_single else 0 :][values]
    else:
        numbers = check_numbers(y, n_rows)
        is_single, table = numbers.ndim == 1, numbers.reshape(n_rows, -1)
        values = table[:, 0]
        if table.shape[1] > 1:
            values = np.vecdot(
                table - table.mean(axis=0),
                np.exp(np.linspace(0, 1, table.shape[1]))
                / (table.std(axis=0) + (np.ptp(table, axis=0) == 0)),
            )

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
