"""Find the one point that breaks a short, smooth run. It would pass for a cycle."""

import numpy as np

from cnpserve.core.arrays import Floats

FEWEST = 8
BUMP_CELLS, BUMP_RATIO = 200, 6
"""Among at most this many cells, one that is this many times rougher than any other is a bump."""


def _cubic_misses(x: Floats, y: Floats) -> Floats:
    """[cells - 4]: how far each inner y lies from the cubic through its four neighbours."""
    others = np.arange(2, len(x) - 2)[:, None] + np.array([-2, -1, 1, 2], np.intp)
    offsets = (x[others] - x[2:-2, None]) / (x[4:] - x[:-4])[:, None]
    between = offsets[:, None] - offsets[:, :, None]
    # Lagrange's weights.
    ratios = np.divide(
        offsets[:, None], between, np.ones_like(between), where=np.abs(between) > 1e-9
    )
    weights = ratios.prod(2)
    misses: Floats = ((y[2:-2, None] - y[others]) * weights).sum(1)
    standard: Floats = misses / np.sqrt(1 + (weights * weights).sum(1))
    return standard


def lone_bump(x: Floats, y: Floats) -> int | None:
    """The one inner point that breaks an otherwise smooth run, if there is one."""
    if not FEWEST <= len(x) <= BUMP_CELLS:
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
