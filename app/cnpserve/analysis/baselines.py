"""The plain methods that a model has to beat. Each maps (x, y, targets) to a mean.

x is [points, axes], y [points] and targets [targets, axes].
"""

from collections.abc import Callable

import numpy as np

from cnpserve.core.arrays import Floats
from cnpserve.core.naive import interpolation as interpolation
from cnpserve.core.naive import last_value as last_value
from cnpserve.core.naive import period_of as period_of
from cnpserve.core.naive import seasonal_naive as seasonal_naive

Baseline = Callable[[Floats, Floats, Floats], Floats]


def overall_median(x: Floats, y: Floats, targets: Floats) -> Floats:
    """Hard to beat on noise, and on amounts that are nearly always zero."""
    return np.full(len(targets), np.median(y))


def _weighted(x: Floats, y: Floats, targets: Floats, neighbours: int) -> Floats:
    extent = np.ptp(x, axis=0)
    unit = extent if extent.max() > 5 * extent.min() else extent.max()
    # Along an axis that never varied, all points are equally far from any target.
    unit = np.where(extent > 0, unit, np.inf)
    found = np.zeros(len(targets))
    for index, target in enumerate(targets):
        square = (((x - target) / unit) ** 2).sum(1) + 1e-18
        nearest = square.argpartition(min(neighbours, len(x)) - 1)[:neighbours]
        found[index] = np.average(y[nearest], weights=1 / square[nearest])
    return found


def nearest_value(x: Floats, y: Floats, targets: Floats) -> Floats:
    return _weighted(x, y, targets, 1)


def inverse_distance(x: Floats, y: Floats, targets: Floats) -> Floats:
    return _weighted(x, y, targets, 8)
