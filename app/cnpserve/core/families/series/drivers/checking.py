"""Which values of a driver are not data, and which lie past what the data shows."""

import numpy as np

from cnpserve.core.arrays import Floats, Mask
from cnpserve.core.families.series.screening import logger_codes

FEWEST_OTHERS, WILD_SHARE = 20, 0.005
"""Among at least so many other values, one at either end may be a typo, or up to this share."""
FAR_OUTSIDE = 0.15
"""A driver this many of its extents past those seen makes a target an extrapolation."""


def _inner_range(values: Floats) -> tuple[float, float]:
    """The least and the greatest, without the few at either end that may be typos."""
    few = max(int(WILD_SHARE * len(values)), int(len(values) >= FEWEST_OTHERS + 2))
    low, high = np.partition(values, [few, -1 - few])[[few, -1 - few]].tolist()
    return low, high


def not_data(values: Floats) -> Mask:
    """Loggers' codes, and a few values that lie further from the rest than the rest is wide.

    One such value would flatten the driver's whole effect. `values` has no NaN.
    """
    coded = logger_codes(values)
    wrong = np.zeros(len(values), bool) if coded is None else coded
    if not len(values):
        return wrong
    low, high = _inner_range(values[~wrong])
    for side, end in ((1, high), (-1, -low)):
        # Amounts of rain thin out step by step, whereas a typo stands alone.
        outer = np.append(end, np.sort(side * values[(side * values > end) & ~wrong]))
        gaps = (np.diff(outer) > high - low + outer[:-1] - end).nonzero()[0]
        if len(gaps) and high > low:
            wrong = wrong | (side * values > outer[gaps[0]])
    return wrong


def far_outside(seen: Floats, asked: Floats) -> Mask:
    """Which of `asked` lie far from the values that were `seen`. Either may have NaN."""
    low, high = np.fmin.reduce(seen), np.fmax.reduce(seen)
    margin = FAR_OUTSIDE * (high - low)
    found: Mask = ~((asked >= low - margin) & (asked <= high + margin)) & ~np.isnan(asked)
    return found
