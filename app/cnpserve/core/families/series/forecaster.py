"""The forecast of version 3, whose graph takes the readings as they are."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from cnpserve.core.arrays import Floats
from cnpserve.core.batching import Call, Preparation, run_alone
from cnpserve.core.families.cells import Cells
from cnpserve.core.families.series.answers import Answer
from cnpserve.core.families.series.forecasting import Forecast, Run
from cnpserve.core.families.series.inputs import Readings, for_forecaster
from cnpserve.core.families.series.screening import nearest_readings
from cnpserve.core.model import Graph
from cnpserve.core.times import DAY


class Circumstances(NamedTuple):
    """What a forecast is told besides its cells. x is on the local clock."""

    graph: Graph
    timed: bool
    raw: tuple[Floats, Floats] | None
    """The x and y of the readings as they came, if the screen has moved any."""
    effect: Callable[[Floats], Floats] | None
    """What drivers and holidays add at any x."""


class ScreenedForecast(Forecast):
    def __init__(
        self,
        told: Circumstances,
        cells: Cells,
        step: float,
        periods: Sequence[float],
        origin: float,
    ) -> None:
        super().__init__(cells, step, periods, origin)
        self.told, x, y = told, self.cells.x[:, 0], self.cells.mean
        raw = y
        if told.raw is not None:
            rows = told.raw[0].searchsorted(x).clip(max=len(told.raw[0]) - 1)
            raw = np.where(told.raw[0][rows] == x, told.raw[1][rows], y)
        effect = told.effect(x) if told.effect else None
        days = step / DAY * told.timed
        readings = Readings(self.nodes, raw, effect, periods, origin / DAY, days)
        self.scaled = for_forecaster(readings, y)
        self.latest, self._latest_counts = float(raw[-1]), raw[-1] == y[-1]
        self.usable = self.usable and bool(y.max() > y.min())
        self._kept: tuple[bytes, Run] | None = None

    def preparation(self, ahead: Floats) -> Preparation:
        """Runs the graph at whole steps, unless that was its last run."""
        if self._kept and self._kept[0] == ahead.tobytes():
            return
        inputs, centre, unit = self.scaled
        effect: Floats = np.zeros(len(ahead))
        if self.told.effect:
            effect = self.told.effect(self.origin + ahead * self.step) / unit
        outputs = yield Call(self.told.graph, (*inputs, ahead, effect))
        quantiles, piles, masses, shares, response = outputs
        if masses.any():
            ends = nearest_readings(self.cells.mean, centre + unit * piles[:2].astype(float))
            self.piles = np.append(ends, self.latest)
        knots = centre + unit * np.maximum.accumulate(quantiles.T, dtype=np.float64)
        # The mean of a step's points may stay put while each of them does not.
        masses = masses.T.astype(float) * (not self.noise)
        # That y stays on a reading which was set aside is no part of the forecast.
        masses[-1] *= self._latest_counts
        self._kept = ahead.tobytes(), Run(Answer(self._of_points(knots), masses), shares, response)

    def _run(self, ahead: Floats) -> Run:
        while not (kept := self._kept) or kept[0] != ahead.tobytes():
            run_alone(self.preparation(ahead))
        return kept[1]
