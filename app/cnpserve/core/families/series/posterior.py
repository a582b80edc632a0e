"""A version 2 curve made ready to answer: which cells count, who answers where, and warnings."""

import math

import numpy as np

from cnpserve.core import sampling
from cnpserve.core.arrays import Floats, Ints, Mask
from cnpserve.core.families.cells import Cells
from cnpserve.core.families.posterior import FAR, Origin, Posterior, Predicted
from cnpserve.core.families.series import outliers, phases
from cnpserve.core.families.series.cells import part
from cnpserve.core.families.series.forecasting import STEPS
from cnpserve.core.families.series.interpolation import Interpolation
from cnpserve.core.families.series.layout import Layout, usable
from cnpserve.core.families.series.limits import Limits
from cnpserve.core.families.series.outlook import Outlook
from cnpserve.core.families.series.profiles import hidden_detail, profiles
from cnpserve.core.families.series.quantiles import (
    MEDIAN,
    SCORES,
    Tailed,
    normal_knots,
    spread_of,
    widened,
)
from cnpserve.core.families.series.table import cells_of
from cnpserve.core.replies import Notice, notice
from cnpserve.core.summary import Summary
from cnpserve.core.timeline import clock, strays
from cnpserve.core.timeline.cycles import varies_in_phase
from cnpserve.core.times import DAY, WEEK, YEAR, zone_named

FEWEST_WHOLE = 48
"""From this many whole cells on, a forecast takes its step from them alone."""
NARROW_CELL = 12
"""Merged cells of up to this many points still help such a forecast."""
UNSEEN_SPREAD = 3.5
"""At a phase that was never seen, the sd is this many times that of the nearby readings."""
PROFILE_TRUST = 0.5
"""The share of a borrowed profile's variance that is taken off a merged cell's."""
_RECENT, _NEARBY = 512, 40
_UNSEEN = "lie at a time of day or week that the data never covers. Their spread is wide."
_COARSE = (
    "lie where old points have been merged into cells. Finer detail there is borrowed from recent "
    "days, or counts as noise. For that detail, give the stretch a session of its own."
)


def _targets_warning(code: str, which: Mask, text: str) -> Notice:
    where = f"{which.sum():,} of {len(which):,} targets, the first at index {which.argmax()},"
    return notice(code, f"{where} {text}")


