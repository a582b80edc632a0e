"""Short series of the kind that is counted by the month, the quarter or the year."""

import numpy as np
from numpy.random import Generator

from cnpserve.core.arrays import Floats
from cnpserve_training.tasks.streams.parts import (
    chance,
    counted,
    decaying,
    events,
    log_uniform,
    regimes,
    resonance,
    shape,
    shocks,
    slow,
    wander,
)


def _trend(rng: Generator, steps: int, year: int) -> Floats:
    """A level whose steps have about unit size: a drift, a wandering slope and a walk."""
    per_step = year**-0.5
    slope = np.full(steps, rng.normal(0.6, 0.8) * per_step * chance(rng, 0.8))
    if chance(rng, 0.7):
        time = year * log_uniform(rng, 0.5, 15)
        slope += log_uniform(rng, 0.2, 1.5) * per_step * wander(rng, steps, time)
    if chance(rng, 0.3):
        slope += (
            per_step * log_uniform(rng, 0.3, 1.5) * regimes(rng, steps, year * rng.uniform(4, 20))
        )
    noise = shocks(rng, steps) * np.exp(rng.uniform(0, 0.5) * slow(rng, steps, 5 * year))
    walk = decaying(noise, 1e6 if chance(rng, 0.7) else year * log_uniform(rng, 0.5, 8))
    level: Floats = slope.cumsum() + walk * log_uniform(rng, 0.3, 1.2)
    if chance(rng, 0.25):
        cycle = resonance(rng, steps, year * rng.uniform(3, 12), log_uniform(rng, 0.3, 3))
        level += cycle * log_uniform(rng, 0.5, 4) / per_step
    if chance(rng, 0.25):
        jumps = events(rng, steps, 1.5 / steps) * rng.choice([-1, 1], steps)
        level += rng.uniform(2, 6) * decaying(jumps, year * log_uniform(rng, 0.5, 100))
    return level


def business(rng: Generator, steps: int, year: int) -> Floats:
    """[steps] of sales, prices, output or population, with `year` steps in a year."""
    y = _trend(rng, steps, year)
    noise = log_uniform(rng, 0.1, 3 * year**0.6) * chance(rng, 0.5 if year == 1 else 0.8)
    y += noise * shocks(rng, steps)
    if year > 1 and chance(rng, 0.7):
        phase = np.arange(steps) % year
        season = shape(rng, year)[phase] + rng.uniform(0, 0.7) * rng.standard_normal(year)[phase]
        change = slow(rng, steps, year * log_uniform(rng, 2, 15))
        season += rng.uniform(0, 0.4) * change * rng.standard_normal(year)[phase]
        season *= np.exp(rng.uniform(0, 0.3) * slow(rng, steps, 6 * year))
        y += season * np.hypot(noise, 1) * log_uniform(rng, 0.3, 6)
    if chance(rng, 0.2):
        y += events(rng, steps, 0.02) * np.hypot(noise, 1) * rng.normal(1, 3)
    if chance(rng, 0.55):
        y = np.exp((y - y.mean()) / (np.ptp(y) + 1e-9) * log_uniform(rng, 0.3, 3))
    if chance(rng, 0.05):
        y = rng.poisson((y - y.min()) / (np.ptp(y) + 1e-9) * log_uniform(rng, 2, 200)).astype(float)
    return -y if chance(rng, 0.1) else y


def retail(rng: Generator, steps: int, year: int) -> Floats:
    """A fairly steady level with a month or two that stand out, most often the year's last."""
    phase, noise = np.arange(steps) % year, log_uniform(rng, 0.02, 0.2)
    season = noise * log_uniform(rng, 0.2, 2) * shape(rng, year)
    peak = year - 1 if chance(rng, 0.6) else rng.integers(year)
    height = log_uniform(rng, 0.15, 1) * rng.choice([1, 1, 1, -1])
    season[peak] += height
    season[peak - 1] += height * rng.uniform(0, 0.4) * chance(rng, 0.5)
    level = noise * log_uniform(rng, 0.05, 0.6) * _trend(rng, steps, year)
    logarithm = level - level.mean() + season[phase] + noise * shocks(rng, steps)
    return np.asarray(np.exp(logarithm.clip(-6, 6)))


def cases(rng: Generator, steps: int, year: int) -> Floats:
    """Counts of patients, claims or orders, in the tens or hundreds, whose rate moves slowly."""
    level = log_uniform(rng, 0.005, 0.08) * _trend(rng, steps, year) * rng.choice([-1, 1])
    level += log_uniform(rng, 0.02, 0.2) * shape(rng, year)[np.arange(steps) % max(year, 2)]
    level += log_uniform(rng, 0.01, 0.15) * shocks(rng, steps)
    return counted(rng, np.exp((level - level.mean()).clip(-4, 4)), log_uniform(rng, 5, 1000))


def spare_parts(rng: Generator, steps: int, year: int) -> Floats:
    """Rare orders over a product's life: it starts at some time, and then fades more often than
    it grows."""
    years = np.arange(steps) / max(year, 4)
    level = years * rng.normal(-0.25, 0.3) * chance(rng, 0.8) / max(1, years[-1] / 6)
    level += rng.uniform(0, 0.7) * slow(rng, steps, max(year, 4) * log_uniform(rng, 0.7, 5))
    rate = np.exp(level.clip(-5, 5))
    if chance(rng, 0.2):
        rate[: rng.integers(steps * 2 // 3)] = 0
    if chance(rng, 0.15):
        rate[rng.integers(steps // 3, steps) :] *= rng.uniform(0, 0.2)
    orders = counted(rng, rate, log_uniform(rng, 0.05, 1.2))
    if chance(rng, 0.1):
        return orders * float(rng.choice([2, 4, 5, 10]))
    extra = log_uniform(rng, 0.1, 2) * chance(rng, 0.6)
    return np.asarray(orders + rng.poisson(extra * rng.gamma(orders + 1e-9)))
