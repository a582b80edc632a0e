"""The regression of a session's y on its drivers and holidays, and the effect that it gives."""

import math
from typing import NamedTuple

import numpy as np

from cnpserve.core.arrays import Floats, Ints
from cnpserve.core.families.series.drivers import regression
from cnpserve.core.families.series.drivers.rows import (
    Holidays,
    Rhythm,
    faded,
    holidays_around,
    means_by_slot,
)
from cnpserve.core.families.series.drivers.terms import (
    Driver,
    Path,
    Term,
    driver_terms,
    holiday_terms,
)
from cnpserve.core.families.series.inputs import HORIZON

POWERS = (1, 0.5, 0.25)
LIKE_SUNDAY = 0.7
"""Before any has been seen, a holiday is taken to move this far towards a Sunday."""
LEVEL_SPANS = 3
"""An effect that multiplies does so on the level of about this many days."""
BEYOND_DOUBT = 0.3
"""The share of an effect that is in doubt where a driver lies far past all that were seen."""
_ROWS_AT_ONCE = 4096


class Warp(NamedTuple):
    """A power of y's height above a floor. Where effects multiply, they add up in these terms."""

    floor: float
    unit: float
    power: float
    least: float
    most: float
    """y is held between these, so that a wild reading cannot spoil the means."""

    def forward(self, y: Floats) -> Floats:
        height = (y.clip(self.least, self.most) - self.floor) / self.unit
        return np.asarray(height if self.power == 1 else height.clip(0) ** self.power)

    def backward(self, z: Floats) -> Floats:
        height = z if self.power == 1 else z.clip(0) ** (1 / self.power)
        return np.asarray(self.floor + self.unit * height)

    @classmethod
    def likeliest(cls, y: Floats, slots: Ints, rhythm: Rhythm) -> "Warp":
        """The power under which changes are most alike in size, by Box and Cox's likelihood."""
        low, high = np.quantile(y, [0.02, 0.98]).tolist()
        extent = high - low or float(np.ptp(y))
        least, most = low - 3 * extent, high + 3 * extent
        low, high = np.quantile(y.clip(least, most), [0.002, 0.9]).tolist()
        unit = high - low or extent
        floor, y = low - 0.05 * unit, y.clip(low, most)
        heights = float(np.log((y - floor) / unit).mean())

        def misfit(warp: Warp) -> float:
            z = warp.forward(y)
            changes = np.abs(np.diff(z - means_by_slot(slots, z[:, None], rhythm)[slots, 0])).mean()
            return math.log(changes / warp.power + 1e-300) - (warp.power - 1) * heights

        return min((cls(floor, unit, power, least, most) for power in POWERS), key=misfit)


class Influence:
    """The fit. x is rising and on the local clock, y varies, and columns are [rows, drivers]."""

    def __init__(
        self, x: Floats, y: Floats, columns: Floats, holidays: Holidays | None, rhythm: Rhythm
    ) -> None:
        self.rhythm, self.holidays = rhythm, holidays if rhythm.day else None
        slots = rhythm.slots(x)
        self.warp = Warp.likeliest(y, slots, rhythm)
        z = self.warp.forward(y)
        self.usual = means_by_slot(slots, z[:, None], rhythm)[:, 0]
        self.shape = (self.usual - z.mean()) / (self.usual[slots].std() + 0.05 * z.std() + 1e-12)
        every = (Driver.of(index, x, values) for index, values in enumerate(columns.T))
        self.drivers = [driver for driver in every if driver]
        self.named: list[str] = []
        """In daily data there are years of each holiday, so each can have a size of its own."""
        if self.holidays and rhythm.day < 1.5:
            self.named = holidays_around(x, self.holidays)[0][1:]
        terms, expected = self._terms(Path.of(x, columns, self.drivers, rhythm))
        table = np.stack([z - expected, *(term.values for term in terms)], 1)
        values = table[:, 1:].copy()
        self.mean_terms = values.mean(0)
        self.coefficients = regression.Coefficients(np.zeros(0), np.zeros((0, 0)))
        if terms:
            table -= means_by_slot(slots, table, rhythm)[slots]
            names = list(dict.fromkeys(term.group for term in terms))
            groups = np.array([names.index(term.group) for term in terms])
            depths = np.array([term.depth for term in terms])
            self.coefficients = regression.fit(table, groups, depths, rhythm.span)
        self.fitted = expected + (values - self.mean_terms) @ self.coefficients.mean
        """What is added to the warped y at each of the fit's own rows."""
        self.recent_terms = values[-round(4 * rhythm.span) :].mean(0)[:, None]

    def _terms(self, path: Path) -> tuple[list[Term], Floats]:
        """The terms at each row, and what holidays are expected to add before any fit."""
        slots = self.rhythm.slots(path.x)
        terms = list(driver_terms(path, self.drivers, self.shape[slots], self.rhythm))
        if not self.holidays:
            return terms, np.zeros(len(slots))
        to_sunday = self.usual[self.rhythm.slots(path.x, as_sunday=True)] - self.usual[slots]
        days = list(holiday_terms(path.x, self.holidays, to_sunday, self.named))
        return terms + days, LIKE_SUNDAY * days[0].values

    def added(self, path: Path) -> tuple[Floats, Floats]:
        """What is added to the warped y at each row, and the terms [terms, rows] that add it."""
        terms, expected = self._terms(path)
        table, mean = np.array([term.values for term in terms]), self.coefficients.mean
        return expected + mean @ table - mean @ self.mean_terms, table


