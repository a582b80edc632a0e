"""An input along which y changes within a tiny share of its range, such as one day among 365.

Scattered cells never show such a length, and a fit that starts far from it takes its effect for
noise. So it is looked for in all the cells, and the kernels are then fitted to clumps of them.
Nothing here depends on the units of x.
"""

from typing import NamedTuple

import numpy as np

from cnpserve.core.arrays import Floats, Ints, Mask

_FEWEST_CELLS = 48
_MOST_BINS = 32
_LONGEST = 0.15
"""In standard deviations of the input. A fit finds any longer length by itself."""
_CLUMPS = 8


class Short(NamedTuple):
    axis: int
    length: float


def _own_effects(x: Floats, y: Floats, orders: Ints) -> Floats:
    """[axes, cells]: what each input explains alone, in bins, of what the earlier ones left."""
    effects, bins = np.zeros(x.T.shape), min(_MOST_BINS, len(y) // 8)
    for effect, values, order in zip(effects, x.T, orders, strict=True):
        held = values[order[:: len(y) // bins]].searchsorted(values, "right")
        left = y - effects.sum(0)
        effect += (np.bincount(held, left) / np.bincount(held).clip(1))[held]
    return effects


def _plateau(y: Floats) -> tuple[float, int]:
    """The first lag along y past which differences grow much more slowly, and their rise by then.

    Differences of a smooth curve grow 16 times from a lag to four times that, and a walk's 4 times.
    """
    y = y.clip(y.mean() - 3 * y.std(), y.mean() + 3 * y.std())
    lags = 2 ** np.arange(int(np.log2(len(y) / 4)) + 1)
    squares = np.array([((y[lag:] - y[:-lag]) ** 2).mean() for lag in lags])
    rises = squares / (squares[0] + 1e-12) - 1
    real = rises[:-2] > max(0.15, 8 / np.sqrt(len(y)))
    found = np.flatnonzero(real & (rises[2:] < 2 * rises[:-2]) & (rises[2:] > rises[:-2] / 2))
    return (float(rises[found[0]]), int(lags[found[0]])) if len(found) else (0.0, 0)


def shortest(x: Floats, y: Floats, numbers: Mask) -> Short | None:
    """x is [cells, axes], of which only the `numbers` are looked along."""
    if len(y) < _FEWEST_CELLS or x.shape[1] == 1 or not np.ptp(y):
        return None
    y, orders = (y - y.mean()) / np.ptp(y), x.T.argsort(1, "stable")
    effects, found, most = _own_effects(x, y, orders), None, 0.0
    for axis in np.flatnonzero(numbers):
        order = orders[axis]
        rise, lag = _plateau((y - effects.sum(0) + effects[axis])[order])
        if rise <= most:
            continue
        values = x[order, axis]
        step = np.median(np.diff(np.unique(values)))
        # Rounded, so that most new points leave it, and so the fit, as it is.
        length = step * 2 ** np.round(np.log2((values[lag:] - values[:-lag]).mean() / step) - 1)
        if length < _LONGEST * values.std():
            found, most = Short(int(axis), float(length)), rise
    return found


def clumps(x: Floats, short: Short, count: int) -> Ints:
    """About `count` rows of x [cells, axes], in a few clumps that lie evenly along the short axis.

    Most points that are added at its end leave the choice as it is.
    """
    order = np.lexsort([*x.T, x[:, short.axis]])
    if len(x) <= count:
        return order
    scales = np.ptp(x, axis=0)
    scales[short.axis] = 2 * short.length
    scaled = (x[order] - x.min(0)) / scales
    starts = np.unique(scaled[:, short.axis], return_index=True)[1]
    stride = 2 ** max(0, int(np.log2(len(starts) / _CLUMPS)))
    ends = np.append(starts[1:], len(x))[stride // 2 :: stride]
    starts, rows = starts[stride // 2 :: stride], []
    for index, (start, end) in enumerate(zip(starts, ends, strict=True)):
        # The golden ratio spreads the centres over the other inputs.
        centre = scaled[start + int(index * 0.618 % 1 * (end - start))]
        distances = ((scaled - centre) ** 2).sum(1).astype(np.float32)
        rows.append(distances.argsort(kind="stable")[: count // len(starts)])
    return np.asarray(order[np.unique(rows)])
