"""Put the newest cells on an even grid, and ask the forecasting graph what comes next."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cnpserve.core.arrays import Floats
from cnpserve.core.cancelling import checkpoint
from cnpserve.core.families.kriging.features.base import Cells
from cnpserve.core.families.series import clock
from cnpserve.core.families.series.cells import part, pooled, repeat_variance
from cnpserve.core.families.series.quantiles import blended, widened
from cnpserve.core.model import Graph

STEPS, HORIZON = 3072, 1024
"""The graph's history and its longest horizon, in steps."""
FEWEST = 8
FEWEST_UNEVEN = 100
"""Cells that the graph needs, if they lie on even steps and if they do not."""
FEWEST_RUNNING = 60
"""Changes in one direction, with none in the other, that mark a running total."""
LEAST_FILLED = 0.2
"""The least share of the recent steps that must hold a reading."""
SHORTEST_REACH = 40
"""Steps ahead that are answered however short the history is."""
_RECENT = 256
_ON_STEP = 0.15
"""An x within this share of a step of the grid lies on it."""
_STEPS_AT_ONCE = 256


class Spacing(NamedTuple):
    step: float
    even: bool
    """Whether the recent gaps are whole numbers of steps."""

    @classmethod
    def of(cls, x: Floats) -> "Spacing":
        """From two or more sorted, distinct x."""
        gaps = np.diff(x[-_RECENT - 1 :])
        ordered = np.sort(gaps)
        for usual in (ordered[(len(gaps) - 1) // 2], ordered[len(gaps) // 8]):
            steps = np.minimum(gaps / max(usual, 1e-150), 1e9)
            whole = np.maximum(np.rint(steps), 1)
            fitting = np.abs(steps - whole) < _ON_STEP
            if np.count_nonzero(fitting) >= 0.85 * len(gaps):
                # The mean evens out a clock's jitter, and the lengths of months.
                short = fitting & (whole <= 4)
                return cls(float(gaps[short].sum() / whole[short].sum()), True)
        return cls(float(ordered[: math.ceil(0.98 * len(gaps))].mean()), False)


def _running_rate(nodes: Floats, y: Floats) -> float:
    """The mean change for each step, if y only ever rises or only ever falls, as a meter does.

    It is taken out before the graph sees y, or it would dwarf the detail.
    """
    if len(y) < FEWEST_RUNNING:
        return 0.0
    changes = np.diff(y) * np.sign(y[-1] - y[0])
    if changes.min() < 0 or np.count_nonzero(changes) < FEWEST_RUNNING:
        return 0.0
    recent = max(0, len(y) - _RECENT)
    return float((y[-1] - y[recent]) / -nodes[recent])


class Forecast:
    """The graph's view of the cells at one step. x is on the local clock throughout."""

    def __init__(
        self, graph: Graph, cells: Cells, step: float, periods: Sequence[float], origin: float
    ) -> None:
        """`origin` is the x of the latest step, and `periods` are in steps."""
        self.graph, self.step, self.origin = graph, step, origin
        nodes = np.rint((cells.x[:, 0] - origin) / step)
        recent = slice(int(nodes.searchsorted(1 - STEPS)), None)
        cells, nodes = part(cells, recent), nodes[recent]
        if (repeated := nodes[1:] == nodes[:-1]).any():
            cells, nodes = pooled(cells, nodes), nodes[np.append(True, ~repeated)]
        self.nodes, self.last = nodes, float(cells.mean[-1])
        self.rate = _running_rate(nodes, cells.mean)
        changes = cells.mean - self.last - self.rate * nodes
        self.unit = float(np.ptp(changes))
        self.values = changes / (self.unit or 1)
        if len(nodes) < STEPS:
            self.values = np.interp(np.arange(1.0 - STEPS, 1), nodes, self.values)
        self.observed = np.zeros(STEPS, np.float32)
        self.observed[nodes.astype(np.intp) + STEPS - 1] = 1
        self.periods = np.array([*periods, 0, 0][:2])
        # The graph forecasts a step's mean, which n points scatter about by (n - 1) / n of this.
        latest = part(cells, slice(-_RECENT, None))
        variance, freedom = repeat_variance(latest)
        self.noise = variance * freedom / (freedom + len(latest.count))
        self.reach = min(HORIZON, max(SHORTEST_REACH, 2 * (1 - nodes[0]))) * step
        """How far past the origin it answers."""

    @property
    def usable(self) -> bool:
        recent = self.nodes[-_RECENT:]
        gaps = np.sort(np.diff(recent))
        # One long outage is no reason to give up on the steps on either side of it.
        filled = len(gaps) - 1 >= LEAST_FILLED * gaps[:-1].sum()
        return len(recent) >= FEWEST and self.unit > 0 and bool(filled)

    def _run(self, ahead: Floats) -> tuple[Floats, Floats, Floats]:
        """Knots [knots, steps], shares [steps, 4] and the response [HORIZON] at whole steps."""
        history, parts = (self.values[None], self.observed[None], self.periods[None]), []
        for start in range(0, len(ahead), _STEPS_AT_ONCE):
            checkpoint()
            parts.append(self.graph(*history, ahead[None, start : start + _STEPS_AT_ONCE]))
        quantiles, shares = (np.concatenate([found[i][0] for found in parts]) for i in (0, 1))
        knots = self.last + self.unit * np.maximum.accumulate(quantiles.T.astype(np.float64))
        if self.rate:
            knots += self.rate * ahead
            knots = np.maximum(knots, self.last) if self.rate > 0 else np.minimum(knots, self.last)
        return widened(knots, self.noise) if self.noise else knots, shares, parts[0][2][0]

    def steps_to(self, x: Floats) -> Floats:
        """How many steps ahead each x lies, from 1 to HORIZON. Nearly whole ones are whole."""
        ahead = ((x - self.origin) / self.step).clip(1, HORIZON)
        whole = np.rint(ahead)
        # Months and years are whole steps of uneven length.
        slack = _ON_STEP if self.step > clock.WEEK * 3.9 and self.periods[0] else 1e-6
        return np.where(np.abs(ahead - whole) <= slack, whole, ahead)

    def knots(self, x: Floats) -> Floats:
        """[knots, targets], interpolated between whole steps."""
        ahead = self.steps_to(x)
        before, after = np.floor(ahead), np.ceil(ahead)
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


def periods_in_steps(step: float, known: Sequence[float], timed: bool) -> list[float]:
    """The user's periods first, then the calendar's, shortest first among the two that are used."""
    given = [period / step for period in known if 2 <= period / step <= STEPS]
    given = [round(period) if abs(period - round(period)) < 0.01 else period for period in given]
    calendar = clock.cycles_in_steps(step) if timed else []
    others = [cycle for cycle in calendar if all(abs(cycle / p - 1) > 0.01 for p in given)]
    return sorted([*given, *others][:2])
