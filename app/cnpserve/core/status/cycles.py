"""The part of a stream that repeats: a day, a week and one period of its own.

As in classical seasonal decomposition, a cycle's shape is the series less its mean over one
period. The shape expected at any time is the median of the shapes of the cycles before, so a fault
that lasts for under half of them leaves no echo.
"""

from dataclasses import dataclass
from datetime import UTC, tzinfo
from typing import NamedTuple

import numpy as np

from cnpserve.core.arrays import Floats, Mask
from cnpserve.core.status.filters import moving_mean, quantile, winsorised
from cnpserve.core.timeline.clock import local
from cnpserve.core.timeline.holidays import holiday_names
from cnpserve.core.times import DAY, WEEK

FEWEST_CYCLES = 3
CYCLES_IN_SHAPE = 7
CYCLES_IN_NOISE = 14
_FEWEST_PHASES = 3
_MOST_SLOTS = 8192
_LEAST_CORRELATION = 0.3
"""Of a stream's changes with those one period earlier, for that period to be tried."""
_LEAST_WEIGHT = 0.25
"""A shape with a lower regression weight is mostly noise, and is left out."""
_LONG_FAULT = 24


class Calendar(NamedTuple):
    """What a session's options say about its cycles."""

    zone: tzinfo = UTC
    periods: tuple[float, ...] = ()
    holidays: str | tuple[str, ...] | None = None

    def on_holiday(self, x: Floats) -> Mask:
        """[n], for rising x."""
        days = (local(x, self.zone) // DAY).clip(-1e9, 1e9).astype(np.int64)
        distinct, places = np.unique(days, return_inverse=True)
        return np.array([bool(name) for name in holiday_names(distinct, self.holidays)])[places]


@dataclass(frozen=True, slots=True)
class Profile:
    """A function of the phase in a cycle, for readings after the history."""

    start: float
    period: float
    values: Floats
    """[phases + 1], evenly spaced from `start` to one period later."""

    def at(self, x: Floats) -> Floats:
        phases = len(self.values) - 1
        place = (x - self.start) % self.period * (phases / self.period)
        found: Floats = np.interp(place, np.arange(phases + 1.0), self.values)
        return found


class Folding:
    """A history laid out as whole cycles [cycles, phases], the last ending at its last reading."""

    def __init__(self, x: Floats, period: float, step: float) -> None:
        self.period, self.phases = period, round(min(period / step, _MOST_SLOTS))
        self.cycles = 0
        if not _FEWEST_PHASES <= self.phases < _MOST_SLOTS // FEWEST_CYCLES:
            return
        self._slot = period / self.phases
        self.start = float(x[-1]) + self._slot
        # Cycles in which nothing was read are cut out, which leaves every phase as it was.
        skipped = np.maximum(np.diff(x, prepend=x[0]) - 1.5 * step, 0) // period
        cut = period * (skipped.sum() - skipped.cumsum())
        self._places = np.maximum.accumulate((x - x[-1] + cut) / self._slot)
        slots = min(1.5 - self._places[0], _MOST_SLOTS)
        self.cycles = int(slots // self.phases)

    @property
    def usable(self) -> bool:
        return self.cycles >= FEWEST_CYCLES

    def _slots(self, values: Floats) -> Floats:
        count = self.cycles * self.phases
        found: Floats = np.interp(np.arange(1.0 - count, 1), self._places, values)
        return found

    def _earlier(self, slots: Floats, most: int) -> Floats:
        """[earlier cycles, cycles + 1, phases]: those before each cycle, and before the next.

        The oldest cycles borrow the newest, so that no cycle is judged by itself.
        """
        back = np.arange(1, min(most, self.cycles - 1) + 1)[:, None]
        return slots.reshape(self.cycles, -1)[(np.arange(self.cycles + 1) - back) % self.cycles]

    def _unfolded(self, table: Floats) -> tuple[Floats, Profile]:
        """A table [cycles + 1, phases] at each reading, and its last row as a profile."""
        count = self.cycles * self.phases
        places = self._places + (count - 1)
        if places[0] < 0:
            places = np.where(places < 0, places % count, places)
        found = np.interp(places, np.arange(float(table.size)), table.ravel())
        return found, Profile(self.start, self.period, np.append(table[-1], table[-1, 0]))

    def shape(self, values: Floats) -> tuple[Floats, Profile]:
        """The shape that earlier cycles suggest for each reading [n], and for later ones."""
        slots = self._slots(values)
        rows = list(self._earlier(slots - moving_mean(slots, self.phases), CYCLES_IN_SHAPE))
        if len(rows) % 2 == 0:
            rows.append(np.zeros_like(rows[0]))
        return self._unfolded(_median(rows))

    def mean(self, values: Floats) -> tuple[Floats, Profile]:
        """The same for the plain mean of earlier cycles."""
        return self._unfolded(self._earlier(self._slots(values), CYCLES_IN_NOISE).mean(0))


def _median(rows: list[Floats]) -> Floats:
    """Of an odd number of arrays, by half a bubble sort: for so few, faster than np.median."""
    middle = len(rows) // 2
    for last in range(len(rows) - 1, middle - 1, -1):
        for i in range(last):
            rows[i], rows[i + 1] = np.minimum(*rows[i : i + 2]), np.maximum(*rows[i : i + 2])
    return rows[middle]


def own_period(x: Floats, values: Floats, step: float) -> float | None:
    """The lag at which the stream's changes are most like themselves, if they are alike there."""
    count = int(min((x[-1] - x[0]) / step, 1024))
    if count < FEWEST_CYCLES * _FEWEST_PHASES * 2:
        return None
    changes = winsorised(np.diff(np.interp(x[-1] + step * np.arange(-count, 1), x, values)))
    power = np.abs(np.fft.rfft(changes - changes.mean(), 2 * count)) ** 2
    covariance = np.fft.irfft(power)[: count // FEWEST_CYCLES]
    first = max(int((covariance < 0).argmax()), _FEWEST_PHASES)
    lag = first + int(covariance[first:].argmax())
    return lag * step if covariance[lag] > _LEAST_CORRELATION * covariance[0] else None


def _weight(shape: Floats, values: Floats, phases: int) -> float:
    """The least-absolute-deviations slope of changes in values on changes in shape, 0 to 1.

    It is 0 if the shape adds more to the large changes than it takes away, as it does where
    they keep no timetable.
    """
    lag = min(max(phases // 4, 1), 8)
    expected, seen = winsorised(shape[lag:] - shape[:-lag], 0.999), values[lag:] - values[:-lag]
    if not expected.any():
        return 0.0
    weight = 0.5
    for _ in range(3):
        error = np.abs(seen - weight * expected)
        floor = max(quantile(error, 0.5), 1e-6 * np.abs(expected).max())
        weighted = expected / np.maximum(error, floor)
        weight = float(weighted @ seen / (weighted @ expected))
    weight = min(max(weight, 0.0), 1.0)
    seen = seen.clip(-(most := np.abs(expected).max()), most)
    return weight if 2 * seen @ expected > weight * expected @ expected else 0.0


@dataclass(frozen=True, slots=True)
class Cycles:
    seasonal: Floats
    """[n]: the sum of the shapes at each reading."""
    profiles: list[Profile]
    main: Folding | None
    """The cycle that the noise is likeliest to follow."""
    unseen: list[float]
    """The known periods that the history is too short to hold."""


def _mended(x: Floats, y: Floats) -> Floats:
    """With each long stretch of grossly wrong y [n] replaced by that of a week before."""
    low, high = quantile(y, 0.1), quantile(y, 0.9)
    gross = np.abs(y - (low + high) / 2) > 1.5 * (high - low)
    if np.count_nonzero(gross) < _LONG_FAULT or low == high:
        return y
    stretch = np.ones(_LONG_FAULT)
    starts = np.convolve(gross, stretch, "valid") == _LONG_FAULT
    wrong = (np.convolve(starts, stretch) > 0) & (x - WEEK >= x[0])
    return np.where(wrong, np.interp(x - WEEK, x, y), y)


def find_cycles(x: Floats, y: Floats, step: float, calendar: Calendar) -> Cycles:
    """Take each cycle out of the readings x, y [n] in turn, shortest first."""
    x = local(x, calendar.zone)
    y = _mended(x, y)
    periods, own = {DAY, WEEK, *calendar.periods}, own_period(x, y, step)
    # Whole days are left to the day and the week.
    if own and (own < DAY / 2 or abs(own - DAY * round(own / DAY)) > step / 2 or step >= DAY):
        periods.add(own)
    seasonal, profiles, main, unseen = np.zeros(len(x)), [], None, []
    for period in sorted(periods):
        folding = Folding(x, period, step)
        if not folding.usable:
            if period != own and period > _FEWEST_PHASES * step:
                unseen.append(period)
            continue
        left = y - seasonal
        shape, profile = folding.shape(left)
        if (weight := _weight(shape, left, folding.phases)) > _LEAST_WEIGHT:
            seasonal += weight * shape
            profiles.append(Profile(profile.start, period, weight * profile.values))
            if main is None or period == DAY:
                main = folding
    return Cycles(seasonal, profiles, main, unseen)
