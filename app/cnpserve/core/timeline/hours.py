"""Opening hours: a shop has no rows on Sundays, and those are no gaps."""

import numpy as np

from cnpserve.core.arrays import Floats, Ints, Mask
from cnpserve.core.timeline.closures import CHANCE, Tally, distinct
from cnpserve.core.times import DAY

_WEEKDAYS = ("Thursday", "Friday", "Saturday", "Sunday", "Monday", "Tuesday", "Wednesday")
"""From 1 January 1970."""
_JUST_BEFORE = 0.99
"""A row at 23:59:58 is the next day's first."""
_WEEKEND, _SUNDAY = slice(2, 4), 3


def _closed_days(days: Tally, closes_at_night: bool) -> Mask:
    """[7]. A day must be missed twice, but for those on which businesses commonly close."""
    closed, never = days.closed(fewest=2), (days.seen == 0) & (days.passed > 0)
    if never[_WEEKEND].all() and days.lost**2 < CHANCE:
        closed[_WEEKEND] = True
    if never[_SUNDAY] and closes_at_night and days.lost ** days.passed[_SUNDAY] < CHANCE:
        closed[_SUNDAY] = True
    return closed


def _closed_among(remaining: Mask, slots: Ints) -> Mask:
    """[slots of a week]: those of the `remaining` that are closed, judged by these alone."""
    weeks, phases = np.divmod(slots[remaining[slots % len(remaining)]], len(remaining))
    closed, count = np.zeros_like(remaining), int(remaining.sum())
    if len(weeks):
        places = weeks * count + remaining.cumsum()[phases] - 1
        closed[remaining] = Tally(places, count).closed(fewest=3)
    return closed


class Hours:
    """The times of day and days of the week at which a series has rows, but for exceptions."""

    def __init__(self, wall: Floats, step: float) -> None:
        """`wall` are the rows' times on the local clock, and `step` the usual seconds between.

        A day must be a whole number of steps.
        """
        self._width, self._origin = max(step, 60.0), float(wall[0])
        per_day = round(DAY / self._width)
        slots = distinct(np.sort(self._slots(wall)))
        dates, times = np.divmod(slots, per_day)
        week = Tally(slots, 7 * per_day)
        seen, passed = week.seen.reshape(7, -1), week.passed.reshape(7, -1)
        self.lost = 1 - len(slots) / (passed[seen.any(1)][:, seen.any(0)].sum() + 0.5)
        """The share of rows that are lost, on the days and at the times that have any."""
        # A day without rows says nothing about the hours.
        days_read = np.append(0, dates[1:] != dates[:-1]).cumsum()
        nights = Tally(days_read * per_day + times, per_day).closed(fewest=2)
        self.closed_days = _closed_days(Tally(distinct(dates), 7), bool(nights.any()))
        # One day of the week may have longer hours than the rest, or shorter ones.
        at_most_an_exception = (seen == 0) | ((seen == 1) & (passed * (1 - week.lost) > 3))
        self.closed = self.closed_days[:, None] | (nights & at_most_an_exception)
        self.closed |= _closed_among(~self.closed.ravel(), slots).reshape(7, -1)

    def _slots(self, wall: Floats) -> Ints:
        """The number of steps since 1970, where the steps fall as the first row's does."""
        phase = self._origin % self._width
        if phase > _JUST_BEFORE * self._width:
            phase -= self._width
        return np.round((wall - phase) / self._width).astype(int)

    def open_at(self, wall: Floats) -> Mask:
        found: Mask = ~self.closed.ravel()[self._slots(wall) % self.closed.size]
        return found

    def __str__(self) -> str:
        """When it is closed."""
        days = [_WEEKDAYS[day] for day in np.roll(range(7), 3) if self.closed_days[day]]
        parts = [f"on {' or '.join(days)}"] if days else []
        if self.closed[~self.closed_days].any():
            parts.append("at some times of day")
        return ", or ".join(parts)
