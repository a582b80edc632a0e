"""A series whose rows follow the months, by one of pandas' calendar rules."""

import numpy as np
import pandas
from pandas import offsets

from cnpserve.analysis.rhythm import ALIKE, Rhythm, require_few
from cnpserve.core.arrays import Floats, Ints
from cnpserve.core.times import DAY, WEEK
from cnpserve.parsing.clock import MONTH, YEAR, Clock

_MOST = 0.8
"""The share of the rows that must follow a rule. Holidays move the others."""
_EXAMINED_ROWS = 120
_FEWEST_ROWS = 7
"""With fewer, even steps or scattered days may be chance."""
_HALF_MONTHS = (12 * DAY, 18 * DAY)
_DAYS_OF_LEEWAY = 10
_TWICE_A_MONTH = (
    offsets.SemiMonthEnd(),
    offsets.SemiMonthBegin(),
    offsets.SemiMonthBegin(day_of_month=16),
)


class Calendar(Rhythm):
    """Dates by a rule of pandas, such as each month's last weekday, or every third of them."""

    def __init__(self, known: Floats, clock: Clock, rule: offsets.BaseOffset, every: int) -> None:
        super().__init__(known, clock)
        self._rule, self._every = rule, every
        self._length = MONTH / 2 if rule in _TWICE_A_MONTH else every * MONTH
        self._season: Ints | None = None

    def keep_to_season(self) -> None:
        """Leave out the months that have had no row in over two years, if the others have."""
        seen = np.unique(self._months(self.known))
        years = np.ptp(self.known) * (self.clock.unit or 1) / YEAR
        full = len(self.known) > _MOST * len(seen) * years
        if self._every == 1 and len(seen) < 12 and years > 2 and full:
            self._season = seen
            self.notes.append(
                "the file never has rows in some months; kept to that, which --step does not"
            )

    def _months(self, x: Floats) -> Ints:
        moments = self.clock.wall(x).astype("datetime64[s]")
        months: Ints = moments.astype("datetime64[M]").astype(int) % 12
        return months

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
        require_few(count := max(1, np.floor(stretch / length + ALIKE)))
        # A year more, in case all of these lie out of season.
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
    if same_day > _MOST and same_day >= max(shares[2:]) and same_day > max(shares[:2]):
        return offsets.DateOffset(months=1, day=int(dates.day.max()))
    return rules[int(np.argmax(shares))] if max(shares) > _MOST else None


def calendar_of(known: Floats, clock: Clock, step: float | None) -> Calendar | None:
    """None if the rows, or the user's `step`, do not follow the months."""
    unit = clock.unit or 1
    seconds = (step or float(np.quantile(np.diff(known), 0.25, method="lower"))) * unit
    if seconds < _HALF_MONTHS[0] or seconds > 200 * YEAR:
        return None
    dates = pandas.to_datetime(clock.wall(known[-_EXAMINED_ROWS:]).round(), unit="s")
    months = round(seconds / MONTH)
    if step:
        if abs(seconds / MONTH - months) > 1e-9:
            return None
        rule = _monthly_rule(dates) or _monthly_rule(dates[-1:])
        return Calendar(known, clock, rule, months)
    # Rows exactly four weeks or 30 days apart keep to no month.
    gaps = np.diff(dates.as_unit("s").asi8)
    if len(gaps) >= _FEWEST_ROWS and not (gaps % gaps.min()).any() and dates.day.nunique() > 1:
        return None
    if seconds < _HALF_MONTHS[1]:
        fitting = [rule for rule in _TWICE_A_MONTH if all(map(rule.is_on_offset, dates))]
        return Calendar(known, clock, fitting[0], 1) if fitting and len(dates) > 3 else None
    if abs(seconds - months * MONTH) >= WEEK:
        return None
    if rule := _monthly_rule(dates):
        return Calendar(known, clock, rule, months)
    # A meter that is read once a month, on no set day, is next read on about the usual one.
    if len(dates) >= _FEWEST_ROWS and np.ptp(dates.day) < _DAYS_OF_LEEWAY:
        usual = offsets.DateOffset(months=1, day=int(np.median(dates.day)))
        return Calendar(known, clock, usual, months)
    return None
