"""A model as a tree of JSON and a list of plain arrays.

JSON's own values stand for themselves. Any other is ``{kind: [parts]}``, as in
``{"tuple": [1, 2]}``, and `decoding` has the way back for each kind.
"""

import datetime as dt
import inspect
import math
from decimal import Decimal
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from lowfold.state import SCHEMAS
from lowfold.storage import records
from lowfold.storage.container import MAX_DEPTH, PLAIN_TYPE
from lowfold.storage.pandas_values import pandas_parts


class Encoder:
    """Turns values into JSON, and sets their `arrays` aside."""

    def __init__(self) -> None:
        self.arrays: list[np.ndarray] = []
        self._numbers: dict[int, int] = {}

    def encode(self, value: Any, place: str, depth: int = 0) -> Any:
        """The JSON for a value. `place` says where it sits, in case it must be refused."""
        cls = type(value)
        if value is None or cls in (bool, int, str) or (cls is float and math.isfinite(value)):
            return value
        if depth > MAX_DEPTH:
            raise ValueError(f"Cannot save {place[:80]}…: it holds itself, or is too deep.")
        if cls is list:
            return [self.encode(item, f"{place}[{i}]", depth + 1) for i, item in enumerate(value)]
        if cls is dict:
            keys = self.encode(list(value), f"the keys of {place}", depth + 1)
            items = [self.encode(v, f"{place}[{key!r}]", depth + 1) for key, v in value.items()]
            return {"dict": [keys, items]}
        if name := records.name_of(cls):
            states = [
                {key: self.encode(v, f"{place}.{key}", depth + 1) for key, v in state.items()}
                for state in records.state_of(value, place)
            ]
            return {"record": [name, SCHEMAS[cls].version, *states]}
        if cls in (np.ndarray, np.memmap) and value.dtype != object:
            return {"array": [self._number(value, place)]}
        if (split := _parts(value) or pandas_parts(value)) is None:
            raise TypeError(f"Cannot save {place}: {_objection(value)}")
        kind, *parts = split
        if cls is tuple:
            return {kind: self.encode(parts, place, depth + 1)}
        return {kind: [self.encode(part, place, depth + 1) for part in parts]}

    def _number(self, array: np.ndarray, place: str) -> int:
        """An array that sits in several places is stored once."""
        array = array.astype(array.dtype.newbyteorder("<"), copy=False)
        if not PLAIN_TYPE.fullmatch(array.dtype.str):
            raise TypeError(f"Cannot save {place}: convert it from {array.dtype} to a plain type.")
        if id(array) not in self._numbers:
            self._numbers[id(array)] = len(self.arrays)
            self.arrays.append(array)
        return self._numbers[id(array)]


def _parts(value: Any) -> tuple | None:
    """The kind and parts of a value from Python or NumPy."""
    cls = type(value)
    if cls in (tuple, set):
        return cls.__name__, *value
    if cls in (float, Decimal):
        return cls.__name__.lower(), str(value)
    if cls in (dt.date, dt.time):
        return cls.__name__, value.isoformat()
    if cls is dt.timedelta:
        return "timedelta", value.days, value.seconds, value.microseconds
    if cls is bytes:
        return "bytes", value.hex()
    if cls is range:
        return "range", value.start, value.stop, value.step
    if cls is np.ndarray:
        return "objects", list(value.shape), list(value.flat)
    if cls is np.str_:
        return "text", str(value)
    if isinstance(value, np.generic):
        return "scalar", np.asarray(value)
    if cls is np.random.RandomState and value.get_state(False)["bit_generator"] == "MT19937":
        return "random_state", *value.get_state()[1:]
    if cls is np.random.Generator and type(value.bit_generator) is np.random.PCG64:
        return "generator", value.bit_generator.state
    return None


def _objection(value: Any) -> str:
    cls = type(value)
    name = f"{cls.__module__}.{cls.__qualname__}"
    if base := next((base for base in cls.__mro__ if base.__module__.startswith("lowfold.")), None):
        if base is cls:
            return f"a {cls.__name__} is not a model. Save the estimator that it came from."
        return (
            f"{name} is a subclass of lowfold's {base.__name__}, and a model file holds no code. "
            "Use one of lowfold's own classes."
        )
    if isinstance(value, BaseEstimator):
        return f"{name} is another library's estimator. Use one of lowfold's."
    if callable(value):
        label = value.__name__ if inspect.isroutine(value) or inspect.isclass(value) else name
        return (
            f"{label} is a function, and a model file holds no code. Use a built-in choice, or "
            "keep the script that fits the model."
        )
    return f"a model file cannot hold a {name}. Use numbers, text, dates or arrays in its place."
