"""When a series takes its readings, so that gaps and forecasts fall where the file's rows would."""

from abc import ABC, abstractmethod

import numpy as np
import pandas
from pandas import offsets

from cnpserve.analysis.hours import Hours
from cnpserve.core.arrays import Floats, Ints
from cnpserve.core.times import DAY
from cnpserve.errors import InvalidError, TooLargeError
from cnpserve.parsing.clock import MONTH, YEAR, Clock

MOST_TARGETS = 1_000_000
WEEK = 7 * DAY
_ALIKE = 0.05
"""Steps that differ by less than this share are one step."""
_FINEST_TIMETABLE = 900
_MOST_LOST = 0.15
"""A timetable is in quarters of an hour at the finest, and lacks at most this share of its rows."""
_STEADY_STEPS = 10
"""This many like steps in a run show a rate of its own."""


def require_few(count: float) -> None:
    if count > MOST_TARGETS:
        raise TooLargeError(
            f"That makes {count:,.0f} targets, and the limit is {MOST_TARGETS:,}. Ask for fewer, "
            "or give a longer --step."
        )


class Rhythm(ABC):
    def __init__(self, known: Floats, clock: Clock) -> None:
        """`known` are the distinct x of the file's rows, rising."""
        self.known, self.clock = known, clock
        self.notes: list[str] = []

    @abstractmethod
    def absent(self) -> Floats:
        """The places between the first row and the last for which the file has no row."""

    @abstractmethod
    def ahead(self, last: float, stretch: float) -> Floats:
        """The places up to `stretch` after `last`, and at least one."""


def _rounded(gaps: Floats, clock: Clock) -> float:
    """The roundest step that is within the jitter of these like gaps: 60 s for 60.008."""
    step, seconds = float(gaps.mean()), clock.unit if clock.has_calendar else None
    jitter = max(float(gaps.std()), step * 1e-9)
    units = [10.0**power for power in range(int(np.log10(step)) + 1, int(np.log10(step)) - 12, -1)]
    if clock.dates:
        return max(round(step / DAY), 1) * DAY
    if clock.unit == YEAR and abs(step * 12 - round(step * 12)) < min(12 * jitter, 0.01):
        return round(step * 12) / 12 or step
    if seconds:
        # A logger that sleeps for a minute after each reading runs a little slow.
        for unit in (DAY / seconds, 3600 / seconds, 60 / seconds, 1 / seconds):
            if abs(round(step / unit) * unit - step) <= min(step / 500 + jitter, unit / 50):
                return round(step / unit) * unit or step
    error = jitter / len(gaps) ** 0.5
    return (
        next((round(step / u) * u for u in units if abs(round(step / u) * u - step) <= error), step)
        or step
    )


def _usual_step(gaps: Floats, clock: Clock) -> float:
    """The commonest short step, where the others are multiples of it; else the median."""
    median = float(np.quantile(gaps, 0.5, method="lower"))
    short = float(np.quantile(gaps, 0.2, method="lower"))
    multiples = np.abs(gaps / short - np.round(gaps / short)) < _ALIKE
    step = short if multiples.mean() > 0.95 and median < 4 * short else median
    return _rounded(gaps[np.abs(gaps - step) <= _ALIKE * step], clock)


def _rates(gaps: Floats, clock: Clock) -> Floats:
    """[gaps]: the step that holds at each gap. A logger's rate may change along the file."""
    changes = np.flatnonzero(np.abs(np.diff(gaps)) > _ALIKE * gaps[1:]) + 1
    starts, ends = np.append(0, changes), np.append(changes, len(gaps))
    steady = ends - starts >= _STEADY_STEPS
    starts, ends = starts[steady], ends[steady]
    if len(starts) < 2 or np.ptp(gaps[starts]) < 0.25 * gaps[starts].min():
        return np.full(len(gaps), _usual_step(gaps, clock))
    steps = np.array([_rounded(gaps[a:b], clock) for a, b in zip(starts, ends, strict=True)])
    # Between two steady runs, the longer step holds, so that a change of rate is no gap.
    index = np.arange(len(gaps))
    before = (starts.searchsorted(index, "right") - 1).clip(0)
    after = ends.searchsorted(index, "right").clip(0, len(steps) - 1)
    found: Floats = np.maximum(steps[before], steps[after])
    return found


