"""Random processes and shapes from which streams are put together. Each returns [steps]."""

import math

import numpy as np
from numpy.random import Generator
from scipy.signal import lfilter

from cnpserve.core.arrays import Floats

BURN_IN = 300


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def chance(rng: Generator, probability: float) -> bool:
    return rng.random() < probability


def standardised(values: Floats) -> Floats:
    centred: Floats = values - values.mean()
    return centred / (math.sqrt(centred @ centred / len(values)) + 1e-12)


def decaying(impulses: Floats, time: float) -> Floats:
    """Each impulse fades by a factor of e in `time` steps."""
    found: Floats = lfilter([1], [1, -math.exp(-1 / max(time, 1e-2))], impulses)
    return found


def shocks(rng: Generator, steps: int) -> Floats:
    """White noise, with heavy tails half of the time."""
    noise = rng.standard_normal(steps)
    if chance(rng, 0.5):
        noise *= np.exp(rng.uniform(0.2, 0.8) * rng.standard_normal(steps))
    return noise


def wander(
    rng: Generator, steps: int, time: float, smooth: float = 0, volatility: Floats | None = None
) -> Floats:
    """An Ornstein-Uhlenbeck process of unit variance, smoothed over `smooth` steps."""
    noise = shocks(rng, steps + BURN_IN)
    if volatility is not None:
        noise[BURN_IN:] *= volatility
    path = decaying(noise, time)
    if smooth > 0.2:
        path = decaying(path, smooth)
        if chance(rng, 0.25):
            path = decaying(path, smooth * rng.uniform(0.1, 1))
    return standardised(path[BURN_IN:])


def slow(rng: Generator, steps: int, time: float) -> Floats:
    """A cheap smooth process of about unit variance, for amplitudes and volatilities."""
    spacing = max(time / 4, 1)
    knots = decaying(rng.standard_normal(int(steps / spacing) + 12), time / spacing)
    knots *= math.sqrt(1 - math.exp(-2 * spacing / time))
    return np.interp(np.arange(steps) / spacing + 9 + rng.random(), np.arange(len(knots)), knots)


def resonance(rng: Generator, steps: int, period: float, cycles: float) -> Floats:
    """An autoregression of order 2 that rings for about `cycles` periods."""
    radius = math.exp(-1 / (period * cycles))
    poles = [1, -2 * radius * math.cos(2 * math.pi / period), radius**2]
    return standardised(lfilter([1], poles, shocks(rng, steps + BURN_IN))[BURN_IN:])


def events(rng: Generator, steps: int, rate: float) -> Floats:
    """Zero, but for rare positive values with a long tail."""
    found = np.zeros(steps)
    count = rng.poisson(rate * steps)
    found[rng.integers(steps, size=count)] = rng.lognormal(0, rng.uniform(0.2, 1.2), count)
    return found


def counted(rng: Generator, rate: Floats, mean: float) -> Floats:
    """Poisson counts in proportion to a rate."""
    return np.asarray(rng.poisson(rate / (rate.mean() + 1e-12) * mean), float)


def regimes(rng: Generator, steps: int, duration: float) -> Floats:
    """A level that jumps: among a few values, to new ones, or away from a base and back."""
    count = int(3 * steps / duration) + 4
    lengths = duration * rng.lognormal(0, rng.uniform(0.05, 1.3), count)
    levels = rng.standard_normal(count)
    kind = rng.integers(4)
    if kind == 0:
        levels = levels[rng.integers(min(count, int(rng.integers(2, 5))), size=count)]
    elif kind == 1:
        levels = levels.cumsum()
    elif kind == 2:
        levels = 2 * (levels * rng.uniform(0, 0.6) + rng.choice([-1, 1]))
        levels[::2] = 0
        lengths[1::2] *= log_uniform(rng, 0.02, 1)
    ends = lengths.cumsum() - lengths[0] * rng.random()
    return np.asarray(levels[ends.searchsorted(np.arange(steps)).clip(max=count - 1)])


def shape(rng: Generator, period: float) -> Floats:
    """One cycle of unit variance, tabulated at one node for each step: [round(period)]."""
    nodes = max(round(period), 2)
    phase = np.arange(nodes) / nodes
    kind = rng.choice(5, p=[0.45, 0.25, 0.15, 0.1, 0.05])
    if kind == 0:
        order = np.arange(1, nodes // 2 + 1)
        weights = rng.standard_normal((2, len(order))) * order ** -rng.uniform(0.5, 3)
        return standardised(np.fft.irfft(np.append(0, weights[0] + 1j * weights[1]), nodes))
    if kind == 1:
        count = rng.integers(1, 5)
        distance = (phase - rng.random((count, 1)) + 0.5) % 1 - 0.5
        widths = np.exp(rng.uniform(-4, -1.5, (count, 1))) + 0.3 / nodes
        return standardised(rng.uniform(0.3, 1, count) @ np.exp(-0.5 * (distance / widths) ** 2))
    phase = (phase + rng.random()) % 1
    if kind == 2:
        edge = np.cos(2 * math.pi * phase) + rng.uniform(-0.7, 0.7)
        plateau = np.tanh(edge * log_uniform(rng, 1.5, 40))
        return standardised(plateau * (1 + rng.normal(0, 0.2) * np.sin(2 * math.pi * phase)))
    if kind == 3:
        heat = np.tile(np.maximum(np.sin(2 * math.pi * phase) + rng.uniform(-0.3, 0.3), 0), 3)
        return standardised(decaying(heat, nodes * rng.uniform(0.02, 0.3))[-nodes:])
    return standardised(phase ** log_uniform(rng, 0.3, 3)) * float(rng.choice([-1, 1]))


def repeated(table: Floats, turns: Floats) -> Floats:
    """A tabulated cycle, read after each number of turns."""
    nodes = len(table)
    position = (turns - np.floor(turns)) * nodes
    return np.interp(position, np.arange(nodes + 1), np.append(table, table[0]))
