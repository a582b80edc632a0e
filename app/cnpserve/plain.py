"""Turn what Python users hold (arrays, columns, datetimes, files) into what a request holds."""

import base64
from datetime import date, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np

from cnpserve.errors import InvalidError
from cnpserve.frames import with_times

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
    if isinstance(values, Decimal):
        return float(values)
    if isinstance(values, bytes | Path):
        return base64.b64encode(
            values.read_bytes() if isinstance(values, Path) else values
        ).decode()
    if isinstance(values, list | tuple | range):
        return list(values) if set(map(type, values)) <= _PLAIN else list(map(plain, values))
    if not hasattr(values, "__array__"):
        return values
    if (rows := with_times(values)) is not None:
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


def require_one_y_each(x: list[Any], y: list[Any]) -> None:
    if len(x) != len(y):
        raise InvalidError(f"x has {len(x)} points and y has {len(y)}. Send one y for each x.")
