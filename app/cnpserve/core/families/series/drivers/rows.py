"""The drivers and holidays at each of some x, which is on the local clock."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cnpserve.core.arrays import Floats, Ints
from cnpserve.core.times import DAY, YEAR

Holidays = Callable[[Ints], list[str]]
"""The name of each day since 1970, or an empty one."""

MOST_PHASES = 48
FEWEST_IN_PHASE = 3
"""A cycle is used if it has this many readings for each of its phases."""
_SHRINKAGE = 0.3
_BLOCK_MEMORIES = 200


class Rhythm(NamedTuple):
    """The cycles whose usual shape is no driver's doing."""

    step: float
    day: float
    """Steps in a day, or 0 unless x is a time with at least one."""
    cycle: float
    """The length of the day, the year or a period that the user knows, or 0."""
    phases: int
    kinds: int
    """Kinds of day: 1, or 3 for weekdays and each day of the weekend, or 7."""

    @classmethod
    def of(cls, step: float, periods: list[float], timed: bool, count: int) -> "Rhythm":
        # A clock's jitter must not make it another rhythm at every write.
        step = float(f"{step:.3g}")
        day = DAY / step if timed and step < 1.01 * DAY else 0
        calendar = [] if not timed or 0 < day < 1.5 else [DAY if day else YEAR]
        cycle = next((each for each in [*periods, *calendar] if each > 1.5 * step), 0)
        phases = round(min(cycle / step, MOST_PHASES))
        if not 0 < FEWEST_IN_PHASE * cycle / step <= count:
            phases = 1
        # The usual week must leave something over to learn from.
        kinds, days = (7, 14) if day < 1.5 else (3, 7)
        return cls(step, day, cycle, phases, kinds if 0 < days * day <= count else 1)

    @property
    def span(self) -> float:
        """Steps over which a driver's effect may last: a day, or two steps if they are long."""
        return max(self.day, 2)

    def turns(self, x: Floats) -> Floats:
        cycles: Floats = x / (self.cycle or math.inf)
        return np.asarray(cycles - np.floor(cycles))

    def slots(self, x: Floats, as_sunday: bool = False) -> Ints:
        """Each x's kind of day and phase, as one number."""
        phase = (self.turns(x) * self.phases + 0.25).astype(np.intp) % self.phases
        if self.kinds == 1:
            return phase
        weekday = np.full(len(x), 6) if as_sunday else (days_of(x) + 3) % 7
        found: Ints = (weekday - (7 - self.kinds)).clip(0) * self.phases + phase
        return found


def days_of(x: Floats) -> Ints:
    return np.asarray(np.floor(x / DAY).clip(-1e7, 1e7), np.intp)


def faded(x: Floats, values: Floats, memory: float) -> Floats:
    """The mean of values [rows, ...] up to each of the rising x, with weights that fall by a factor
    of e over `memory`."""
    # The weights would overflow over a long stretch, so each block of x has its own origin.
    time = np.append(0, np.minimum(np.diff(x) / memory, 30).cumsum())
    starts = np.unique(time.searchsorted(np.arange(0, time[-1] + 1, _BLOCK_MEMORIES))).tolist()
    starts = [start for start in starts if start < len(x)]
    rows = np.c_[values, np.ones(len(x))]
    sums, carried, origin = np.empty_like(rows), np.zeros(rows.shape[1]), 0.0
    for start, stop in zip(starts, [*starts[1:], len(x)], strict=True):
        growth = np.exp(time[start:stop] - time[start])[:, None]
        carried = carried * math.exp(origin - time[start])
        sums[start:stop] = (carried + (rows[start:stop] * growth).cumsum(0)) / growth
        carried, origin = sums[stop - 1], time[stop - 1]
    found: Floats = (sums[:, :-1] / sums[:, -1:]).reshape(values.shape)
    return found


def means_by_slot(slots: Ints, table: Floats, rhythm: Rhythm) -> Floats:
    """[slots, columns]: of the rows in each slot, shrunk a little towards the mean of all."""
    count, columns = rhythm.phases * rhythm.kinds, table.shape[1]
    cells = (slots[:, None] * columns + np.arange(columns)).ravel()
    sums = np.bincount(cells, table.ravel(), count * columns).reshape(count, columns)
    rows = np.bincount(slots, minlength=count)[:, None]
    found: Floats = (sums + _SHRINKAGE * table.mean(0)) / (rows + _SHRINKAGE)
    return found


def completed(x: Floats, values: Floats, lasting: float) -> Floats:
    """One standardised driver at rising x, with each NaN replaced by what is to be expected.

    That is the line between its neighbours, fading to the mean over a distance of `lasting`.
    """
    missing = np.isnan(values)
    if not missing.any():
        return values
    if missing.all():
        return np.zeros(len(x))
    known, at = x[~missing], x[missing]
    after = known.searchsorted(at)
    ends = known.take(np.stack([after - 1, after]), mode="clip")
    found = values.copy()
    found[missing] = np.interp(at, known, values[~missing])
    found[missing] *= np.exp(-np.abs(ends - at).min(0) / lasting)
    return found


def holidays_around(x: Floats, holidays: Holidays) -> tuple[list[str], Ints]:
    """The names of holidays, "" first, and [3, rows]: which one each x's day is, the day before it,
    and the day after."""
    days, which = np.unique(days_of(x), return_inverse=True)
    around = np.unique(np.concatenate([days - 1, days, days + 1]))
    found = holidays(around)
    names = sorted({"", *found})
    numbers = np.array(list(map({name: n for n, name in enumerate(names)}.get, found)))
    return names, numbers[around.searchsorted(days + np.array([[0], [-1], [1]]))][:, which]
