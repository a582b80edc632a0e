"""Find the few x at either end that lie far from the rest, as a wrong clock's do."""

import math

import numpy as np

from cnpserve.core.arrays import Floats
from cnpserve.core.replies import Notice, notice

STRAYS = 8
"""Fewer distinct x than this may be strays, however far from the rest they lie."""
FEWEST_OTHERS = 16
"""With fewer distinct x than this, there is no telling where the rest lies."""
EXTENTS = 3
"""A gap of this many times the extent of the rest sets a stray apart."""
STEPS, LONGEST_GAPS = 256, 8
"""After the rest, so does a gap of this many steps, if it is that many times any before it."""
RESUMED = 3
"""This many readings at the usual step show that such a gap was an outage."""


def reach(x: Floats) -> float:
    """A gap after x, which is sorted, that is surely too short to make a stray."""
    if len(x) < FEWEST_OTHERS:
        return math.inf
    step = float(x[-1] - x[-FEWEST_OTHERS]) / (FEWEST_OTHERS - 1)
    return min(STEPS * step, EXTENTS * float(x[-1] - x[0]))


def _ends_in_strays(x: Floats, stop: int, whole_from: float) -> bool:
    rest, gap = x[:stop], x[stop] - x[stop - 1]
    if gap <= reach(rest):
        return False
    gaps = np.diff(rest[min(rest.searchsorted(whole_from), stop - 2) :])
    later = np.diff(x[stop:])
    if len(later) >= RESUMED - 1 and later.max() <= 2 * np.median(gaps):
        return False
    return bool(gap > min(EXTENTS * (rest[-1] - rest[0]), LONGEST_GAPS * gaps.max()))


def without_strays(x: Floats, whole_from: float = -math.inf) -> slice:
    """The part of sorted, distinct x that is no stray. Before `whole_from`, x are merged cells."""
    start, stop = 0, len(x)
    if stop <= FEWEST_OTHERS:
        return slice(start, stop)
    most = min(STRAYS - 1, stop - FEWEST_OTHERS, (stop - 1) // 4)
    head, tail = x[: most + 1].tolist(), x[-most - 1 :].tolist()
    for count in range(most, 0, -1):
        if head[count] - head[count - 1] > EXTENTS * (tail[0] - head[count]):
            start = count
            break
    surely_near = reach(x[start : stop - most])
    for count in range(most, 0, -1):
        gap = tail[-count] - tail[-count - 1]
        suspect = gap > surely_near or surely_near == math.inf
        if suspect and _ends_in_strays(x[start:stop], stop - start - count, whole_from):
            return slice(start, stop - count)
    return slice(start, stop)


def stray_points(first: str, count: float) -> Notice:
    message = (
        f"{count:,.0f} of the points lie far from the rest, the first at x = {first}, and are "
        "not used. If their clock was wrong, retract or delete them. If not, they will be used "
        f"once there are {STRAYS} places there."
    )
    return notice("stray_points", message)
