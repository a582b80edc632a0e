"""Turn what Python users hold (arrays, columns, datetimes, files) into what a request holds."""

import base64
import math
from collections.abc import Callable, Mapping, Sequence
from datetime import date, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np

from cnpserve.core.values import numbers_or_gaps
from cnpserve.errors import InvalidError
from cnpserve.frames import by_name, mixed_rows

_PLAIN = {int, float, str, bool, type(None)}


def plain(values: Any) -> Any:
    """Nested lists of numbers and strings. What cannot be converted is left to be refused."""
    if type(values) in _PLAIN:
        return values
    if isinstance(values, date):
        return values.isoformat()
    if isinstance(values, np.timedelta64):
        return float(values / np.timedelta64(1, "s"))
    if isinstance(values, timedelta):
        return values.total_seconds()
    if hasattr(values, "start_time"):
        # A pandas Period, or an index of them.
        return plain(values.start_time)
    if hasattr(type(values), "as_py"):
        # One value of an Arrow column.
        return plain(values.as_py())
    if type(values).__name__ == "NAType":
        # What pandas has for a gap in a column of flags or whole numbers.
        return None
    if isinstance(values, Decimal):
        return float(values)
    if isinstance(values, bytes | Path):
        return base64.b64encode(
            values.read_bytes() if isinstance(values, Path) else values
        ).decode()
    if isinstance(values, Mapping):
        return {name: plain(value) for name, value in values.items()}
    if isinstance(values, list | tuple | range):
        return list(values) if set(map(type, values)) <= _PLAIN else list(map(plain, values))
    if not hasattr(values, "__array__"):
        return values
    if (rows := mixed_rows(values)) is not None:
        return plain(rows)
    if np.ma.is_masked(values):
        return values.tolist()
    array = np.asarray(values)
    if array.shape[1:] == (1,):
        array = array[:, 0]
    if array.dtype.kind == "M":
        return np.datetime_as_string(array.astype("datetime64[us]")).tolist()
    if array.dtype.kind == "m":
        array = array / np.timedelta64(1, "s")
    return plain(array.tolist()) if array.dtype.kind == "O" else array.tolist()


def plain_list(values: Any) -> list[Any]:
    found = plain(values)
    return found if isinstance(found, list) else [found]


def plain_options(**options: Any) -> dict[str, Any]:
    """Without those left at None, and with durations in seconds."""
    found = {name: plain(value) for name, value in options.items() if value is not None}
    if isinstance(options.get("ahead"), timedelta | np.timedelta64):
        # As a duration, it asks for its targets to come back as times.
        found["ahead"] = f"{found['ahead']:f}s"
    return found


def plain_drivers(given: Any, names: Sequence[str] | None = None) -> dict[str, Any] | None:
    """From a dict or a frame, with None for a missing value. A frame that has all of the session's
    `names` may have other columns too."""
    if given is None:
        return None
    columns = given if isinstance(given, Mapping) else by_name(given)
    if not all(isinstance(name, str) for name in columns) or not (columns or columns is given):
        raise InvalidError("Give the drivers' values by name: in a dict, or as a frame's columns.")
    if names and columns is not given and columns.keys() >= set(names):
        columns = {name: columns[name] for name in names}
    found = {}
    for name, column in columns.items():
        values = numbers_or_gaps(sent := plain(column), f"drivers.{name[:64]}").tolist()
        listed = [None if math.isnan(value) else value for value in values]
        found[name] = listed if isinstance(sent, list) else listed[0]
    return found


def plain_constraints(given: Any, id_of: Callable[[Any], Any]) -> Any:
    """With `id_of(session)` in place of each constraint's session."""
    found = None if given is None else plain_list(given)
    for each in found or ():
        if isinstance(each, dict) and "session" in each:
            each["session"] = id_of(each["session"])
        if isinstance(each, dict):
            # JSON would carry NaN as null, which is no limit.
            for end in each.keys() & {"min", "max"}:
                if each[end] != each[end]:
                    raise InvalidError(f"A constraint's {end} is NaN, but must be a number.")
    return found


def require_one_y_each(x: list[Any], y: list[Any]) -> None:
    if len(x) != len(y):
        raise InvalidError(f"x has {len(x)} points and y has {len(y)}. Send one y for each x.")
