"""Answers past the last x: forecasts at two steps, and then the interpolation.

Each hands over to the next by a blend of quantiles over the second half of its reach, so answers
have no jumps.
"""

import math
from collections.abc import Callable, Sequence
from datetime import UTC

import numpy as np

from cnpserve.core.arrays import Floats, Mask
from cnpserve.core.families.cells import Cells
from cnpserve.core.families.posterior import NARROWEST
from cnpserve.core.families.series.answers import Answer
from cnpserve.core.families.series.cells import part
from cnpserve.core.families.series.forecasting import (
    FEWEST,
    FEWEST_UNEVEN,
    Forecast,
)
from cnpserve.core.families.series.inputs import STEPS
from cnpserve.core.families.series.quantiles import spread_of, widened
from cnpserve.core.families.series.smoothing import is_exact
from cnpserve.core.options import DataOptions
from cnpserve.core.timeline import clock
from cnpserve.core.timeline.cycles import LONGEST_DAY, periods_in_steps
from cnpserve.core.timeline.spacing import Spacing
from cnpserve.core.times import DAY, HOUR, zone_named

FINE_REACH = 2 * HOUR
"""How far a forecast is trusted if its steps are too short for it to see whole days."""
WIDEST_HOURLY = 2.5 * HOUR
"""Merged cells that are wider than this have lost the daily cycle."""
FIRST_STEP = 0.75
"""Within this share of a step, a forecast sets out from the interpolation's last answer."""


Forecaster = Callable[[Cells, float, Sequence[float], float], Forecast]
"""Makes a forecast from the arguments of `Forecast`."""


class Outlook:
    def __init__(
        self,
        forecaster: Forecaster,
        options: DataOptions,
        newest: Cells,
        spaced: int,
        every: Callable[[], tuple[Cells, int]],
    ) -> None:
        """The last `spaced` of the newest cells set the step. `every` gives all cells and how many
        are merged, which only far targets need."""
        self.forecaster, self.every = forecaster, every
        self.zone, self.periods = zone_named(options.timezone), options.periods or []
        self.last, self.step, self.timed = float(newest.x[-1, 0]), math.inf, False
        self.first: Forecast | None = None
        """None if the points are too few, too irregular or too simple for the graph."""
        self._hourly: list[Forecast] | None = None
        cells = self._on_local_clock(newest)
        x = cells.x[:, 0]
        if len(x) < FEWEST or x[-1] - x[-FEWEST] <= NARROWEST:
            return
        self.step, even = Spacing.of(x[-spaced:])
        self.timed = clock.counts_seconds(self.last, self.step, self.zone)
        if (even or len(x) >= FEWEST_UNEVEN) and not is_exact(newest):
            self.first = self._forecast(cells, self.step, float(x[-1]))
        if self.first and DAY / self.step > LONGEST_DAY and self.hourly:
            self.first.reach = min(self.first.reach, FINE_REACH)

    def _on_local_clock(self, cells: Cells) -> Cells:
        """Of an hour that comes twice, only the second is kept."""
        if self.zone is UTC:
            return cells
        x = clock.local(cells.x[:, 0], self.zone)
        cells = Cells(x[:, None], cells.count, cells.mean, cells.scatter)
        if (x[:-1] < x[1:]).all():
            return cells
        return part(cells, np.append(x[:-1] < np.minimum.accumulate(x[:0:-1])[::-1], True))

    def _forecast(self, cells: Cells, step: float, origin: float) -> Forecast | None:
        periods = periods_in_steps(step, self.periods, self.timed, STEPS)
        forecast = self.forecaster(cells, step, periods, origin)
        return forecast if forecast.usable else None

    def _hourly_forecast(self) -> Forecast | None:
        """Of hourly means, if the steps are shorter and there are two days of them."""
        if not self.timed or self.step > 0.75 * HOUR:
            return None
        cells, merged = self.every()
        # One long gap may be an outage, but two in a row are wide cells.
        wide = np.diff(cells.x[:merged, 0]) > WIDEST_HOURLY
        start = int((wide[1:] & wide[:-1]).nonzero()[0].max(initial=-2)) + 2
        cells = self._on_local_clock(part(cells, slice(start, None)))
        if cells.x[-1, 0] - cells.x[0, 0] < 2 * DAY:
            return None
        return self._forecast(cells, HOUR, float(cells.x[-1, 0]) - (HOUR - self.step) / 2)

    @property
    def hourly(self) -> list[Forecast]:
        """That forecast, if there is one."""
        if self._hourly is None:
            found = self._hourly_forecast()
            self._hourly = [found] if found else []
        return self._hourly

    def covers(self, x: Floats) -> Mask:
        return x > (self.last if self.first else math.inf)

    def past_reach(self, x: Floats) -> Mask:
        """Which of x lie so far ahead that the interpolation gives most of the answer."""
        assert self.first
        past = x > self.last + 0.75 * self.first.reach
        if past.any() and self.hourly:
            past &= x > self.last + 0.75 * self.hourly[0].reach
        return past

    def within_first(self, x: Floats) -> Floats:
        """Where the first forecast is asked about x."""
        assert self.first
        return np.minimum(clock.local(x, self.zone), self.first.origin + self.first.reach)

    def answer(self, x: Floats, interpolated: Callable[[Floats], Floats]) -> Answer:
        """At x that it covers, with the first forecast's piles. `interpolated` gives knots from all
        the cells."""
        assert self.first
        earlier, local = self.first, clock.local(x, self.zone)
        found = earlier.answer(self.within_first(x))
        if (early := (x < self.last + FIRST_STEP * self.step).nonzero()[0]).size:
            share = np.sqrt((x[early] - self.last) / (FIRST_STEP * self.step))
            start = Answer.without_piles(interpolated(np.array([self.last])))
            found.put(early, start.towards(found.take(early), share))
        if local.max() <= earlier.origin + earlier.reach / 2:
            return found
        for later in [*self.hourly, None]:
            share = (2 * (local - earlier.origin) / earlier.reach - 1).clip(0, 1)
            if not (rows := share.nonzero()[0]).size:
                break
            if later:
                knots = later.knots(np.minimum(local[rows], later.origin + later.reach))
                earlier = later
            else:
                knots = interpolated(x[rows])
                # What is further off is no better known.
                lacking = spread_of(found.knots[:, rows]) ** 2 - spread_of(knots) ** 2
                knots = widened(knots, np.maximum(lacking, 0))
            found.put(rows, found.take(rows).towards(Answer.without_piles(knots), share[rows]))
        return found

    def scores(self, x: Floats, count: int, rng: np.random.Generator) -> Floats:
        """[count, targets]: joint normal scores, from the forecast that answers most of x."""
        assert self.first
        local = clock.local(x, self.zone)
        beyond = np.median(local) > self.first.origin + self.first.reach / 2
        forecast = self.hourly[0] if beyond and self.hourly else self.first
        return forecast.scores(local, count, rng)
