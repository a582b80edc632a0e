"""A stream's readings, with what is known about them besides."""

import math
from typing import NamedTuple

import numpy as np

from cnpserve.core.arrays import Floats, Mask
from cnpserve.core.status.cycles import Calendar
from cnpserve.core.status.filters import quantile

_REACH = 3
"""An unknown effect explains a reading so many times as far out as others go, or nearer 0."""


def excusable(y: Floats, unknown: Mask) -> Mask:
    """[n]: of the readings with an `unknown` effect, such as a holiday's, those it may explain."""
    if unknown.all() or not unknown.any():
        return unknown
    low, high = min(quantile(y[~unknown], 0.01), 0), max(quantile(y[~unknown], 0.99), 0)
    return unknown & (np.abs(2 * y - low - high) <= _REACH * (high - low))


class Stream(NamedTuple):
    x: Floats
    y: Floats
    calendar: Calendar
    whole_from: float = -math.inf
    """Before this x, a row may be the mean of many readings, which is smoother than they were."""
    holiday: Mask | None = None
    """[n]: the readings that a holiday explains."""
    effects: Floats | None = None
    """[n, accounts]: the part of y that has a known cause, or NaN if a reading cannot be judged.
    The first account is the best. Each of the others does nearly as well without one driver."""

    @classmethod
    def of(
        cls, x: Floats, y: Floats, calendar: Calendar, whole_from: float = -math.inf
    ) -> "Stream":
        x, y = np.ascontiguousarray(x, float), np.ascontiguousarray(y, float)
        if not (calendar.holidays and len(x)) or not (holiday := calendar.on_holiday(x)).any():
            return cls(x, y, calendar, whole_from)
        return cls(x, y, calendar, whole_from, excusable(y, holiday))

    @property
    def last(self) -> tuple[float, float]:
        return float(self.x[-1]), float(self.y[-1])

    @property
    def whole(self) -> int:
        """The index from which each row is one reading."""
        return int(self.x.searchsorted(self.whole_from))

    @property
    def net(self) -> Floats:
        """[n]: y less its effects."""
        return self.y if self.effects is None else self.y - self.effects[:, 0]

    def last_effect(self) -> float:
        """The latest that is known."""
        if self.effects is None:
            return 0.0
        known = self.effects[~np.isnan(self.effects[:, 0]), 0]
        return float(known[-1]) if len(known) else 0.0

    def take(self, rows: slice | Mask) -> "Stream":
        return self._replace(
            x=self.x[rows],
            y=self.y[rows],
            holiday=None if self.holiday is None else self.holiday[rows],
            effects=None if self.effects is None else self.effects[rows],
        )

    def ordinary(self) -> "Stream":
        """Without holidays."""
        return self if self.holiday is None else self.take(~self.holiday)

    def with_known_effects(self) -> "Stream":
        return self if self.effects is None else self.take(~np.isnan(self.effects[:, 0]))
