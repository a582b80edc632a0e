"""A series whose readings follow the months."""

from calendar import month_name
from collections.abc import Callable
from functools import cached_property, partial

import numpy as np
from numpy.typing import NDArray

from cnpserve.core.arrays import Floats, Ints, Mask
from cnpserve.core.timeline.clock import Clock
from cnpserve.core.timeline.closures import Tally, distinct
from cnpserve.core.times import DAY, MONTH, WEEK, YEAR

Dates = NDArray[np.datetime64]
Rule = Callable[[Dates], Dates]
"""From months to one day in each."""

_MOST = 0.8
"""The share of the rows that must follow a rule. Holidays move the others."""
_EXAMINED_ROWS = 120
_FEWEST_ROWS = 7
"""With fewer, even steps or scattered days may be chance."""
_HALF_MONTHS = (12 * DAY, 18 * DAY)
_TWICE_A_MONTH = ((15, 31), (1, 15), (1, 16))
_DAYS_OF_LEEWAY = 10
_WORKDAYS = [True] * 5 + [False] * 2


def _days(wall: Floats) -> Dates:
    return (wall.round() // DAY).astype("datetime64[D]")


def _months(days: Dates) -> Dates:
    return days.astype("datetime64[M]")


def _day(number: int, months: Dates) -> Dates:
    """That day of each month, or its last if it is shorter."""
    first, following = (each.astype("datetime64[D]") for each in (months, months + 1))
    found: Dates = np.minimum(first + (number - 1), following - 1)
    return found


def _nth(index: int, weekdays: list[bool], months: Dates) -> Dates:
    """Of each month's days that fall on these weekdays, the one at `index`. -1 is the last."""
    start = (months + int(index < 0)).astype("datetime64[D]")
    return np.busday_offset(start, index, "forward", weekdays)


def _day_numbers(days: Dates) -> Ints:
    found: Ints = (days - _months(days)).astype(int) + 1
    return found


def _monthly_rule(days: Dates) -> Rule | None:
    """The rule that most of the days follow. Of rules that fit equally, the plainest."""
    numbers, months = _day_numbers(days), _months(days)
    # 1 January 1970 was a Thursday.
    weekday = [day == (int(days[-1].astype(int)) + 3) % 7 for day in range(7)]
    rules = [
        partial(_day, 31),
        partial(_day, int(numbers.max())),
        partial(_day, int(numbers[-1])),
        partial(_nth, -1, _WORKDAYS),
        partial(_nth, 0, _WORKDAYS),
        partial(_nth, -1, weekday),
        partial(_nth, min((int(numbers[-1]) - 1) // 7, 3), weekday),
    ]
    best, most = None, _MOST * len(days)
    for rule in rules:
        if most < len(days) and (fitting := np.count_nonzero(rule(months) == days)) > most:
            best, most = rule, int(fitting)
    return best


class Months:
    """Dates by a rule, such as each month's last weekday, or every third of them."""

    def __init__(self, known: Floats, clock: Clock, rules: list[Rule], every: int) -> None:
        """`rules` give a month's one or two dates, in order."""
        self.known, self.clock, self._rules, self._every = known, clock, rules, every
        self.step = every * MONTH / len(rules) * clock.per_second
        self.steps_in_a_cycle = 12 * len(rules)

    @classmethod
    def of(cls, known: Floats, clock: Clock, step: float | None) -> "Months | None":
        """None if the distinct, rising x, or the user's `step`, do not follow the months."""
        latest = known[-_EXAMINED_ROWS:]
        # A short gap, since a season leaves a long one every year.
        length = step or float(np.sort(latest[1:] - latest[:-1])[(len(latest) - 2) // 4])
        seconds = length / clock.per_second
        if seconds < _HALF_MONTHS[0] or seconds > 200 * YEAR:
            return None
        days, every = _days(clock.wall(latest)), round(seconds / MONTH)
        if step:
            rule = _monthly_rule(days) or _monthly_rule(days[-1:])
            whole = abs(seconds / MONTH - every) < 1e-9
            return cls(known, clock, [rule], every) if rule and whole else None
        # Rows exactly four weeks or 30 days apart keep to no month.
        gaps, numbers = np.diff(days).astype(int), _day_numbers(days)
        if len(gaps) >= _FEWEST_ROWS and np.gcd.reduce(gaps) == gaps.min() > 1 and np.ptp(numbers):
            return None
        if seconds < _HALF_MONTHS[1]:
            for pair in _TWICE_A_MONTH if len(days) > 3 else ():
                if np.isin(days, [_day(number, _months(days)) for number in pair]).all():
                    return cls(known, clock, [partial(_day, number) for number in pair], 1)
            return None
        if abs(seconds - every * MONTH) >= WEEK:
            return None
        rule = _monthly_rule(days)
        # A meter that is read once a month, on no set day, is next read on about the usual one.
        if not rule and len(days) >= _FEWEST_ROWS and np.ptp(numbers) < _DAYS_OF_LEEWAY:
            rule = partial(_day, int(np.median(numbers)))
        return cls(known, clock, [rule], every) if rule else None

    def _since_1970(self, x: Floats) -> Ints:
        return _months(_days(self.clock.wall(x))).astype(int)

    @cached_property
    def _off_season(self) -> Mask:
        """[12], from January."""
        if self._every > 1:
            return np.zeros(12, bool)
        return Tally(distinct(self._since_1970(self.known)), 12).closed(fewest=2)

    @property
    def closed(self) -> str | None:
        names = [month_name[month + 1] for month in np.flatnonzero(self._off_season).tolist()]
        return f"in {', '.join(names)}" if names else None

    def open_at(self, x: Floats) -> Mask:
        return ~self._off_season[self._since_1970(x) % 12]

    def _dates(self, months: Dates) -> Dates:
        return np.stack([rule(months) for rule in self._rules], 1).ravel()

    def _after(self, start: Floats, count: int) -> Floats:
        """The dates that follow the one nearest to `start` [1], at its time of day."""
        wall = self.clock.wall(start).round()
        around = _months(_days(wall)) + np.arange(-1, 2)
        nearest = int(np.abs(self._dates(around) - _days(wall)).argmin())
        month, place = divmod(nearest, len(self._rules))
        days = self._dates(around[month] + self._every * np.arange(count + 1))[place + 1 :][:count]
        return self.clock.from_wall(days.astype(int) * DAY + wall % DAY)

    def following(self, count: int) -> Floats:
        """The next dates after the last reading, in season or not."""
        return self._after(self.known[-1:], count)

    def absent(self) -> Floats:
        """The dates between the first reading and the last that have none, in season or not."""
        dates = self._after(self.known[:1], int(np.ptp(self.known) / self.step) + 1)
        dates = dates[dates < self.known[-1]]
        # A holiday moves a row by a few days, and leaves no gap.
        index = self.known.searchsorted(dates)
        distance = np.minimum(dates - self.known[index - 1], self.known[index] - dates)
        found: Floats = dates[distance > self.step / 3]
        return found
