"""The places that a suggestion may take: within bounds, on steps, and within limits on sums."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cnpserve.core.arrays import Floats, Mask
from cnpserve.core.inputs import Inputs
from cnpserve.core.values import lattice

_SCATTERED = 1600
_ALL_UP_TO = 4096
"""A region of so few places is searched in full."""
_ROUNDING = 1e-9
_DIGITS = 13
_MOST_PASSES = 200


class Sum(NamedTuple):
    weights: Floats
    """[axes]"""
    low: float
    high: float

    def shortfall(self, x: Floats) -> Floats:
        """[places]: what must be added to the sum to bring it within the limits."""
        total = x @ self.weights
        missing: Floats = total.clip(self.low, self.high) - total
        return missing

    def holds(self, x: Floats, tolerance: float = _ROUNDING) -> Mask:
        size = np.abs(x) @ np.abs(self.weights)
        return np.asarray(np.abs(self.shortfall(x)) <= tolerance * size)


def tidied(x: Floats) -> Floats:
    """Without the last bits, so that 3 steps of 0.1 are the 0.3 that a user would write."""
    distinct, places = np.unique(x, return_inverse=True)
    found = np.array([float(f"{value:.{_DIGITS}g}") + 0.0 for value in distinct.tolist()])
    return found[places].reshape(x.shape)


def among(x: Floats, others: Floats) -> Mask:
    """Which of the places x [places, axes] are in others [others, axes], but for rounding."""
    found = np.zeros(len(x), bool)
    if len(others):
        # A few last bits of each value are forgiven, however large the others are.
        order = x[:, 0].argsort()
        slack = 1e-14 * np.abs(others)
        starts = x[order, 0].searchsorted(others[:, 0] - slack[:, 0])
        stops = x[order, 0].searchsorted(others[:, 0] + slack[:, 0], "right")
        for index in np.flatnonzero(stops > starts):
            rows = order[starts[index] : stops[index]]
            close = np.abs(x[rows] - others[index]) <= slack[index]
            found[rows[close.all(1)]] = True
    return found


def _scattered(axes: int) -> Floats:
    """Evenly scattered places in the unit cube: an additive recurrence.

    Its steps are powers of the generalised golden ratio, the root of g^(axes + 1) = g + 1.
    """
    ratio = 2.0
    for _ in range(40):
        ratio = (1 + ratio) ** (1 / (axes + 1))
    found: Floats = (0.5 + np.arange(_SCATTERED)[:, None] * ratio ** -np.arange(1.0, axes + 1)) % 1
    return found


class Region:
    def __init__(self, inputs: Inputs, box: Floats, sums: Sequence[Sum] = ()) -> None:
        """box is [axes, (low, high)]. Only `holds` takes one with infinite ends."""
        self.inputs, self.sums, self.box = inputs, sums, box.copy()
        self.stepped = inputs.step > 0
        self._step = np.where(self.stepped, inputs.step, 1)
        self._origin = np.where(np.isfinite(inputs.low), inputs.low, 0)
        low, high = self._in_steps(box.T)
        inner = np.stack([np.ceil(low - _ROUNDING), np.floor(high + _ROUNDING)])
        self.box[self.stepped] = tidied(self._origin + self._step * inner).T[self.stepped]
        self.is_box = not (sums or self.stepped.any() or inputs.log.any())

    @property
    def is_empty(self) -> bool:
        return bool((self.box[:, 0] > self.box[:, 1]).any())

    def _in_steps(self, x: Floats) -> Floats:
        found: Floats = (x - self._origin) / self._step
        return found

    def holds(self, x: Floats) -> Mask:
        """For x [places, axes]."""
        steps, slack = self._in_steps(x), 1e-14 * np.abs(x)
        on_step = ~self.stepped | (np.abs(steps - steps.round()) <= 1e-6)
        inside = (x >= self.box[:, 0] - slack) & (x <= self.box[:, 1] + slack)
        found = np.asarray((on_step & inside).all(1))
        for each in self.sums:
            found &= each.holds(x)
        return found

    def _within_sums(self, x: Floats, movable: Mask) -> Floats:
        """Projects onto each limit in turn, moving only the inputs that have room to move."""
        low, high = self.box.T
        for _ in range(_MOST_PASSES if self.sums else 0):
            before = x
            for each in self.sums:
                missing = each.shortfall(x)[:, None]
                room = np.where(missing * each.weights > 0, high - x, x - low) * movable
                direction = np.sign(each.weights) * room
                reach = (direction @ each.weights)[:, None]
                x = (x + direction * missing / np.maximum(reach, np.abs(missing) + 1e-300)).clip(
                    low, high
                )
            if (np.abs(x - before) <= 1e-13 * (high - low)).all():
                break
        return x

    def nearest(self, x: Floats) -> Floats:
        """Places near x [places, axes]. Steps or sums may leave some that `holds` refuses."""
        x = self._within_sums(x.clip(*self.box.T), ~self.inputs.is_choice)
        if self.stepped.any():
            snapped = self._origin + self._step * self._in_steps(x).round()
            x[:, self.stepped] = tidied(snapped[:, self.stepped])
            x = self._within_sums(x.clip(*self.box.T), ~self.stepped)
        return x

    def spread(self) -> Floats:
        """[places, axes]: all of a small region, or places scattered evenly over a large one."""
        inputs, (low, high) = self.inputs, self.box.T
        counts = np.where(self.stepped | (low == high), (high - low) / self._step + 1, np.inf)
        if np.log(counts).sum() <= np.log(_ALL_UP_TO):
            every = map(np.linspace, low, high, counts.round().astype(int))
            x = lattice(list(every))
            x[:, self.stepped] = tidied(x[:, self.stepped])
        else:
            # Half a step beyond each end gives the ends their fair share.
            margin = inputs.step / 2 * ~inputs.log
            start, stop = inputs.to_scale(np.stack([low - margin, high + margin]))
            x = self.nearest(inputs.from_scale(start + _scattered(len(low)) * (stop - start)))
        return x[self.holds(x)]

    def around(self, starts: Floats, radius: float, count: int, rng: np.random.Generator) -> Floats:
        """[starts, count, axes]: each start, and random places near it, as `nearest` gives them.

        `radius` is a share of the bounds.
        """
        inputs, shape = self.inputs, (len(starts), count, len(self.box))
        steps = rng.standard_normal(shape)
        steps[:, 0] = 0
        width = np.ptp(inputs.to_scale(self.box.T), axis=0)
        x = inputs.from_scale(inputs.to_scale(starts)[:, None] + radius * width * steps)
        if self.stepped.any():
            # A small radius would never reach the next step, and no choice is nearer than another.
            jumps = rng.random(shape) < 1 / (1 + self.stepped.sum())
            jumps[:, 0] = False
            any_choice = np.floor(rng.random(shape) * inputs.sizes)
            x = np.where(inputs.is_choice, starts[:, None], x)
            x = np.where(jumps, np.where(inputs.is_choice, any_choice, x + inputs.step * steps), x)
        return self.nearest(x.reshape(-1, shape[2])).reshape(shape)
