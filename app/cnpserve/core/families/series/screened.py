"""The posterior of version 3: a screen weighs the readings, and the forecaster takes them as they
are. Any effect of drivers and holidays is handed to both."""

import math
from collections.abc import Callable, Generator
from dataclasses import replace
from functools import partial

import numpy as np

from cnpserve.core.arrays import Floats, Ints, Mask
from cnpserve.core.batching import Call, Preparation, run_alone
from cnpserve.core.distributions import Distribution
from cnpserve.core.families.cells import Cells
from cnpserve.core.families.posterior import NARROWEST, Origin
from cnpserve.core.families.series.answers import PILES, Answer, Piled, of_constant
from cnpserve.core.families.series.cells import part
from cnpserve.core.families.series.forecaster import Circumstances, ScreenedForecast
from cnpserve.core.families.series.inputs import STEPS, SUSPECTS, Readings
from cnpserve.core.families.series.posterior import Reply, SeriesPosterior
from cnpserve.core.families.series.quantiles import Tailed, normal_knots
from cnpserve.core.families.series.screening import Screened, logger_codes, screened
from cnpserve.core.families.series.table import cells_of
from cnpserve.core.memo import Memo, fingerprint
from cnpserve.core.model import Graph
from cnpserve.core.replies import Notice, notice
from cnpserve.core.summary import Summary
from cnpserve.core.timeline import clock
from cnpserve.core.timeline.cycles import periods_in_steps
from cnpserve.core.timeline.spacing import Spacing
from cnpserve.core.times import DAY

HANDED_OVER = (24, 120)
"""After an upgrade or a deletion, the newest cells may be merged ones, which the forecaster cannot
read. It takes over from the interpolator as the whole readings grow between these numbers."""
WARNED_FROM = 0.5
"""A reading that has lost this share of its weight is called an outlier."""
DOUBTFUL_FROM = 0.05
"""A forecast leans on the latest reading, so even this chance that it is wrong gets a warning."""

Effect = Callable[[Floats], Floats]
"""What drivers and holidays add to y, at any x on the local clock."""


