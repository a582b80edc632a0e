"""How far a target lies inside a part of a cycle that has no readings."""

import math
from functools import lru_cache

import numpy as np

from cnpserve.core.arrays import Floats, Mask
from cnpserve.core.timeline.hours import Hours
from cnpserve.core.times import DAY, HOUR, WEEK

UNSEEN_SHARE = 1 / 8
"""A stretch of a cycle with no readings counts from this share of the cycle on."""


def unseen(x: Floats, step: float, period: float, targets: Floats) -> Floats:
    """[targets]: 0 at a phase that sorted x covers, rising to 1 well inside an unseen one."""
    if x[-1] - x[0] < 2 * period or step > period / 2:
        return np.zeros(len(targets))
    if period not in (DAY, WEEK) or step > DAY:
        return _depth(x, step, period, targets)
    # One Sunday's readings do not cover Sundays. They speak only for the hours around them.
    usual = _in_usual_hours(x.tobytes(), DAY / round(DAY / max(step, HOUR)))
    if usual.all() or not usual.any():
        return _depth(x, step, period, targets)
    odd = np.sort(x[~usual])
    near = odd.searchsorted(targets - DAY / 2) < odd.searchsorted(targets + DAY / 2)
    return np.where(near, _depth(x, step, period, targets), _depth(x[usual], step, period, targets))


@lru_cache(64)
def _in_usual_hours(packed: bytes, step: float) -> Mask:
    x = np.frombuffer(packed)
    counts = np.bincount(np.rint((x - x[0]) / step).astype(int) % round(WEEK / step))
    counts = counts[counts > 0]
    # Most series have no hour that is seldom read, and are spared the search.
    if counts.min() > counts.mean() / 2:
        return np.ones(len(x), bool)
    return Hours(x, step).open_at(x)


def _depth(x: Floats, step: float, period: float, targets: Floats) -> Floats:
    phase = np.sort(x / period % 1)
    phase = np.concatenate([phase[-1:] - 1, phase, phase[:1] + 1])
    # Random times leave gaps of about log(n) / n.
    least = max(UNSEEN_SHARE, 3 * math.log(len(x)) / len(x))
    at = targets / period % 1
    after = phase.searchsorted(at).clip(1, len(phase) - 1)
    before, after = phase[after - 1], phase[after]
    distance = np.minimum(at - before, after - at) - min(0.5 * step / period, UNSEEN_SHARE)
    found: Floats = (distance / UNSEEN_SHARE).clip(0, 1) * (after - before >= least)
    return found
