"""Answers among a stretch of cells, from the interpolating graph and version 1's features."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cnpserve.core.arrays import Floats
from cnpserve.core.families.cells import Cells
from cnpserve.core.families.frozen.kriging.features.seasons import Fit, Season, trend_columns
from cnpserve.core.families.frozen.kriging.features.series import SeriesFeatures
from cnpserve.core.families.frozen.kriging.posterior import kriged
from cnpserve.core.families.frozen.kriging.trivial import Trivial
from cnpserve.core.families.posterior import FAR, Gaussians
from cnpserve.core.model import Graph

EXACT = 1e-6
"""A line is exact if it leaves less than this share of y's standard deviation."""
NEARLY_STRAIGHT = 0.02
"""A line that leaves less than this share is taken out first, or it would hide the detail."""
_MOST_HARMONICS = 6
_HARMLESS_FREQUENCY = 0.15
"""Cycles per extent. A period that the features find to within this needs no help."""


def closed_form(cells: Cells) -> Trivial | None:
    """The answer for one place, a constant or an exact line."""
    found = Trivial.of(cells)
    if found is None:
        return None
    level, scale = cells.moments
    if scale <= 1e-14 * abs(level) + 1e-140:
        # A constant has no scale of its own. Its level is none either: zero is a convention.
        unit = max(1.0, 1e-9 * abs(level))
        return replace(found, sd=found.sd / found.change * unit, change=unit)
    if found.slope.any():
        misses = cells.mean - found.predict(cells.x, np.zeros(len(cells.x)))[0][:, 0]
        left = math.sqrt(np.mean(misses**2 + cells.scatter / cells.count))
        if left > EXACT * scale + 1e-15 * abs(level):
            return None
    return found


def is_exact(cells: Cells) -> bool:
    """Whether `closed_form` has an answer. Three cells rule that out quickly for most data."""
    middle = len(cells.mean) // 2
    x0, x1, x2 = (float(cells.x[row, 0]) for row in (0, middle, -1))
    y0, y1, y2 = (float(cells.mean[row]) for row in (0, middle, -1))
    miss = abs(y1 - y0 - (y2 - y0) * ((x1 - x0) / (x2 - x0)))
    return miss <= 100 * EXACT * abs(y2 - y0) + 1e-13 * abs(y0) and bool(closed_form(cells))


class _KnownSeason:
    """A cycle of known period, fitted beside a trend by Bayesian ridge regression."""

    def __init__(self, features: SeriesFeatures, z: Floats, period: float) -> None:
        u, frequency = features.u, features.extent / period
        most = min(_MOST_HARMONICS, 1 + len(u) // 8)
        self.season = Season(frequency, most, 0)
        trend = Fit.of_trend(u, z)
        self.fit, self.start = trend.with_season(u, z, self.season, False), len(trend.weights)

    def at(self, u: Floats) -> tuple[Floats, Floats]:
        """The cycle's mean and variance, in standard units."""
        columns = self.season.columns(u)
        padded = np.concatenate([0 * trend_columns(u, self.start), columns])
        return self.fit.weights[self.start :] @ columns, self.fit.noise * self.fit.leverage(padded)


class Smoother:
    def __init__(self, graph: Graph, cells: Cells, periods: Sequence[float] = ()) -> None:
        """`periods` are lengths of x that y may repeat at."""
        self.graph, self.repeats = graph, bool(cells.scatter.any())
        self.trivial, self.known = closed_form(cells), None
        if self.trivial:
            return
        x, (level, scale) = cells.x[:, 0], cells.moments
        self.start, self.extent = x[0], x[-1] - x[0]
        u = (x - self.start) / self.extent
        self.middle, self.slope = u.mean(), 0.0
        slope = float((u - self.middle) @ (cells.mean - level)) / (u.var() * len(u))
        straightened = replace(cells, mean=cells.mean - slope * (u - self.middle))
        if len(x) >= 20 and 0 < straightened.moments[1] < NEARLY_STRAIGHT * scale:
            cells, self.slope = straightened, slope
        self.features = SeriesFeatures(cells)
        self.scale = self.features.scale
        if known := self._missed_season(cells, periods):
            self.known = known
            rest = cells.mean - self.scale * known.at(u)[0]
            self.features = SeriesFeatures(replace(cells, mean=rest))

    def _missed_season(self, cells: Cells, periods: Sequence[float]) -> _KnownSeason | None:
        """The likeliest of the periods, if it beats what the features found by themselves."""
        model, z = self.features.model, (cells.mean - self.features.centre) / self.scale
        found = model.seasons[0].frequency
        # A period that was searched for has had many chances to fit by luck.
        best, bar = (
            None,
            max(model.fits[0].evidence + 1, model.fits[1].evidence - math.log(found) - 2),
        )
        for period in periods:
            frequency = self.extent / period
            if (
                len(z) < 6
                or not 1 < frequency < 1e6
                or abs(frequency - found) < _HARMLESS_FREQUENCY
            ):
                continue
            season = _KnownSeason(self.features, z.clip(-5, 5), period)
            if season.fit.evidence > bar:
                best, bar = season, season.fit.evidence
        return best

    def predict(self, x: Floats) -> Gaussians:
        """At x [targets, 1]."""
        if self.trivial:
            beyond = np.minimum(self.trivial.beyond(x), 1e6)
            return Gaussians(*self.trivial.predict(x, beyond), beyond > FAR)
        mean, sd, far = kriged(self.graph, self.features, x, self.repeats)
        u = ((x[:, 0] - self.start) / self.extent).clip(-1e6, 1e6)
        if self.slope:
            mean = mean + self.slope * (u - self.middle)[:, None]
            outside = np.maximum(np.abs(u - 0.5) - 0.5, 0)[:, None]
            sd = np.hypot(sd, 0.3 * self.slope * outside**2 / (1 + outside))
        if self.known:
            cycle, variance = self.known.at(u)
            mean = mean + self.scale * cycle[:, None]
            sd = np.hypot(sd, self.scale * np.sqrt(variance)[:, None])
        return Gaussians(mean, sd, far)
