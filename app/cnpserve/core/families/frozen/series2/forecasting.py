"""Version 2's forecast: a running total or a steady trend is taken out before the graph runs."""

from collections.abc import Sequence

import numpy as np

from cnpserve.core.arrays import Floats
from cnpserve.core.cancelling import checkpoint
from cnpserve.core.families.cells import Cells
from cnpserve.core.families.frozen.series2.drift import running_total, steady_trend
from cnpserve.core.families.series.answers import Answer
from cnpserve.core.families.series.filling import filled
from cnpserve.core.families.series.forecasting import Forecast, Run
from cnpserve.core.families.series.inputs import STEPS
from cnpserve.core.families.series.quantiles import widened
from cnpserve.core.model import Graph

_ALL_OBSERVED = np.ones(STEPS, np.float32)


class RuledForecast(Forecast):
    def __init__(
        self, graph: Graph, cells: Cells, step: float, periods: Sequence[float], origin: float
    ) -> None:
        super().__init__(cells, step, periods, origin)
        cells, nodes = self.cells, self.nodes
        self.graph, self.last = graph, float(cells.mean[-1])
        cycle = max((period for period in periods if period <= -nodes[0] / 2), default=0)
        drift = running_total(nodes, cells.mean, cycle) or steady_trend(nodes, cells.mean)
        self.drift = drift
        changes = (drift.y - drift.rate * nodes if drift else cells.mean) - self.last
        self.unit = float(changes.max() - changes.min())
        self.values, self.observed = changes / (self.unit or 1), _ALL_OBSERVED
        if len(nodes) < STEPS:
            known = nodes.astype(np.intp) + STEPS - 1
            self.values = filled(STEPS, known, self.values, periods)
            self.observed = np.zeros(STEPS, np.float32)
            self.observed[known] = 1
        self.usable = self.usable and self.unit > 0

    def _run(self, ahead: Floats) -> Run:
        checkpoint()
        inputs = (self.values, self.observed, np.array([*self.periods, 0, 0][:2]), ahead)
        quantiles, shares, response = self.graph(*(array[None] for array in inputs))
        knots = self.last + self.unit * np.maximum.accumulate(quantiles[0].T, dtype=np.float64)
        if drift := self.drift:
            knots = widened(knots, (drift.rate_sd * ahead) ** 2) + drift.rate * ahead
            if drift.one_way:
                knots = (np.maximum if drift.rate > 0 else np.minimum)(knots, self.last)
        return Run(Answer.without_piles(self._of_points(knots)), shares[0], response[0])
