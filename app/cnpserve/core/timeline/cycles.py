"""The cycles that a series can show: those of the calendar, and those that its user knows of."""

import math
from collections.abc import Sequence

import numpy as np

from cnpserve.core.arrays import Floats
from cnpserve.core.times import DAY, YEAR

LONGEST_DAY = 1536
"""Steps in a day, up to which the forecaster's history holds two days."""
_ONE_PHASE = 0.7
"""The length of the mean of phases, as unit vectors, from which they count as one."""


def cycles_in_steps(step: float) -> list[float]:
    """The calendar's cycles that a series of times with this step can show, shortest first."""
    day = DAY / step
    if abs(day - round(day)) < 0.01 * day:
        day = round(day)
    if day > LONGEST_DAY:
        return []
    if day >= 2:
        return [day, 7 * day]
    if day == 1:
        return [7, 364]
    year = YEAR / step
    if year < 13 and abs(year - round(year)) < 0.03 * year:
        year = round(year)
    return [year] if year >= 2 else []


def varies_in_phase(x: Floats, period: float) -> bool:
    """Whether x falls at several phases of a cycle, without which the cycle cannot be fitted."""
    angle = 2 * math.pi * (x / period % 1)
    return bool(np.hypot(np.cos(angle).mean(), np.sin(angle).mean()) < _ONE_PHASE)


def periods_in_steps(step: float, known: Sequence[float], timed: bool, longest: int) -> list[float]:
    """The user's periods first, then the calendar's, shortest first among the two that are used.

    A period of over `longest` steps is left out.
    """
    given = [period / step for period in known if 2 <= period / step <= longest]
    given = [round(period) if abs(period - round(period)) < 0.01 else period for period in given]
    calendar = cycles_in_steps(step) if timed else []
    others = [cycle for cycle in calendar if all(abs(cycle / p - 1) > 0.01 for p in given)]
    return sorted([*given, *others][:2])
