"""What people do through days, weeks, months and years: traffic, demand, visits, sales, prices."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.special import expit

from cnpserve.core.arrays import Floats
from cnpserve_training.tasks.streams import kinds
from cnpserve_training.tasks.streams.clock import (
    FRIDAY,
    SATURDAY,
    SUNDAY,
    YEAR,
    Clock,
    Dates,
    days_off,
)
from cnpserve_training.tasks.streams.parts import (
    chance,
    counted,
    decaying,
    events,
    log_uniform,
    regimes,
    repeated,
    shape,
    shocks,
    slow,
    standardised,
    wander,
)

NIGHT = 4
"""The hour at which one day's habits give way to the next one's."""
AWAKE, LATE, OFFICE, MORNING, MIDDAY, EVENING, NIGHTLIFE, OTHER = range(8)


class Activity(NamedTuple):
    y: Floats
    holidays: Floats
    """[steps]: roughly what the listed holidays add to y, as a regression would find it."""


def _habits(rng: Generator, day: int) -> Floats:
    """[habits, day]: when each goes on, from 0 to 1, starting at NIGHT."""
    hours = NIGHT + 24 * np.arange(day) / day

    def between(start: float, end: float, edge: float) -> Floats:
        found: Floats = expit((hours - start) / edge) * expit((end - hours) / (1.5 * edge))
        return found

    def around(hour: float, width: float) -> Floats:
        return np.exp(-0.5 * (((hours - hour + 12) % 24 - 12) / width) ** 2)

    rise, fall, edge = rng.normal(6.8, 0.8), rng.normal(22, 1.5), rng.uniform(0.3, 1)
    other = shape(rng, day)
    habits = [
        between(rise, fall, edge),
        between(rise + rng.uniform(0.5, 3), fall + rng.uniform(0, 1), 1.3 * edge),
        between(rng.normal(8, 1), rng.normal(17.5, 1.2), log_uniform(rng, 0.1, 1)),
        around(rng.normal(8, 0.8), rng.uniform(0.5, 1.5)),
        around(rng.normal(13.5, 1), rng.uniform(1, 3.5)),
        around(rng.normal(18, 1.2), rng.uniform(0.7, 2.2)),
        around(rng.normal(23.5, 1.2), rng.uniform(1, 2.2)),
        (other - other.min()) / np.ptp(other),
    ]
    return np.array(habits)


def _weekly_weights(rng: Generator) -> Floats:
    """[weekdays, habits]"""
    present = rng.random(8) < [0.85, 0, 0.4, 0.65, 0.5, 0.75, 0.3, 0.35]
    present[AWAKE] |= not present[OFFICE]
    work = rng.gamma(2, 0.5, 8) * present * [1, 0, 1, 0.7, 0.4, 0.7, 0.2, 0.3]
    rest = work * rng.uniform([0, 0, 0, 0, 0.7, 0.1, 1, 0.5], [0.3, 0, 0.5, 0.3, 2, 1, 1, 1.2])
    rest[LATE] = (work[AWAKE] - rest[AWAKE]) * rng.uniform(0.6, 1.15)
    rest[MIDDAY] += rng.uniform(0, 0.5) * (work[MORNING] + work[EVENING]) * chance(rng, 0.6)
    rest *= rng.lognormal(-0.1, 0.25) * chance(rng, 0.95)
    rest = work + (rest - work) * rng.choice([1, 1, 1, rng.random()])
    weights = np.array([work] * 5 + [rest * rng.lognormal(0.1, 0.12), rest])
    weights[SATURDAY] += rng.uniform(0, 0.4) * chance(rng, 0.5) * (work - rest)
    weights[[FRIDAY, SATURDAY], NIGHTLIFE] = work[NIGHTLIFE] * rng.uniform(1.5, 5)
    weights[:5] *= np.exp(np.linspace(-1, 1, 5)[:, None] * rng.normal(0.03, 0.07, 8))
    found: Floats = weights * rng.lognormal(0, log_uniform(rng, 0.01, 0.2), (7, 8))
    return found


def _yearly(rng: Generator, dates: Dates) -> Floats:
    """[dates]: seasons, vacations and terms, of about unit size."""
    turns = dates.of_year / 365
    found = rng.uniform(0, 1.4) * np.sin(2 * np.pi * (turns + rng.random()))
    found += rng.uniform(0, 0.6) * repeated(shape(rng, rng.choice([12, 52])), turns)
    for _ in range(rng.integers(3)):
        days = (dates.of_year - rng.integers(365)) % 365
        vacation = (days < log_uniform(rng, 7, 80)) * rng.normal(-0.7, 1)
        found += _smoothed(vacation, log_uniform(rng, 0.2, 5))
    return np.asarray(found)


def _smoothed(values: Floats, time: float) -> Floats:
    return np.asarray(decaying(values, time) * -np.expm1(-1 / time))


def _monthly(rng: Generator, dates: Dates) -> Floats:
    """[dates]: pay days, billing runs and month ends, of about unit size."""
    found = np.zeros(len(dates.number))
    for _ in range(rng.integers(1, 3)):
        day = dates.of_month == rng.choice([0, 0, 0, 14, int(rng.integers(28))])
        if chance(rng, 0.3):
            day = dates.to_month_end == 0
        found += decaying(day * rng.lognormal(0, 0.3), log_uniform(rng, 0.02, 4))
    found += chance(rng, 0.3) * rng.normal(0, 0.5) * dates.of_month / 30
    return found * float(rng.choice([1, 1, 1, -1]))


def _level(rng: Generator, dates: Dates, unrest: float) -> Floats:
    """[dates]: the logarithm of how busy each date is, apart from its weekday."""
    count = len(dates.number)
    level = unrest * rng.uniform(0.2, 1) * wander(rng, count, log_uniform(rng, 0.3, 5))
    level += unrest * log_uniform(rng, 0.1, 2) * slow(rng, count, log_uniform(rng, 8, 400))
    level += np.arange(count) / YEAR * rng.normal(0.03, 0.1) * chance(rng, 0.5)
    level += log_uniform(rng, 0.02, 0.6) * _yearly(rng, dates) * chance(rng, 0.8)
    if chance(rng, 0.2):
        level += log_uniform(rng, 0.05, 1.6) * _monthly(rng, dates)
    if chance(rng, 0.2):
        level += log_uniform(rng, 0.03, 0.3) * regimes(rng, count, log_uniform(rng, 20, 500))
    if chance(rng, 0.5):
        # Storms, strikes and fairs: odd days that say nothing of the next week.
        odd = events(rng, count, log_uniform(rng, 0.005, 0.1)).clip(max=4)
        odd = decaying(odd, log_uniform(rng, 0.1, 1.5)) * rng.choice([-1, -1, 1])
        level += odd * unrest * rng.uniform(1, 5)
    return np.asarray((level - level.mean()).clip(-6, 6))


def _through_the_day(rng: Generator, clock: Clock) -> Activity:
    (dates, date), day, steps = clock.dates(NIGHT), clock.day, clock.steps
    node = np.rint((clock.days - NIGHT / 24) * day).astype(np.int64) % day
    habits, week, count = _habits(rng, day), _weekly_weights(rng), len(dates.number)
    unrest, off = log_uniform(rng, 0.015, 0.35), days_off(rng, dates)
    ordinary = week[dates.weekday]
    to_sunday = week[SUNDAY] - ordinary
    heeded = rng.choice([0, 1, 1, 1, rng.random()])
    weights = ordinary + heeded * off.actual.clip(max=1)[:, None] * to_sunday
    weights /= 1 + heeded * (off.actual - 1).clip(0)[:, None] * rng.uniform(0, 2)
    # Each habit has good and bad days of its own, and changes with the weeks and the seasons.
    moods = decaying(rng.standard_normal((8, count)), log_uniform(rng, 0.3, 5))
    moods *= unrest * rng.uniform(0, 1.2) / moods.std()
    changes = [slow(rng, count, log_uniform(rng, 10, 200)) for _ in habits]
    weights *= np.exp(moods + log_uniform(rng, 0.02, 0.4) * np.array(changes)).T
    busy = (weights @ habits)[date, node]
    usual = busy.mean() + 1e-3
    floor = usual * rng.choice([0, log_uniform(rng, 0.02, 0.3), log_uniform(rng, 0.1, 5)])
    floor += usual * 0.02 * chance(rng, 0.8)

    level = _level(rng, dates, unrest)[date]
    level = level[0] + _smoothed(level - level[0], day * log_uniform(rng, 0.02, 0.3))
    time = day * log_uniform(rng, 0.03, 1)
    quick = unrest * rng.uniform(0.2, 1.2) * wander(rng, steps, time, time * rng.uniform(0, 0.5))
    if chance(rng, 0.3):
        showers = wander(rng, steps, day * log_uniform(rng, 0.1, 1)) - rng.uniform(0.8, 2)
        quick -= log_uniform(rng, 0.2, 2) * showers.clip(0, 2)
    quick += unrest * log_uniform(rng, 0.05, 1) * shocks(rng, steps)
    factor = np.exp((level + quick).clip(-7, 7))
    y = busy * factor + floor * factor ** rng.uniform(0.2, 1)
    if floor and chance(rng, 0.3):
        # Heating and cooling.
        warmth = standardised(kinds.weather(rng, clock)) - rng.normal()
        need = np.hypot(warmth, 0.5) + rng.uniform(-1, 1) * warmth
        y += log_uniform(rng, 0.05, 0.6) * need * (usual + rng.uniform(0, 2) * busy)
    holidays = (heeded * rng.normal(0.85, 0.15) * off.listed[:, None] * to_sunday) @ habits
    return Activity(y, holidays[date, node] * np.exp(_smoothed(level, 7 * day)))


def _day_by_day(rng: Generator, clock: Clock) -> Activity:
    dates, date = clock.dates()
    count, unrest = len(dates.number), log_uniform(rng, 0.015, 0.4)
    dip = rng.choice([-1, -1, -1, 1]) * log_uniform(rng, 0.03, 1.2)
    week = dip * np.array([0, 0, 0, 0, rng.uniform(-0.1, 0.3), rng.uniform(0.4, 1.1), 1])
    week += rng.normal(0, log_uniform(rng, 0.01, 0.2), 7)
    weekly = week[dates.weekday] * np.exp(rng.uniform(0, 0.3) * slow(rng, count, 200))
    if chance(rng, 0.35):
        # The week has another shape in season.
        other = rng.normal(0, 1, 7) * (rng.random(7) < 0.5) * log_uniform(rng, 0.03, 0.8)
        weekly += other[dates.weekday] * expit(3 * _yearly(rng, dates))
    off = days_off(rng, dates)
    to_holiday = week[SUNDAY] - week[dates.weekday] + rng.normal(-0.5, 0.7) * min(abs(dip), 0.3)
    to_holiday *= rng.choice([0, 1, 1, 1])
    level = _level(rng, dates, unrest)
    logarithm = level + weekly + off.actual * to_holiday
    if chance(rng, 0.3):
        # News: a jump that fades within days.
        news = events(rng, count, log_uniform(rng, 0.003, 0.08)) * log_uniform(rng, 0.3, 4)
        fading = decaying(news, log_uniform(rng, 0.3, 2)) + 0.1 * decaying(news, 6)
        logarithm += np.log1p(fading)
    if chance(rng, 0.25):
        # Days that stand out every year.
        yearly = events(rng, 366, 0.015) * rng.normal(0.2, 0.4)
        index = dates.of_year if chance(rng, 0.5) else dates.number % 364
        logarithm += decaying(yearly[index], log_uniform(rng, 0.2, 2)).clip(-2, 2)
    restless = np.exp(
        rng.uniform(0, 0.5) * (slow(rng, count, 60) + rng.normal(0, 0.6, 7)[dates.weekday])
    )
    logarithm += unrest * rng.uniform(0.1, 1) * shocks(rng, count) * restless
    y = np.exp(logarithm.clip(-8, 8))
    if chance(rng, 0.06):
        y *= (dates.weekday < rng.choice([SATURDAY, SUNDAY])) * (1 - off.listed)
    known = off.listed * (off.actual if chance(rng, 0.5) else 0.8) * rng.normal(0.9, 0.15, count)
    holidays = np.exp(_smoothed(level, 14) + weekly) * np.expm1(known * to_holiday)
    return Activity(y[date], holidays[date])


def activity(rng: Generator, clock: Clock) -> Activity:
    y, holidays = _day_by_day(rng, clock) if clock.day == 1 else _through_the_day(rng, clock)
    if chance(rng, 0.45):
        size = log_uniform(rng, 1, 2e4)
        return Activity(counted(rng, y, size), holidays * size / y.mean())
    if chance(rng, 0.12):
        # A price: steep where demand is high, and where it is very low.
        demand = standardised(y)
        scarce = np.exp((rng.uniform(1, 3) * (demand - rng.uniform(1, 3))).clip(max=4))
        glut = (-demand - rng.uniform(1, 2)).clip(0) ** 2 * rng.uniform(0, 3)
        spikes = scarce * np.exp(0.7 * wander(rng, clock.steps, 0.2 * clock.day).clip(-3, 3))
        return Activity(demand + 0.3 * spikes - glut, holidays / y.std())
    return Activity(y, holidays)
