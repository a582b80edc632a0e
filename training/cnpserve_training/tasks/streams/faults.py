"""What recording does to a stream: rounding, wrong readings and missing ones."""

import numpy as np
from numpy.random import Generator

from cnpserve.core.arrays import Floats, Mask
from cnpserve_training.tasks.streams.clock import SATURDAY, Clock
from cnpserve_training.tasks.streams.parts import chance, log_uniform


def logged(rng: Generator, y: Floats) -> Floats:
    """y as a logger sees it. These faults go on in the future, and so are to be forecast."""
    if chance(rng, 0.3):
        unit = np.abs(np.diff(y)).mean() * log_uniform(rng, 0.1, 3) + 1e-12
        y = np.round(y / unit) * unit
    if chance(rng, 0.05):
        # It sticks, or what it measures stops.
        start, y = rng.integers(len(y)), y.copy()
        stuck = slice(start, start + int(log_uniform(rng, 3, len(y) / 8 + 4)))
        y[stuck] = rng.choice([y[start], y.min(), y.min() - np.ptp(y) * log_uniform(rng, 0.1, 100)])
    if chance(rng, 0.08) and np.mean(y == y.min()) > 0.1:
        # A sensor at rest now and then reads a little under its zero.
        under = (y == y.min()) & (rng.random(len(y)) < log_uniform(rng, 1e-3, 0.03))
        y = y - under * np.ptp(y) * log_uniform(rng, 3e-4, 1e-2)
    return y


def spoiled(rng: Generator, y: Floats) -> Floats:
    """y with some wrong readings, alone or two or three in a row. They are not to be forecast."""
    count = 1 + rng.poisson(len(y) * log_uniform(rng, 3e-4, 0.03))
    wrong = rng.integers(len(y), size=count)
    if chance(rng, 0.35):
        longer = rng.random((2, count)).cumprod(0) > rng.uniform(0.2, 0.7)
        wrong = np.concatenate([wrong, wrong[longer[0]] + 1, wrong[longer[1]] + 2]) % len(y)
    extent, kind, side = np.ptp(y) + 1e-9, rng.random(), rng.choice([-1, 1])
    # Where spikes are ordinary, only a far greater one is wrong.
    spiky = np.abs(np.diff(y)).max() > 0.4 * extent
    distance = extent * log_uniform(rng, 4 if spiky else 0.3, rng.choice([15, 15, 3000]))
    recorded = y.copy()
    if kind < 0.5:
        # A probe's power-on value, or a dropout to zero.
        recorded[wrong] = (y.max() if side > 0 else y.min()) + side * distance
    elif kind < 0.6 and not spiky:
        recorded[wrong] = y.min() - extent * rng.uniform(0, 0.3)
    else:
        sizes = rng.lognormal(0, rng.uniform(0.05, 0.8), len(wrong))
        sides = np.where(rng.random(len(wrong)) < rng.choice([0, 0.5]), -side, side)
        recorded[wrong] += distance * sizes * sides
    return recorded


def observed(rng: Generator, clock: Clock) -> Mask:
    """[steps]: which have a reading."""
    steps = clock.steps
    found = np.ones(steps, bool)
    if chance(rng, 0.15):
        found &= rng.random(steps) > log_uniform(rng, 0.005, 0.7)
    if chance(rng, 0.2):
        for start in rng.integers(steps, size=rng.integers(1, 12)):
            found[start : start + int(log_uniform(rng, 2, 400))] = False
    if chance(rng, 0.01):
        start = rng.integers(500, steps)
        found[start : start + rng.integers(500, 2500)] = False
    if clock.day > 4 and chance(rng, 0.04):
        found &= (clock.days - rng.normal(0.33, 0.1)) % 1 < rng.uniform(0.3, 0.7)
    if chance(rng, 0.1 if clock.day == 1 else 0.02):
        dates, date = clock.dates()
        found &= dates.weekday[date] < SATURDAY
    found[0] = True
    return found
