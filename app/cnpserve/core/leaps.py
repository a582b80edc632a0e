"""Refuse an x so far from the rest that it would coarsen a grid for good: often a wrong unit."""

import math

import numpy as np

from cnpserve.core.arrays import Floats
from cnpserve.errors import ConflictError

LEAP_POINTS = 100
"""A session with fewer points has no extent to go by."""
LEAP_EXTENTS = 1000
LEAP_WINDOWS = 100


def surely_near(bounds: list[list[float]], x: Floats) -> bool:
    """Whether x [points, axes] is no leap from any data that spans at least these bounds."""
    ends = x if len(x) <= 2 else np.stack([x.min(0), x.max(0)])
    for axis, (low, high) in zip(ends.T.tolist(), bounds, strict=True):
        reach = LEAP_EXTENTS * (high - low)
        if min(axis) < low - reach or max(axis) > high + reach:
            return False
    return True


def refuse_leaps(
    bounds: list[list[float]], places: Floats, window: float | None, lonlat: bool
) -> None:
    """`bounds` are [axes, (low, high)] of the data so far, and `places` [points, axes] are new."""
    for axis, (low, high) in enumerate(bounds):
        x = places[:, axis]
        if lonlat and axis == 0:
            x = (x - low + 180) % 360 - 180 + low
        order = np.argsort(np.concatenate([[low, high], x]), kind="stable")
        ordered = np.concatenate([[low, high], x])[order]
        gaps = np.where((ordered[:-1] < high) & (ordered[1:] > low), 0, np.diff(ordered))
        widest = int(gaps.argmax())
        if gaps[widest] > LEAP_EXTENTS * (high - low) > 0:
            limit = f"{LEAP_EXTENTS:,} times the session's extent"
        elif gaps[widest] > LEAP_WINDOWS * (window or math.inf):
            limit = f"{LEAP_WINDOWS} windows"
        else:
            continue
        index = order[widest + (ordered[widest] >= high)] - 2
        raise ConflictError(
            f"x[{index}] = {x[index]:.15g} is a leap from the data so far ({low:.15g} to "
            f"{high:.15g}): it leaves a gap of over {limit}. Nothing was added. Check its "
            "units (seconds or milliseconds?), or set allow_leap=true.",
            "leap",
        )