class SeriesPosterior(Posterior):
    def __init__(self, family: Origin, summary: Summary) -> None:
        super().__init__(family, summary)
        self.zone = zone_named(family.options.timezone)
        self.known_periods = family.options.periods or []
        self.whole_from = Layout.of(summary.frame).whole_from
        self.rows, cells = self._usable_rows(cells_of(summary, with_scatter=False))
        """The summary's cells that are neither strays nor outliers."""
        self.x, self.y = cells.x[:, 0], cells.mean
        self.merged = int(self.x.searchsorted(self.whole_from))
        """How many of those, at the start, may each hold several x."""
        self.limits = Limits.of(self.y)
        self._interpolation: Interpolation | None = None

        # These are copied out, since a reference back to the posterior would delay its freeing.
        rows, merged = self.rows, self.merged

        def every() -> tuple[Cells, int]:
            return part(cells_of(summary), rows), merged

        self._every = every
        whole = len(self.x) - merged if len(self.x) - merged >= FEWEST_WHOLE else len(self.x)
        start = len(self.x) - whole
        if start and whole < STEPS / 2:
            # Just after an upgrade, narrow merged cells are most of what there is to go on.
            start = int((cells.count[:start] > NARROW_CELL).nonzero()[0].max(initial=-1)) + 1
        newest = part(every()[0] if cells.count[start:].max() > 1 else cells, slice(start, None))
        self.outlook = Outlook(self.model.decoder, family.options, newest, whole, every)
        self.cycles = [*self.known_periods, *([DAY, WEEK] if self.outlook.timed else [])]

    def _usable_rows(self, cells: Cells) -> tuple[slice | Ints, Cells]:
        kept, first = usable(cells.x[:, 0], self.family.options.window, self.whole_from)
        if kept.start > first or kept.stop < len(cells.count):
            rows = np.r_[first : kept.start, kept.stop : len(cells.count)]
            place = clock.written(cells.x[rows[0], 0], cells.x[kept.start, 0], self.zone)
            self.warnings.append(strays.stray_points(place, cells.count[rows].sum()))
        cells = part(cells, kept)
        merged = int(cells.x[:, 0].searchsorted(self.whole_from))
        if (far := outliers.far_cells(cells.mean, merged)) is None:
            return kept, cells
        y, latest = self.family.transforms.backward_values(cells.mean[far]), cells.x[far, 0][-1]
        self.warnings.append(outliers.outliers(y, clock.written(latest, latest, self.zone)))
        return kept.start + (~far).nonzero()[0], part(cells, ~far)

    @property
    def interpolation(self) -> Interpolation:
        if self._interpolation is None:
            periods = [*self.known_periods]
            if self.outlook.timed:
                periods += [p for p in (DAY, YEAR) if varies_in_phase(self.x[-_RECENT:], p)]
            self._interpolation = Interpolation(self.family, self.summary, *self._every(), periods)
        return self._interpolation

    def _interpolated(self, x: Floats) -> tuple[Floats, Mask]:
        mean, sd, far = self.interpolation.gaussians(x[:, None])
        return normal_knots(mean[:, 0], sd[:, 0]), far

    def _with_profiles(self, x: Floats, knots: Floats) -> Floats:
        """Among merged cells, add the recent shape of a day and week, as far as their scatter has
        room for it."""
        if self.merged < 2 or len(self.x) - self.merged < FEWEST_WHOLE:
            return knots
        local, whole = clock.local(self.x, self.zone), slice(self.merged, None)
        shapes = profiles(local[whole], self.y[whole], self.cycles, self.outlook.step)
        if not (variance := sum(float(shape.means.var()) for shape in shapes)):
            return knots
        places = np.unique(local[: self.merged])
        sd = spread_of(knots)
        room = np.minimum(sd / math.sqrt(variance), 1)
        mean = knots[MEDIAN] + room * hidden_detail(shapes, places, clock.local(x, self.zone))
        return normal_knots(mean, np.sqrt(sd**2 - PROFILE_TRUST * room**2 * variance))

    def _unseen(self, x: Floats) -> Floats:
        """[targets]: from 0 to 1, how deep each lies in a phase that the data never covers."""
        found, whole, step = np.zeros(len(x)), self.x[self.merged :], self.outlook.step
        periods = [period for period in self.cycles if step <= period / 4]
        if not periods or len(whole) < 2:
            return found
        if (whole[1:] - whole[:-1]).max() < max(min(periods) * phases.UNSEEN_SHARE, 2 * step):
            return found
        whole, x = clock.local(whole, self.zone), clock.local(x, self.zone)
        for period in periods:
            found = np.maximum(found, phases.unseen(whole, step, period, x))
        return found

    def _left_open(self, x: Floats, knots: Floats, unseen: Floats) -> Floats:
        """The knots, moved towards the level of the nearby readings and made wide."""
        rows = self.x.searchsorted(x).clip(0, max(len(self.x) - _NEARBY // 2, 0))[:, None]
        nearby = self.y.take(rows + np.arange(_NEARBY) - _NEARBY // 2, mode="clip")
        knots = knots + unseen * (nearby.mean(1) - knots[MEDIAN])
        return widened(knots, unseen * (UNSEEN_SPREAD * nearby.std(1)) ** 2)

    def _distribution(self, knots: Floats) -> Tailed:
        limits, recent = self.limits, self.y[-_RECENT:]
        usual_change = float(np.abs(recent[1:] - recent[:-1]).sum()) / len(recent)
        least = max(0.25 * usual_change, 1e-15 * abs(recent[-1]), 1e-150)
        if limits.floor > -math.inf:
            least = max(least, 2 * (limits.above_floor - limits.floor))
        return Tailed(limits.applied(knots)[..., None], least, limits.floor, limits.ceiling)

    def predict(self, x: Floats) -> Predicted:
        at, last, warnings = x[:, 0], float(self.x[-1]), []
        ahead, far = self.outlook.covers(at), at > last + FAR * (last - self.x[0])
        knots: Floats = np.empty((len(SCORES), len(at)))
        if ahead.any():
            knots[:, ahead] = self.outlook.knots(at[ahead], lambda x: self._interpolated(x)[0])
            far |= self.outlook.past_reach(at)
        if not ahead.all():
            knots[:, ~ahead], far[~ahead] = self._interpolated(at[~ahead])
            if self.merged and (coarse := ~ahead & self.interpolation.blurred(at)).any():
                knots[:, coarse] = self._with_profiles(at[coarse], knots[:, coarse])
                warnings.append(_targets_warning("coarse_resolution", coarse, _COARSE))
        if (unseen := self._unseen(at)).any():
            knots = self._left_open(at, knots, unseen)
            warnings.append(_targets_warning("unobserved_phase", unseen > 0, _UNSEEN))
        return Predicted(self._distribution(knots), far, warnings)

    def sample(self, x: Floats, count: int, rng: np.random.Generator) -> Floats:
        """The graphs set how targets go together, and `predict` each one's distribution."""
        ahead, scores = self.outlook.covers(x[:, 0]), np.empty((count, len(x), 1))
        if ahead.any():
            scores[:, ahead, 0] = self.outlook.scores(x[ahead, 0], count, rng)
        if not ahead.all():
            drawn = sampling.matched_draws(self.interpolation, x[~ahead], count, rng)
            scores[:, ~ahead] = self.interpolation.predict(x[~ahead]).distribution.z(drawn)
        return self.predict(x).distribution.value_at(scores.clip(-8, 8))

    def sites(self) -> Floats:
        return self.x[:, None]

    def bounds(self) -> Floats:
        return self.interpolation.bounds()
