"""Opening hours: a shop has no rows on Sundays, and those are no gaps."""

import numpy as np

from cnpserve.core.arrays import Floats, Ints, Mask
from cnpserve.core.times import DAY

_CHANCE = 0.05
"""A time of day or week is closed if rows lost at random would empty it less often than this."""
_WEEKDAYS = ("Thursday", "Friday", "Saturday", "Sunday", "Monday", "Tuesday", "Wednesday")
"""From 1 January 1970."""
_JUST_BEFORE = 0.99
"""A row at 23:59:58 is the next day's first."""
_WEEKEND = slice(2, 4)


class Hours:
    """The times of day and days of the week at which a series ever has rows."""

    def __init__(self, wall: Floats, step: float) -> None:
        """`wall` are the rows' times on the local clock, and `step` the usual seconds between.

        A day must be a whole number of steps.
        """
        self._width, self._origin = max(step, 60.0), float(wall[0])
        self._per_day = round(DAY / self._width)
        slots, week = np.sort(self._slots(wall)), 7 * self._per_day
        slots = slots[np.append(True, slots[1:] != slots[:-1])]
        seen = np.bincount(slots % week, minlength=week).reshape(7, -1)
        weeks, rest = divmod(int(slots[-1] - slots[0]) + 1, week)
        passed = (weeks + ((np.arange(week) - slots[0]) % week < rest)).reshape(7, -1)
        # The share of rows that are lost, where there are any, with a half row of doubt.
        self.lost = lost = 1 - seen.sum() / (passed[seen.any(1)][:, seen.any(0)].sum() + 0.5)

        def never(seen: Ints, passed: Ints, fewest: int) -> Mask:
            unlikely = lost**passed * seen.size < _CHANCE
            found: Mask = (seen == 0) & (passed >= fewest) & unlikely
            return found

        self.closed_days = never(seen.sum(1), passed.max(1), 2)
        # Any other day must be missed twice, but one whole weekend is evidence enough.
        if not seen[_WEEKEND].any() and passed[_WEEKEND].all() and lost**2 < _CHANCE:
            self.closed_days[_WEEKEND] = True
        self.closed_hours = never(seen.sum(0), passed[~self.closed_days].sum(0), 2)
        self.closed = self.closed_days[:, None] | self.closed_hours | never(seen, passed, 3)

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
        """When there are never rows."""
        days = [_WEEKDAYS[day] for day in np.roll(range(7), 3) if self.closed_days[day]]
        parts = [f"on {' or '.join(days)}"] if days else []
        if self.closed[~self.closed_days].any():
            parts.append("at some times of day")
        return ", or ".join(parts)
