"""Kinds of long stream. Each takes a generator and a clock, and returns y [steps]."""

import math

import numpy as np
from numpy.random import Generator

from cnpserve.core.arrays import Floats
from cnpserve_training.tasks.streams.clock import YEAR, Clock
from cnpserve_training.tasks.streams.parts import (
    chance,
    counted,
    decaying,
    events,
    log_uniform,
    regimes,
    repeated,
    resonance,
    shape,
    shocks,
    slow,
    standardised,
    wander,
)


def _background(rng: Generator, clock: Clock, volatility: Floats | None = None) -> Floats:
    """Levels that revert within hours, days and months."""
    total = np.zeros(clock.steps)
    for shortest, longest in ((0.02, 0.4), (0.3, 4), (4, 100)):
        time = max(max(clock.day, 5) * log_uniform(rng, shortest, longest), 0.5)
        smooth = time * log_uniform(rng, 0.01, 0.6) * chance(rng, 0.6)
        total += log_uniform(rng, 0.1, 1.5) * wander(rng, clock.steps, time, smooth, volatility)
    return standardised(total)


def _annual(rng: Generator, clock: Clock) -> Floats:
    turns = clock.days / (364 if chance(rng, 0.3) else YEAR) + rng.random()
    if chance(rng, 0.5):
        return 1.4 * np.sin(2 * math.pi * turns) + 0.2 * repeated(shape(rng, 24), turns)
    return repeated(shape(rng, rng.choice([26, 52, 365])), turns)


def _volatility(rng: Generator, clock: Clock) -> Floats:
    logarithm = rng.uniform(0, 0.6) * slow(
        rng, clock.steps, max(clock.day, 8) * log_uniform(rng, 0.1, 10)
    )
    if clock.day > 1 and chance(rng, 0.5):
        logarithm += rng.uniform(0, 0.7) * repeated(shape(rng, 8), clock.days).clip(-2, 2)
    return np.asarray(np.exp(logarithm))


def weather(rng: Generator, clock: Clock) -> Floats:
    """A daily cycle of changing strength, on top of fronts and seasons."""
    steps, day, volatility = clock.steps, clock.day, _volatility(rng, clock)
    time = day * log_uniform(rng, 0.4, 6)
    y = wander(rng, steps, time, time * log_uniform(rng, 0.005, 0.5), volatility)
    if chance(rng, 0.3):
        y += rng.uniform(0, 1) * resonance(
            rng, steps, day * rng.uniform(3, 12), rng.uniform(0.1, 0.6)
        )
    y += log_uniform(rng, 0.1, 1) * slow(rng, steps, day * log_uniform(rng, 5, 60))
    if day > 1:
        cycle = repeated(shape(rng, day), clock.days)
        if chance(rng, 0.6):
            turns = clock.days + rng.random()
            rounded = np.sin(2 * math.pi * turns) + rng.normal(0, 0.3) * np.sin(4 * math.pi * turns)
            cycle = 1.3 * rounded + rng.uniform(0, 0.4) * cycle
        cycle += (
            rng.uniform(0, 0.4)
            * slow(rng, steps, day * log_uniform(rng, 2, 60))
            * repeated(shape(rng, day), clock.days)
        )
        strength = rng.uniform(0, 0.5) * slow(rng, steps, day * log_uniform(rng, 0.3, 3))
        strength += rng.uniform(0, 0.3) * (
            slow(rng, steps, 30 * day) + rng.normal() * y.clip(-2, 2)
        )
        y += (
            log_uniform(rng, 0.1, 3.5)
            * (cycle + rng.uniform(-0.5, 1.2))
            * 2
            / (1 + np.exp(-2 * strength))
        )
    y += log_uniform(rng, 0.3, 3) * _annual(rng, clock) * chance(rng, 0.8)
    quick = wander(rng, steps, day * log_uniform(rng, 0.01, 0.3), 0, volatility)
    y += log_uniform(rng, 0.02, 0.5) * quick
    y += log_uniform(rng, 0.003, 0.2) * shocks(rng, steps) * volatility
    y, bend = standardised(y), rng.random()
    if bend < 0.15:
        return np.minimum(np.tanh(0.5 * y + rng.uniform(0, 0.6)), rng.uniform(0.7, 1))
    return np.exp(y.clip(-5, 5) * rng.uniform(0.2, 1)) if bend < 0.3 else y


