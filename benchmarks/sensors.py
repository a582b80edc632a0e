"""Made-up sensors of many kinds, with no faults. Benchmarks and tests put the faults in."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from cnpserve.core.arrays import Floats

START = 1_704_067_200.0
"""2024-01-01T00:00Z, a Monday."""
HOUR, DAY = 3600.0, 86400.0
Sensor = Callable[[int, Generator], tuple[Floats, Floats]]


def _every(seconds: float, count: int) -> Floats:
    return START + seconds * np.arange(count)


def _weather(count: int, memory: float, rng: Generator) -> Floats:
    """Unit-variance noise whose correlation falls by e in `memory` readings."""
    kernel = np.exp(-np.arange(int(6 * memory)) / memory)
    noise = rng.normal(size=count + len(kernel) - 1)
    return np.convolve(noise, kernel / np.linalg.norm(kernel), "valid")


def _room(x: Floats, rng: Generator) -> tuple[Floats, Floats]:
    day = 3 * np.sin(2 * np.pi * x / DAY)
    return x, 20 + day + 0.5 * _weather(len(x), 30, rng) + rng.normal(0, 0.3, len(x))


def _open(x: Floats) -> Floats:
    """1 from eight to six on weekdays."""
    hour, weekday = x % DAY / HOUR, (x - START) // DAY % 7
    return ((hour >= 8) & (hour < 18) & (weekday < 5)).astype(float)


def hourly(count: int, rng: Generator) -> tuple[Floats, Floats]:
    return _room(_every(HOUR, count), rng)


def jittered(count: int, rng: Generator) -> tuple[Floats, Floats]:
    x = _every(600, 2 * count) + rng.uniform(-60, 60, 2 * count)
    return _room(x[rng.random(2 * count) > 0.1][:count], rng)


def irregular(count: int, rng: Generator) -> tuple[Floats, Floats]:
    return _room(START + rng.exponential(HOUR, count).cumsum(), rng)


def office_hours(count: int, rng: Generator) -> tuple[Floats, Floats]:
    x = _every(900, 5 * count + 1000)
    return _room(x[_open(x) > 0][:count], rng)


def quantised(count: int, rng: Generator) -> tuple[Floats, Floats]:
    return _every(300, count), np.round(20 + 1.5 * _weather(count, 300, rng))


def daily(count: int, rng: Generator) -> tuple[Floats, Floats]:
    x = _every(DAY, count)
    year, weekend = np.sin(2 * np.pi * x / (365.25 * DAY)), np.arange(count) % 7 >= 5
    return x, 100 + 15 * year - 25 * weekend + 4 * _weather(count, 2, rng)


def slow(count: int, rng: Generator) -> tuple[Floats, Floats]:
    return _every(60, count), 1000 + rng.normal(0, 0.05, count).cumsum()


def white(count: int, rng: Generator) -> tuple[Floats, Floats]:
    return np.arange(float(count)), rng.normal(0, 1, count)


def counts(count: int, rng: Generator) -> tuple[Floats, Floats]:
    x = _every(HOUR, count)
    return x, rng.poisson(0.5 + 40 * _open(x)).astype(float)


def rare_counts(count: int, rng: Generator) -> tuple[Floats, Floats]:
    return _every(300, count), rng.poisson(0.2, count).astype(float)


def meter(count: int, rng: Generator) -> tuple[Floats, Floats]:
    x = _every(HOUR, count)
    return x, 5e4 + (rng.gamma(8, 0.1, count) * (1 + _open(x))).cumsum()


def schedule(count: int, rng: Generator) -> tuple[Floats, Floats]:
    """A load that is switched by the clock, read too often for a baseline to hold three days."""
    x = _every(60, 8 * count)
    return x, 5 + 20 * _open(x) + rng.normal(0, 0.5, len(x))


def thermostat(count: int, rng: Generator) -> tuple[Floats, Floats]:
    phase = (np.full(count, 1 / 37) * (1 + 0.1 * _weather(count, 100, rng))).cumsum() % 1
    return _every(60, count), 4 + 2 * np.minimum(phase / 0.8, (1 - phase) / 0.2) + rng.normal(
        0, 0.05, count
    )


def latency(count: int, rng: Generator) -> tuple[Floats, Floats]:
    return _every(10, count), 20 * np.exp(0.3 * rng.standard_t(5, count))


SENSORS: dict[str, Sensor] = {
    sensor.__name__: sensor
    for sensor in (
        *(hourly, jittered, irregular, office_hours, quantised, daily, slow, white),
        *(counts, rare_counts, meter, schedule, thermostat, latency),
    )
}


def cleaned_disk(count: int, rng: Generator) -> tuple[Floats, Floats]:
    """It fills, and is emptied when it is nearly full, which keeps no timetable."""
    used, limit, rate = np.zeros(count), 80.0, rng.uniform(0.2, 0.7)
    for index, added in enumerate(rng.gamma(2, rate / 2, count)):
        used[index] = max(used[index - 1], 20) + added
        if used[index] > limit:
            used[index], limit = rng.uniform(20, 26), rng.uniform(76, 84)
    return _every(HOUR, count), used


def monthly_total(count: int, rng: Generator) -> tuple[Floats, Floats]:
    x = _every(3 * HOUR, count)
    total = (rng.gamma(8, 0.1, count) * (1 + _open(x))).cumsum()
    month = x.astype("datetime64[s]").astype("datetime64[M]")
    return x, total - total[month.searchsorted(month)]


def growing(count: int, rng: Generator) -> tuple[Floats, Floats]:
    x, rate = _every(HOUR, count), rng.uniform(0.001, 0.003)
    day = 0.05 * np.sin(2 * np.pi * x / DAY)
    return x, 50 * np.exp(rate * np.arange(count) + day + rng.normal(0, 0.02, count))


def levelling(count: int, rng: Generator) -> tuple[Floats, Floats]:
    x, y = white(count, rng)
    return x, 100 * np.tanh(x / count * rng.uniform(1, 2)) + 0.3 * y


def accelerating(count: int, rng: Generator) -> tuple[Floats, Floats]:
    x, y = white(count, rng)
    return x, 300 * (x / count) ** 2 + y


HABITS: dict[str, Sensor] = {
    sensor.__name__: sensor
    for sensor in (cleaned_disk, monthly_total, growing, levelling, accelerating)
}
"""Healthy streams whose level is always going somewhere."""


def airports(count: int, rng: Generator) -> tuple[Floats, Floats]:
    """Hourly °F [count, 3] at three airports of one city, which share all but some 2 °F."""
    x = _every(HOUR, count)
    season = 55 - 22 * np.cos(2 * np.pi * (x / (365 * DAY) + rng.random()))
    day = np.sin(2 * np.pi * x / DAY) * (5 + 1.5 * _weather(count, 24, rng))
    weather = np.convolve(7 * _weather(count + 5, 50, rng), np.full(6, 1 / 6), "valid")
    stations = [
        season
        + rng.normal(0, 1)
        + rng.uniform(0.9, 1.1) * weather
        + rng.uniform(0.7, 1.3) * day
        + 1.4 * _weather(count, 5, rng)
        + rng.normal(0, 0.6, count)
        for _ in range(3)
    ]
    return x, np.round(np.transpose(stations), 1)
