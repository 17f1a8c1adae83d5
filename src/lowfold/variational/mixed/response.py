"""Read a model's response and weights, and check them against its family."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lowfold.messages import argument, at_row, in_all, reworded, row_at
from lowfold.validation import column_names, take_rows
from lowfold.variational.mixed.design import Coding, Design
from lowfold.variational.mixed.expressions import suggestion
from lowfold.variational.mixed.levels import factorize

_BINOMIAL = argument("family", "binomial")
# A share that was saved with four decimals, or more for more trials, still gives its count.
_ROUNDED_COUNT = 0.05


class Response(NamedTuple):
    """The rows' y, and at most one of the three things that a weight can be.

    Attributes
    ----------
    trials : ndarray or None
        Of which a binomial y counts the successes. None stands for one each.
    precisions : ndarray or None
        What a Gaussian row's variance is divided by.
    frequencies : ndarray or None
        How many times a row counts.
    """

    y: np.ndarray
    trials: np.ndarray | None = None
    precisions: np.ndarray | None = None
    frequencies: np.ndarray | None = None

    @property
    def sizes(self) -> np.ndarray:
        """What a family's `distribution` takes."""
        given = self.precisions if self.trials is None else self.trials
        return np.ones(len(self.y)) if given is None else given

    @property
    def observed(self) -> np.ndarray:
        """y on the scale of a prediction."""
        return self.y if self.trials is None else self.y / self.trials


def read_weights(weights: Any, frame: Any) -> np.ndarray | None:
    """The column of `frame` that `weights` names, or the value of an expression in its columns."""
    if weights is None or (names := column_names(frame)) is None:
        return None
    if not isinstance(weights, str):
        raise ValueError(
            argument("weights") + f" takes a column's name, not a {type(weights).__name__}. "
            "Put the weights in the frame, and name that column."
        )
    if weights not in names and not set(weights).intersection("+-*/^("):
        hint = suggestion(weights, names)
        raise ValueError(f"No column is named {weights!r}, which was to be the weights. {hint}")
    design = Design(
        Coding(f"`{weights}` ~ 1" if weights in names else f"{weights} ~ 1"), frame, learn=True
    )
    values = design.vector(design.formula.response[0])
    _require(f"The weight {weights!r}", values, values >= 0, "0 or more")
    if len(values) and not values.any():
        raise ValueError(f"The weight {weights!r} is 0 in every row. Make some positive.")
    return values


@contextmanager
def weighted_rows(frame: Any, name: str | None) -> Iterator[tuple[Any, np.ndarray | None]]:
    """The rows with positive weights, and those weights. Errors count rows in the whole frame."""
    weights = read_weights(name, frame)
    if weights is None or weights.all():
        yield frame, weights
        return
    kept = np.flatnonzero(weights)
    try:
        yield take_rows(frame, kept), weights[kept]
    except ValueError as error:
        message = reworded(
            str(error),
            at_row=lambda position: at_row(int(kept[position])),
            row=lambda position: row_at(int(kept[position])),
        )
        raise ValueError(message) from None


def read_response(design: Design, family: str, weights: np.ndarray | None) -> Response:
    """The response, with `weights` in the part that its family gives them."""
    names = design.formula.response
    if len(names) == 2 and family != "binomial":
        raise ValueError("cbind() needs " + _BINOMIAL + f", but the family is {family!r}.")
    if len(names) == 1 and family in ("bernoulli", "binomial"):
        return _successes(design, family, weights)
    y = design.vector(names[0])
    if family == "gaussian":
        return Response(y, precisions=weights)
    if family == "gamma":
        _require(repr(names[0]), y, y > 0, "above 0. Counts that can be 0 need another family")
        return Response(y, frequencies=weights)
    counts = [y, *map(design.vector, names[1:])]
    for name, count in zip(names, counts, strict=True):
        wanted = "a whole number, 0 or more. For a rate, give counts and offset(log(exposure))"
        _require(repr(name), count, (count >= 0) & (count == np.floor(count)), wanted)
    if len(counts) == 1:
        return Response(y, frequencies=weights)
    if not (trials := counts[0] + counts[1]).all():
        place = row_at(trials.argmin())
        raise ValueError("There are no successes and no failures in " + place + ". Drop such rows.")
    return Response(y, trials if trials.max() > 1 else None, frequencies=weights)


def _successes(design: Design, family: str, weights: np.ndarray | None) -> Response:
    """Two labels, 0 and 1, or shares of as many trials as the weights say."""
    (name,) = design.formula.response
    if isinstance(labels := design.table.values(design.tree(name)), pd.Series):
        if design.learn:
            design.coding.outcomes = factorize(labels)[1]
        outcomes = pd.Index([0, 1]) if design.coding.outcomes is None else design.coding.outcomes
        if len(outcomes) != 2:
            raise ValueError(
                f"The response {name!r} has {len(outcomes)} levels, but needs two. Say which is a "
                f"success, as in I({name} == {labels[0]!r})."
            )
        y = outcomes.get_indexer(labels).astype(np.float64)
        _require(repr(name), labels.to_numpy(), y >= 0, f"{outcomes[0]!r} or {outcomes[1]!r}")
        return Response(y, frequencies=weights)
    y = design.vector(name)
    is_binary = (y == 0) | (y == 1)
    if weights is None or family == "bernoulli":
        wanted = "0 or 1. For several trials use " + _BINOMIAL + " with cbind(successes, failures)"
        wanted += ", or with shares and their sizes in " + argument("weights")
        _require(repr(name), y, is_binary, wanted)
    if weights is None or is_binary.all():
        return Response(y, frequencies=weights)
    _require(repr(name), y, (y >= 0) & (y <= 1), "a share from 0 to 1. Divide it by its size")
    _require("The weight", weights, weights == np.floor(weights), "a whole number of trials")
    counts = y * weights
    is_whole = np.abs(counts - counts.round()) <= np.maximum(_ROUNDED_COUNT, 5e-4 * weights)
    _require(f"{name!r} times its weight", counts, is_whole, "a whole number of successes")
    return Response(counts.round(), weights)


def _require(subject: str, values: np.ndarray, is_good: np.ndarray, wanted: str) -> None:
    if not is_good.all():
        row, count = int(is_good.argmin()), in_all(f"{(~is_good).sum()} such rows")
        place = at_row(row) + count
        raise ValueError(f"{subject} is {values[row]} " + place + ", but must be " + wanted + ".")
