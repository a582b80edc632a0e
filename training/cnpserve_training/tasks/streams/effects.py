"""What drivers do to a stream, and what a regression makes of it.

The forecaster never sees drivers, only a regression's estimate of their effect. Fitting one for
each task would cost more than learning from it, so its errors are drawn here too.
"""

import numpy as np
from numpy.random import Generator

from cnpserve.core.arrays import Floats
from cnpserve_training.tasks.streams import kinds
from cnpserve_training.tasks.streams.clock import Clock
from cnpserve_training.tasks.streams.parts import (
    chance,
    decaying,
    log_uniform,
    regimes,
    slow,
    standardised,
    wander,
)


def _driver(rng: Generator, clock: Clock) -> Floats:
    """Weather, a load, a price, or a flag such as rain or a promotion."""
    kind, span = rng.random(), max(clock.day, 3)
    if kind < 0.35:
        return kinds.weather(rng, clock)
    time = span * log_uniform(rng, 0.1, 3)
    moving = wander(rng, clock.steps, time, time * log_uniform(rng, 0.01, 0.5))
    if kind < 0.75:
        return moving
    if kind < 0.85:
        return regimes(rng, clock.steps, span * log_uniform(rng, 0.3, 15))
    return (moving > rng.uniform(0.5, 1.8)).astype(float)


def _response(rng: Generator, driver: Floats, day: int) -> Floats:
    """Straight or bent, at once or with a lag."""
    found = standardised(driver)
    if chance(rng, 0.5):
        found = found * rng.normal() + np.abs(found - rng.normal(0, 0.7)) * rng.normal(0, 0.7)
    if chance(rng, 0.4):
        found = decaying(found, max(day, 4) * log_uniform(rng, 0.03, 0.5))
    return standardised(found).clip(-5, 5)


def _usual(y: Floats, day: int) -> Floats:
    """The mean of y at each step's time of day, times its slow level."""
    phase = np.arange(len(y)) % day
    level = decaying(y, 14 * day) / decaying(np.ones(len(y)), 14 * day)
    return np.asarray((np.bincount(phase, y) / np.bincount(phase))[phase] * level / y.mean())


def driven(rng: Generator, clock: Clock, y: Floats) -> tuple[Floats, Floats]:
    """y with the effect of some drivers, and an estimate of that effect. Each is [steps]."""
    steps, day = clock.steps, clock.day
    drivers = [_driver(rng, clock) for _ in range(rng.integers(1, 3))]
    true, misfit = (
        standardised(np.sum([_response(rng, driver, day) for driver in drivers], 0))
        for _ in range(2)
    )
    estimate = rng.lognormal(-0.03, 0.1) * (true + log_uniform(rng, 0.03, 0.5) * misfit)
    # The effect changes with the weeks, and a driver that was only forecast has errors.
    true *= np.exp(rng.uniform(0, 0.35) * slow(rng, steps, max(day, 4) * log_uniform(rng, 1, 60)))
    true += log_uniform(rng, 0.02, 0.4) * wander(
        rng, steps, max(day, 4) * log_uniform(rng, 0.05, 2)
    )
    span = max(day, 7)
    unexplained = np.abs(y[span:] - y[:-span]).mean()
    if chance(rng, 0.12):
        return y, estimate * unexplained * log_uniform(rng, 0.02, 0.4)
    if y.min() >= 0 and y.mean() > 0 and chance(rng, 0.5):
        size = min(0.7, unexplained / y.mean() * log_uniform(rng, 0.3, 3))
        return y * np.exp(size * true), _usual(y, day) * np.expm1(size * estimate)
    size = unexplained * log_uniform(rng, 0.2, 3)
    return y + size * true, size * estimate
