"""A series whose rows are a fixed length apart."""

import numpy as np
import pandas

from cnpserve.analysis.hours import Hours
from cnpserve.analysis.rhythm import ALIKE, MOST_TARGETS, Rhythm, require_few
from cnpserve.analysis.spacing import steps_at
from cnpserve.core.arrays import Floats
from cnpserve.core.times import DAY, WEEK
from cnpserve.parsing.clock import Clock

_FINEST_TIMETABLE = 900
_MOST_LOST = 0.15
"""A timetable is in quarters of an hour at the finest, and lacks at most this share of its rows."""
_UNEVEN = 0.25
"""Rows are uneven if most gaps differ from the step by this share."""


class Steps(Rhythm):
    """A fixed length between rows. Whole days follow the clock on the wall."""

    def __init__(self, known: Floats, clock: Clock, step: float | None) -> None:
        super().__init__(known, clock)
        gaps = np.diff(known)
        self._steps = np.full(max(len(gaps), 1), step) if step else steps_at(gaps, clock)
        self._hours: Hours | None = None
        self._on_wall = False
        distinct = list(dict.fromkeys(map(clock.spoken, pandas.unique(self._steps))))
        if len(distinct) > 1:
            self.notes.append(
                f"the file has {'two' if len(distinct) == 2 else 'several'} steps, "
                f"{' and '.join(distinct[:4])}; took the step around each gap, and "
                f"{clock.spoken(self._steps[-1])} at the end; --step gives one for all"
            )
        elif not step and np.mean(np.abs(gaps / self._steps - 1) < _UNEVEN) < 0.5:
            self.notes.append(f"the rows are uneven; took a step of {distinct[0]}; see --step")
        if clock.has_calendar and len(distinct) == 1 and (step or not self._follow_timetable()):
            self._follow_calendar(self._steps[0] * (clock.unit or 1), own_hours=not step)

    def _follow_timetable(self) -> bool:
        """Rows at 07:00, 14:00 and 21:00 have no one step, but are hourly with closed hours."""
        wall, unit = self.clock.wall(self.known), self.clock.unit or 1
        if not (np.diff(wall).round() % (self._steps[0] * unit)).any():
            return False
        finest = float(np.gcd.reduce(np.append(np.diff(wall).round(), DAY).astype(np.int64)))
        too_many = np.ptp(wall) > finest * MOST_TARGETS
        if too_many or not _FINEST_TIMETABLE <= finest < self._steps[0] * unit:
            return False
        hours = Hours(wall, finest)
        if hours.lost > _MOST_LOST or not hours.closed.any():
            return False
        self._steps[:], self._hours, self._on_wall = finest / unit, hours, finest > 3600
        self.notes = [hours.note()]
        return True

    def _follow_calendar(self, seconds: float, own_hours: bool) -> None:
        wall = self.clock.wall(self.known)
        if seconds > 3600 and (DAY % seconds == 0 or seconds % DAY == 0):
            # The rows keep to whichever clock has them at fewer different times of day.
            on_wall, on_utc = np.unique(wall % seconds), np.unique(self.known % self._steps[0])
            self._on_wall = len(on_wall) <= len(on_utc)
        if own_hours and DAY % seconds == 0 and np.ptp(wall) / max(seconds, 60) < 20 * MOST_TARGETS:
            hours = Hours(wall, seconds)
            if hours.closed.any():
                self._hours = hours
                self.notes.append(hours.note())

    def _after(self, starts: Floats, steps: Floats, counts: Floats) -> Floats:
        """For each start, its count of steps, without those at closed hours."""
        require_few(counts.sum())
        whole = counts.astype(int)
        numbers = np.arange(whole.sum()) - np.repeat(np.cumsum(whole) - whole, whole) + 1
        lengths = np.repeat(steps, whole) * numbers
        if self._on_wall:
            wall = np.repeat(self.clock.wall(starts), whole) + lengths * (self.clock.unit or 1)
            found = self.clock.from_wall(wall)
        else:
            found = np.repeat(starts, whole) + lengths
        return found[self._hours.open_at(self.clock.wall(found))] if self._hours else found

    def absent(self) -> Floats:
        steps = self._steps[: len(self.known) - 1]
        missed = np.floor(np.diff(self.known) / steps - 0.5).clip(0)
        gaps = missed > 0
        return self._after(self.known[:-1][gaps], steps[gaps], missed[gaps])

    def ahead(self, last: float, stretch: float) -> Floats:
        start, step = np.array([last]), self._steps[-1:]
        found = self._after(start, step, np.floor(stretch / step + ALIKE).clip(1))
        if len(found):
            return found
        return self._after(start, step, np.ceil(WEEK / (self.clock.unit or 1) / step))[:1]