def _week(rng: Generator, clock: Clock) -> Floats:
    """A shape for each day of the week, with holidays that look like Sundays."""
    day, whole = clock.day, np.floor(clock.days + 1e-6).astype(np.intp)
    whole -= whole.min() // 7 * 7
    kinds = (whole + 3) % 7
    holidays = rng.random(whole.max() + 1) < rng.choice([0, 0.01, 0.03])
    kinds = np.where(holidays[whole], 6, kinds)
    weekend = np.array([0, 0, 0, 0, rng.uniform(0, 0.3), rng.choice([1, rng.random()]), 1])
    if day == 1:
        levels = weekend * rng.normal(-1, 1.5) + rng.normal(0, log_uniform(rng, 0.05, 1), 7)
        return standardised(levels[kinds])
    work, unlike = shape(rng, day), rng.uniform(0, 0.9)
    work = np.roll(work, -int(work.argmin()))
    rest = np.roll(work, round(day * rng.uniform(0, 0.12))) * (1 - unlike) + unlike * shape(
        rng, day
    )
    rest = (rest - work[0]) * rng.choice([rng.uniform(0, 1.2), 1]) + work[0]
    table = work + weekend[:, None] * (rest - work) * chance(rng, 0.9)
    table += log_uniform(rng, 0.02, 0.4) * np.stack([shape(rng, day) for _ in range(7)])
    table += np.linspace(-1, 1, 7)[:, None] * rng.normal(0, 0.15) * shape(rng, day)
    y = table[kinds, np.rint(clock.days * day).astype(np.intp) % day]
    return standardised(decaying(y, day * log_uniform(rng, 0.002, 0.04)))


def weekly(rng: Generator, clock: Clock) -> Floats:
    """Days and weeks of any shape, on a level that wanders."""
    steps, day = clock.steps, clock.day
    cycle = _week(rng, clock)
    span = max(day, 7)
    if chance(rng, 0.4):
        change = slow(rng, steps, span * log_uniform(rng, 5, 80))
        cycle += rng.uniform(0, 0.4) * change * _week(rng, clock)
    volatility = _volatility(rng, clock)
    unrest = log_uniform(rng, 0.03, 0.5 if day > 1 else 1)
    level = unrest * _background(rng, clock, volatility)
    if chance(rng, 0.7):
        level += log_uniform(rng, 0.05, 0.6) * _annual(rng, clock).clip(-3, 4)
    if chance(rng, 0.25):
        level += log_uniform(rng, 0.03, 0.3) * regimes(rng, steps, span * log_uniform(rng, 5, 80))
    if chance(rng, 0.5):
        bursts = events(rng, steps, log_uniform(rng, 0.01, 0.3) / span).clip(max=5)
        bursts = decaying(bursts, span * log_uniform(rng, 0.03, 0.5))
        level += log_uniform(rng, 0.1, 0.8) * bursts * rng.choice([1, 1, -1])
    level += unrest * log_uniform(rng, 0.05, 0.8) * shocks(rng, steps) * volatility
    if day == 1 or chance(rng, 0.3):
        y = np.exp((cycle * log_uniform(rng, 0.04, 0.8) + level).clip(-8, 8))
    else:
        y = (cycle - cycle.min() + log_uniform(rng, 0.05, 6)) * np.exp(0.6 * level.clip(-8, 8))
    if chance(rng, 0.4):
        return counted(rng, y, log_uniform(rng, 0.5, 2e4))
    return np.asarray(y)


