"""An object as the keyed values that its class declares with `saved`, and the way back."""

import dataclasses
import inspect
from collections.abc import Collection, Mapping
from copy import deepcopy
from functools import cache, cached_property
from importlib import import_module
from typing import Any

import lowfold
from lowfold.state import CLASSES, SCHEMAS
from lowfold.storage.container import Refusal

State = dict[str, Any]

# Importing these declares every class that a file may hold.
_PACKAGES = (
    "lowfold.spaces",
    "lowfold.decomposition.standardised",
    "lowfold.frechet",
    "lowfold.supervised",
    "lowfold.variational",
)
# Any estimator may have these, which come from reading X and from set_output. Each has its key.
_OPTIONAL = {
    "feature_names_in_": "feature_names_in_",
    "_column_labels": "column_labels",
    "_sklearn_output_config": "sklearn_output_config",
}
_UPGRADE = "Unless it is damaged, a newer lowfold wrote it. Upgrade lowfold."


def name_of(cls: type) -> str | None:
    """The name under which exactly this class is saved, if it is."""
    return SCHEMAS[cls].name if cls in SCHEMAS else None


def is_model(value: Any) -> bool:
    """Whether a file may hold this value as a whole, and not just as a part."""
    name = name_of(type(value))
    return name is not None and name[0].isupper()


def class_named(name: str, version: int, place: str) -> type:
    """The class with this saved name, if this release can read that version of it."""
    if name in lowfold.__all__:  # its own family is enough, and the others take time to import
        getattr(lowfold, name)
    for package in _PACKAGES:
        if name not in CLASSES:
            import_module(package)
    if name not in CLASSES:
        raise Refusal(f"{place} is a {name[:80]!r}, not one of lowfold's classes. {_UPGRADE}")
    if version > (latest := SCHEMAS[CLASSES[name]].version):
        raise Refusal(
            f"{place} is in version {version} of {name}, and this release reads up to version "
            f"{latest}. {_UPGRADE}"
        )
    return CLASSES[name]


def state_of(record: Any, place: str) -> tuple[State, State]:
    """An object's arguments and fitted attributes, by key. Caches and routing requests are left."""
    cls: type = type(record)
    values = {
        name: value
        for name, value in vars(record).items()
        if name != "_metadata_request" and not isinstance(getattr(cls, name, None), cached_property)
    }
    argument_keys, fitted_keys = _keys(cls)
    if unknown := values.keys() - argument_keys - fitted_keys.keys():
        raise TypeError(
            f"Cannot save {place}: it has {_listed(unknown)}, which {cls.__name__} does not. "
            f"Remove what was added to it, or fit a new {cls.__name__}."
        )
    if missing := _missing(cls, values):
        raise TypeError(f"Cannot save {place}: it lacks {_listed(missing)}. Fit it again.")
    return (
        {key: values[name] for name, key in argument_keys.items()},
        {key: values[name] for name, key in sorted(fitted_keys.items()) if name in values},
    )


def restored(cls: type, version: int, arguments: State, fitted: State, place: str) -> Any:
    """The object that had this state in that version of its class."""
    schema, values = SCHEMAS[cls], _defaults(cls)
    for upgrade in schema.upgrades[version - 1 :]:
        upgrade(arguments, fitted)
    argument_keys, fitted_keys = _keys(cls)
    is_fitted = bool(fitted.keys() - _OPTIONAL.values())
    values |= {n: deepcopy(v) for n, v in schema.added.items() if is_fitted or n in argument_keys}
    for state, keys in (arguments, argument_keys), (fitted, fitted_keys):
        if unknown := state.keys() - keys.values():
            raise Refusal(
                f"{place} has {_listed(unknown)}, which {schema.name} does not. {_UPGRADE}"
            )
        values |= {name: state[key] for name, key in keys.items() if key in state}
    if missing := _missing(cls, values):
        raise ValueError(f"{place} lacks {_listed(missing)}")
    # Some constructors broadcast and factorise their arguments, at a cost that a file could choose.
    record: Any = object.__new__(cls)
    vars(record).update(values)
    if hasattr(record, "_check_loaded"):
        try:
            record._check_loaded()
        except ValueError as error:
            raise ValueError(f"in {place}, {error}") from error
    return record


@cache
def _keys(cls: type) -> tuple[dict[str, str], dict[str, str]]:
    """The keys of a class's arguments, and those of its fitted attributes."""
    keys = SCHEMAS[cls].keys
    arguments = {name: keys.get(name, name) for name in inspect.signature(cls).parameters}
    fitted = {name: key for name, key in keys.items() if name not in arguments}
    return arguments, fitted if dataclasses.is_dataclass(cls) else _OPTIONAL | fitted


def _defaults(cls: type) -> State:
    if dataclasses.is_dataclass(cls):  # its signature has a placeholder for each default factory
        fields = dataclasses.fields(cls)
        return {f.name: f.default for f in fields if f.default is not dataclasses.MISSING}
    parameters = inspect.signature(cls).parameters.values()
    return {p.name: p.default for p in parameters if p.default is not p.empty}


def _missing(cls: type, values: Mapping[str, Any]) -> set[str]:
    """What an object lacks. With any of its fitted attributes, it needs the rest."""
    arguments, fitted = _keys(cls)
    needed, attributes = set(arguments), fitted.keys() - _OPTIONAL
    if given := attributes & values.keys():
        groups = SCHEMAS[cls].one_of
        nearest = max(groups, key=lambda group: (len(group & given), -len(group)), default=set())
        needed |= attributes.difference(*groups) | nearest
    return needed - values.keys()


def _listed(names: Collection[str]) -> str:
    listed = ", ".join(repr(name[:80]) for name in sorted(names)[:5])
    return listed + (" and more" if len(names) > 5 else "")
