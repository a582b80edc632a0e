"""A series whose readings are a fixed length apart."""

from datetime import UTC
from functools import cached_property

import numpy as np

from cnpserve.core.arrays import Floats, Ints, Mask
from cnpserve.core.timeline.clock import Clock
from cnpserve.core.timeline.hours import Hours
from cnpserve.core.timeline.spacing import rate_changes, round_spacing
from cnpserve.core.times import DAY, HOUR, WEEK

_FINEST_TIMETABLE = 900
_MOST_LOST = 0.15
"""A timetable is in quarters of an hour at the finest, and lacks at most this share of its rows."""


class Steps:
    """Whole days follow the clock on the wall."""

    def __init__(self, known: Floats, clock: Clock, step: float | None = None) -> None:
        """`known` are distinct x, rising. `step` is the user's, in place of their own."""
        self.known, self.clock, self.even, self._given = known, clock, True, step is not None
        self._gaps = known[1:] - known[:-1]
        self._runs = [] if step else rate_changes(known)
        self.step = step or self._own_step()
        """The one that holds at the end."""

    def _own_step(self) -> float:
        first, last = self._runs[-1] if self._runs else (0, len(self.known))
        step, self.even = round_spacing(self.known[first : last + 1], self.clock)
        if self._runs or not self.clock.has_calendar or step < _FINEST_TIMETABLE:
            return step
        seconds = step / self.clock.per_second
        if self.even and (seconds == DAY or self._gaps.max() < 1.1 * self._gaps.min()):
            return step
        return self._timetable_step(seconds) or step

    def _timetable_step(self, seconds: float) -> float | None:
        """Rows at 07:00, 14:00 and 21:00 have no one step, but are hourly with closed hours."""
        # A look at the first few spares a jittery clock the rest.
        for x in (self.known[:8], self.known):
            gaps = np.rint(np.diff(self.clock.wall(x))).astype(np.int64)
            if (finest := int(np.gcd.reduce(gaps, initial=int(DAY)))) < _FINEST_TIMETABLE:
                return None
        if finest >= seconds or (self.even and not (gaps % seconds).any()):
            return None
        hours = Hours(self._wall, finest)
        if hours.lost > _MOST_LOST or not hours.closed.any():
            return None
        self.even = True
        return float(finest * self.clock.per_second)

    @cached_property
    def _wall(self) -> Floats:
        return self.clock.wall(self.known)

    @cached_property
    def steps(self) -> Floats:
        """[gaps]: between two steady runs the longer step holds, so a change of rate is no gap."""
        index = np.arange(len(self.known) - 1)
        if not self._runs:
            return np.full(len(index), self.step)
        own = [round_spacing(self.known[a : b + 1], self.clock).step for a, b in self._runs]
        starts, ends = np.array(self._runs).T
        before = (starts.searchsorted(index, "right") - 1).clip(0)
        after = ends.searchsorted(index, "right").clip(0, len(own) - 1)
        found: Floats = np.maximum(np.take(own, before), np.take(own, after))
        return found

    @cached_property
    def closed(self) -> Hours | None:
        """The hours and days that have no readings but for exceptions, if there are any."""
        if not self.clock.has_calendar or self._runs or len(self.known) < 2:
            return None
        if self._given:
            return Steps(self.known, self.clock).closed
        seconds = self.step / self.clock.per_second
        if DAY % seconds or self._gaps.max() < 1.5 * self.step:
            return None
        hours = Hours(self._wall, seconds)
        return hours if hours.closed.any() else None

    def open_at(self, x: Floats) -> Mask:
        return self.closed.open_at(self.clock.wall(x)) if self.closed else np.ones(len(x), bool)

    def _keeps_to_the_wall(self) -> bool:
        """Steps of several hours do, unless the rows stayed evenly spaced as the clocks changed."""
        if not self.clock.has_calendar or self._runs:
            return False
        seconds = self.step / self.clock.per_second
        if seconds <= HOUR or (DAY % seconds and seconds % DAY):
            return False
        if self.clock.zone is UTC:
            return False
        gaps = self._gaps / self.clock.per_second
        at_changes = gaps[np.abs(self._wall[1:] - self._wall[:-1] - gaps) > 60]
        misses = np.abs(at_changes - seconds * np.rint(at_changes / seconds))
        return not len(misses) or bool(misses.max() > HOUR / 4)

    def _moved(self, starts: Floats, lengths: Floats) -> Floats:
        if self._keeps_to_the_wall():
            return self.clock.from_wall(self.clock.wall(starts) + lengths / self.clock.per_second)
        return starts + lengths

    def following(self, count: int) -> Floats:
        """The next places after the last reading, open or not."""
        return self._moved(self.known[-1:], self.step * np.arange(1, count + 1))

    @property
    def steps_in_a_cycle(self) -> int:
        """Within so many steps, every closed time has passed."""
        return max(int(WEEK * self.clock.per_second / self.step) + 1, 7)

    def missed(self) -> Floats:
        """[gaps]: how many steps in each have no reading."""
        found: Floats = np.floor(self._gaps / self.steps - 0.5).clip(0)
        return found

    def absent(self) -> Floats:
        """The places between the first reading and the last that have none, open or not."""
        counts: Ints = self.missed().astype(int)
        numbers = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts) + 1
        return self._moved(self.known[:-1].repeat(counts), self.steps.repeat(counts) * numbers)