def _job(rng: Generator, clock: Clock) -> Floats:
    """Something that runs on a timer."""
    timers = [clock.day / parts for parts in (1, 2, 4, 8, 12, 24, 24, 24, 48, 96)]
    period = float(rng.choice([timer for timer in timers if timer >= 2] or [7, 30.44]))
    if chance(rng, 0.25):
        period = log_uniform(rng, 3, 200)
    turns = (np.arange(clock.steps) + rng.integers(1000)) / period
    if chance(rng, 0.25):
        turns += log_uniform(rng, 0.01, 0.3) * slow(rng, clock.steps, period * 30)
    table = shape(rng, period)
    if chance(rng, 0.6):
        table = 3 * decaying(np.eye(1, len(table))[0], log_uniform(rng, 0.2, 3))
        table += rng.uniform(0, 0.4) * rng.standard_normal(len(table))
    runs = np.floor(turns - turns.min()).astype(np.intp)
    sizes = rng.lognormal(0, rng.uniform(0, 0.4), runs.max() + 1)
    sizes *= rng.random(len(sizes)) > rng.choice([0, 0, 0.1])
    trend = np.exp(rng.uniform(0, 0.4) * slow(rng, clock.steps, period * 40))
    found: Floats = repeated(table, turns) * sizes[runs] * trend
    return found


def machine(rng: Generator, clock: Clock) -> Floats:
    """Servers and plant: timers, changes of regime, bursts and noise."""
    steps, volatility = clock.steps, _volatility(rng, clock)
    y = log_uniform(rng, 0.02, 1.5) * _background(rng, clock, volatility)
    for _ in range(rng.choice([0, 1, 1, 2, 3])):
        y += log_uniform(rng, 0.2, rng.choice([3, 3, 30])) * _job(rng, clock)
    if chance(rng, 0.5):
        jumps = regimes(rng, steps, log_uniform(rng, 15, 1500))
        time = log_uniform(rng, 0.05, 20)
        y += log_uniform(rng, 0.3, 4) * decaying(jumps, time) * (1 - math.exp(-1 / time))
    if chance(rng, 0.4):
        y += log_uniform(rng, 0.1, 2) * _week(rng, clock)
    if chance(rng, 0.5):
        bursts = decaying(
            events(rng, steps, log_uniform(rng, 1e-3, 5e-2)), log_uniform(rng, 0.2, 20)
        )
        y += log_uniform(rng, 0.5, 4) * bursts * rng.choice([1, 1, 1, -1])
    noise = shocks(rng, steps) * volatility
    noise[1:] += rng.uniform(-0.6, 0.6) * noise[:-1]
    y += log_uniform(rng, 0.02, 1) * noise
    if chance(rng, 0.2):
        # It saturates, as a processor does.
        return np.asarray(y.clip(max=np.quantile(y, 1 - log_uniform(rng, 0.005, 0.15))))
    return np.exp(standardised(y).clip(-5, 6) * rng.uniform(0.1, 0.7)) if chance(rng, 0.25) else y


def chatter(rng: Generator, clock: Clock) -> Floats:
    """Skewed, bursty amounts: mentions, errors, pollution."""
    steps = clock.steps
    rate = log_uniform(rng, 0.15, 1.1) * _background(rng, clock)
    rate += log_uniform(rng, 0.05, 0.6) * _week(rng, clock) * chance(rng, 0.8)
    if chance(rng, 0.3):
        # It builds up slowly, and is cleared at once.
        cleared = events(rng, steps, 1 / (max(clock.day, 3) * rng.uniform(1, 6))) > 0
        index = np.arange(steps)
        since = index - np.maximum.accumulate(index * cleared)
        built = standardised(decaying(np.log1p(since / (0.3 * clock.day)), clock.day / 12))
        rate += rng.uniform(0.3, 1) * built
    rate += log_uniform(rng, 0.03, 0.4) * rng.standard_normal(steps)
    y = np.exp(rate.clip(-7, 7))
    bursts = decaying(events(rng, steps, log_uniform(rng, 5e-4, 3e-2)), log_uniform(rng, 0.3, 6))
    y *= 1 + log_uniform(rng, 0.1, 3) * bursts
    if chance(rng, 0.3):
        y = np.log1p(y / np.median(y) * log_uniform(rng, 0.2, 2))
    if chance(rng, 0.6):
        return counted(rng, y, log_uniform(rng, 0.1, 300))
    return np.asarray(y)


