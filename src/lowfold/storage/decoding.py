"""A model from its tree of JSON. The file chooses among fixed builders, and supplies only data."""

import datetime as dt
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import numpy as np

from lowfold.storage import container, records
from lowfold.storage.pandas_values import PANDAS_BUILDERS


class Decoder:
    """Turns JSON back into values, given the `arrays` that it refers to."""

    def __init__(self, arrays: list[np.ndarray]) -> None:
        self._arrays, self._spent = arrays, 0

    def decode(self, node: Any, place: str) -> Any:
        """The value of a node. `place` says where it sits, in case it must be refused."""
        match node:
            case list():
                return [self.decode(item, place) for item in node]
            case {"array": [int(number)]} if 0 <= number < len(self._arrays):
                return self._arrays[number]
            case {"record": [str(name), int(version), dict(given), dict(fitted)]} if version > 0:
                cls = records.class_named(name, version, place)
                given, fitted = self._by_key(given, place), self._by_key(fitted, place)
                return records.restored(cls, version, given, fitted, place)
            case dict():
                kind = next(iter(node), None)
                if len(node) != 1 or kind not in _BUILDERS or not isinstance(node[kind], list):
                    raise ValueError(f"{place} is not a valid {kind!r}")
                parts = self.decode(node[kind], place)
                if kind in PANDAS_BUILDERS:
                    self._spend(parts)
                value = _BUILDERS[kind](*parts)
                if kind in ("range", "scalar"):
                    self._spend(value)
                return value
        return node

    def _by_key(self, state: dict[str, Any], place: str) -> dict[str, Any]:
        return {key: self.decode(node, f"{place}.{key[:80]}") for key, node in state.items()}

    def _spend(self, value: Any) -> None:
        """Count what is copied, so that many uses of one array cannot multiply the limit."""
        if isinstance(value, list | tuple):
            for item in value:
                self._spend(item)
        elif isinstance(value, dict):
            self._spend(list(value.values()))
        else:
            self._spent += 8 * len(value) if type(value) is range else getattr(value, "nbytes", 0)
            container.check_size(self._spent, container.MAX_BYTES, "content")


def _objects(shape: list[int], items: list) -> np.ndarray:
    return np.fromiter(_listed(items), object).reshape(shape)


def _listed(items: Any) -> list:
    if not isinstance(items, list):
        raise TypeError(f"a {type(items).__name__} stands in place of a list")
    return items


def _random_state(
    key: np.ndarray, position: int, has_spare: int, spare: float
) -> np.random.RandomState:
    if not 0 <= position <= 624:  # NumPy indexes its key by this unchecked
        raise ValueError("a random state is out of range")
    state = np.random.RandomState()
    state.set_state(("MT19937", key, position, has_spare, spare))
    return state


def _generator(state: Any) -> np.random.Generator:
    bits = np.random.PCG64()
    bits.state = state
    return np.random.Generator(bits)


_BUILDERS: dict[Any, Callable[..., Any]] = {
    "dict": lambda keys, items: dict(zip(_listed(keys), _listed(items), strict=True)),
    "tuple": lambda *items: items,
    "set": lambda *items: set(items),
    "range": range,
    "float": float,
    "decimal": Decimal,
    "bytes": bytes.fromhex,
    "date": dt.date.fromisoformat,
    "time": dt.time.fromisoformat,
    "timedelta": dt.timedelta,
    "objects": _objects,
    "text": lambda text: np.str_("" + text),
    "scalar": lambda array: array.reshape(())[()],
    "random_state": _random_state,
    "generator": _generator,
    **PANDAS_BUILDERS,
}
