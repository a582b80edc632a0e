"""The posterior of version 3: a screen weighs the readings, and the forecaster takes them as they
are. Any effect of drivers and holidays is handed to both."""

import math
from collections.abc import Callable, Generator
from dataclasses import replace
from functools import partial

import numpy as np

from cnpserve.core.arrays import Floats
from cnpserve.core.batching import Call, Preparation, run_together
from cnpserve.core.distributions import Distribution
from cnpserve.core.families.cells import Cells
from cnpserve.core.families.posterior import NARROWEST, Origin
from cnpserve.core.families.series.answers import PILES, Answer, Piled
from cnpserve.core.families.series.cells import part
from cnpserve.core.families.series.forecaster import Circumstances, ScreenedForecast
from cnpserve.core.families.series.inputs import STEPS, Readings
from cnpserve.core.families.series.posterior import Reply, SeriesPosterior
from cnpserve.core.families.series.quantiles import Tailed, normal_knots
from cnpserve.core.families.series.screening import Screened, logger_codes, screened
from cnpserve.core.families.series.table import cells_of
from cnpserve.core.model import Graph
from cnpserve.core.summary import Summary
from cnpserve.core.timeline import clock
from cnpserve.core.timeline.cycles import periods_in_steps
from cnpserve.core.timeline.spacing import Spacing
from cnpserve.core.times import DAY

Effect = Callable[[Floats], Floats]
"""What drivers and holidays add to y, at any x on the local clock."""


def _trusted(
    summary: Summary, rows: Floats, y: Floats, shares: Floats, older: int, screen: Graph
) -> Cells:
    """The summary's cells at `rows` with this y, without those that have no weight.

    The first `older` have not been screened, since a forecast does not need them.
    """
    cells = replace(part(cells_of(summary), rows), mean=y)
    if older:
        first = part(cells, slice(min(STEPS, older + 64)))
        count, found = len(first.mean), []

        def screening() -> Preparation:
            readings = Readings(np.arange(1.0 - count, 1), first.mean, None, [], 0, 0)
            found.append((yield from screened(screen, readings)).shares)

        run_together([screening()])
        if found[0] is not None:
            shares = np.concatenate([found[0][:older], shares[older:]])
    return part(cells, shares < 1) if shares.any() else cells