def oscillation(rng: Generator, clock: Clock) -> Floats:
    """Cycles that no calendar knows: tides, beats, resonances and pulses."""
    steps, kind = clock.steps, rng.random()
    period, time = log_uniform(rng, 4, 300), np.arange(steps)
    if kind < 0.45:
        count = rng.integers(1, 12)
        bands = rng.choice([1, 1, 2, 2, 3, 4], count) * (1 + rng.normal(0, 0.05, count))
        if chance(rng, 0.3):
            bands = rng.lognormal(0, 1, count)
        elif clock.day > 4 and chance(rng, 0.5):
            period = clock.day * rng.uniform(0.95, 1.08)
        angles = (
            2 * math.pi * (bands[:, None] / period * time + rng.random((count, 1)))
        ) % math.tau
        y = standardised(rng.lognormal(0, 1, count) @ np.sin(angles.astype(np.float32)))
    elif kind < 0.65:
        y = resonance(rng, steps, period, log_uniform(rng, 0.3, 20))
    else:
        jitter = log_uniform(rng, 0.002, 0.15) * chance(rng, 0.6)
        speed = np.exp(jitter * slow(rng, steps, period * log_uniform(rng, 0.5, 20)))
        y = repeated(shape(rng, period), speed.cumsum() / period)
        y = (y - y.min() * chance(rng, 0.5)) * np.exp(
            rng.uniform(0, 0.4) * slow(rng, steps, period * log_uniform(rng, 1, 20))
        )
    y = y + log_uniform(rng, 0.02, 0.8) * _background(rng, clock)
    return y + log_uniform(rng, 0.003, 0.5) * rng.standard_normal(steps)


def steady(rng: Generator, clock: Clock) -> Floats:
    """A cycle that never changes, with plain noise and perhaps a trend. Averaging pays here."""
    time, period = np.arange(clock.steps), float(max(clock.day, 7))
    if chance(rng, 0.4):
        period = log_uniform(rng, 4, 200)
    y = repeated(shape(rng, period), time / period)
    if chance(rng, 0.5):
        y = np.sin(2 * math.pi * (time / period + rng.random())) + 0.3 * y * chance(rng, 0.4)
    elif chance(rng, 0.4):
        y = _week(rng, clock)
    noise = log_uniform(rng, 0.02, 1.5)
    y = y * chance(rng, 0.9) + noise * rng.standard_normal(clock.steps)
    y += time / period * rng.normal() * log_uniform(rng, 0.003, 0.3) * chance(rng, 0.3)
    found: Floats = y + noise * log_uniform(rng, 0.2, 3) * chance(rng, 0.3) * _background(
        rng, clock
    )
    return found


