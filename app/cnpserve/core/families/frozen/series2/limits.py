"""Find a floor or a ceiling that y piles up on, where the session's options name none."""

import math
from typing import NamedTuple

import numpy as np

from cnpserve.core.arrays import Floats

PILE = 5
"""An extreme other than zero must have been visited this often to be a limit."""
CLOSEST_SHARE = 0.1
"""A limit's margin is half the distance within which this share of the other values lie."""
RARE_SHARE, RARE_CLOSEST_SHARE = 0.3, 0.35
"""That share where y is seldom off the limit. A small quantile then stands for a small chance of
an ordinary amount, and would otherwise read as a large chance of a tiny one."""


def _is_limit(y: Floats, value: float) -> bool:
    there = y == value
    if (count := np.count_nonzero(there)) < 2 or count == len(y):
        return False
    visits = int(there[0]) + np.count_nonzero(there[1:] & ~there[:-1])
    if value == 0:
        return bool(visits >= 2)
    if visits < PILE:
        return False
    # Rounded noise also repeats its extremes, but less often than the values next to them.
    distinct, counts = np.unique(np.abs(y - value), return_counts=True)
    return bool(len(distinct) > 2 * PILE and count > 2 * counts[1:4].max())


class Limits(NamedTuple):
    floor: float
    ceiling: float
    """Values that y keeps coming back to and never passes, such as no rain, or infinities."""
    above_floor: float
    below_ceiling: float
    """y seldom comes closer to each than these values without lying on it."""

    @classmethod
    def of(cls, y: Floats) -> "Limits":
        limits, margins = [-math.inf, math.inf], [-math.inf, math.inf]
        for side, extreme in enumerate([float(y.min()), float(y.max())]):
            if _is_limit(y, extreme):
                distances = np.abs(y[y != extreme] - extreme)
                rare = len(distances) < RARE_SHARE * len(y)
                rank = int((RARE_CLOSEST_SHARE if rare else CLOSEST_SHARE) * len(distances))
                margin = 0.5 * np.partition(distances, rank)[rank]
                limits[side], margins[side] = extreme, extreme + (-margin if side else margin)
        return cls(*limits, *margins)

    def applied(self, y: Floats) -> Floats:
        """y, moved onto a limit wherever it lies past it or within its margin."""
        if self.floor > -math.inf:
            y = np.where(y < self.above_floor, self.floor, y)
        if self.ceiling < math.inf:
            y = np.where(y > self.below_ceiling, self.ceiling, y)
        return y
