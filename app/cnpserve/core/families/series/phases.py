"""How far a target lies inside a part of a cycle that has no readings."""

import math

import numpy as np

from cnpserve.core.arrays import Floats

UNSEEN_SHARE = 1 / 8
"""A stretch of a cycle with no readings counts from this share of the cycle on."""


def unseen(x: Floats, step: float, period: float, targets: Floats) -> Floats:
    """[targets]: 0 at a phase that sorted x covers, rising to 1 well inside an unseen one."""
    if x[-1] - x[0] < 2 * period or step > period / 2:
        return np.zeros(len(targets))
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
