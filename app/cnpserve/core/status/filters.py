"""Small filters on a series [n]. Each looks only backwards, and gives a series as long."""

import numpy as np

from cnpserve.core.arrays import Floats

_TIMES_THE_BULK = 6


def lagged(values: Floats, lag: int) -> Floats:
    """values[t - lag], with the first value standing in for those before it."""
    found = np.empty_like(values)
    found[:lag], found[lag:] = values[0], values[: max(len(values) - lag, 0)]
    return found


def moving_mean(values: Floats, width: int) -> Floats:
    """The mean of the `width` values up to each place. The first full mean stands in before it."""
    width = min(width, len(values))
    found = np.empty_like(values)
    if width <= 24:
        found[width - 1 :] = np.correlate(values, np.full(width, 1 / width))
    else:
        sums = values.cumsum()
        found[width - 1] = sums[width - 1] / width
        found[width:] = (sums[width:] - sums[:-width]) / width
    found[: width - 1] = found[width - 1]
    return found


def median_of_three(a: Floats, b: Floats, c: Floats) -> Floats:
    found: Floats = np.maximum(np.minimum(a, b), np.minimum(np.maximum(a, b), c))
    return found


def despiked(values: Floats) -> Floats:
    """The median of each value and the two before it, which no lone value can move."""
    found = values.copy()
    found[2:] = median_of_three(values[:-2], values[1:-1], values[2:])
    return found


def quantile(values: Floats, share: float) -> float:
    """The value with that share of the others below it: np.quantile, without its overhead."""
    rank = round(share * (len(values) - 1))
    return float(np.partition(values, rank)[rank])


def winsorised(values: Floats, share: float = 0.99) -> Floats:
    """Values around zero, clipped to the size that `share` of them stay within."""
    size = quantile(np.abs(values), share)
    return values.clip(-size, size)


def tamed(values: Floats) -> Floats:
    """Winsorised values, also held near the bulk, as one fault in a short series can pass 1%."""
    sizes = np.abs(values)
    ranks = [round(share * (len(values) - 1)) for share in (0.9, 0.995)]
    bulk, rare = np.partition(sizes, ranks)[ranks]
    size = min(rare, _TIMES_THE_BULK * bulk) or rare
    return values.clip(-size, size)
