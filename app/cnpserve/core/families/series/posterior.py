"""A version 2 curve made ready to answer: which graph answers where, and what to warn of."""

import math
from typing import TYPE_CHECKING

import numpy as np

from cnpserve.core import sampling
from cnpserve.core.arrays import Floats, Mask
from cnpserve.core.families.kriging.features.base import Cells
from cnpserve.core.families.kriging.posterior import FAR
from cnpserve.core.families.posterior import NARROWEST, Posterior, Predicted
from cnpserve.core.families.series import clock, forecasting, outliers, strays
from cnpserve.core.families.series.cells import part
from cnpserve.core.families.series.forecasting import Forecast, Spacing, periods_in_steps
from cnpserve.core.families.series.interpolation import Interpolation
from cnpserve.core.families.series.layout import Layout
from cnpserve.core.families.series.quantiles import (
    MEDIAN,
    Tailed,
    blended,
    normal_knots,
    spread_of,
    widened,
)
from cnpserve.core.families.series.smoothing import closed_form
from cnpserve.core.families.series.table import cells_of
from cnpserve.core.replies import Notice, notice
from cnpserve.core.summary import Summary

if TYPE_CHECKING:
    from cnpserve.core.families.series.family import AgeingSeries

UNSEEN_SPREAD = 3.5
"""At a phase that was never seen, the sd is this many times that of the nearby readings."""
FINE_REACH = 2 * clock.HOUR
"""How far a forecast is trusted if its steps are too short for it to see whole days."""
_ON_LIMIT = 0.05
"""A quantile within this share of y's usual step of a limit lies on it."""
_RECENT, _NEARBY = 512, 40


def _targets_warning(code: str, which: Mask, text: str) -> list[Notice]:
    if not which.any():
        return []
    where = f"{which.sum():,} of {len(which):,} targets, the first at index {which.argmax()},"
    return [notice(code, f"{where} {text}")]


