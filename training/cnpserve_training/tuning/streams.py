"""A user's streams, as a session sees them at any moment, and as series to cut tasks from."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cnpserve.core.backtesting import trusted
from cnpserve.core.context import Context
from cnpserve.core.engine import Engine
from cnpserve.core.families.series.drivers.posterior import InformedPosterior
from cnpserve.core.families.series.inputs import HORIZON, STEPS
from cnpserve.core.families.series.screened import ScreenedPosterior
from cnpserve.core.model import Model
from cnpserve.core.options import Options
from cnpserve.core.state import State
from cnpserve.core.timeline import clock
from cnpserve.core.times import DAY
from cnpserve.parsing.points import FilePoints
from cnpserve_training.tasks.streams.prior import Series

FEWEST = 40
"""Readings that a stream needs, to be learned from and then judged."""
HELD_OUT = 0.2
_USUAL_HORIZON = 64


@dataclass(frozen=True)
class Stream:
    name: str
    options: Options
    readings: Context
    """In order of x, and in the model's terms."""

    @classmethod
    def of(cls, points: FilePoints, options: Options, model: Model) -> "Stream":
        """Without wrong clocks and loggers' codes, which are neither taught nor judged by."""
        points = points.part(np.lexsort([points.y[:, 0], points.x[:, 0]]))
        columns = {} if points.drivers is None else {"drivers": points.drivers}
        readings = trusted(Context(points.x, points.y, (), columns))
        name = ", ".join(points.labels.values()) or points.y_names[0]
        return cls(name, options, Engine(model, options).transforms.forward(readings, "y"))

    def __len__(self) -> int:
        return len(self.readings.x)

    @cached_property
    def end(self) -> int:
        """The first row that is held out."""
        places = np.unique(x := self.readings.x[:, 0])
        return int(x.searchsorted(places[int((1 - HELD_OUT) * len(places))]))

    def before(self, engine: Engine, rows: slice) -> State:
        """A session with the readings before `rows`, told the drivers at those."""
        past = self.readings.part(slice(max(0, rows.start - STEPS), rows.start))
        state, later = State(engine, engine.family.encode(past)), self.readings.part(rows)
        return state.told(later.x, later.columns["drivers"]) if later.columns else state

    def origins(self) -> list[range]:
        """The rows to forecast from in training, in runs that each make one series.

        Their number grows as the root of the length: a long stream teaches more, but not alone.
        """
        first, run = min(self.end // 4, STEPS // 4), math.isqrt(self.end)
        return [range(row, min(row + run, self.end - 1)) for row in range(first, self.end - 1, run)]

    def series(self, model: Model, origins: range) -> Series | None:
        """The steps around these rows, or None if the forecaster would not be asked there.

        The serving code finds the step and the clock. It also fits the drivers, on earlier rows
        alone, so that their effect at a target is as fallible as it will be.
        """
        later = slice(origins.start + 1, min(origins.stop + HORIZON, self.end))
        posterior = self.before(Engine(model, self.options), later).posterior
        if isinstance(posterior, InformedPosterior):
            posterior = posterior.main
        assert isinstance(posterior, ScreenedPosterior)
        posterior.ready()
        if not (forecast := posterior.outlook.first):
            return None

        rows = slice(max(0, later.start - STEPS), later.stop)
        local = clock.local(self.readings.x[rows, 0], posterior.zone)
        steps = np.rint((local - forecast.origin) / forecast.step)
        kept = (steps > -STEPS) & (steps <= len(origins) + HORIZON)
        first = steps[kept].min()
        index = (steps[kept] - first).astype(np.intp)
        counts = np.bincount(index)
        observed, every = counts > 0, np.arange(len(counts))
        means = np.bincount(index, self.readings.y[rows, 0][kept])[observed] / counts[observed]
        y, x = (
            np.interp(every, every[observed], means),
            forecast.origin + (first + every) * forecast.step,
        )
        effect = posterior.effect(x) if posterior.effect else np.zeros(len(x))
        span = int(-first), int(min(len(origins) - 1 - first, len(x) - 2))
        if span[1] < span[0]:
            return None
        days = forecast.step / DAY * posterior.outlook.timed
        horizon = min(_USUAL_HORIZON, self.end // 4)
        periods = list(forecast.periods)
        return Series(y, y, observed, effect, periods, x[0] / DAY, days, span, horizon)
