"""The time of each step of a drawn stream, and the days off of a made-up country."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from cnpserve.core.arrays import Floats, Ints
from cnpserve_training.tasks.streams.parts import chance

YEAR = 365.25
MONDAY, FRIDAY, SATURDAY, SUNDAY = 0, 4, 5, 6


class Dates(NamedTuple):
    """Consecutive dates. Each field is [dates], and counts from 0."""

    number: Ints
    """Days since 1970."""
    weekday: Ints
    month: Ints
    """Months since 1970."""
    of_month: Ints
    to_month_end: Ints
    of_year: Ints
    """As in a year without 29 February."""

    @classmethod
    def between(cls, first: int, last: int) -> "Dates":
        number = np.arange(first, last + 1)
        dates = number.astype("datetime64[D]")
        months = dates.astype("datetime64[M]")
        month, of_month = months.astype(np.int64), (dates - months).astype(np.int64)
        to_month_end = (months + 1 - dates).astype(np.int64) - 1
        starts = np.cumsum([0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30])
        of_year = starts[month % 12] + of_month
        return cls(number, (number + 3) % 7, month, of_month, to_month_end, of_year)


@dataclass(frozen=True)
class Clock:
    day: int
    """Steps in a day."""
    days: Floats
    """[steps]: the local time of each step, in days since 1970."""

    @property
    def steps(self) -> int:
        return len(self.days)

    def dates(self, turning_hour: float = 0) -> tuple[Dates, Ints]:
        """The dates that it spans, and each step's index among them."""
        whole = np.floor(self.days - turning_hour / 24 + 1e-6).astype(np.int64)
        first = int(whole.min())
        return Dates.between(first, int(whole.max())), whole - first


class DaysOff(NamedTuple):
    """Each is [dates]: 0 on an ordinary day, and about 1 on a day that is like a Sunday."""

    actual: Floats
    listed: Floats
    """What a list of public holidays says, without their strengths, bridges or vacations."""


def days_off(rng: Generator, dates: Dates) -> DaysOff:
    of_year, weekday = dates.of_year, dates.weekday
    holidays = [of_year == fixed for fixed in rng.integers(365, size=rng.integers(1, 8))]
    for earliest in rng.integers(358, size=rng.integers(5)):
        week = (of_year >= earliest) & (of_year < earliest + 7)
        holidays.append(week & (weekday == rng.choice([MONDAY, MONDAY, MONDAY, 3, FRIDAY])))
    if chance(rng, 0.6):
        # Like Easter, it moves by weeks from year to year.
        year = dates.month // 12 - dates.month[0] // 12
        since = of_year - rng.integers(78, 108, year[-1] + 1)[year]
        friday = (since >= 0) & (since < 7) & (weekday == FRIDAY)
        holidays += [friday, np.roll(friday, int(rng.choice([-1, 3])))]
    strengths = list(rng.uniform(0.2, 1.15, len(holidays)) ** 0.5)
    year_end = chance(rng, 0.9)
    if year_end:
        holidays += [of_year == 0, of_year == 358]
        strengths += [rng.uniform(0.9, 1.3), rng.uniform(1, 1.6)]
    each = np.array(holidays, float)
    actual = (np.array(strengths)[:, None] * each).max(0)
    bridges = np.roll(actual, 1) * np.where(weekday == FRIDAY, 1, 0.25)
    bridges += np.roll(actual, -1) * np.where(weekday == MONDAY, 1, 0.25)
    actual = np.maximum(actual, rng.uniform(0, 0.6) * bridges)
    if year_end:
        slump = rng.uniform(0, 0.6) * ((of_year >= 356) | (of_year < rng.integers(1, 7)))
        eves = rng.uniform(0.2, 0.9) * np.isin(of_year, [357, 359, 364])
        actual = np.maximum.reduce([actual, slump, eves])
    return DaysOff(actual, each.max(0))
