"""The date of each step, read from tables of four years. Leap years are right from 1901 to 2099."""

import math
from functools import cache

import numpy as np
import torch
from torch import Tensor

from cnpserve_training.tasks.streams.clock import FRIDAY, MONDAY, SATURDAY, SUNDAY, YEAR, Dates

FOUR_YEARS, MONTH = 1461, YEAR / 12
DATE_FEATURES = 17
MONTHS_BACK, YEARS_BACK = 4, 2
_EARLIER_MONTHS = 96
"""How many months the table of their starts holds before its four years."""


def _dates() -> Dates:
    return Dates.between(0, FOUR_YEARS - 1)


@cache
def _tables() -> dict[str, np.ndarray]:
    dates, weekday = _dates(), (np.arange(7) + 3) % 7
    year, month = 2 * math.pi * dates.of_year / 365, 2 * math.pi * dates.of_month / MONTH
    festive = np.isin(dates.of_year, [0, 358]) + 0.6 * np.isin(dates.of_year, [357, 359, 364])
    year_end = (dates.of_year >= 356) | (dates.of_year < 3)
    daily = [dates.of_month == 0, dates.to_month_end == 0, np.cos(month), festive, year_end]
    months = np.arange(-_EARLIER_MONTHS, 49).astype("datetime64[M]")
    return {
        "of_month": dates.of_month,
        # The last days of a month are compared with the last days of others.
        "month": dates.month + (dates.to_month_end < 3) + _EARLIER_MONTHS,
        "month_starts": months.astype("datetime64[D]").astype(np.int64),
        "seasons": np.stack([np.cos(year), np.sin(year), dates.month % 12 == 11], 1),
        "days": np.stack(daily, 1),
        "weekdays": np.stack([weekday == day for day in (MONDAY, FRIDAY, SATURDAY, SUNDAY)], 1),
        "weekend": 0.8 * (weekday == SATURDAY) + (weekday == SUNDAY),
        "festive": np.maximum(festive, 0.4 * year_end),
    }


def _read(table: str, index: Tensor) -> Tensor:
    return torch.tensor(_tables()[table], dtype=torch.float32, device=index.device)[index.long()]


def _modulo(number: Tensor, period: int) -> Tensor:
    return number - period * ((number + 0.5) / period).floor()


class Calendar:
    """Steps are [batch, n], and count forward from the latest reading."""

    def __init__(self, clock: Tensor) -> None:
        """clock [batch, 3] is the latest reading's day since 1970 and time of day, and the step."""
        day, self.time, self.step = clock.split(1, 1)
        self.timed = (self.step > 0).float()
        self.daily = self.timed * (self.step < 1.5).float()
        """1 where each step lies on one date."""
        # A month may be stamped with any of its days, so each is taken at its middle.
        to_middle = 14 - _read("of_month", _modulo(day, FOUR_YEARS))
        self.day = _modulo(day + to_middle * (self.step > 25).float(), 7 * FOUR_YEARS)
        self.steps_in_day = 1 / self.step.clamp(min=1e-6)

    def days_at(self, steps: Tensor) -> Tensor:
        days: Tensor = self.day + (self.time + 1e-4 + steps * self.step).floor()
        return days

    def described(self, steps: Tensor) -> Tensor:
        """[batch, n, DATE_FEATURES], all zero where x is not a time."""
        days = self.days_at(steps)
        date = _modulo(days, FOUR_YEARS)
        turn = (2 * math.pi * (self.time + steps * self.step))[..., None]
        turns = torch.cat([turn, 2 * turn], 2)
        hours = torch.cat([turns.cos(), turns.sin()], 2) * (self.step < 0.7).float()[..., None]
        daily = torch.cat([_read("days", date), _read("weekdays", _modulo(days, 7)), hours], 2)
        seasons = torch.cat([_read("seasons", date), torch.ones_like(turn)], 2)
        return torch.cat([daily * self.daily[..., None], seasons * self.timed[..., None]], 2)

    def rest(self, steps: Tensor) -> tuple[Tensor, Tensor]:
        """How much each step's date is a weekend, and a feast at the turn of the year."""
        days = self.days_at(steps)
        weekend = _read("weekend", _modulo(days, 7))
        return weekend * self.daily, _read("festive", _modulo(days, FOUR_YEARS)) * self.daily

    def same_dates(self, ahead: Tensor) -> Tensor:
        """[batch, n, MONTHS_BACK + YEARS_BACK]: steps from each target back to its day of the month
        and of the year, in the latest months and years that lie before the latest reading."""
        month = _read("month", _modulo(self.days_at(ahead), FOUR_YEARS))[..., None]
        later = ((ahead * self.step - 1e-3) / MONTH).clamp(0, 47)[..., None]
        order = torch.arange(MONTHS_BACK, device=ahead.device) + 1
        back = torch.cat(
            [later.floor() + order, 12 * ((later / 12).floor() + order[:YEARS_BACK])], 2
        )
        days = _read("month_starts", month) - _read("month_starts", month - back)
        return torch.round(days * self.steps_in_day[..., None])
