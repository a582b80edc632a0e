"""Plain methods for a series, which a model has to beat. Each maps (x, y, targets) to a mean.

x is [points, 1], y [points] and targets [targets, 1].
"""

from itertools import product

import numpy as np

from cnpserve.core.arrays import Floats
from cnpserve.core.timeline.spacing import median_gap


def _merged(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """Sorted distinct x of a series, and the mean y at each."""
    if (x[1:] > x[:-1]).all():
        return x[:, 0], y
    places, index, counts = np.unique(x[:, 0], return_inverse=True, return_counts=True)
    return places, np.bincount(index, y) / counts


def interpolation(x: Floats, y: Floats, targets: Floats) -> Floats:
    return np.interp(targets[:, 0], *_merged(x, y))


def last_value(x: Floats, y: Floats, targets: Floats) -> Floats:
    places, means = _merged(x, y)
    found: Floats = means[(places.searchsorted(targets[:, 0], "right") - 1).clip(0)]
    return found


def period_of(x: Floats, y: Floats) -> float | None:
    """The lag whose autocorrelation stands highest above that at half of it, if any does."""
    places, means = _merged(x, y)
    if len(places) < 12:
        return None
    count = int(min(round(np.ptp(places) / np.median(np.diff(places))) + 1, 2**16))
    even, step = np.linspace(places[0], places[-1], count, retstep=True)
    series, time = np.interp(even, places, means), np.linspace(-1, 1, count)
    series = series - np.polyval(np.polyfit(time, series, 2), time)
    # Padding to twice the length keeps the ends apart, and a power of two is quickest.
    padded = 2 ** (2 * count - 1).bit_length()
    power = np.fft.irfft(np.abs(np.fft.rfft(series, padded)) ** 2)[: count // 2 + 1]
    lags = np.arange(2, len(power) - 1)
    lags = lags[(power[lags] >= power[lags - 1]) & (power[lags] >= power[lags + 1])]
    rise = (power[lags] - power[lags // 2]) / (power[0] + 1e-300)
    return float(lags[rise.argmax()] * step) if len(lags) and rise.max() > 0.2 else None


def seasonal_naive(x: Floats, y: Floats, targets: Floats, period: float | None = None) -> Floats:
    """The value in the nearest cycle that has one; the last value if there is no season."""
    found = last_value(x, y, targets)
    if not (period := period or period_of(x, y)):
        return found
    places, means = _merged(x, y)
    near = max(median_gap(places) / 2, period / 50) if len(places) > 1 else 0
    lacking = np.arange(len(targets))
    for cycles, way in product(range(1, min(int(np.ptp(places) / period) + 1, 200) + 1), (-1, 1)):
        shifted = targets[lacking, 0] + way * cycles * period
        index = places.searchsorted(shifted)
        around = places[np.stack([index - 1, index]).clip(0, len(places) - 1)]
        known = np.abs(around - shifted).min(0) <= near
        found[lacking[known]] = np.interp(shifted[known], places, means)
        if not len(lacking := lacking[~known]):
            break
    return found
