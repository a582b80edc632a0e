"""Values of y that lie many ranges beyond the rest."""

import numpy as np

from cnpserve.core.arrays import Floats, Mask
from cnpserve.core.families.surface.cells import Cells
from cnpserve.core.families.surface.screening import inner_range

_OUTLIER_SHARE = 0.05
_MOST_FAILED = 0.25
_GAP = 100
"""In ranges of the rest. Even a very long tail seldom has such a gap between two of its values."""
_LONG_TAIL = 1.5
"""One side of the values is their long tail if it reaches this many times as far as the other."""
_RANGES = {"short": (4, 4), "even": (4, 25), "long": (30, 100)}
"""By side: how many ranges of the rest beyond them a value is reported, and is not used."""
_SUPPORT = 0.1
"""A neighbour that goes this share of the way towards an extreme value bears it out."""


def _side(own: float, other: float) -> str:
    return "long" if own > _LONG_TAIL * other else "short" if other > _LONG_TAIL * own else "even"


def _set_apart(y: Floats) -> int:
    """How many values on one side lie beyond a gap that dwarfs the range of the rest."""
    ordered, counts = np.sort(y), np.arange(1, int(_MOST_FAILED * len(y)) + 1)
    low, high = ordered[counts], ordered[-1 - counts]
    gap = np.maximum(ordered[-counts] - high, low - ordered[counts - 1])
    return int(counts[(gap > _GAP * (high - low)) & (high > low)].max(initial=0))


def outliers(x: Floats, cells: Cells) -> tuple[Mask, Mask]:
    """Extreme values of y with no stated error and no like neighbour, and the worst of those.

    Failed runs would hide each other if they counted towards the usual range. They are scattered,
    whereas the values of a real peak bear each other out.
    """
    few = max(1, int(_OUTLIER_SHARE * len(x)))
    if (apart := _set_apart(cells.mean)) > few:
        odd, wild = _beyond_the_rest(x, cells, apart)
        if 2 * odd.sum() >= apart:
            # Failures that happen to be neighbours go with the others.
            away = np.abs(cells.mean - np.median(cells.mean))
            failed = cells.unstated & (away >= np.sort(away)[-apart])
            return odd | failed, wild | failed
    return _beyond_the_rest(x, cells, few)


def _beyond_the_rest(x: Floats, cells: Cells, left_out: int) -> tuple[Mask, Mask]:
    """As `outliers`, where the rest lack `left_out` values on each side."""
    y, middle = cells.mean, np.median(cells.mean)
    low, high = inner_range(y, left_out)
    below, above = float(middle - low), float(high - middle)
    odd, wild = (
        (y > high + up * (high - low)) | (y < low - down * (high - low))
        for up, down in zip(_RANGES[_side(above, below)], _RANGES[_side(below, above)], strict=True)
    )
    odd &= cells.unstated & (below > 0) & (above > 0)
    span = np.ptp(x, axis=0)
    scaled = x / np.where(span > 0, span, np.inf)
    for row in np.flatnonzero(odd):
        # Copies of one value, such as -9999, do not bear each other out.
        distance = np.where(y == y[row], np.inf, ((scaled - scaled[row]) ** 2).sum(1))
        nearest = y[distance <= distance.min() * (1 + 1e-9)]
        excess = y[row] - middle
        odd[row] = (np.sign(excess) * (nearest - middle)).max() < _SUPPORT * abs(excess)
    return odd, odd & wild
