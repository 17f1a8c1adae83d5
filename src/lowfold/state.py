"""How a class declares what a saved file holds of it. `lowfold.storage` writes and reads the file.

A file holds keys that the class chooses, so Python's names and modules are free to change.
docs/saving.md says what to do for each kind of change.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

Class = TypeVar("Class", bound=type)
Upgrade = Callable[[dict[str, Any], dict[str, Any]], None]


@dataclass(frozen=True)
class Schema:
    """The declaration of a class by `saved`, joined to those of its bases."""

    name: str | None
    keys: Mapping[str, str]
    one_of: Sequence[set[str]]
    added: Mapping[str, Any]
    upgrades: Sequence[Upgrade]

    @property
    def version(self) -> int:
        return 1 + len(self.upgrades)


SCHEMAS: dict[type, Schema] = {}
CLASSES: dict[str, type] = {}


def saved(
    name: str | None = None,
    *,
    fitted: str = "",
    stored_as: Mapping[str, str] = {},
    one_of: Sequence[str] = (),
    added: Mapping[str, Any] = {},
    upgrades: Sequence[Upgrade] = (),
) -> Callable[[Class], Class]:
    """Let files hold a class: the arguments of its constructor, and the attributes named here.

    A subclass that is also decorated inherits `fitted`, `stored_as` and `added`. If the class has a
    method ``_check_loaded``, `load` calls it, and it raises a ValueError if the state is unsafe.

    Parameters
    ----------
    name : str, optional
        Its name in files, for good. A model's is capitalised, and that of a record within a model
        is not. A base class has none.
    fitted : str
        The public attributes that `fit` sets, separated by spaces.
    stored_as : dict
        The key in files of each private attribute, and of any other name that has been changed.
    one_of : sequence of str
        Groups of attributes of which a fitted estimator needs only one.
    added : dict
        For attributes that older files lack, the values that keep those files' behaviour. An
        argument needs no entry if its default does that.
    upgrades : sequence of functions
        One for each change in what the state means, oldest first. Each edits in place the
        dictionaries ``(arguments, fitted)`` of the version before it, which go by key.
    """

    def declare(cls: Class) -> Class:
        bases = [SCHEMAS[base] for base in cls.__mro__[1:] if base in SCHEMAS]
        groups = [set(group.split()) for group in one_of]
        names = set(fitted.split()).union(*groups)
        keys = {attribute: attribute for attribute in names}
        defaults: dict[str, Any] = {}
        for base in reversed(bases):
            keys.update(base.keys)
            defaults.update(base.added)
        SCHEMAS[cls] = Schema(name, {**keys, **stored_as}, groups, {**defaults, **added}, upgrades)
        if name is not None:
            CLASSES[name] = cls
        return cls

    return declare


def is_array(value: Any, kind: str, shape: tuple[int, ...]) -> bool:
    """Whether a loaded value is an array of this shape, and of this kind of NumPy type."""
    return isinstance(value, np.ndarray) and value.dtype.kind == kind and value.shape == shape
