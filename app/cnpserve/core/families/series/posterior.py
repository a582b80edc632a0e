"""A curve made ready to answer: which cells count, who answers where, and warnings."""

import math
from abc import abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cnpserve.core import sampling
from cnpserve.core.arrays import Floats, Mask
from cnpserve.core.distributions import Distribution
from cnpserve.core.families.cells import Cells
from cnpserve.core.families.posterior import FAR, Origin, Posterior, Predicted
from cnpserve.core.families.series import phases
from cnpserve.core.families.series.answers import Answer
from cnpserve.core.families.series.cells import part
from cnpserve.core.families.series.inputs import STEPS
from cnpserve.core.families.series.interpolation import Interpolation
from cnpserve.core.families.series.layout import Layout, usable
from cnpserve.core.families.series.outlook import Forecaster, Outlook
from cnpserve.core.families.series.profiles import hidden_detail, profiles
from cnpserve.core.families.series.quantiles import MEDIAN, normal_knots, spread_of, widened
from cnpserve.core.families.series.table import cells_of
from cnpserve.core.replies import Notice, notice, targets_warning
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
RECENT, _NEARBY = 512, 40
_UNSEEN = "lie at a time of day or week that the data never covers. Their spread is wide."
_COARSE = (
    "lie where old points have been merged into cells. Finer detail there is borrowed from recent "
    "days, or counts as noise. For that detail, give the stretch a session of its own."
)


class Reply(NamedTuple):
    """An answer, and which of its targets need a warning."""

    answer: Answer
    far: Mask
    coarse: Mask
    unseen: Mask

    def warnings(self) -> list[Notice]:
        kinds = (
            ("coarse_resolution", self.coarse, _COARSE),
            ("unobserved_phase", self.unseen, _UNSEEN),
        )
        return [targets_warning(*kind) for kind in kinds if kind[1].any()]