class ScreenedPosterior(SeriesPosterior):
    """It runs no graph until it is asked, so that a batch can share the calls."""

    far_ahead = 1.0

    def __init__(self, family: Origin, summary: Summary) -> None:
        super().__init__(family, summary)
        kept, cells = self._without_strays()
        self.rows = np.arange(kept.start, kept.stop)
        """Of the summary: neither strays nor loggers' codes."""
        self._coded = part(cells, slice(0))
        if (coded := logger_codes(cells.mean)) is not None:
            self._coded, self.rows, cells = (
                part(cells, coded),
                self.rows[~coded],
                part(cells, ~coded),
            )
        self.cells, self.local = cells, clock.local(cells.x[:, 0], self.zone)
        x = cells.x[:, 0]
        self.step = Spacing.of(x).step if x[-1] - x[0] > NARROWEST else 1.0
        self.timed = clock.counts_seconds(float(x[-1]), self.step, self.zone)
        self.effect: Effect | None = None
        self._screened: Screened | None = None
        self._first_warnings = list(self.warnings)

    def _find_effect(self) -> Effect | None:
        return None

    def _screening(self) -> Generator[Call, list[Floats], Screened]:
        local, y, step = self.local[-STEPS:], self.cells.mean[-STEPS:], max(self.step, NARROWEST)
        periods = periods_in_steps(step, self.known_periods, self.timed, STEPS)
        steps = ((local - local[-1]) / step).clip(-1e9)
        effect = self.effect(local) if self.effect else None
        readings = Readings(steps, y, effect, periods, local[-1] / DAY, step / DAY * self.timed)
        return (yield from screened(self.model.graph("screen"), readings))

    def _readying(self) -> Preparation:
        if self._screened:
            return
        self.effect = self._find_effect()
        found, cells = (yield from self._screening()), self.cells
        older, shares = len(cells.mean) - len(found.y), np.zeros(len(cells.mean))
        raw, doubted = None, self._coded
        if found.shares is not None:
            shares[older:], raw = found.shares, (self.local, cells.mean)
            doubted = part(cells, shares > 0.5)
            cells = replace(cells, mean=np.concatenate([cells.mean[:older], found.y]))
        x = np.union1d(doubted.x, self._coded.x)
        if len(x):
            latest = max((doubted, self._coded), key=lambda each: each.x.max(initial=-math.inf))
            self.warnings = [
                *self._first_warnings,
                self._outliers(x, np.resize(latest.mean[-1], len(x))),
            ]
        screen = self.model.graph("screen")
        every = partial(_trusted, self.summary, self.rows, cells.mean, shares, older, screen)
        told = Circumstances(self.model.decoder, self.timed, raw, self.effect)
        self._settle(cells, every, partial(ScreenedForecast, told))
        self._screened = found

    @property
    def screened(self) -> Screened:
        if not self._screened:
            run_together([self._readying()])
        assert self._screened
        return self._screened

    def preparation(self, x: Floats) -> Preparation:
        yield from self._readying()
        first, ahead = self.outlook.first, x[self.outlook.covers(x[:, 0]), 0]
        if isinstance(first, ScreenedForecast) and len(ahead):
            yield from first.preparation(first.needed(self.outlook.within_first(ahead)))

    def _for_interpolation(self) -> tuple[Cells, int]:
        cells, merged = self._every()
        if self.effect:
            cells = replace(
                cells, mean=cells.mean - self.effect(clock.local(cells.x[:, 0], self.zone))
            )
        return cells, merged

    def _interpolated(self, x: Floats) -> tuple[Floats, Floats]:
        knots, far = super()._interpolated(x)
        if self.effect:
            knots += self.effect(clock.local(x, self.zone))
        return self.screened.limited(knots), far

    @property
    def _is_constant(self) -> bool:
        cells = self.cells
        if cells.mean[0] != cells.mean[-1] or np.ptp(cells.mean):
            return False
        return not cells_of(self.summary).scatter[self.rows].any()

    def _of_constant(self, x: Floats) -> Answer:
        """Equal readings will likely go on, and say nothing of how far y moves when it does.

        The chance that they do is Laplace's rule of succession, and falls with the distance over
        the time that they have lasted. One reading has only its own size as a scale. After several,
        that size may be an accident of the zero, so the unit of y serves.
        """
        count, level = float(self.cells.count.sum()), float(self.y[0])
        extent = float(self.x[-1] - self.x[0])
        outside = np.maximum(self.x[0] - x, x - self.x[-1]).clip(0)
        extents = np.minimum(outside / (extent + NARROWEST), 1e6 if extent else 1)
        sd = math.hypot(max(0.25, 1e-9 * abs(level)), 2 * level * 0.25 ** min(count, 99))
        masses = np.zeros((PILES, len(x)))
        masses[0] = (count - 1) / (count + 1) / (1 + extents)
        return Answer(normal_knots(np.full(len(x), level), sd * np.sqrt(1 + extents)), masses)

    def _reply(self, at: Floats) -> Reply:
        self.screened  # noqa: B018
        reply = super()._reply(at)
        return reply._replace(answer=self._of_constant(at)) if self._is_constant else reply

    def _distribution(self, found: Answer) -> Distribution:
        """A firm limit also cuts the tail beyond the outermost quantile."""
        (_, _, limits, firmness), knots = self.screened, found.knots
        floor = min(limits[0], knots[0].min()) if firmness[0] >= 1 else -math.inf
        ceiling = max(limits[1], knots[-1].max()) if firmness[1] >= 1 else math.inf
        rest = Tailed(knots[..., None], self._least_slope(), floor, ceiling)
        first = self.outlook.first
        return Piled.of(rest, first.piles if first else np.full(PILES, self.y[0]), found.masses)

    def scores(self, x: Floats, count: int, rng: np.random.Generator) -> Floats:
        self.screened  # noqa: B018
        return super().scores(x, count, rng)

    def feeds_back(self, x: Floats) -> bool:
        self.screened  # noqa: B018
        return super().feeds_back(x)

    def sites(self) -> Floats:
        return self.cells.x

    def bounds(self) -> Floats:
        self.screened  # noqa: B018
        return super().bounds()
