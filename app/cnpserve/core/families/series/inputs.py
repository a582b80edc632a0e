"""Readings as the inputs of the screen and the forecaster. Training prepares its tasks here too."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cnpserve.core.arrays import Floats
from cnpserve.core.families.series.filling import filled

STEPS, HORIZON = 3072, 1024
"""The graphs' history and the longest horizon, in steps."""
SUSPECTS = 64
"""How many of the most surprising readings the screen judges."""
DOUBTED, SPOILED = 0.5, 0.85
"""As its chance of being wrong rises between these, a reading gives way to its neighbours."""
_LARGEST = 1e9
_FARTHEST_DAY = 4e6
"""Past this many days from 1970, float32 cannot work out a date."""
_ZEROS: Floats = np.zeros(STEPS, np.float32)
_ONES: Floats = np.ones(STEPS, np.float32)


class Readings(NamedTuple):
    """The newest readings of a series, oldest first. Arrays are [readings], at most STEPS."""

    steps: Floats
    """Rising to 0 at the latest. The forecaster needs whole numbers above -STEPS."""
    y: Floats
    effect: Floats | None
    """What drivers and holidays are thought to add to y."""
    periods: Sequence[float]
    """Up to two known cycles in steps, the shorter first."""
    time: float
    step: float
    """The local time of step 0 and a step's length, in days. The step is 0 if x is not a time."""

    def calendar(self) -> tuple[Floats, Floats]:
        """The graphs' `periods` [2] and `clock` [3]."""
        farthest = abs(self.time) + self.step * max(-float(self.steps[0]), STEPS + HORIZON)
        dated = self.step and farthest < _FARTHEST_DAY
        clock = [self.time // 1, self.time % 1, self.step] if dated else [0, 0, 0]
        return np.array([*self.periods, 0, 0][:2], np.float32), np.array(clock, np.float32)


class Scaled(NamedTuple):
    """A graph's inputs, in which y is measured from `centre` in multiples of `unit`."""

    inputs: tuple[Floats, ...]
    centre: float
    unit: float


def _newest_first(values: Floats) -> Floats:
    padded = np.zeros(STEPS, np.float32)
    padded[: len(values)] = values[::-1]
    return padded


def for_screen(readings: Readings) -> Scaled:
    """The scale is that of the ordinary readings, so that float32 keeps their detail."""
    y = readings.y
    sample = np.sort(y[:: len(y) // 32 + 1])
    centre, tenth = float(sample[len(sample) // 2]), len(sample) // 10
    unit = float(sample[-1 - tenth] - sample[tenth]) or float(y.max() - y.min()) or 1.0
    values = (y - centre).clip(-_LARGEST * unit, _LARGEST * unit) / unit
    effect = _ZEROS if readings.effect is None else _newest_first(readings.effect / unit)
    count = np.array([len(y)], np.float32)
    inputs = _newest_first(values), _newest_first(readings.steps), effect, count
    return Scaled((*inputs, *readings.calendar()), centre, unit)


def shares_set_aside(count: int, chances: Floats) -> Floats | None:
    """[count], from the screen's chances: 0 for a trusted reading, and 1 for one of no weight."""
    if not 0 < np.count_nonzero(chances > DOUBTED) < count:
        return None
    shares: Floats = (chances[:count][::-1].astype(float) - DOUBTED) / (SPOILED - DOUBTED)
    return shares.clip(0, 1)


def cleaned(readings: Readings, shares: Floats | None) -> Floats:
    """y, with each doubted reading moved by its share to the line between trusted neighbours."""
    if shares is None:
        return readings.y
    steps, y, doubted = readings.steps, readings.y.copy(), shares > 0
    rest = y if readings.effect is None else y - readings.effect
    between = np.interp(steps[doubted], steps[~doubted], rest[~doubted])
    if readings.effect is not None:
        between += readings.effect[doubted]
    y[doubted] = between + (1 - shares[doubted]) * (y[doubted] - between)
    return y


def for_forecaster(readings: Readings, y: Floats) -> Scaled:
    """All inputs but those of the targets. `y` is the cleaned y."""
    centre, unit = float(y[-1]), float(y.max() - y.min()) or 1.0
    values, observed, aside, effect = (y - centre) / unit, _ONES, _ZEROS, _ZEROS
    known = readings.steps.astype(np.intp) + STEPS - 1
    if y is not readings.y:
        aside = np.zeros(STEPS)
        aside[known] = (readings.y - y).clip(-_LARGEST * unit, _LARGEST * unit) / unit
    if readings.effect is not None:
        effect = np.interp(np.arange(STEPS), known, readings.effect / unit)
    if len(y) < STEPS:
        observed = np.zeros(STEPS, np.float32)
        observed[known] = 1
        every = filled(STEPS, known, values - effect[known], readings.periods) + effect
        every[known] = values
        values = every
    return Scaled((values, observed, aside, effect, *readings.calendar()), centre, unit)
