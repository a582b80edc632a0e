"""Drivers go to targets row by row, so any times that come with them must be the targets'."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from cnpserve.core.times import moment_of, zone_named
from cnpserve.core.values import is_time, numbers
from cnpserve.errors import InvalidError
from cnpserve.frames import by_name
from cnpserve.plain import plain_list

_JITTER = 60.0
"""Seconds by which a logger's times may miss round ones, up to a tenth of the targets' spacing."""


def _are_times(values: list[Any]) -> bool:
    return bool(values and is_time(values[0]) and moment_of(values[0]))


def _times_in(frame: Any) -> list[list[Any]]:
    """The columns of times in a frame or a column, and its index if that is one."""
    columns = [*by_name(frame).values(), *by_name(getattr(frame, "index", None)).values()]
    return [values for values in map(plain_list, columns) if _are_times(values)]


def _mismatch(times: list[Any], x: list[Any], timezone: str | None) -> str | None:
    """Where `times` first differ from x, which is as long."""
    zone = zone_named(timezone)
    try:
        given, wanted = (numbers(each, "time", 1, True, zone)[:, 0] for each in (times, x))
    except InvalidError as error:
        return error.detail
    slack = np.min(np.diff(np.unique(wanted)) / 10, initial=_JITTER)
    if not len(rows := np.flatnonzero(np.abs(given - wanted) > slack)):
        return None
    return f"Row {rows[0]} is for {times[rows[0]]}, but its target is {x[rows[0]]}."


def require_times_of_targets(drivers: Any, x: list[Any], timezone: str | None) -> None:
    """x is an answer's, since the targets of `ahead` are not known sooner. Of a frame with
    several columns of times, one must agree."""
    if drivers is None or not _are_times(x):
        return
    for frame in drivers.values() if isinstance(drivers, Mapping) else [drivers]:
        found = [_mismatch(times, x, timezone) for times in _times_in(frame)]
        if found and all(found):
            raise InvalidError(
                f"The drivers' times are not those of the targets. {found[0]} Give one row for "
                "each target, in order, or give these times as x. To go by position, give each "
                "driver's to_numpy() in a dict."
            )