class SeriesPosterior(Posterior):
    """A version says which readings it trusts, and then calls `_settle` with them."""

    far_ahead = FAR
    """A forecast this many extents past the data is an extrapolation."""
    steady_stretches = False
    """Whether the interpolator's stretches stay as they are from one write to the next."""

    def __init__(self, family: Origin, summary: Summary) -> None:
        super().__init__(family, summary)
        self.zone = zone_named(family.options.timezone)
        self.known_periods = family.options.periods or []
        self.whole_from = Layout.of(summary.frame).whole_from
        self._interpolation: Interpolation | None = None

    def _without_strays(self) -> tuple[slice, Cells]:
        """The rows of the summary that are no strays, and their cells without the scatter."""
        cells = cells_of(self.summary, with_scatter=False)
        kept, first = usable(cells.x[:, 0], self.family.options.window, self.whole_from)
        if kept.start > first or kept.stop < len(cells.count):
            rows = np.r_[first : kept.start, kept.stop : len(cells.count)]
            place = clock.written(cells.x[rows[0], 0], cells.x[kept.start, 0], self.zone)
            self.warnings.append(strays.stray_points(place, cells.count[rows].sum()))
        return kept, part(cells, kept)

    def _outliers(self, x: Floats, y: Floats) -> Notice:
        latest = self.family.transforms.backward_values(y[-1:])[0]
        message = (
            f"{len(y):,} of the readings lie far from the rest, the latest being {latest:.6g} at "
            f"x = {clock.written(x[-1], x[-1], self.zone)}. They have little weight. If they are "
            "wrong, take them out."
        )
        return notice("outliers", message)

    def _settle(self, cells: Cells, every: Callable[[], Cells], forecaster: Forecaster) -> None:
        """`every` gives the cells for the interpolator, which cost more to make. Neither function
        may refer to the posterior, or it would not be freed at once."""
        self.x, self.y, whole_from = cells.x[:, 0], cells.mean, self.whole_from
        self.merged = merged = int(self.x.searchsorted(whole_from))
        """How many of the cells, at the start, may each hold several x."""

        def with_merged() -> tuple[Cells, int]:
            found = every()
            return found, int(found.x[:, 0].searchsorted(whole_from))

        self._every = with_merged
        whole = len(self.x) - merged if len(self.x) - merged >= FEWEST_WHOLE else len(self.x)
        start = len(self.x) - whole
        if start and whole < STEPS / 2:
            # Just after an upgrade, narrow merged cells are most of what there is to go on.
            start = int((cells.count[:start] > NARROW_CELL).nonzero()[0].max(initial=-1)) + 1
        newest = part(cells, slice(start, None))
        if newest.count.max() > 1:
            scattered = cells_of(self.summary)
            scatter = scattered.scatter[scattered.x[:, 0].searchsorted(newest.x[:, 0])]
            newest = Cells(newest.x, newest.count, newest.mean, scatter)
        self.outlook = Outlook(forecaster, self.family.options, newest, whole, with_merged)
        self.cycles = [*self.known_periods, *([DAY, WEEK] if self.outlook.timed else [])]

    @property
    def interpolation(self) -> Interpolation:
        if self._interpolation is None:
            periods = [*self.known_periods]
            if self.outlook.timed:
                periods += [p for p in (DAY, YEAR) if varies_in_phase(self.x[-RECENT:], p)]
            self._interpolation = Interpolation(
                self.family, self.summary, *self._for_interpolation(), periods
            )
            self._interpolation.memo, self._interpolation.steady = self.memo, self.steady_stretches
        return self._interpolation

    def _for_interpolation(self) -> tuple[Cells, int]:
        return self._every()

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
        periods = [period for period in self.cycles if step <= period / 2]
        if not periods or len(whole) < 2:
            return found
        if (whole[1:] - whole[:-1]).max() <= min(periods) * phases.UNSEEN_SHARE:
            return found
        whole, x = clock.local(whole, self.zone), clock.local(x, self.zone)
        for period in periods:
            found = np.maximum(found, phases.unseen(whole, step, period, x))
        return found

    def _left_open(self, x: Floats, found: Answer, unseen: Floats) -> Answer:
        """The answer, moved towards the level of the nearby readings and made wide."""
        rows = self.x.searchsorted(x).clip(0, max(len(self.x) - _NEARBY // 2, 0))[:, None]
        nearby = self.y.take(rows + np.arange(_NEARBY) - _NEARBY // 2, mode="clip")
        knots = found.knots + unseen * (nearby.mean(1) - found.knots[MEDIAN])
        knots = widened(knots, unseen * (UNSEEN_SPREAD * nearby.std(1)) ** 2)
        return Answer(knots, found.masses * (1 - unseen))

    def _least_slope(self) -> float:
        """For `Tailed`."""
        recent = self.y[-RECENT:]
        usual_change = float(np.abs(recent[1:] - recent[:-1]).sum()) / len(recent)
        return max(0.25 * usual_change, 1e-15 * abs(float(recent[-1])), 1e-150)

    @abstractmethod
    def _distribution(self, found: Answer) -> Distribution: ...

    def _reply(self, at: Floats) -> Reply:
        last, ahead = float(self.x[-1]), self.outlook.covers(at)
        found, coarse = Answer.blank(len(at)), np.zeros(len(at), bool)
        far = at > last + self.far_ahead * (last - self.x[0])
        if ahead.any():
            found.put(ahead, self.outlook.answer(at[ahead], lambda x: self._interpolated(x)[0]))
            far |= self.outlook.past_reach(at)
        if not ahead.all():
            found.knots[:, ~ahead], far[~ahead] = self._interpolated(at[~ahead])
            if self.merged and (coarse := ~ahead & self.interpolation.blurred(at)).any():
                found.knots[:, coarse] = self._with_profiles(at[coarse], found.knots[:, coarse])
        if (unseen := self._unseen(at)).any():
            found = self._left_open(at, found, unseen)
        return Reply(found, far, coarse, unseen > 0)

    def predict(self, x: Floats) -> Predicted:
        reply = self._reply(x[:, 0])
        return Predicted(self._distribution(reply.answer), reply.far, reply.warnings())

    def scores(self, x: Floats, count: int, rng: np.random.Generator) -> Floats:
        """[count, targets, 1]: normal scores that go together as the targets' errors do."""
        ahead, scores = self.outlook.covers(x[:, 0]), np.empty((count, len(x), 1))
        if ahead.any():
            scores[:, ahead, 0] = self.outlook.scores(x[ahead, 0], count, rng)
        if not ahead.all():
            drawn = sampling.matched_draws(self.interpolation, x[~ahead], count, rng)
            scores[:, ~ahead] = self.interpolation.predict(x[~ahead]).distribution.z(drawn)
        return scores.clip(-8, 8)

    def sample(self, x: Floats, count: int, rng: np.random.Generator) -> Floats:
        """The graphs set how targets go together, and `predict` each one's distribution."""
        return self.predict(x).distribution.value_at(self.scores(x, count, rng))

    def feeds_back(self, x: Floats) -> bool:
        return not self.outlook.covers(x[:, 0]).all()

    def sites(self) -> Floats:
        return self.x[:, None]

    def bounds(self) -> Floats:
        return self.interpolation.bounds()
