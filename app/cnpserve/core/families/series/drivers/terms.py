"""The columns of the regression: each driver straight and bent, now and lately, and by the hour."""

import math
from collections.abc import Hashable, Iterator
from enum import IntEnum
from itertools import combinations
from typing import NamedTuple

import numpy as np

from cnpserve.core.arrays import Floats
from cnpserve.core.families.series.drivers.rows import (
    Holidays,
    Rhythm,
    completed,
    faded,
    holidays_around,
)

BENDS = (0.15, 0.4, 0.6, 0.85)
"""The quantiles of a driver at which its effect may change its slope."""
FARTHEST = 2.0
"""Standard deviations past a driver's range, up to which its effect is carried on."""
FEWEST_VALUES = 5
"""A driver with fewer distinct values is a flag, and is not bent."""
POWERS, MOST_SKEW = (1, 0.5, 0.25), 2.5
"""A driver is raised to the first of these powers that leaves it no more skewed than this. The
first millimetre of rain matters more than the twentieth."""


class Depth(IntEnum):
    """Each of the regressions takes the terms up to one depth."""

    STRAIGHT = 0
    BENT = 1
    LAGGED = 2
    SHAPED = 3


class Term(NamedTuple):
    group: Hashable
    """The terms of a group are thought to be of one size."""
    depth: Depth
    values: Floats


def _raised(values: Floats, least: float, power: float) -> Floats:
    found: Floats = values - least
    return found if power == 1 else np.sign(found) * np.abs(found) ** power


def _skew(values: Floats) -> float:
    standard = (values - values.mean()) / values.std()
    return float(np.mean(standard * standard * standard))


class Driver(NamedTuple):
    """One that has varied. From `low` on, its fields are in standard units."""

    column: int
    least: float
    power: float
    centre: float
    scale: float
    low: float
    high: float
    bends: list[float]
    lasting: float
    """The length of x over which it forgets its value."""

    @classmethod
    def of(cls, column: int, x: Floats, values: Floats) -> "Driver | None":
        known = ~np.isnan(values)
        x, values = x[known], values[known]
        if len(values) < 3 or not values.std() > 1e-12 * np.abs(values).max():
            return None
        least = float(values.min())
        mild = (each for each in POWERS if _skew(_raised(values, least, each)) <= MOST_SKEW)
        values = _raised(values, least, power := next(mild, POWERS[-1]))
        centre, scale = float(values.mean()), float(values.std())
        values = (values - centre) / scale
        bends = []
        if len(np.unique(values)) >= FEWEST_VALUES:
            bends = np.unique(np.quantile(values, BENDS)).tolist()
        likeness = min(max(1 - 0.5 * np.mean(np.diff(values) ** 2), 0.01), 0.9999)
        lasting = float(np.median(np.diff(x))) / -math.log(likeness) + 1e-100
        low, high = float(values.min()), float(values.max())
        return cls(column, least, power, centre, scale, low, high, bends, lasting)

    def standard(self, drivers: Floats) -> Floats:
        found = (
            _raised(drivers[:, self.column], self.least, self.power) - self.centre
        ) / self.scale
        return np.asarray(found.clip(self.low - FARTHEST, self.high + FARTHEST))


class Path(NamedTuple):
    """Drivers at some x."""

    x: Floats
    values: Floats
    """[1 + lags, drivers, rows]: in standard units, now and then as recent means."""

    @classmethod
    def of(cls, x: Floats, columns: Floats, drivers: list[Driver], rhythm: Rhythm) -> "Path":
        """From rising x, and columns [rows, all drivers] with NaN for a missing value."""
        now = np.zeros((len(drivers), len(x)))
        for row, driver in zip(now, drivers, strict=True):
            row[:] = completed(x, driver.standard(columns), driver.lasting)
        spans = [rhythm.span / 8, rhythm.span] if rhythm.span >= 8 else [rhythm.span]
        lagged = [faded(x, now.T, span * rhythm.step).T for span in spans]
        return cls(x, np.stack([now, *lagged]))

    def at(self, x: Floats) -> "Path":
        """At any x, in any order."""
        rows = [np.interp(x, self.x, row) for row in self.values.reshape(-1, len(self.x))]
        return Path(x, np.reshape(rows, (*self.values.shape[:2], len(x))))


def driver_terms(
    path: Path, drivers: list[Driver], shape: Floats, rhythm: Rhythm
) -> Iterator[Term]:
    """`shape` [rows] is the usual y at each row's phase, in standard units."""
    angles = 2 * math.pi * rhythm.turns(path.x) * np.array([[1], [2]])
    hours = [*np.cos(angles), *np.sin(angles)] if rhythm.phases > 4 and drivers else []
    for index, driver in enumerate(drivers):
        for lag, values in enumerate(path.values[:, index]):
            yield Term((index, lag, "line"), Depth.LAGGED if lag else Depth.STRAIGHT, values)
            yield Term((index, lag, "line by shape"), Depth.SHAPED, values * shape)
            for bent in np.abs(values - np.array(driver.bends)[:, None]):
                yield Term((index, lag, "bend"), Depth.LAGGED if lag else Depth.BENT, bent)
                if not lag:
                    yield Term((index, "bend by shape"), Depth.SHAPED, bent * shape)
        for wave in hours:
            yield Term((index, "by hour"), Depth.SHAPED, path.values[0, index] * wave)
    now = path.values[0].clip(-3, 3)
    for first, second in combinations(range(len(drivers)), 2):
        yield Term((first, second, "product"), Depth.BENT, now[first] * now[second])


def holiday_terms(
    x: Floats, holidays: Holidays, to_sunday: Floats, named: list[str]
) -> Iterator[Term]:
    """A holiday and the days beside it move towards a Sunday, and up or down.

    `to_sunday` [rows] is that move. Each of the `named` holidays also has a size of its own.
    """
    names, around = holidays_around(x, holidays)
    for side, numbers in enumerate(around):
        depth = Depth.BENT if side else Depth.STRAIGHT
        yield Term((side, "any", "sunday"), depth, (numbers > 0) * to_sunday)
        yield Term((side, "any", "level"), depth, (numbers > 0) * 1.0)
        for name in named:
            there = numbers == (names.index(name) if name in names else -1)
            depth = Depth.SHAPED if side else Depth.LAGGED
            yield Term((side, "each", "sunday"), depth, there * to_sunday)
            yield Term((side, "each", "level"), depth, there * 1.0)