def _trusted(summary: Summary, rows: Ints, found: Screened, screen: Graph, memo: Memo) -> Cells:
    """The summary's cells at `rows`, screened, and without those that have no weight.

    `found` covers only the newest, since a forecast needs no others.
    """
    cells = part(cells_of(summary), rows)
    older, shares = len(rows) - len(found.y), np.zeros(len(rows))
    if found.shares is not None:
        shares[older:] = found.shares
    if older:
        y = cells.mean[: min(STEPS, (older // SUSPECTS + 2) * SUSPECTS)]
        screening = screened(screen, Readings(np.arange(1.0 - len(y), 1), y, None, [], 0, 0))
        old = memo.get("older", fingerprint(y), partial(run_alone, screening)).shares
        shares[:older] = 0 if old is None else np.append(old, np.zeros(older))[:older]
    cells = replace(cells, mean=np.concatenate([cells.mean[:older], found.y]))
    return part(cells, shares < 1) if shares.any() else cells


class ScreenedPosterior(SeriesPosterior):
    """It runs no graph until it is asked, so that a batch can share the calls."""

    far_ahead = 1.25
    steady_stretches = True

    def __init__(self, family: Origin, summary: Summary) -> None:
        super().__init__(family, summary)
        kept, self._unscreened = self._without_strays()
        self.rows, self.cells = np.arange(kept.start, kept.stop), self._unscreened
        """Of the summary: neither strays nor loggers' codes."""
        self._coded = logger_codes(self.cells.mean)
        if self._coded is not None:
            self.rows, self.cells = self.rows[~self._coded], part(self.cells, ~self._coded)
        x = self.cells.x[:, 0]
        self.local = clock.local(x, self.zone)
        self.step = max(Spacing.of(x).step, NARROWEST) if len(x) > 1 else 1.0
        self.timed = clock.counts_seconds(float(x[-1]), self.step, self.zone)
        self.effect: Effect | None = None
        self._screened: Screened | None = None
        self._first_warnings = list(self.warnings)

    def _find_effect(self) -> Effect | None:
        return None

    def _screening(self) -> Generator[Call, list[Floats], Screened]:
        local, y, step = self.local[-STEPS:], self.cells.mean[-STEPS:], self.step
        periods = periods_in_steps(step, self.known_periods, self.timed, STEPS)
        steps = np.maximum((local - local[-1]) / step, -1e9)
        effect = self.effect(local) if self.effect else None
        readings = Readings(steps, y, effect, periods, local[-1] / DAY, step / DAY * self.timed)
        return (yield from screened(self.model.graph("screen"), readings))

    def _doubts(self, found: Screened) -> list[Notice]:
        every, shares = self._unscreened, found.shares
        wrong = np.zeros(len(every.mean), bool) if self._coded is None else self._coded.copy()
        if shares is not None:
            aside = shares > WARNED_FROM
            # Whatever is left of the latest reading moves the forecast, so it is only doubtful.
            aside[-1] = shares[-1] == 1
            wrong[(~wrong).nonzero()[0][-len(shares) :]] = aside
        warnings = [self._outliers(every.x[wrong, 0], every.mean[wrong])] if wrong.any() else []
        if found.doubt > DOUBTFUL_FROM and not wrong[-1]:
            latest = self.family.transforms.backward_values(every.mean[-1:])[0]
            message = (
                f"The latest reading, {latest:.6g}, may be wrong or may start a new level. The "
                "forecast allows for both, so its mean may suit neither. Check that reading."
            )
            warnings.append(notice("doubtful_reading", message))
        return warnings

    def _readying(self) -> Preparation:
        """Two threads may both run this, so nothing shows as done before all of it is."""
        if self._screened:
            return
        self.effect = self._find_effect()
        found, cells, raw = (yield from self._screening()), self.cells, None
        if found.shares is not None:
            raw = self.local, cells.mean
            cells = replace(cells, mean=np.concatenate([cells.mean[: -len(found.y)], found.y]))
        self.warnings = self._first_warnings + self._doubts(found)
        screen = self.model.graph("screen")
        every = partial(_trusted, self.summary, self.rows, found, screen, self.memo)
        told = Circumstances(self.model.decoder, self.timed, raw, self.effect)
        self._settle(cells, every, partial(ScreenedForecast, told))
        self._screened = found

    def ready(self) -> Screened:
        """Do what a batch has not done already."""
        if not self._screened:
            run_alone(self._readying())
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
            effect = self.effect(clock.local(cells.x[:, 0], self.zone))
            cells = replace(cells, mean=cells.mean - effect)
        return cells, merged

    def _with_effect(self, x: Floats, knots: Floats) -> Floats:
        return knots + self.effect(clock.local(x, self.zone)) if self.effect else knots

    def _interpolated(self, x: Floats) -> tuple[Floats, Mask]:
        knots, far = super()._interpolated(x)
        return self.ready().limited(self._with_effect(x, knots)), far

    def _is_constant(self) -> bool:
        y = self.cells.mean
        return (
            y[0] == y[-1] and not np.ptp(y) and not cells_of(self.summary).scatter[self.rows].any()
        )

    def _handing_over(self, at: Floats, found: Answer) -> None:
        """Move forecasts towards version 1's, while the newest cells are as it left them."""
        first, last = HANDED_OVER
        share = min(1, (last - (len(self.x) - self.merged)) / (last - first))
        if self.merged > 1 and share > 0 and (ahead := at > self.x[-1]).any():
            mean, sd, _ = self.interpolation.at_merged_width(at[ahead, None])
            knots = self._with_effect(at[ahead], normal_knots(mean[:, 0], sd[:, 0]))
            earlier = Answer.without_piles(self.ready().limited(knots))
            found.put(ahead, found.take(ahead).towards(earlier, np.full(len(mean), share)))

    def _reply(self, at: Floats) -> Reply:
        self.ready()
        reply = super()._reply(at)
        if self._is_constant():
            return reply._replace(answer=of_constant(self.cells, at))
        self._handing_over(at, reply.answer)
        return reply

    def _distribution(self, found: Answer) -> Distribution:
        """Nothing passes the least or the greatest y, where the screen is sure of a limit."""
        below, above = self.ready().firmness.tolist()
        floor = float(self.y.min()) if below >= 1 else -math.inf
        ceiling = float(self.y.max()) if above >= 1 else math.inf
        knots = found.knots.clip(floor, ceiling) if max(below, above) >= 1 else found.knots
        rest, first = (
            Tailed(knots[..., None], self._least_slope(), floor, ceiling),
            self.outlook.first,
        )
        return Piled.of(rest, first.piles if first else np.full(PILES, self.y[0]), found.masses)

    def scores(self, x: Floats, count: int, rng: np.random.Generator) -> Floats:
        self.ready()
        return super().scores(x, count, rng)

    def feeds_back(self, x: Floats) -> bool:
        self.ready()
        return super().feeds_back(x)

    def sites(self) -> Floats:
        return self.cells.x

    def bounds(self) -> Floats:
        self.ready()
        return super().bounds()
