"""Draws whole training series: a kind, a clock, drivers, and the faults of real records."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.random import Generator

from cnpserve.core.arrays import Floats, Mask
from cnpserve_training.tasks.streams import equipment, faults, kinds, people, short
from cnpserve_training.tasks.streams.clock import YEAR, Clock
from cnpserve_training.tasks.streams.effects import driven
from cnpserve_training.tasks.streams.parts import chance, log_uniform

Choice = TypeVar("Choice")
Kind = Callable[[Generator, Clock], Floats | people.Activity]
ShortKind = Callable[[Generator, int, int], Floats]

LENGTH = 4608
SHORT_SHARE, SPOILED_SHARE, DRIVEN_SHARE = 0.25, 0.13, 0.2
OUTAGE_SHARE, JUMP_SHARE = 0.04, 0.22
"""Of long series, those that are forecast just after an outage, or just after a jump if any."""
JUMP = 12
"""A jump is this many times the mean change before it, and nearly the largest so far."""
KINDS: dict[Kind, float] = {
    people.activity: 0.24,
    kinds.weather: 0.15,
    kinds.weekly: 0.05,
    kinds.machine: 0.1,
    kinds.chatter: 0.08,
    kinds.oscillation: 0.055,
    kinds.steady: 0.06,
    kinds.floored: 0.055,
    kinds.drifting: 0.055,
    kinds.trending: 0.035,
    equipment.meter: 0.06,
    equipment.switched: 0.03,
    equipment.setting: 0.015,
    equipment.rare_counts: 0.015,
}
SHORT_KINDS: dict[ShortKind, float] = {
    short.business: 0.7,
    short.retail: 0.06,
    short.cases: 0.08,
    short.spare_parts: 0.16,
}
STEPS_IN_A_DAY = {1: 0.22, 4: 0.01, 8: 0.01, 12: 0.01, 24: 0.38, 48: 0.11, 96: 0.07, 144: 0.04}
STEPS_IN_A_DAY |= {288: 0.13, 720: 0.005, 1440: 0.015}
_OFF_THE_CALENDAR = (kinds.oscillation, kinds.steady, kinds.drifting, kinds.trending)
_UNDRIVEN = (equipment.meter, equipment.setting, equipment.rare_counts)


class Series(NamedTuple):
    """Arrays are [steps]."""

    y: Floats
    """What is to be forecast."""
    recorded: Floats
    """The same, but for wrong readings."""
    observed: Mask
    effect: Floats
    """What a regression says that drivers and holidays add."""
    periods: list[float]
    """What the calendar or the user says, in steps."""
    start: float
    step: float
    """The first step's time and the step, in days, as the session has them. The step is 0 where
    x is not a time."""
    origins: tuple[int, int]
    """The first and last step to forecast from."""
    horizon: int
    """How far most targets lie ahead."""


def pick(rng: Generator, shares: dict[Choice, float]) -> Choice:
    return list(shares)[rng.choice(len(shares), p=list(shares.values()))]


def _clock(rng: Generator, day: int) -> Clock:
    ticks = np.arange(LENGTH) + rng.integers(7000 * day, 20_000 * day)
    if day >= 24 and chance(rng, 0.1):
        ticks[rng.integers(1, LENGTH) :] += rng.choice([-1, 1]) * (day // 24)
    return Clock(day, ticks / day)


def _stamped_start(rng: Generator, clock: Clock) -> float:
    """Most series are stamped in local time, some in UTC, and some with dates that mean nothing."""
    kind = rng.random()
    if kind < 0.1:
        return float(clock.days[0] + rng.integers(2000 * clock.day) / clock.day)
    shifted = kind < 0.35 and clock.day > 1
    return float(clock.days[0] + shifted * rng.integers(-11, 10) / 24)


def _origins(rng: Generator, y: Floats, observed: Mask) -> tuple[int, int]:
    """Where to forecast from. Rare moments that matter get more than their share. An outage is cut
    into `observed`."""
    if chance(rng, OUTAGE_SHARE):
        first = int(rng.integers(3000, LENGTH - 200))
        observed[first - int(log_uniform(rng, 6, 2400)) : first] = False
        return first, first + int(log_uniform(rng, 1, 100))
    if chance(rng, JUMP_SHARE):
        # The jump is in the past by then, so choosing by it tells nothing of the future.
        changes = np.abs(np.diff(y))
        record = np.maximum.accumulate(changes)
        least = np.maximum(0.8 * record, JUMP * changes.cumsum() / np.arange(1, len(y)))
        if len(jumps := (changes[300:-100] > least[299:-101]).nonzero()[0]):
            first = int(jumps[0]) + 301
            return first, first + int(log_uniform(rng, 2, 40))
    return 2000, LENGTH - 64


def long_series(rng: Generator, kind: Kind | None = None, day: int | None = None) -> Series:
    """The kind and the steps in a day are drawn, unless they are given."""
    clock, kind = _clock(rng, day or pick(rng, STEPS_IN_A_DAY)), kind or pick(rng, KINDS)
    drawn = kind(rng, clock)
    effect: Floats = np.zeros(LENGTH)
    if isinstance(drawn, people.Activity):
        effect = drawn.holidays * chance(rng, 0.25)
        drawn = drawn.y
    if kind not in _UNDRIVEN and chance(rng, DRIVEN_SHARE):
        drawn, of_drivers = driven(rng, clock, drawn)
        effect = effect + of_drivers
    y = faults.logged(rng, drawn)
    spoiled_share = SPOILED_SHARE * (2 if kind is equipment.meter else 1)
    recorded = faults.spoiled(rng, y) if chance(rng, spoiled_share) else y
    periods = [7.0, 364.0] if clock.day == 1 else [clock.day, 7.0 * clock.day]
    step = 1 / clock.day
    if chance(rng, 0.4 if kind in _OFF_THE_CALENDAR else 0.1):
        periods, step = periods[: int(chance(rng, 0.2))], 0
    observed = faults.observed(rng, clock)
    origins = _origins(rng, recorded, observed)
    start = _stamped_start(rng, clock)
    return Series(y, recorded, observed, effect, periods, start, step, origins, 64)


def short_series(rng: Generator, kind: ShortKind | None = None) -> Series:
    kind = kind or pick(rng, SHORT_KINDS)
    year = pick(rng, {1: 0.25, 4: 0.25, 12: 0.44, 52: 0.06})
    if kind is not short.business:
        year = pick(rng, {4: 0.05, 12: 0.8, 52: 0.15})
    horizon = {1: 8, 4: 10, 12: 20, 52: 40}[year]
    shortest, longest = {1: (8, 70), 4: (12, 120), 12: (24, 300), 52: (60, 700)}[year]
    if kind is not short.business or chance(rng, 0.08):
        shortest, longest = 9, longest // 2
    history = int(log_uniform(rng, shortest, longest * (6 if chance(rng, 0.08) else 1)))
    steps, phase = history + 2 * horizon, int(rng.integers(year))
    y = kind(rng, steps + phase, year)[phase:]
    if kind is short.business:
        y = faults.logged(rng, y)
    recorded = faults.spoiled(rng, y) if chance(rng, 0.04) else y
    observed = rng.random(steps) > rng.uniform(0, 0.3) * chance(rng, 0.08)
    observed[0] = True
    effect: Floats = np.zeros(steps)
    if kind is not short.spare_parts and chance(rng, 0.05):
        driven_y, effect = driven(rng, Clock(1, np.arange(steps, dtype=float)), y)
        y, recorded = driven_y, recorded - y + driven_y
    timed = chance(rng, 0.6)
    step = 7 if year == 52 else YEAR / year
    start = YEAR * rng.integers(10, 40) + 3 + phase * step
    periods = [YEAR / 7 if year == 52 else year] if timed and year > 1 else []
    origins = int(0.8 * history), history + 4
    return Series(y, recorded, observed, effect, periods, start, step * timed, origins, horizon)


def draw_series(rng: Generator) -> Series:
    return short_series(rng) if chance(rng, SHORT_SHARE) else long_series(rng)
