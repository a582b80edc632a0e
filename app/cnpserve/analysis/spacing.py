"""The step between a series' rows, from the gaps between their distinct x."""

import numpy as np

from cnpserve.analysis.rhythm import ALIKE
from cnpserve.core.arrays import Floats
from cnpserve.core.times import DAY
from cnpserve.parsing.clock import YEAR, Clock

_STEADY_STEPS = 10
"""This many like steps in a run show a rate of its own."""
_OTHER_RATE = 1.25
"""Steady runs whose steps differ by this factor are at different rates."""
_SLOW_CLOCK = 0.002
"""A logger that sleeps for a minute after each reading runs slow by up to this share."""
_DIGITS = 12


def _nearest(step: float, unit: float) -> float:
    return max(round(step / unit), 1) * unit


def _rounded(gaps: Floats, clock: Clock) -> float:
    """The roundest step that these like gaps allow: 60 s for 60.008, and 1/12 for 0.0833 years."""
    step = float(gaps.mean())
    if clock.dates:
        return _nearest(step, DAY)
    error = max(float(gaps.std()) / len(gaps) ** 0.5, step * 1e-9)
    units = [1 / 12] if clock.unit == YEAR else []
    if clock.has_calendar:
        units = [seconds / (clock.unit or 1) for seconds in (DAY, 3600, 60, 1)]
    for unit in units:
        if abs(_nearest(step, unit) - step) <= _SLOW_CLOCK * step + 3 * error:
            return _nearest(step, unit)
    leading = int(np.floor(np.log10(step)))
    roundings = (_nearest(step, 10.0 ** (leading - digit)) for digit in range(_DIGITS))
    return next((rounded for rounded in roundings if abs(rounded - step) <= error), step)


def _usual_step(gaps: Floats, clock: Clock) -> float:
    """The median gap or, if many rows are lost, a shorter one of which the rest are multiples."""
    short, median = np.quantile(gaps, [0.2, 0.5], method="lower")
    multiples = np.abs(gaps / short - np.round(gaps / short)) < ALIKE
    step = short if multiples.mean() > 1 - ALIKE and median < 4 * short else median
    return _rounded(gaps[np.abs(gaps - step) <= ALIKE * step], clock)


def steps_at(gaps: Floats, clock: Clock) -> Floats:
    """[gaps]: the step that holds at each gap. A logger's rate may change along the file."""
    changes = np.flatnonzero(np.abs(np.diff(gaps)) > ALIKE * gaps[1:]) + 1
    starts, ends = np.append(0, changes), np.append(changes, len(gaps))
    steady = ends - starts >= _STEADY_STEPS
    starts, ends = starts[steady], ends[steady]
    if len(starts) < 2 or gaps[starts].max() < _OTHER_RATE * gaps[starts].min():
        return np.full(len(gaps), _usual_step(gaps, clock))
    steps = np.array([_rounded(gaps[a:b], clock) for a, b in zip(starts, ends, strict=True)])
    # Between two steady runs, the longer step holds, so that a change of rate is no gap.
    index = np.arange(len(gaps))
    before = (starts.searchsorted(index, "right") - 1).clip(0)
    after = ends.searchsorted(index, "right").clip(0, len(steps) - 1)
    found: Floats = np.maximum(steps[before], steps[after])
    return found
