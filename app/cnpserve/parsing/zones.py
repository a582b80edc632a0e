"""Offsets from UTC as files write them, and the clock that a column of times keeps."""

import re
from datetime import UTC, timedelta, timezone, tzinfo

import numpy as np

from cnpserve.core.arrays import Floats, Ints
from cnpserve.core.timeline.clock import instants_of, usual_zone
from cnpserve.core.times import DAY, moments, zone_named, zone_names
from cnpserve.errors import InvalidError
from cnpserve.parsing.dialect import Dialect

SUFFIX = re.compile(
    r" ?(?:(?P<half>[ap])\.?m\.?)? ?(?P<name>[a-z]{1,5})?"
    r"(?: ?(?P<sign>[-+])(?P<hours>[01]?\d|2[0-4])(?::?(?P<minutes>[0-5]\d))?)?"
    r"(?: [a-z]{3,5}| ?\([a-z /]{1,60}\)|\[[a-z_/]{1,60}\])?",
    re.IGNORECASE,
)
"""What may follow a time of day: `PM`, `Z`, `CEST`, `+01:00`, `GMT+0200 (EET)`."""

_NAMES_BY_HOURS_EAST = {
    -10: "HST",
    -9: "AKST",
    -8: "PST AKDT",
    -7: "MST PDT",
    -6: "MDT",
    -5: "EST CDT",
    -4: "EDT",
    0: "Z UT UTC GMT WET",
    1: "CET MEZ WEST",
    2: "CEST MESZ EET SAST",
    3: "EEST MSK",
    8: "SGT HKT AWST",
    9: "JST KST",
    9.5: "ACST",
    10: "AEST",
    10.5: "ACDT",
    11: "AEDT",
    12: "NZST",
    13: "NZDT",
}
"""Not CST, IST, BST or AST, each of which is in wide use for several clocks."""
_HOURS_EAST = {
    name: hours for hours, names in _NAMES_BY_HOURS_EAST.items() for name in names.split()
}
_CHECKED_ROWS = 60


def offset_of(suffix: re.Match[str], column: str, dialect: Dialect) -> float:
    """Seconds east of UTC, or NaN if the suffix names no offset. GMT+2 is east, as people mean."""
    if suffix["sign"]:
        seconds = 3600 * int(suffix["hours"]) + 60 * int(suffix["minutes"] or 0)
        return seconds if suffix["sign"] == "+" else -seconds
    name = (suffix["name"] or "").upper()
    if name in _HOURS_EAST:
        return 3600 * _HOURS_EAST[name]
    if name and not dialect.timezone:
        raise InvalidError(
            f"{column!r} has times in {name}, which names no one clock. Give --timezone, as in "
            "--timezone America/Chicago."
        )
    return np.nan


def localised(wall: Floats, zone: tzinfo, series: Ints) -> Floats:
    """Unix times, or NaN for a time that the clocks skip. `series` tells apart several sensors."""
    first, last = instants_of(wall, zone)
    # A date alone means the start of its day, even where the clocks skip midnight.
    first[(first > last) & (wall % DAY != 0)] = np.nan
    # In the hour that comes twice, a series is in the second once its clock has stepped back.
    direction = -1 if np.sign(np.diff(wall)).sum() < 0 else 1
    latest: dict[tuple[int, float], float] = {}
    for row in np.flatnonzero(first < last)[::direction].tolist():
        night = (series[row], wall[row] // DAY)
        if wall[row] <= latest.get(night, -np.inf):
            first[row], latest[night] = last[row], np.inf
        else:
            latest[night] = wall[row]
    return first


def zone_with(instants: Floats, offsets: Floats) -> tzinfo:
    """A clock that has these offsets at these times. Failing that, the latest offset for ever."""
    order = instants.argsort()
    instants, offsets = instants[order], offsets[order]
    fixed = timezone(timedelta(seconds=float(offsets[-1]))) if offsets[-1] else UTC
    changes = np.flatnonzero(np.diff(offsets))
    if not len(changes):
        return fixed
    rows = np.concatenate([changes[-_CHECKED_ROWS:], changes[-_CHECKED_ROWS:] + 1, [0, -1]])
    stated = [timedelta(seconds=east) for east in offsets[rows].tolist()]
    fitting = [
        zone
        for zone in map(zone_named, zone_names().values())
        if [moment.utcoffset() for moment in moments(instants[rows], zone)] == stated
    ]
    return usual_zone(fitting, instants[-1]) or fixed
