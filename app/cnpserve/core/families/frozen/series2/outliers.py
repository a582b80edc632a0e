"""Find the few y that lie far from the rest."""

import math

import numpy as np

from cnpserve.core.arrays import Floats, Mask
from cnpserve.core.timeline.codes import LOGGER_CODES

FEWEST = 7
"""With fewer cells than this, nothing is an outlier."""
RANGES, EPISODES, SHARE = 10, 3, 0.02
"""Outliers lie this many ranges from all the rest, on this few occasions, and are this rare.
What comes back more often, such as a nightly job, is part of the series."""
SINGLE_RANGES, MANY = 3, 200
"""Among this many cells the range is well known, and single readings need be only this far out."""
SPARSE_RANGES = 100
"""Where y is nearly always one value, as rain is, the few others say little of its range."""
CODE_RANGES, CODE_SHARE = 20, 0.1
"""One value that lies this far out is a logger's code for no reading, even if it is this common."""
USUAL_CODE_RANGES = 0.25
"""The codes that loggers are known to use need be only this far out."""
NEW_LEVEL, NEW_CONSTANT = 3, 12
"""This many far values in a row at the end are a change of level: more, if they are all equal."""


def _far_above(y: Floats, ordered: Floats, most: int, sign: int = 1) -> float:
    """The least of the outliers at the top of y, or infinity. `ordered` is y, sorted.

    `sign` is -1 where both have been negated, to look at the bottom.
    """
    top = ordered[-most - 1 :]
    gaps, ranges = np.diff(top), top[:-1] - ordered[most]
    for index in (gaps > USUAL_CODE_RANGES * ranges).nonzero()[0].tolist():
        least, count = float(top[index + 1]), most - index
        far, usual = y >= least, float(ranges[index])
        episodes = int(far[0]) + np.count_nonzero(far[1:] & ~far[:-1])
        few = episodes <= (EPISODES if usual else 1) and count <= max(1, SHARE * len(y))
        needed = SINGLE_RANGES if count == episodes and len(y) >= MANY else RANGES
        if not ranges[0]:
            needed = SPARSE_RANGES
        if few and gaps[index] > needed * usual:
            return least
        if least == top[-1] and (
            sign * least in LOGGER_CODES or gaps[index] > max(needed, CODE_RANGES) * usual > 0
        ):
            return least
    return math.inf


def far_values(y: Floats) -> Mask | None:
    """Which of y [cells], in order of x, are outliers, if any are."""
    if len(y) < FEWEST:
        return None
    ordered, most = np.sort(y), max(1, int(CODE_SHARE * len(y)))
    if (ordered[1:] - ordered[:-1]).max() <= USUAL_CODE_RANGES * (
        ordered[-most - 1] - ordered[most]
    ):
        return None
    high, low = _far_above(y, ordered, most), -_far_above(-y, -ordered[::-1], most, -1)
    if high == math.inf and low == -math.inf:
        return None
    far: Mask = (y >= high) | (y <= low)
    run = y[(~far).nonzero()[0][-1] + 1 :]
    if len(run) >= NEW_LEVEL and not _is_code(run):
        far[-len(run) :] = False
    return far if far.any() else None


def _is_code(run: Floats) -> bool:
    """Whether the far values at the end are a logger's code, and not a new level."""
    return not np.ptp(run) and (run[0] in LOGGER_CODES or len(run) < NEW_CONSTANT)


def far_cells(y: Floats, merged: int) -> Mask | None:
    """The same where the first `merged` values are means, which blur an outlier's distance."""
    if not merged or len(y) - merged < MANY:
        return far_values(y)
    whole = far_values(y[merged:])
    kept = y[merged:] if whole is None else y[merged:][~whole]
    old, low, high = None, kept.min(), kept.max()
    if y[:merged].min() < 2 * low - high or y[:merged].max() > 2 * high - low:
        old = far_values(np.concatenate([y[:merged], kept]))
    if old is None and whole is None:
        return None
    far = np.zeros(len(y), bool)
    if old is not None:
        far[:merged] = old[:merged]
    if whole is not None:
        far[merged:] = whole
    return far if far.any() else None
