"""Moments that are rare in the prior and costly to get wrong, so training sees more of them."""

import numpy as np
from numpy.random import Generator

from cnpserve.core.arrays import Floats
from cnpserve_training.tasks.streams import equipment, faults, kinds, short
from cnpserve_training.tasks.streams.clock import Clock
from cnpserve_training.tasks.streams.parts import (
    chance,
    decaying,
    events,
    log_uniform,
    shocks,
    standardised,
    wander,
)
from cnpserve_training.tasks.streams.people import activity
from cnpserve_training.tasks.streams.prior import (
    LENGTH,
    Series,
    long_series,
    pick,
    short_series,
)

SHORT_JUMP = 5
"""In a short series, a jump is this many times the mean change before it."""


def _ordinary(rng: Generator, clock: Clock) -> Floats:
    """Noise, or a cycle with noise, of unit variance."""
    if chance(rng, 0.35):
        return wander(rng, clock.steps, log_uniform(rng, 0.1, 5))
    if chance(rng, 0.3):
        return standardised(activity(rng, clock).y)
    return standardised((kinds.steady if chance(rng, 0.6) else kinds.weather)(rng, clock))


def _with_job(rng: Generator, clock: Clock) -> Floats:
    """Sharp spikes that keep to the clock or the calendar, however much they look like faults."""
    (dates, date), day = clock.dates(), clock.day
    monthly = [dates.of_month == 0, dates.of_month == rng.integers(28), dates.to_month_end == 0]
    days = monthly[rng.choice(3, p=[0.55, 0.2, 0.25])]
    if chance(rng, 0.15 if day == 1 else 0.85):
        days = (dates.weekday == rng.integers(7)) | (day > 1 and chance(rng, 0.8))
    timer = day // 24 if day >= 96 and chance(rng, 0.4) else day
    due = days[date] & (np.rint(clock.days * day) % timer == rng.integers(timer))
    sizes = due * rng.lognormal(0, log_uniform(rng, 0.005, 0.3), clock.steps)
    spikes = decaying(sizes, log_uniform(rng, 0.02, 1)) * rng.choice([1, 1, 1, -1])
    return np.asarray(_ordinary(rng, clock) + log_uniform(rng, 4, 300) * spikes)


def _scheduled(rng: Generator) -> Series:
    return long_series(rng, _with_job, day=1 if chance(rng, 0.45) else None)


def _storms(rng: Generator, clock: Clock) -> Floats:
    """Nearly always nothing, then a little, and once in a while far more than ever before."""
    wet = decaying(events(rng, clock.steps, log_uniform(rng, 1e-3, 0.05)), log_uniform(rng, 0.1, 3))
    amounts = wet * (wet > 0.2) * rng.lognormal(0, rng.uniform(0.5, 1.8), clock.steps)
    return np.asarray(np.ceil(amounts * log_uniform(rng, 1, 30)))


def _rare_amounts(rng: Generator) -> Series:
    return long_series(rng, _storms if chance(rng, 0.6) else equipment.rare_counts)


def calendar_total(rng: Generator) -> Series:
    """A total for the month or the week so far, near the day on which it starts again."""
    resets = []

    def total(rng: Generator, clock: Clock) -> Floats:
        dates, date = clock.dates()
        span = dates.month if chance(rng, 0.8) else (dates.number + 3) // 7
        reset = np.diff(span[date], prepend=-1) != 0
        resets.extend(reset[100:-100].nonzero()[0] + 100)
        return equipment.since(equipment.use(rng, clock).cumsum(), reset)

    series = long_series(rng, total, day=int(rng.choice([1, 24, 24, 24, 48])))
    at = int(rng.choice(resets))
    return series._replace(origins=(at - 50, at + 50))


def _stop(rng: Generator) -> Series:
    """A stream that has never stopped before does, and may start again."""
    start, length = int(log_uniform(rng, 100, 3500)), int(rng.lognormal(3.5, 1.5)) + 1

    def stopped(rng: Generator, clock: Clock) -> Floats:
        y = _ordinary(rng, clock)
        level = (y.min() - log_uniform(rng, 1, 1000)) * rng.choice([1, 1, 1, -1])
        if chance(rng, 0.3):
            y[start:] += level * (np.arange(clock.steps - start) < 5 * length)
        else:
            y[start : start + length] = level
        return y

    origins = start, start + int(log_uniform(rng, 3, 100))
    return long_series(rng, stopped)._replace(origins=origins)


def _fresh_fault(rng: Generator) -> Series:
    """The latest reading, or one just before it, is wrong."""
    series = long_series(rng, equipment.meter if chance(rng, 0.3) else _ordinary)
    recorded = faults.spoiled(rng, series.y)
    at = int(np.clip(np.argmax(rng.random(LENGTH) * (recorded != series.y)), 20, LENGTH - 70))
    return series._replace(recorded=recorded, origins=(at, at + 2))


def _short_jump(rng: Generator) -> Series:
    """A short series that has just jumped: by a season's peak, an accident, or a new level."""
    while True:
        series = short_series(rng, short.retail if chance(rng, 0.4) else None)
        changes = np.abs(np.diff(series.recorded))
        before = np.maximum(
            SHORT_JUMP * changes.cumsum() / np.arange(1, len(series.y)),
            np.maximum.accumulate(changes),
        )
        last = min(len(changes) - series.horizon, 60)
        if len(jumps := (changes[7:last] > before[6 : last - 1]).nonzero()[0]):
            at = int(jumps[0]) + 8
            return series._replace(origins=(at, at + int(rng.integers(3))))


def _far_ahead(rng: Generator) -> Series:
    """A walk or a trend, to be forecast as far ahead as a good part of its history."""
    history = int(log_uniform(rng, 60, 2500))
    horizon = min(int(history * rng.uniform(0.2, 0.7)), 800)
    steps = history + int(1.3 * horizon)

    def moving(rng: Generator, clock: Clock) -> Floats:
        if chance(rng, 0.35):
            return kinds.trending(rng, clock)
        if chance(rng, 0.15):
            return equipment.use(rng, clock).cumsum()
        drift = rng.choice([-1, 1]) * log_uniform(rng, 0.02, 2) * chance(rng, 0.55)
        return np.asarray((shocks(rng, clock.steps) + drift).cumsum())

    series = long_series(rng, moving)
    if chance(rng, 0.4):
        series = series._replace(periods=[], step=0)
    return series._replace(
        y=series.y[:steps],
        recorded=series.recorded[:steps],
        observed=series.observed[:steps],
        effect=series.effect[:steps],
        origins=(int(0.8 * history), history),
        horizon=horizon,
    )


_KINDS = {_scheduled: 0.22, _short_jump: 0.18, _far_ahead: 0.19, calendar_total: 0.13}
_KINDS |= {_stop: 0.09, _rare_amounts: 0.09, _fresh_fault: 0.1}


def draw_hard_series(rng: Generator) -> Series:
    return pick(rng, _KINDS)(rng)