class Steps(Rhythm):
    """A fixed length between rows. Whole days follow the clock on the wall."""

    def __init__(self, known: Floats, clock: Clock, step: float | None) -> None:
        super().__init__(known, clock)
        gaps = np.diff(known)
        self._steps = np.full(max(len(gaps), 1), step) if step else _rates(gaps, clock)
        self._hours: Hours | None = None
        self._on_wall = False
        distinct = list(dict.fromkeys(map(clock.spoken, pandas.unique(self._steps))))
        if len(distinct) > 1:
            self.notes.append(
                f"the file has {'two' if len(distinct) == 2 else 'several'} steps, "
                f"{' and '.join(distinct[:4])}; took the step around each gap, and "
                f"{clock.spoken(self._steps[-1])} at the end; --step gives one for all"
            )
        elif not step and np.mean(np.abs(gaps / self._steps - 1) < 0.25) < 0.5:
            self.notes.append(f"the rows are uneven; took a step of {distinct[0]}; see --step")
        if clock.has_calendar and len(distinct) == 1 and (step or not self._follow_timetable()):
            self._follow_calendar(self._steps[0] * (clock.unit or 1), own_hours=not step)

    def _follow_timetable(self) -> bool:
        """Rows at 07:00, 14:00 and 21:00 have no one step, but are hourly with closed hours."""
        wall, unit = self.clock.wall(self.known), self.clock.unit or 1
        if not (np.diff(wall).round() % (self._steps[0] * unit)).any():
            return False
        finest = float(np.gcd.reduce(np.append(np.diff(wall).round(), DAY).astype(np.int64)))
        if (
            not _FINEST_TIMETABLE <= finest < self._steps[0] * unit
            or np.ptp(wall) > finest * MOST_TARGETS
        ):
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
            self._on_wall = len(np.unique(wall % seconds)) <= len(
                np.unique(self.known % self._steps[0])
            )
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
        found = self._after(start, step, np.floor(stretch / step + _ALIKE).clip(1))
        if len(found):
            return found
        return self._after(start, step, np.ceil(WEEK / (self.clock.unit or 1) / step))[:1]


class Calendar(Rhythm):
    """Dates by a rule of pandas, such as each month's last weekday, or every third of them."""

    def __init__(
        self,
        known: Floats,
        clock: Clock,
        rule: offsets.BaseOffset,
        every: int,
        own_months: bool = True,
    ) -> None:
        super().__init__(known, clock)
        self._rule, self._every = rule, every
        self._length = (
            every
            * MONTH
            / (2 if isinstance(rule, offsets.SemiMonthEnd | offsets.SemiMonthBegin) else 1)
        )

        seen = np.unique(self._months(known))
        years = np.ptp(known) * (clock.unit or 1) / YEAR
        seasonal = (
            own_months
            and every == 1
            and len(seen) < 12
            and len(known) > 0.8 * len(seen) * years
            and years > 2
        )
        self._season = seen if seasonal else None
        if seasonal:
            self.notes.append(
                "the file never has rows in some months; kept to that, which --step does not"
            )

    def _months(self, x: Floats) -> Ints:
        return self.clock.wall(x).astype("datetime64[s]").astype("datetime64[M]").astype(int) % 12

    def _in_season(self, x: Floats) -> Floats:
        return x if self._season is None else x[np.isin(self._months(x), self._season)]

    def _dates(self, start: float, end: float) -> Floats:
        """From the rule's date nearest to `start`, at the same time of day, up to `end`."""
        first, last = pandas.to_datetime(self.clock.wall(np.array([start, end])).round(), unit="s")
        around = self._rule.rollback(first), self._rule.rollforward(first)
        nearest = min(around, key=lambda date: abs(date - first))
        dates = pandas.date_range(nearest, max(last, nearest), freq=self._rule, unit="s")
        return self.clock.from_wall(dates[:: self._every].asi8.astype(float))

    def absent(self) -> Floats:
        dates = self._dates(self.known[0], self.known[-1])
        # A holiday moves a row by a few days, and leaves no gap.
        index = self.known.searchsorted(dates)
        around = self.known[np.stack([index - 1, index]).clip(0, len(self.known) - 1)]
        distance = np.abs(around - dates).min(0) * (self.clock.unit or 1)
        return self._in_season(dates[distance > self._length / 3])

    def ahead(self, last: float, stretch: float) -> Floats:
        length = self._length / (self.clock.unit or 1)
        require_few(count := max(1, np.floor(stretch / length + _ALIKE)))
        dates = self._dates(last, last + (count + 24) * length)[1:]
        found = self._in_season(dates[: int(count)])
        return found if len(found) else self._in_season(dates)[:1]


