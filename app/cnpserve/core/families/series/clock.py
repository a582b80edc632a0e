"""What the calendar says of a series whose x is a time: local time, cycles and unseen hours."""

import math
from datetime import timedelta
from functools import lru_cache
from itertools import pairwise
from zoneinfo import ZoneInfo

import numpy as np

from cnpserve.core.arrays import Floats
from cnpserve.core.times import DAY, EPOCH, iso_times, zone_named

YEAR = 365.25 * DAY
LONGEST_DAY = 1536
"""Steps in a day, up to which the forecaster's history holds two days."""
UNSEEN_SHARE = 1 / 8
"""A stretch of a cycle with no readings counts from this share of the cycle on."""
_RECENT_TIMES = (1e8, 1e11)
_ONE_PHASE = 0.7
"""The length of the mean of phases, as unit vectors, from which they count as one."""
_ZONE_YEARS = (-100, 400)
"""Years after 1970 in which a zone's changes of offset are followed."""


def is_time(last: float, step: float, zone: str | None) -> bool:
    """Whether x looks like seconds: it is the size of a date, or steps as a clock does."""
    if zone or _RECENT_TIMES[0] < abs(last) < _RECENT_TIMES[1]:
        return True
    if abs(last) > _RECENT_TIMES[1]:
        return False
    units = (DAY / step, step / DAY, YEAR / step)
    return step >= 60 and any(1 <= round(n) <= 1440 and abs(n / round(n) - 1) < 0.02 for n in units)


def written(x: float, among: float, zone: str | None) -> str:
    """x for a message, with its date if the x that it lies `among` look like dates."""
    if (
        not (zone or _RECENT_TIMES[0] < abs(among) < _RECENT_TIMES[1])
        or abs(x) > _RECENT_TIMES[1] / 2
    ):
        return f"{x:.15g}"
    return f"{x:.15g} ({iso_times(np.array([x]), zone_named(zone))[0]})"


@lru_cache(4096)
def _offsets_in(zone: str, year: int) -> list[tuple[float, float]]:
    """The start of a year after 1970 and each change in it, with the offset from then on."""

    def offset(seconds: float) -> float:
        moment = (EPOCH + timedelta(seconds=seconds)).astimezone(ZoneInfo(zone))
        return (moment.utcoffset() or timedelta()).total_seconds()

    weeks = np.linspace(year * YEAR, (year + 1) * YEAR, 53).round().tolist()
    found = [(weeks[0], offset(weeks[0]))]
    for before, after in pairwise(weeks):
        if offset(after) != found[-1][1]:
            low, high = before, after
            while high - low > 1:
                middle = (low + high) // 2
                low, high = (middle, high) if offset(middle) == found[-1][1] else (low, middle)
            found.append((high, offset(high)))
    return found


def local(x: Floats, zone: str | None) -> Floats:
    """x as the zone's clocks show it, in seconds."""
    if not zone:
        return x
    first, last = np.clip([x.min() // YEAR, x.max() // YEAR], *_ZONE_YEARS).astype(int).tolist()
    changes = [change for year in range(first, last + 1) for change in _offsets_in(zone, year)]
    starts, offsets = np.array(changes).T
    found: Floats = x + offsets[np.maximum(starts.searchsorted(x, "right") - 1, 0)]
    return found


def cycles_in_steps(step: float) -> list[float]:
    """The calendar's cycles that a series of times with this step can show, shortest first."""
    day = DAY / step
    if abs(day - round(day)) < 0.01 * day:
        day = round(day)
    if day > LONGEST_DAY:
        return []
    if day >= 2:
        return [day, 7 * day]
    if day == 1:
        return [7, 364]
    year = YEAR / step
    if year < 13 and abs(year - round(year)) < 0.03 * year:
        year = round(year)
    return [year] if year >= 2 else []


def varies_in_phase(x: Floats, period: float) -> bool:
    """Whether x falls at several phases of a cycle, without which the cycle cannot be fitted."""
    angle = 2 * math.pi * (x / period % 1)
    return bool(np.hypot(np.cos(angle).mean(), np.sin(angle).mean()) < _ONE_PHASE)


def unseen(x: Floats, step: float, period: float, targets: Floats) -> Floats:
    """[targets]: 0 at a phase that sorted x covers, rising to 1 well inside an unseen one."""
    if x[-1] - x[0] < 2 * period or step > period / 4:
        return np.zeros(len(targets))
    phase = np.sort(x / period % 1)
    phase = np.concatenate([phase[-1:] - 1, phase, phase[:1] + 1])
    # Random times leave gaps of about log(n) / n.
    least = max(UNSEEN_SHARE, 2.5 * step / period, 3 * math.log(len(x)) / len(x))
    at = targets / period % 1
    after = phase.searchsorted(at).clip(1, len(phase) - 1)
    before, after = phase[after - 1], phase[after]
    distance = np.minimum(at - before, after - at) - 0.5 * step / period
    ramp = max(0.5 * step / period, UNSEEN_SHARE)
    found: Floats = (distance / ramp).clip(0, 1) * (after - before >= least)
    return found
