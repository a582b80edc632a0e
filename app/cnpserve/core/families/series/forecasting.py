"""Put the newest cells on an even grid, and ask the forecasting graph what comes next."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cnpserve.core.arrays import Floats
from cnpserve.core.families.cells import Cells
from cnpserve.core.families.series.answers import PILES, Answer, Piled
from cnpserve.core.families.series.cells import part, pooled
from cnpserve.core.families.series.inputs import HORIZON, STEPS
from cnpserve.core.families.series.quantiles import SCORES, Tailed, widened
from cnpserve.core.timeline.spacing import ON_STEP
from cnpserve.core.times import WEEK

FEWEST = 8
FEWEST_UNEVEN = 100
"""Cells that the graph needs, if they lie on even steps and if they do not."""
LEAST_FILLED = 0.2
"""The least share of the recent steps that must hold a reading."""
SHORTEST_REACH = 40
"""Steps ahead that are answered however short the history is."""
_RECENT = 256


def _well_filled(nodes: Floats) -> bool:
    """One long outage is no reason to give up on the steps on either side of it."""
    span = float(nodes[-1] - nodes[0])
    if len(nodes) < LEAST_FILLED * span:
        span -= np.diff(nodes).max()
    return len(nodes) >= LEAST_FILLED * span


class Run(NamedTuple):
    answer: Answer
    shares: Floats
    """[steps, 4]: of each error among its sources."""
    response: Floats
    """[HORIZON]: of the linear forecast to one innovation."""


class Forecast(ABC):
    """The graph's view of the cells at one step. x is on the local clock throughout."""

    def __init__(self, cells: Cells, step: float, periods: Sequence[float], origin: float) -> None:
        """`origin` is the x of the latest step, and `periods` are in steps."""
        self.step, self.periods, self.origin = step, periods, origin
        self.piles = np.zeros(PILES)
        """The values that the masses of its answers stand for, once it has given one."""
        cells = part(
            cells, slice(int(cells.x[:, 0].searchsorted(origin - (STEPS - 0.6) * step)), None)
        )
        nodes = np.rint((cells.x[:, 0] - origin) / step)
        if (repeated := nodes[1:] == nodes[:-1]).any():
            cells, nodes = pooled(cells, nodes), nodes[np.append(True, ~repeated)]
        self.cells, self.nodes = cells, nodes
        """The cell on each step that has one, and its number, up to 0 at the origin."""
        # The graph forecasts a step's mean, and a point also scatters about that mean.
        self.noise = float(cells.scatter[-_RECENT:].sum() / cells.count[-_RECENT:].sum())
        self.reach = min(HORIZON, max(SHORTEST_REACH, 2 * (1 - float(nodes[0])))) * step
        """How far past the origin it answers."""
        self.usable = len(nodes) >= FEWEST and _well_filled(nodes[-_RECENT:])

    @abstractmethod
    def _run(self, ahead: Floats) -> Run:
        """The graph's outputs at whole steps."""

    def _of_points(self, knots: Floats) -> Floats:
        return widened(knots, self.noise) if self.noise else knots

    def steps_to(self, x: Floats) -> Floats:
        """How many steps ahead each x lies, from 1 to HORIZON. Nearly whole ones are whole."""
        ahead = ((x - self.origin) / self.step).clip(1, HORIZON)
        whole = np.rint(ahead)
        # Months and years are whole steps of uneven length.
        slack = ON_STEP if self.step > WEEK * 3.9 and self.periods else 1e-6
        return np.where(np.abs(ahead - whole) <= slack, whole, ahead)

    def needed(self, x: Floats) -> Floats:
        """The whole steps from which x is answered."""
        ahead = self.steps_to(x)
        if len(x) <= _RECENT and (ahead == np.floor(ahead)).all():
            return ahead
        return np.union1d(np.floor(ahead), np.ceil(ahead))

    def answer(self, x: Floats) -> Answer:
        """Interpolated between whole steps. The arrays are the caller's own."""
        ahead, needed = self.steps_to(x), self.needed(x)
        found = self._run(needed).answer
        if np.array_equal(ahead, needed):
            return Answer(found.knots.copy(), found.masses.copy())
        before, after = np.floor(ahead), np.ceil(ahead)
        earlier, later = (found.take(needed.searchsorted(steps)) for steps in (before, after))
        return earlier.towards(later, ahead - before)

    def knots(self, x: Floats) -> Floats:
        """[knots, targets]: quantiles with the piles taken in, for blending with other answers."""
        knots, masses = self.answer(x)
        whole = Piled.of(Tailed(knots[..., None], least_slope=1e-150), self.piles, masses)
        return whole.value_at(SCORES[:, None, None])[..., 0] if masses.any() else knots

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