class SeriesPosterior(Posterior):
    """Past the last x, forecasts at ever longer steps hand over to one another, and the last to
    the interpolation. Each hand-over is a blend of quantiles, so answers have no jumps."""

    def __init__(self, family: "AgeingSeries", summary: Summary) -> None:
        super().__init__(family, summary)
        self.zone, self.known_periods = family.options.timezone, family.options.periods or []
        self.cells = cells = self._without_outliers(self._without_strays(family, summary))
        self.x = cells.x[:, 0]
        self.merged = int(self.x.searchsorted(Layout.of(summary.frame).whole_from))
        self.floor, self.ceiling = outliers.limits(cells.mean)
        self.usual_change = float(np.abs(np.diff(cells.mean[-_RECENT:])).sum())
        self.usual_change /= min(len(self.x), _RECENT)
        self._interpolation: Interpolation | None = None
        self._hourly: list[Forecast] | None = None
        self.spacing, self.timed, self.forecast = Spacing(math.inf, False), False, None
        if len(self.x) >= forecasting.FEWEST and self.x[-1] - self.x[0] > NARROWEST:
            self._prepare_forecast()

    def _without_strays(self, family: "AgeingSeries", summary: Summary) -> Cells:
        cells, (kept, first) = cells_of(summary), family.usable(summary)
        if kept.start > first or kept.stop < len(cells.count):
            rows = np.r_[first : kept.start, kept.stop : len(cells.count)]
            self.warnings.append(strays.stray_points(cells.x[rows, 0], cells.count[rows].sum()))
        return part(cells, kept)

    def _without_outliers(self, cells: Cells) -> Cells:
        if (far := outliers.far_values(cells.mean)) is None:
            return cells
        y = self.family.transforms.backward_values(cells.mean[far])
        self.warnings.append(outliers.outliers(cells.x[far, 0], y))
        return part(cells, ~far)

    def _on_local_clock(self, cells: Cells) -> Cells:
        """Of an hour that comes twice, only the second is kept."""
        if not self.zone:
            return cells
        x = clock.local(cells.x[:, 0], self.zone)
        kept = np.append(x[:-1] < np.minimum.accumulate(x[:0:-1])[::-1], True)
        return part(Cells(x[:, None], cells.count, cells.mean, cells.scatter), kept)

    def _forecast_at(self, cells: Cells, step: float, origin: float) -> Forecast | None:
        periods = periods_in_steps(step, self.known_periods, self.timed)
        forecast = Forecast(self.model.decoder, cells, step, periods, origin)
        return forecast if forecast.usable else None

    def _prepare_forecast(self) -> None:
        enough = len(self.x) - self.merged >= 48 or not self.merged
        cells = self._on_local_clock(part(self.cells, slice(self.merged if enough else 0, None)))
        x = cells.x[:, 0]
        if len(x) < forecasting.FEWEST or x[-1] - x[-forecasting.FEWEST] <= NARROWEST:
            return
        self.spacing = Spacing.of(x)
        self.timed = clock.is_time(float(x[-1]), self.spacing.step, self.zone)
        if self.spacing.even or len(x) >= forecasting.FEWEST_UNEVEN:
            ends = part(cells, np.linspace(0, len(x) - 1, forecasting.FEWEST).astype(np.intp))
            if not (closed_form(ends) and closed_form(cells)):
                self.forecast = self._forecast_at(cells, self.spacing.step, float(x[-1]))
        sees_days = clock.DAY / self.spacing.step <= clock.LONGEST_DAY
        if self.forecast and not sees_days and self.hourly:
            self.forecast.reach = min(self.forecast.reach, FINE_REACH)

    @property
    def hourly(self) -> list[Forecast]:
        """A forecast of hourly means, if the steps are shorter and there are two days of them."""
        if self._hourly is None:
            found = None
            if self.forecast and self.timed and self.spacing.step < 0.75 * clock.HOUR:
                cells = self._on_local_clock(self.cells)
                # Cells that are several hours wide have lost the daily cycle.
                wide = (np.diff(cells.x[: self.merged, 0]) > 2.5 * clock.HOUR) & (
                    cells.count[1 : self.merged] > 1
                )[: max(self.merged - 1, 0)]
                run = np.convolve(wide, np.ones(3), "same") >= 2 if len(wide) > 2 else wide
                cells = part(cells, slice(int(run.nonzero()[0].max(initial=-1)) + 1, None))
                if cells.x[-1, 0] - cells.x[0, 0] >= 2 * clock.DAY:
                    origin = cells.x[-1, 0] - (clock.HOUR - self.spacing.step) / 2
                    found = self._forecast_at(cells, clock.HOUR, float(origin))
            self._hourly = [found] if found else []
        return self._hourly

    @property
    def interpolation(self) -> Interpolation:
        if self._interpolation is None:
            periods = [*self.known_periods]
            if self.timed:
                # A cycle that the steps keep in one phase cannot be fitted.
                periods += [p for p in (clock.DAY, clock.YEAR) if self._varies_in_phase(p)]
            self._interpolation = Interpolation(
                self.family, self.summary, self.cells, self.merged, periods
            )
        return self._interpolation

    def _varies_in_phase(self, period: float) -> bool:
        angle = 2 * math.pi * (self.x[-_RECENT:] / period % 1)
        return bool(np.hypot(np.cos(angle).mean(), np.sin(angle).mean()) < 0.7)

    def _interpolated(self, x: Floats) -> tuple[Floats, Mask]:
        mean, sd, far = self.interpolation.gaussians(x[:, None])
        return normal_knots(mean[:, 0], sd[:, 0]), far

    def _ahead(self, x: Floats, first: Forecast) -> Floats:
        """[knots, targets] at x past the last one."""
        local = clock.local(x, self.zone)
        knots = first.knots(np.minimum(local, first.origin + first.reach))
        # Within the first step, the forecast sets out from the interpolation's last answer.
        if (early := (x - self.x[-1] < 0.75 * first.step).nonzero()[0]).size:
            share = np.sqrt((x[early] - self.x[-1]) / (0.75 * first.step))
            knots[:, early] = blended(self._interpolated(self.x[-1:])[0], knots[:, early], share)
        if local.max() <= first.origin + first.reach / 2:
            return knots
        earlier = first
        for later in [*self.hourly, None]:
            share = (2 * (local - earlier.origin) / earlier.reach - 1).clip(0, 1)
            if not (rows := share.nonzero()[0]).size:
                break
            if later:
                answer = later.knots(np.minimum(local[rows], later.origin + later.reach))
                earlier = later
            else:
                answer = self._interpolated(x[rows])[0]
                # What is further off is no better known.
                lacking = spread_of(knots[:, rows]) ** 2 - spread_of(answer) ** 2
                answer = widened(answer, np.maximum(lacking, 0))
            knots[:, rows] = blended(knots[:, rows], answer, share[rows])
        return knots

    def _unseen(self, x: Floats) -> Floats:
        """[targets]: from 0 to 1, how deep each lies in a phase that the data never covers."""
        found, whole = np.zeros(len(x)), self.x[self.merged :]
        periods = [*self.known_periods, *([clock.DAY, clock.WEEK] if self.timed else [])]
        step = self.spacing.step
        periods = [period for period in periods if step <= period / 4]
        if (
            not periods
            or len(whole) < 2
            or np.diff(whole).max() < min(periods) * clock.UNSEEN_SHARE
        ):
            return found
        whole, x = clock.local(whole, self.zone), clock.local(x, self.zone)
        for period in periods:
            found = np.maximum(found, clock.unseen(whole, step, period, x))
        return found

    def _distribution(self, knots: Floats) -> Tailed:
        near = _ON_LIMIT * self.usual_change
        if self.floor > -math.inf:
            knots = np.where(knots < self.floor + near, self.floor, knots)
        if self.ceiling < math.inf:
            knots = np.where(knots > self.ceiling - near, self.ceiling, knots)
        least = max(0.25 * self.usual_change, 1e-15 * abs(self.cells.mean[-1]), 1e-150)
        return Tailed(knots[..., None], least, self.floor, self.ceiling)

    def predict(self, x: Floats) -> Predicted:
        at = x[:, 0]
        ahead = at > self.x[-1] if self.forecast else np.zeros(len(at), bool)
        knots, far, warnings = np.empty((2 * MEDIAN + 1, len(at))), np.empty(len(at), bool), []
        if self.forecast and ahead.any():
            knots[:, ahead] = self._ahead(at[ahead], self.forecast)
            far[ahead] = at[ahead] - self.x[-1] > FAR * (self.x[-1] - self.x[0])
        if not ahead.all():
            knots[:, ~ahead], far[~ahead] = self._interpolated(at[~ahead])
            warnings += self._coarseness(at, ~ahead)
        if (unseen := self._unseen(at)).any():
            rows = self.x.searchsorted(at).clip(0, len(self.x) - _NEARBY // 2)[:, None]
            nearby = self.cells.mean.take(rows + np.arange(_NEARBY) - _NEARBY // 2, mode="clip")
            knots = knots + unseen * (nearby.mean(1) - knots[MEDIAN])
            knots = widened(knots, unseen * (UNSEEN_SPREAD * nearby.std(1)) ** 2)
            text = "lie at a time of day or week that the data never covers. Their spread is wide."
            warnings += _targets_warning("unobserved_phase", unseen > 0, text)
        return Predicted(self._distribution(knots), far, warnings)

    def _coarseness(self, x: Floats, inside: Mask) -> list[Notice]:
        if not self.merged:
            return []
        text = (
            "lie where old points have been merged into cells, so finer detail counts as noise. "
            "For that detail, give the stretch a session of its own."
        )
        return _targets_warning("coarse_resolution", inside & self.interpolation.blurred(x), text)

    def sample(self, x: Floats, count: int, rng: np.random.Generator) -> Floats:
        """The graphs set how targets go together, and `predict` each one's distribution."""
        at = x[:, 0]
        ahead = at > self.x[-1] if self.forecast else np.zeros(len(at), bool)
        scores = np.empty((count, len(at), 1))
        if self.forecast and ahead.any():
            local = clock.local(at[ahead], self.zone)
            beyond = np.median(local) > self.forecast.origin + self.forecast.reach / 2
            forecast = self.hourly[0] if beyond and self.hourly else self.forecast
            scores[:, ahead, 0] = forecast.scores(local, count, rng)
        if not ahead.all():
            inside = x[~ahead]
            drawn = sampling.matched_draws(self.interpolation, inside, count, rng)
            scores[:, ~ahead] = self.interpolation.predict(inside).distribution.z(drawn)
        return self.predict(x).distribution.value_at(scores.clip(-8, 8))

    def sites(self) -> Floats:
        return self.cells.x

    def bounds(self) -> Floats:
        return self.interpolation.bounds()
