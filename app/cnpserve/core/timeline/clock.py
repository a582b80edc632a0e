"""Whether x is a time, and what a zone's clocks read at it."""

from collections import Counter
from datetime import UTC, timedelta, timezone, tzinfo
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from cnpserve.core.arrays import Floats
from cnpserve.core.times import DAY, EPOCH, HOUR, WEEK, YEAR, iso_times, zone_named, zone_names

WRITABLE = (-62_135_337_600, 253_402_041_600)
"""The years 1 to 9999."""
_DATES = (1e8, 1e11)
"""The sizes of x at which it is likely to be Unix seconds."""
_UNIX_TIMES = (3e8, 4.2e9)
"""From 1979 to 2103."""
_YEARS = (1000, 2500)
_ZONE_YEARS = (-100, 400)
"""Years after 1970 in which a zone's changes of offset are followed."""
_CHANGES_CHECKED = 60


def looks_like_a_date(x: float) -> bool:
    return _DATES[0] < abs(x) < _DATES[1]


def counts_seconds(last: float, step: float, zone: tzinfo) -> bool:
    """Whether x has been given a zone, is the size of a date, or steps as a clock does."""
    if zone is not UTC or looks_like_a_date(last):
        return True
    if abs(last) > _DATES[1] or step < 60:
        return False
    units = (DAY / step, step / DAY, YEAR / step)
    return any(1 <= round(n) <= 1440 and abs(n / round(n) - 1) < 0.02 for n in units)


def unit_of(low: float, high: float) -> float | None:
    """The seconds in one unit of numbers from low to high, if they could be years or Unix times."""
    if _YEARS[0] <= low and high <= _YEARS[1]:
        return YEAR
    for unit in (1, 1e-3, 1e-6, 1e-9):
        if _UNIX_TIMES[0] <= low * unit and high * unit <= _UNIX_TIMES[1]:
            return unit
    return None


def written(x: float, among: float, zone: tzinfo) -> str:
    """x for a message, with its date if the x that it lies `among` look like dates."""
    if (zone is UTC and not looks_like_a_date(among)) or abs(x) > _DATES[1] / 2:
        return f"{x:.15g}"
    return f"{x:.15g} ({iso_times(np.array([x]), zone)[0]})"


def _offset(zone: tzinfo, seconds: float) -> float:
    moment = (EPOCH + timedelta(seconds=seconds)).astimezone(zone)
    return (moment.utcoffset() or timedelta()).total_seconds()


@lru_cache(4096)
def _offsets_in(zone: tzinfo, year: int) -> list[tuple[float, float]]:
    """The start of a year after 1970 and each change in it, with the offset from then on."""
    weeks = np.linspace(year * YEAR, (year + 1) * YEAR, 53).round().tolist()
    found = [(weeks[0], _offset(zone, weeks[0]))]
    for low, high in pairwise(weeks):
        if _offset(zone, high) != (before := found[-1][1]):
            while high - low > 1:
                middle = (low + high) // 2
                low, high = (middle, high) if _offset(zone, middle) == before else (low, middle)
            found.append((high, _offset(zone, high)))
    return found


@lru_cache(256)
def _changes(zone: tzinfo, first: int, last: int) -> tuple[Floats, Floats]:
    """When the offset changes in these years, and the offsets before, between and after."""
    rows = [change for year in range(first, last + 1) for change in _offsets_in(zone, year)]
    starts, offsets = np.array(rows).T.copy()
    return starts[1:], offsets


def offsets_at(seconds: Floats, zone: tzinfo | None) -> Floats:
    """Seconds east of UTC at each of these Unix times, some of which may be NaN."""
    if zone is None or isinstance(zone, timezone):
        return np.full(len(seconds), _offset(zone or UTC, 0))
    earliest, latest = (year * YEAR for year in _ZONE_YEARS)
    last = min(float(np.fmax.reduce(seconds, initial=earliest)), latest)
    first = max(float(np.fmin.reduce(seconds, initial=last)), earliest)
    starts, offsets = _changes(zone, int(first // YEAR), int(last // YEAR))
    return offsets[starts.searchsorted(seconds, "right")]


def local(seconds: Floats, zone: tzinfo) -> Floats:
    """Unix times as the zone's clocks show them, in seconds, so that a day always has 24 hours."""
    return seconds if zone is UTC else seconds + offsets_at(seconds, zone)


def instants_of(wall: Floats, zone: tzinfo | None) -> tuple[Floats, Floats]:
    """The first and last Unix time at which the zone's clocks read `wall`.

    They differ in the hour that comes twice. In the hour that is skipped, first is after last.
    """
    before, after = (offsets_at(wall + shift, zone) for shift in (-DAY, DAY))
    first, last = wall - before, wall - after
    first_fits, last_fits = offsets_at(first, zone) == before, offsets_at(last, zone) == after
    return (
        np.where(last_fits & ~first_fits, last, first),
        np.where(first_fits & ~last_fits, first, last),
    )


def usual_zone(zones: list[tzinfo], after: float) -> tzinfo | None:
    """Places that agree so far may part later. This one keeps the rule that most of them keep."""
    weeks = (after + WEEK * np.arange(1, 105)).tolist()
    futures = {z: tuple(_offset(z, at) - _offset(z, after) for at in weeks) for z in zones}
    votes = Counter(futures.values())
    return max(zones, key=lambda zone: votes[futures[zone]], default=None)


@lru_cache(256)
def _zone_with_one_time_of_day(moments: tuple[float, ...]) -> tzinfo | None:
    def time_of_day(zone: tzinfo, at: float) -> float:
        return (at + _offset(zone, at)) % DAY

    zones = [
        zone
        for zone in map(zone_named, zone_names().values())
        if all(time_of_day(zone, at) == time_of_day(zone, moments[0]) for at in moments[1:])
    ]
    at_midnight = [zone for zone in zones if not time_of_day(zone, moments[0])]
    return usual_zone(at_midnight or zones, moments[-1])


def zone_behind(seconds: Floats) -> tzinfo:
    """For Unix times that move by an hour twice a year, a zone in which they do not. Else UTC."""
    gaps = seconds[1:] - seconds[:-1]
    shifts = gaps - DAY * np.rint(gaps / DAY)
    changes = (shifts != 0).nonzero()[0][-_CHANGES_CHECKED:]
    if not len(changes) or (np.abs(shifts[changes]) != HOUR).any():
        return UTC
    moments = seconds[np.union1d(changes, changes + 1)]
    return _zone_with_one_time_of_day(tuple(moments.tolist())) or UTC


class Clock(NamedTuple):
    zone: tzinfo = UTC
    unit: float | None = None
    """Seconds in one unit of x, where x is a time or a year."""

    @property
    def has_calendar(self) -> bool:
        return self.unit is not None and self.unit <= 1

    @property
    def per_second(self) -> int:
        """Units of x in a second. Like the rest, it needs a calendar."""
        return round(1 / (self.unit or 1))

    def wall(self, x: Floats) -> Floats:
        """What the clock reads at x, in seconds after 1970."""
        return local(x / self.per_second, self.zone)

    def from_wall(self, wall: Floats) -> Floats:
        return instants_of(wall, self.zone)[0] * self.per_second