def floored(rng: Generator, clock: Clock) -> Floats:
    """Amounts that are often exactly zero: sunshine, rain, opening hours."""
    steps, day = clock.steps, clock.day
    if day > 4 and chance(rng, 0.5):
        height: Floats = np.sin(2 * math.pi * (clock.days - rng.normal(0.27, 0.03)))
        height += rng.uniform(-0.2, 0.2)
        height += rng.uniform(0, 0.4) * np.sin(2 * math.pi * (clock.days / YEAR + rng.random()))
        if chance(rng, 0.25):
            height = _week(rng, clock) + rng.uniform(-0.3, 0.8)
        cloud = rng.uniform(0.3, 2) * wander(rng, steps, day * log_uniform(rng, 0.2, 2))
        cloud += rng.uniform(0.1, 1.2) * wander(rng, steps, day * log_uniform(rng, 0.01, 0.1))
        dullest = rng.uniform(0, 0.35)
        clear = dullest + (1 - dullest) / (1 + np.exp(-(cloud + rng.uniform(0, 2.5)).clip(-20, 20)))
        found: Floats = np.maximum(height, 0) ** rng.uniform(1, 1.5) * clear
        return found
    wet = wander(rng, steps, log_uniform(rng, 0.5, 40)) + rng.uniform(0, 0.7) * shocks(rng, steps)
    wet = standardised(wet + rng.uniform(0, 0.5) * _background(rng, clock))
    amount = np.maximum(wet - rng.uniform(-0.8, 1.8), 0) ** rng.uniform(0.8, 2)
    if chance(rng, 0.2):
        return np.asarray(np.minimum(amount, np.quantile(amount, 0.97) + 1e-3))
    return np.asarray(amount * rng.lognormal(0, rng.uniform(0, 0.8), steps))


def trending(rng: Generator, clock: Clock) -> Floats:
    """Growth or decline that goes on: straight, bending or exponential, perhaps with a cycle."""
    steps, period = clock.steps, float(max(clock.day, 7))
    if chance(rng, 0.4):
        period = float(rng.choice([12, YEAR / 7, YEAR, log_uniform(rng, 4, 200)]))
    bend = log_uniform(rng, 0.01, 0.7) * chance(rng, 0.75)
    trend = (1 + bend * slow(rng, steps, log_uniform(rng, 100, 5000))).cumsum() / steps
    rest = wander(rng, steps, log_uniform(rng, 0.1, 3))
    rest += log_uniform(rng, 0.1, 2) * chance(rng, 0.5) * _background(rng, clock)
    cycle = repeated(shape(rng, period), np.arange(steps) / period)
    rest += log_uniform(rng, 0.3, 10) * cycle * chance(rng, 0.6)
    y = trend * rng.choice([1, 1, -1]) + log_uniform(rng, 0.001, 0.1) * standardised(rest)
    return np.asarray(np.exp(y * log_uniform(rng, 0.5, 12)) if chance(rng, 0.45) else y)


def drifting(rng: Generator, clock: Clock) -> Floats:
    """No cycle at all: walks, prices, smooth curves, settings and plain noise."""
    steps, kind = clock.steps, rng.random()
    if kind < 0.45:
        drift = rng.normal(0, 1) * log_uniform(rng, 0.02, 0.5) * chance(rng, 0.4)
        unrest = _volatility(rng, clock) if chance(rng, 0.6) else 1
        y = (shocks(rng, steps) * unrest + drift).cumsum()
        return np.asarray(
            y + rng.standard_normal(steps) * log_uniform(rng, 0.1, 10) * chance(rng, 0.5)
        )
    if kind < 0.58:
        y = regimes(rng, steps, log_uniform(rng, 8, 600))
        return y + rng.standard_normal(steps) * log_uniform(rng, 0.003, 0.5) * chance(rng, 0.7)
    if kind < 0.7:
        y = standardised(wander(rng, steps, log_uniform(rng, 0.1, 10)) + shocks(rng, steps))
        return np.asarray(
            np.exp(y.clip(-5, 5) * rng.uniform(0.3, 1.3)) * float(rng.choice([1, 1, 1, -1]))
        )
    time = log_uniform(rng, 0.5, 500)
    y = wander(rng, steps, time, time * rng.random())
    y += np.linspace(0, rng.normal(0, 10), steps) * chance(rng, 0.4)
    return y + log_uniform(rng, 0.001, 4) * rng.standard_normal(steps)
