"""The usual step between a series' readings."""

import math
from typing import NamedTuple

import numpy as np

from cnpserve.core.arrays import Floats
from cnpserve.core.timeline.clock import Clock
from cnpserve.core.times import DAY, HOUR, YEAR

ON_STEP = 0.15
"""An x within this share of a step of the grid lies on it."""
ALIKE = 0.05
"""Lengths that differ by less than this share are the same."""
_RECENT = 256
_STEADY_STEPS = 10
"""This many like steps in a run show a rate of its own."""
_OTHER_RATE = 1.25
"""Steady runs whose steps differ by this factor are at different rates."""
_SLOW_CLOCK = 0.002
"""A logger that sleeps after each reading runs slow by up to this share, or a second a step."""
_UNEVEN_ERROR = 0.03
_DIGITS = 12


class Spacing(NamedTuple):
    step: float
    even: bool
    """Whether the recent gaps are whole numbers of steps."""

    @classmethod
    def of(cls, x: Floats, recent: int = _RECENT) -> "Spacing":
        """From the `recent` gaps of two or more sorted, distinct x.

        It is the median gap or, if many readings are lost, a shorter one of which the rest are
        multiples. Failing both, it is the mean gap, leaving outages aside.
        """
        gaps = np.diff(x[-recent - 1 :])
        ordered = np.sort(gaps)
        if ordered[0] == ordered[-1]:
            return cls(float(ordered[0]), True)
        for usual in (ordered[(len(gaps) - 1) // 2], ordered[len(gaps) // 8]):
            steps = np.minimum(gaps / max(usual, 1e-150), 1e9)
            whole = np.maximum(np.rint(steps), 1)
            fitting = np.abs(steps - whole) < ON_STEP
            if np.count_nonzero(fitting) >= 0.85 * len(gaps):
                # The mean evens out a clock's jitter, and the lengths of months.
                short = fitting & (whole <= 4)
                return cls(float(gaps[short].sum() / whole[short].sum()), True)
        return cls(float(ordered[: math.ceil(0.98 * len(gaps))].mean()), False)


def median_gap(x: Floats) -> float:
    """How long one usually waits for a reading. Where many are lost, that is several steps."""
    middle = round((len(x) - 2) / 2)
    return float(np.partition(x[1:] - x[:-1], middle)[middle])


def round_spacing(x: Floats, clock: Clock) -> Spacing:
    """With the roundest step that x allows: 60 s for 60.008, and 1/12 for 0.0833 years."""
    step, even = Spacing.of(x := x[-_RECENT - 1 :])
    gaps, error = x[1:] - x[:-1], _UNEVEN_ERROR * step
    if even:
        misses = gaps / step - 1
        misses = misses[np.abs(misses) < 2 * ON_STEP]
        error = step * max(math.sqrt(misses @ misses) / max(len(misses), 1), 1e-9)
    units, leeway = [1 / 12] if clock.unit == YEAR else [], _SLOW_CLOCK * step
    if clock.has_calendar:
        units = [seconds * clock.per_second for seconds in (DAY, HOUR, 60.0, 1.0)]
        leeway = min(leeway, clock.per_second)
        if step > units[0] and not (clock.wall(x) % DAY).any():
            leeway = math.inf  # Dates are followed by dates.
    for unit in units:
        nearest = max(round(step / unit), 1) * unit
        if abs(nearest - step) <= leeway + 3 * error:
            return Spacing(nearest, even)
    roundings = (float(f"{step:.{digits}e}") for digits in range(_DIGITS))
    return Spacing(next((each for each in roundings if abs(each - step) <= error), step), even)


def rate_changes(x: Floats) -> list[tuple[int, int]]:
    """If a logger's rate has changed: the first and last index in x of each steady run."""
    gaps = x[1:] - x[:-1]
    if len(gaps) < 2 * _STEADY_STEPS or gaps.max() < _OTHER_RATE * gaps.min():
        return []
    changes = (np.abs(gaps[1:] - gaps[:-1]) > ALIKE * gaps[1:]).nonzero()[0] + 1
    edges = np.concatenate([[0], changes, [len(gaps)]])
    steady = edges[1:] - edges[:-1] >= _STEADY_STEPS
    starts, ends = edges[:-1][steady], edges[1:][steady]
    if len(starts) < 2 or gaps[starts].max() < _OTHER_RATE * gaps[starts].min():
        return []
    return list(zip(starts.tolist(), ends.tolist(), strict=True))