def _monthly_rule(dates: pandas.DatetimeIndex) -> offsets.BaseOffset | None:
    """The rule that most of the dates follow."""
    last = dates[-1]
    rules = [
        offsets.MonthEnd(),
        offsets.MonthBegin(),
        offsets.BusinessMonthEnd(),
        offsets.BusinessMonthBegin(),
        offsets.LastWeekOfMonth(weekday=last.weekday()),
        offsets.WeekOfMonth(week=min((last.day - 1) // 7, 3), weekday=last.weekday()),
    ]
    shares = [np.mean([rule.is_on_offset(date) for date in dates]) for rule in rules]
    same_day = np.mean(dates.day == np.minimum(dates.day.max(), dates.days_in_month))
    if same_day > 0.8 and same_day >= max(shares[2:]) and same_day > max(shares[:2]):
        return offsets.DateOffset(months=1, day=int(dates.day.max()))
    return rules[int(np.argmax(shares))] if max(shares) > 0.8 else None


def _calendar(known: Floats, clock: Clock, step: float | None) -> Calendar | None:
    unit = clock.unit or 1
    seconds = (step or float(np.quantile(np.diff(known), 0.25, method="lower"))) * unit
    if seconds < 12 * DAY or seconds > 200 * YEAR:
        return None
    dates = pandas.to_datetime(clock.wall(known[-120:]).round(), unit="s")
    months = round(seconds / MONTH)
    if step:
        if abs(seconds / MONTH - months) > 1e-9:
            return None
        rule = _monthly_rule(dates) or _monthly_rule(dates[-1:])
        return Calendar(known, clock, rule, months, own_months=False)
    # Rows exactly four weeks or 30 days apart keep to no month.
    gaps = np.diff(dates.as_unit("s").asi8)
    if len(gaps) > 6 and not (gaps % gaps.min()).any() and dates.day.nunique() > 1:
        return None
    if seconds < 18 * DAY:
        rules = [
            offsets.SemiMonthEnd(),
            offsets.SemiMonthBegin(),
            offsets.SemiMonthBegin(day_of_month=16),
        ]
        fitting = [rule for rule in rules if all(map(rule.is_on_offset, dates))]
        return Calendar(known, clock, fitting[0], 1) if fitting and len(dates) > 3 else None
    if abs(seconds - months * MONTH) >= WEEK:
        return None
    if rule := _monthly_rule(dates):
        return Calendar(known, clock, rule, months)
    # A meter that is read once a month, on no set day, is next read on about the usual one.
    if len(dates) > 6 and np.ptp(dates.day) < 10:
        usual = offsets.DateOffset(months=1, day=int(np.median(dates.day)))
        return Calendar(known, clock, usual, months)
    return None


def rhythm_of(known: Floats, clock: Clock, step: float | None) -> Rhythm:
    """`known` are the distinct x of the file's rows, rising. `step` is the user's own."""
    if step is None and len(known) < 2:
        raise InvalidError("One x does not tell how far apart the targets lie. Give --step.")
    calendar = _calendar(known, clock, step) if clock.has_calendar else None
    return calendar or Steps(known, clock, step)
