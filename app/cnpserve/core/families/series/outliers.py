"""Find the few y that lie far from the rest, and values that y piles up on."""

import math

import numpy as np

from cnpserve.core.arrays import Floats, Mask
from cnpserve.core.replies import Notice, notice

FEWEST = 7
"""With fewer cells than this, nothing is an outlier."""
RANGES, EPISODES, SHARE = 3, 3, 0.02
"""Outliers lie this many ranges from all the rest, on this few occasions, and are this rare.
What comes back more often, such as a nightly job, is part of the series."""
CODE_RANGES, CODE_SHARE = 20, 0.1
"""One value that lies this far out is a logger's code for no reading, even if it is this common."""
NEW_LEVEL = 3
"""This many far values in a row at the end are a change of level."""
BUMP_CELLS, BUMP_RATIO = 200, 6
"""Among at most this many cells, one that is this many times rougher than any other is a bump."""
PILE = 5
"""An extreme that y has come back to this often may be a limit."""


def _far_above(y: Floats, ordered: Floats, most: int) -> float:
    """The least of the outliers at the top of y, or infinity. `ordered` is y, sorted."""
    top = ordered[-most - 1 :]
    gaps, ranges = np.diff(top), top[:-1] - ordered[most]
    for index in (gaps > RANGES * ranges).nonzero()[0].tolist():
        least, count = float(top[index + 1]), most - index
        far = y >= least
        episodes = int(far[0]) + np.count_nonzero(far[1:] & ~far[:-1])
        if not ranges[index]:
            episodes *= EPISODES
        if episodes <= EPISODES and count <= max(1, SHARE * len(y)):
            return least
        if least == top[-1] and gaps[index] > CODE_RANGES * ranges[index] > 0:
            return least
    return math.inf


def far_values(y: Floats) -> Mask | None:
    """Which of y [cells], in order of x, are outliers, if any are."""
    if len(y) < FEWEST:
        return None
    ordered, most = np.sort(y), max(1, int(CODE_SHARE * len(y)))
    high, low = _far_above(y, ordered, most), -_far_above(-y, -ordered[::-1], most)
    if high == math.inf and low == -math.inf:
        return None
    far: Mask = (y >= high) | (y <= low)
    if far[-NEW_LEVEL:].all():
        far[(~far).nonzero()[0][-1] :] = False
    return far if far.any() else None


def _cubic_misses(x: Floats, y: Floats) -> Floats:
    """[cells - 4]: how far each inner y lies from the cubic through its four neighbours."""
    others = np.arange(2, len(x) - 2)[:, None] + [-2, -1, 1, 2]
    offsets = (x[others] - x[2:-2, None]) / (x[4:] - x[:-4])[:, None]
    between = offsets[:, None] - offsets[:, :, None]
    # Lagrange's weights.
    ratios = np.divide(
        offsets[:, None], between, np.ones_like(between), where=np.abs(between) > 1e-9
    )
    weights = ratios.prod(2)
    misses: Floats = ((y[2:-2, None] - y[others]) * weights).sum(1)
    return misses / np.sqrt(1 + (weights * weights).sum(1))


def lone_bump(x: Floats, y: Floats) -> int | None:
    """The one inner point that breaks an otherwise smooth run, if there is one."""
    if not FEWEST + 1 <= len(x) <= BUMP_CELLS:
        return None
    misses = np.abs(_cubic_misses(x, y))
    if misses.max() <= 0.02 * np.ptp(y):
        return None
    worst = int(misses.argmax()) + 2
    for index in (worst, worst - 1, worst + 1):
        left = np.abs(_cubic_misses(np.delete(x, index), np.delete(y, index)))
        # At either end, a step or a steep start would pass for a bump unless it turns back.
        turns = (y[index] - y[index - 1]) * (y[index] - y[index + 1]) > 0
        if turns and BUMP_RATIO * left.max() < misses.max():
            return index
    return None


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


def limits(y: Floats) -> tuple[float, float]:
    """The floor and ceiling that y keeps coming back to, such as no rain, or infinities."""
    low, high = float(y.min()), float(y.max())
    return low if _is_limit(y, low) else -math.inf, high if _is_limit(y, high) else math.inf


def outliers(x: Floats, y: Floats) -> Notice:
    """x and y are the outliers' own, in the user's units."""
    message = (
        f"{len(x):,} of the readings lie far from the rest, the latest being {y[-1]:.6g} at "
        f"x = {x[-1]:.15g}. They have little weight. If they are wrong, retract or delete them."
    )
    return notice("outliers", message)