class Told(NamedTuple):
    """Drivers at targets."""

    x: Floats
    columns: Floats
    """[targets, drivers], with NaN for unknown."""


class Effect:
    """What an influence adds to y, at readings up to the latest and at the targets after them."""

    def __init__(
        self, influence: Influence, fitted: slice, x: Floats, y: Floats, columns: Floats, told: Told
    ) -> None:
        """`fitted` are the rows from which the influence was made."""
        self.influence, self.x, rhythm = influence, x, influence.rhythm
        later = told.x > x[-1]
        steps = min(float(told.x.max(initial=x[-1]) - x[-1]) / rhythm.step, HORIZON)
        # A driver's recent mean needs its way to each target, and not only its value there.
        taken = np.rint((told.x[later] - x[-1]) / rhythm.step)
        between = x[-1] + rhythm.step * np.setdiff1d(np.arange(1, steps - 0.5), taken)
        ahead, rows = np.unique(np.append(told.x[later], between), return_index=True)
        unknown = np.full((len(between), columns.shape[1]), np.nan)
        columns = np.concatenate([columns, np.concatenate([told.columns[later], unknown])[rows]])
        self.path = Path.of(np.append(x, ahead), columns, influence.drivers, rhythm)

        added, others = np.empty(len(x)), np.r_[: fitted.start, fitted.stop : len(x)]
        added[fitted] = influence.fitted
        if len(others):
            added[others] = influence.added(Path(x[others], self.path.values[..., others]))[0]
        slots, rest = rhythm.slots(x), influence.warp.forward(y) - added
        self._usual = means_by_slot(slots, rest[:, None], rhythm)[:, 0]
        memory = LEVEL_SPANS * max(rhythm.span, 3)
        self._level = faded(np.arange(float(len(x))), rest - self._usual[slots], memory)
        self._past = self._in_units_of_y(self._usual[slots] + self._level, added)
        self._kept: tuple[bytes, Floats] | None = None

    def _base(self, x: Floats) -> Floats:
        """The warped y without the effect: the usual shape, at the level of that time."""
        level = np.interp(x, self.x, self._level)
        return np.asarray(self._usual[self.influence.rhythm.slots(x)] + level)

    def _in_units_of_y(self, base: Floats, added: Floats) -> Floats:
        backward = self.influence.warp.backward
        return backward(base + added) - backward(base)

    def __call__(self, x: Floats) -> Floats:
        """Before the first reading that has drivers, it is 0: their mean."""
        found = np.interp(x, self.x, self._past, left=0)
        if (later := x > self.x[-1]).any():
            found[later] = self._ahead(x[later])
        return found

    def _ahead(self, x: Floats) -> Floats:
        """A forecast asks twice about the same x."""
        if not (kept := self._kept) or kept[0] != x.tobytes():
            added = self.influence.added(self.path.at(x))[0]
            kept = self._kept = x.tobytes(), self._in_units_of_y(self._base(x), added)
        return kept[1]

    def at_targets(self, told: Told) -> tuple[Floats, Floats]:
        """The effect with each target's own drivers, and its variance."""
        effect, variance = np.empty((2, len(told.x)))
        for start in range(0, len(told.x), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            effect[rows], variance[rows] = self._at_targets(told.x[rows], told.columns[rows])
        return effect, variance

    def _at_targets(self, x: Floats, columns: Floats) -> tuple[Floats, Floats]:
        influence, path, beyond = self.influence, self.path.at(x), np.zeros(len(x))
        for index, driver in enumerate(influence.drivers):
            own = path.values[0, index] = driver.standard(columns)
            path.values[1:, index, x < self.x[0]] = own[x < self.x[0]]
            beyond = np.maximum(beyond, np.maximum(own - driver.high, driver.low - own))
        added, table = influence.added(path)
        news = table - influence.recent_terms
        doubt = np.sqrt((news * (influence.coefficients.covariance @ news)).sum(0).clip(0))
        base = self._base(x)
        effect = self._in_units_of_y(base, added)
        variance = (self._in_units_of_y(base, added + doubt) - effect) ** 2
        return effect, variance + (BEYOND_DOUBT * effect * beyond / (1 + beyond)) ** 2
