"""Streams that count, fill, switch and stop. Each takes a generator and a clock, and returns y."""

import numpy as np
from numpy.random import Generator

from cnpserve.core.arrays import Floats, Ints, Mask
from cnpserve_training.tasks.streams import kinds
from cnpserve_training.tasks.streams.clock import Clock
from cnpserve_training.tasks.streams.parts import (
    chance,
    counted,
    log_uniform,
    repeated,
    shape,
    slow,
    standardised,
    wander,
)
from cnpserve_training.tasks.streams.people import activity


def _spells(rng: Generator, steps: int, first: float, second: float) -> Ints:
    """[steps]: the number of each step's spell. Even and odd ones last about these many steps."""
    count = 2 * int(2 * steps / (first + second)) + 6
    lengths = rng.exponential(1, count)
    if chance(rng, 0.4):
        lengths = rng.lognormal(0, log_uniform(rng, 0.05, 1), count)
    ends = np.ceil(lengths * np.resize([first, second], count)).cumsum()
    return np.asarray(ends.searchsorted(np.arange(steps) + ends[1] * rng.random()))


def use(rng: Generator, clock: Clock) -> Floats:
    """What a meter counts in each step."""
    kind = rng.random()
    if kind < 0.25:
        return np.abs(activity(rng, clock).y)
    if kind < 0.4:
        return (kinds.floored, kinds.chatter, switched)[rng.integers(3)](rng, clock).clip(0)
    cycle = repeated(shape(rng, max(clock.day, 7)), clock.days / (7 if clock.day == 1 else 1))
    rate = 1 + rng.uniform(0, 0.5) * cycle * chance(rng, 0.6)
    rate *= np.exp(log_uniform(rng, 0.01, 0.3) * wander(rng, clock.steps, log_uniform(rng, 5, 999)))
    spread = log_uniform(rng, 0.02, 1)
    if chance(rng, 0.3):
        return np.asarray(rate + spread * rng.standard_normal(clock.steps))
    return np.asarray(rate.clip(0) * rng.gamma(spread**-2, spread**2, clock.steps))


def since(total: Floats, reset: Mask) -> Floats:
    """What has been added to a total since its latest reset."""
    latest = np.maximum.accumulate(np.arange(len(total)) * reset)
    return np.asarray(total - total[(latest - 1).clip(0)])


def meter(rng: Generator, clock: Clock) -> Floats:
    """A running total. It may be reset by the calendar, at a threshold, or now and then."""
    total, kind, steps = use(rng, clock).cumsum(), rng.random(), clock.steps
    if kind < 0.35:
        return total
    if kind < 0.62:
        dates, date = clock.dates()
        spans = [dates.month, dates.month, (dates.number + 3) // 7, dates.number]
        if clock.day == 1:
            spans[-1] = dates.month // rng.choice([3, 12])
        elif clock.day > 48:
            spans[0] = dates.number
        return since(total, np.diff(spans[rng.integers(4)][date], prepend=-1) != 0)
    if kind < 0.72:
        return since(total, rng.random(steps) < log_uniform(rng, 3e-4, 1e-2))
    # A disk that is cleaned when it is full, or a tank that is filled when it is low.
    cycles = log_uniform(rng, 6, 200)
    room, count = total[-1] / cycles + 1e-9, int(2 * cycles) + 9
    emptied = (room * rng.lognormal(0, log_uniform(rng, 0.01, 0.3), count)).cumsum()
    limits = emptied + room * rng.normal(0, log_uniform(rng, 0.003, 0.15), count)
    done = np.sort(limits).searchsorted(np.maximum.accumulate(total))
    level = total - np.append(0, emptied)[done]
    level += room * log_uniform(rng, 1e-3, 0.03) * rng.standard_normal(steps) * chance(rng, 0.3)
    return np.asarray(level * rng.choice([1, -1]))


def switched(rng: Generator, clock: Clock) -> Floats:
    """A pump that is on or off, or a supply that is now and then cut."""
    steps, running = clock.steps, log_uniform(rng, 3, 2500)
    spell = _spells(rng, steps, running, log_uniform(rng, 3, 150))
    noise = wander(rng, steps, log_uniform(rng, 0.1, 30))
    if chance(rng, 0.4):
        noise += standardised(kinds.weather(rng, clock)) * log_uniform(rng, 0.5, 5)
    on = 1 + log_uniform(rng, 0.001, 0.2) * standardised(noise) * chance(rng, 0.92)
    on += (
        log_uniform(rng, 0.01, 0.2) * rng.standard_normal(spell[-1] + 1)[spell] * chance(rng, 0.25)
    )
    off = log_uniform(rng, 1e-3, 0.05) * rng.standard_normal(steps) * chance(rng, 0.25)
    return np.asarray(np.where(spell % 2, off, on) * rng.choice([1, 1, 1, -1]))


def setting(rng: Generator, clock: Clock) -> Floats:
    """A value that someone sets: exactly the same for a while, and then another."""
    if clock.day > 4 and chance(rng, 0.25):
        hour, (dates, date) = clock.days % 1 * 24, clock.dates()
        working = dates.weekday[date] < rng.choice([5, 7])
        y = ((hour >= rng.uniform(5, 9)) & (hour < rng.uniform(16, 23)) & working).astype(float)
        spell = _spells(rng, clock.steps, clock.day * log_uniform(rng, 3, 100), clock.day * 2)
        return np.asarray(y * (1 + spell % 2 * rng.normal(0, 0.4)))
    length = log_uniform(rng, 4, 400)
    spell = _spells(rng, clock.steps, length, length)
    levels = rng.integers(rng.integers(2, 9), size=spell[-1] + 1).astype(float)
    if chance(rng, 0.3):
        levels = rng.normal(rng.uniform(-0.5, 0.5), 1, len(levels)).cumsum()
    return np.asarray(levels[spell])


def rare_counts(rng: Generator, clock: Clock) -> Floats:
    """Mostly nothing, and now and then a few: spare parts, faults, calls."""
    steps = clock.steps
    rate = np.exp(
        rng.uniform(0, 0.8) * chance(rng, 0.6) * slow(rng, steps, log_uniform(rng, 10, 2e3))
    )
    if chance(rng, 0.3):
        rate *= np.abs(activity(rng, clock).y)
    orders = counted(rng, rate, log_uniform(rng, 0.004, 1.5))
    extra = log_uniform(rng, 0.2, 10) * chance(rng, 0.6)
    return np.asarray(orders + rng.poisson(extra * rng.gamma(orders + 1e-9)))
