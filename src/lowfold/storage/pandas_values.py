"""pandas objects and times, taken apart into arrays and put together again."""

import datetime as dt
from collections.abc import Callable
from functools import cache
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import pandas as pd

from lowfold.storage.container import Refusal

# Types are looked up here, since pandas would import another package for some names.
_NULLABLE = ["string", "boolean", "Float32", "Float64"] + [
    f"{sign}Int{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)
]


def pandas_parts(value: Any) -> tuple | None:
    """The kind and parts of a pandas object or a time, or None for any other value."""
    cls = type(value)
    if cls is pd.DataFrame:
        return "frame", value.index, value.columns, [_values(part) for _, part in value.items()]
    if cls is pd.Series:
        return "series", _values(value), value.index, value.name
    if cls is pd.MultiIndex:
        return "multi_index", list(value.levels), list(value.codes), list(value.names)
    if isinstance(value, pd.Index):
        return "index", _values(value), value.name
    if isinstance(value, pd.api.extensions.ExtensionArray):
        return _column_parts(value)
    if value is pd.NA or value is pd.NaT:
        return "missing", str(value)
    if cls is pd.Timestamp:
        return "timestamp", value.to_datetime64(), value.tz
    if cls is dt.datetime:
        return "datetime", pd.Timestamp(value)
    if cls is pd.Timedelta:
        return "duration", value.to_timedelta64()
    if cls is pd.Period:
        return "period", value.ordinal, value.freqstr
    if cls is pd.Interval:
        return "interval", value.left, value.right, value.closed
    if isinstance(value, dt.tzinfo):
        if (offset := value.utcoffset(None)) is not None:
            return "offset", offset
        if (key := getattr(value, "key", None) or getattr(value, "zone", None)) in _zone_names():
            return "zone", key
    return None


def _values(column: pd.Series | pd.Index) -> Any:
    return column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array


def _column_parts(column: Any) -> tuple:
    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        return "categorical", column.codes, column.categories, bool(column.ordered)
    if isinstance(dtype, pd.DatetimeTZDtype):
        return "zoned", column.tz_convert(None).to_numpy(), dtype.tz
    name = dtype.name if dtype.name in _NULLABLE else None
    return "column", column.to_numpy(object), name


def _column(items: np.ndarray, name: str | None) -> Any:
    if items.dtype != object:
        raise ValueError("a column's items are not objects")
    if name is None:  # text, periods, intervals and Arrow's types are told by their items
        return _values(pd.Index(list(items), tupleize_cols=False))
    return pd.array(items, _NULLABLE[_NULLABLE.index(name)])


def _frame(index: pd.Index, names: pd.Index, columns: list) -> pd.DataFrame:
    series = {i: _series(values, pd.RangeIndex(len(index))) for i, values in enumerate(columns)}
    frame = pd.DataFrame(series, pd.RangeIndex(len(index)))
    return frame.set_axis(index).set_axis(names, axis=1)


def _series(values: Any, index: pd.Index, name: Any = None) -> pd.Series:
    if len(values) != len(index):  # pandas would repeat a single value
        raise ValueError("a column does not match its index")
    return pd.Series(values, index, values.dtype, name)


_zone_names = cache(available_timezones)


def _zone(name: str) -> ZoneInfo:
    if name not in _zone_names():  # ZoneInfo would look for a package of that name
        raise Refusal(f"this machine does not know the time zone {name!r}. Install tzdata.")
    return ZoneInfo(name)


def _zoned(times: Any, zone: dt.tzinfo | None) -> Any:
    if not isinstance(zone, dt.tzinfo | None):  # pandas would read text as a path
        raise ValueError(f"{zone!r} is not a time zone")
    return times if zone is None else times.tz_localize("UTC").tz_convert(zone)


PANDAS_BUILDERS: dict[str, Callable[..., Any]] = {
    "frame": _frame,
    "series": _series,
    "multi_index": lambda levels, codes, names: pd.MultiIndex(levels, codes, names=names),
    "index": lambda values, name: pd.Index(values, values.dtype, name=name, tupleize_cols=False),
    "column": _column,
    "categorical": lambda codes, levels, ordered: pd.Categorical.from_codes(codes, levels, ordered),
    "zoned": lambda times, zone: _zoned(pd.DatetimeIndex(times), zone).array,
    "missing": lambda name: {"<NA>": pd.NA, "NaT": pd.NaT}[name],
    "timestamp": lambda time, zone: _zoned(pd.Timestamp(np.datetime64(time)), zone),
    "datetime": lambda timestamp: timestamp.to_pydatetime(),
    "duration": lambda duration: pd.Timedelta(duration),
    "period": lambda ordinal, frequency: pd.Period(ordinal=ordinal, freq=frequency),
    "interval": pd.Interval,
    "offset": dt.timezone,
    "zone": _zone,
}
