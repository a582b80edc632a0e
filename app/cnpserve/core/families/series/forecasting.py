"""Put the newest cells on an even grid, and ask the forecasting graph what comes next."""

from collections.abc import Sequence

import numpy as np

from cnpserve.core.arrays import Floats
from cnpserve.core.cancelling import checkpoint
from cnpserve.core.families.cells import Cells
from cnpserve.core.families.series.cells import part, pooled
from cnpserve.core.families.series.drift import running_total, steady_trend
from cnpserve.core.families.series.filling import filled
from cnpserve.core.families.series.quantiles import blended, widened
from cnpserve.core.model import Graph
from cnpserve.core.timeline.spacing import ON_STEP
from cnpserve.core.times import WEEK

STEPS, HORIZON = 3072, 1024
"""The graph's history and its longest horizon, in steps."""
FEWEST = 8
FEWEST_UNEVEN = 100
"""Cells that the graph needs, if they lie on even steps and if they do not."""
LEAST_FILLED = 0.2
"""The least share of the recent steps that must hold a reading."""
SHORTEST_REACH = 40
"""Steps ahead that are answered however short the history is."""
_RECENT = 256
_ALL_OBSERVED = np.ones(STEPS, np.float32)


def _well_filled(nodes: Floats) -> bool:
    """One long outage is no reason to give up on the steps on either side of it."""
    span = float(nodes[-1] - nodes[0])
    if len(nodes) < LEAST_FILLED * span:
        span -= np.diff(nodes).max()
    return len(nodes) >= LEAST_FILLED * span


class Forecast:
    """The graph's view of the cells at one step. x is on the local clock throughout."""

    def __init__(
        self, graph: Graph, cells: Cells, step: float, periods: Sequence[float], origin: float
    ) -> None:
        """`origin` is the x of the latest step, and `periods` are in steps."""
        self.graph, self.step, self.origin = graph, step, origin
        cells = part(
            cells, slice(int(cells.x[:, 0].searchsorted(origin - (STEPS - 0.6) * step)), None)
        )
        nodes = np.rint((cells.x[:, 0] - origin) / step)
        if (repeated := nodes[1:] == nodes[:-1]).any():
            cells, nodes = pooled(cells, nodes), nodes[np.append(True, ~repeated)]
        self.periods, self.last = np.array([*periods, 0, 0][:2], float), float(cells.mean[-1])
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
        # The graph forecasts a step's mean, and a point also scatters about that mean.
        self.noise = float(cells.scatter[-_RECENT:].sum() / cells.count[-_RECENT:].sum())
        self.reach = min(HORIZON, max(SHORTEST_REACH, 2 * (1 - float(nodes[0])))) * step
        """How far past the origin it answers."""
        self.usable = len(nodes) >= FEWEST and self.unit > 0 and _well_filled(nodes[-_RECENT:])

    def _run(self, ahead: Floats) -> tuple[Floats, Floats, Floats]:
        """Knots [knots, steps], shares [steps, 4] and the response [HORIZON] at whole steps."""
        checkpoint()
        inputs = (self.values, self.observed, self.periods, ahead)
        quantiles, shares, response = self.graph(*(array[None] for array in inputs))
        knots = self.last + self.unit * np.maximum.accumulate(quantiles[0].T, dtype=np.float64)
        if drift := self.drift:
            knots = widened(knots, (drift.rate_sd * ahead) ** 2) + drift.rate * ahead
            if drift.one_way:
                knots = (np.maximum if drift.rate > 0 else np.minimum)(knots, self.last)
        return widened(knots, self.noise) if self.noise else knots, shares[0], response[0]

    def steps_to(self, x: Floats) -> Floats:
        """How many steps ahead each x lies, from 1 to HORIZON. Nearly whole ones are whole."""
        ahead = ((x - self.origin) / self.step).clip(1, HORIZON)
        whole = np.rint(ahead)
        # Months and years are whole steps of uneven length.
        slack = ON_STEP if self.step > WEEK * 3.9 and self.periods[0] else 1e-6
        return np.where(np.abs(ahead - whole) <= slack, whole, ahead)

    def knots(self, x: Floats) -> Floats:
        """[knots, targets], interpolated between whole steps."""
        ahead = self.steps_to(x)
        before, after = np.floor(ahead), np.ceil(ahead)
        if len(x) <= _RECENT and (before == after).all():
            return self._run(ahead)[0]
        needed = np.union1d(before, after)
        knots = self._run(needed)[0]
        earlier, later = knots[:, needed.searchsorted(before)], knots[:, needed.searchsorted(after)]
        return blended(earlier, later, ahead - before)

    def scores(self, x: Floats, count: int, rng: np.random.Generator) -> Floats:
        """[count, targets]: standard normal scores that go together as the forecast's errors do.

        Each is a blend, by the graph's shares, of noise of its own, a draw common to all, a random
        walk, and the linear forecast's error: fresh innovations convolved with its response.
        """
        distinct, which = np.unique(x, return_inverse=True)
        ahead = np.rint(self.steps_to(distinct))
        needed, index = np.unique(ahead, return_inverse=True)
        _, shares, response = self._run(needed)
        lag = (needed[:, None] - 1 - np.arange(needed[-1])).astype(np.intp)
        loadings = np.where(lag >= 0, response[lag], 0)
        loadings /= np.linalg.norm(loadings, axis=1, keepdims=True)
        linear = rng.standard_normal((count, len(lag[0]))) @ loadings.T
        # The walk goes on past the horizon, so that far targets do not move as one.
        time = np.maximum((distinct - self.origin) / self.step, 1e-9).clip(0, 1e150)
        moves = rng.standard_normal((count, len(time))) * np.sqrt(np.diff(time, prepend=0).clip(0))
        own, common, walk, carried = np.sqrt(shares[index].T)
        found: Floats = (
            own * rng.standard_normal(moves.shape)
            + common * rng.standard_normal((count, 1))
            + walk * moves.cumsum(1) / np.sqrt(time)
            + carried * linear[:, index]
        )
        return found[:, which]
