"""Draws whole training series: a kind, a clock, and the faults of real records."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from cnpserve.core.arrays import Floats
from cnpserve.core.families.series.filling import filled
from cnpserve_training.tasks.streams import kinds
from cnpserve_training.tasks.streams.kinds import YEAR, Clock
from cnpserve_training.tasks.streams.parts import chance, log_uniform, standardised
from cnpserve_training.tasks.streams.short import business

LENGTH = 4608
SHORT_SHARE = 0.2
OUTAGE_SHARE = 0.05
"""Of long series, those that are forecast just after an outage."""
KINDS = {
    kinds.weather: 0.18,
    kinds.activity: 0.22,
    kinds.machine: 0.14,
    kinds.chatter: 0.1,
    kinds.oscillation: 0.08,
    kinds.steady: 0.11,
    kinds.floored: 0.08,
    kinds.meter: 0.025,
    kinds.drifting: 0.065,
}
STEPS_IN_A_DAY = {1: 0.18, 4: 0.01, 8: 0.01, 12: 0.01, 24: 0.33, 48: 0.11, 96: 0.08, 144: 0.05}
STEPS_IN_A_DAY |= {288: 0.18, 720: 0.01, 1440: 0.03}


class Series(NamedTuple):
    """One series, or several along a first axis."""

    values: NDArray[np.float32]
    """[LENGTH], with missing readings interpolated."""
    observed: NDArray[np.bool_]
    """[LENGTH]"""
    periods: NDArray[np.float32]
    """[2]: what the calendar says, in steps, with 0 for nothing."""
    plan: NDArray[np.float32]
    """[4]: the first and last step to forecast from, the usual horizon, and the series' end."""


def _clock(rng: Generator) -> Clock:
    day = int(rng.choice(list(STEPS_IN_A_DAY), p=list(STEPS_IN_A_DAY.values())))
    ticks = np.arange(LENGTH) + rng.integers(day, 8 * day)
    if day >= 24 and chance(rng, 0.1):
        ticks[rng.integers(LENGTH) :] += rng.choice([-1, 1]) * (day // 24)
    return Clock(day, ticks / day)


def _recorded(rng: Generator, y: Floats) -> Floats:
    """y as a logger writes it: rounded, now and then stuck, or wrong."""
    if chance(rng, 0.3):
        unit = np.abs(np.diff(y)).mean() * log_uniform(rng, 0.1, 3) + 1e-12
        y = np.round(y / unit) * unit
    if chance(rng, 0.04):
        start = rng.integers(len(y))
        y[start : start + int(log_uniform(rng, 3, len(y) / 8 + 4))] = rng.choice(
            [y[start], y.min()]
        )
    if chance(rng, 0.1):
        wrong = rng.integers(len(y), size=1 + rng.poisson(len(y) * log_uniform(rng, 2e-4, 5e-3)))
        y[wrong] += y.std() * log_uniform(rng, 2, 30) * rng.normal(rng.normal(), 0.5, len(wrong))
    return y


def _observed(rng: Generator, clock: Clock) -> NDArray[np.bool_]:
    observed = np.ones(LENGTH, bool)
    if chance(rng, 0.15):
        observed &= rng.random(LENGTH) > log_uniform(rng, 0.005, 0.6)
    if chance(rng, 0.2):
        for start in rng.integers(LENGTH, size=rng.integers(1, 12)):
            observed[start : start + int(log_uniform(rng, 2, 400))] = False
    if chance(rng, 0.01):
        start = rng.integers(500, LENGTH)
        observed[start : start + rng.integers(500, 2500)] = False
    if clock.day > 4 and chance(rng, 0.04):
        observed &= (clock.days + rng.random()) % 1 < rng.uniform(0.3, 0.7)
    if chance(rng, 0.1 if clock.day == 1 else 0.02):
        observed &= clock.days % 7 < 5
    observed[0] = True
    return observed


def _finished(
    y: Floats, observed: NDArray[np.bool_], periods: list[float], plan: list[float]
) -> Series:
    values, seen = np.zeros(LENGTH, np.float32), np.zeros(LENGTH, bool)
    if not observed.all():
        y = filled(len(y), observed.nonzero()[0], y[observed], periods)
    values[: len(y)], seen[: len(y)] = standardised(y), observed
    return Series(values, seen, np.array(periods, np.float32), np.array(plan, np.float32))


def _long_series(rng: Generator) -> Series:
    clock = _clock(rng)
    kind = list(KINDS)[rng.choice(len(KINDS), p=list(KINDS.values()))]
    y = _recorded(rng, kind(rng, clock))
    periods = [7.0, 364.0] if clock.day == 1 else [clock.day, 7.0 * clock.day]
    if chance(rng, 0.4 if kind in (kinds.oscillation, kinds.steady, kinds.drifting) else 0.1):
        periods = [0, 0]
    elif chance(rng, 0.03):
        periods[1] = 0
    observed, first, last = _observed(rng, clock), 2000, LENGTH - 64
    if chance(rng, OUTAGE_SHARE):
        first = int(rng.integers(3000, LENGTH - 200))
        observed[first - int(log_uniform(rng, 6, 2400)) : first] = False
        last = first + int(log_uniform(rng, 1, 100))
    return _finished(y, observed, periods, [first, last, 64, LENGTH])


def _short_series(rng: Generator) -> Series:
    year = int(rng.choice([1, 4, 12, 52], p=[0.25, 0.25, 0.44, 0.06]))
    horizon = {1: 8, 4: 10, 12: 20, 52: 40}[year]
    shortest, longest = {1: (8, 70), 4: (12, 120), 12: (24, 300), 52: (60, 700)}[year]
    history = int(log_uniform(rng, shortest, longest * (6 if chance(rng, 0.08) else 1)))
    steps = history + 2 * horizon
    y = _recorded(rng, business(rng, steps, year))
    observed = rng.random(steps) > rng.uniform(0, 0.3) * chance(rng, 0.08)
    observed[0] = True
    period = {1: 0, 52: YEAR / 7}.get(year, year) * chance(rng, 0.6)
    return _finished(y, observed, [period, 0], [0.8 * history, history + 4, horizon, steps])


def draw_series(seed: int, count: int) -> Series:
    rng = np.random.default_rng(seed)
    drawn = [
        _short_series(rng) if chance(rng, SHORT_SHARE) else _long_series(rng) for _ in range(count)
    ]
    return Series(*(np.stack(field) for field in zip(*drawn, strict=True)))
