"""The plain methods that a model has to beat. Each maps (x, y, targets) to a mean.

x is [points, axes], y [points] and targets [targets, axes].
"""

from collections.abc import Callable

import numpy as np

from cnpserve.core.arrays import Floats

Baseline = Callable[[Floats, Floats, Floats], Floats]


def _merged(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """Sorted distinct x of a series, and the mean y at each."""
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
    near = max(float(np.median(np.diff(places))) / 2, period / 50) if len(places) > 1 else 0
    for cycles in range(min(int(np.ptp(places) / period) + 1, 200), 0, -1):
        for shifted in (targets[:, 0] + cycles * period, targets[:, 0] - cycles * period):
            index = places.searchsorted(shifted)
            around = places[np.stack([index - 1, index]).clip(0, len(places) - 1)]
            known = np.abs(around - shifted).min(0) <= near
            found = np.where(known, np.interp(shifted, places, means), found)
    return found


def _weighted(x: Floats, y: Floats, targets: Floats, neighbours: int) -> Floats:
    extent = np.ptp(x, axis=0) + 1e-300
    unit = extent if extent.max() > 5 * extent.min() else extent.max()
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
