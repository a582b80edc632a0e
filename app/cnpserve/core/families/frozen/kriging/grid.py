"""A grid in the user's own units, of which only the occupied cells are kept.

An axis's cells are 2**level wide and aligned to multiples of that, so coarser cells nest finer
ones and coarsening loses nothing that a fresh start at that level would have had. Each rule below
can only raise a level as points are added. Together these make the state independent of the order
of arrival.

- Cells start as narrow as floats can tell apart, so a small data set is kept point by point.
- Once more than `cells` are occupied, the grid is *coarsened* for good, and each axis takes the
  finest level at which it has at most `cells ** (1 / axes)` occupied positions.
- Once a window has had to drop anything, the level is the finest at which `cells` cover a window.

A row of sums: count, offset within the cell on each axis, y and y squared (high), the same (low).
The frame has the `levels`, whether the grid is coarsened (`pooled`) and what `window` keeps there.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from cnpserve.core import exact
from cnpserve.core.arrays import Floats, Ints
from cnpserve.core.context import Context
from cnpserve.core.families.cells import Cells
from cnpserve.core.families.frozen.kriging import window as windows
from cnpserve.core.summary import Summary, sorted_runs

OFFSETS, Y, Y_SQUARED = slice(1, -4), -4, -3
_KEY_BITS = 52
_FINEST = -400
_HIGH, _LOW = slice(-4, -2), slice(-2, None)


def _level_for(magnitude: float) -> int:
    """The finest level at which a float of this size has a key that floats hold exactly."""
    return max(math.frexp(magnitude)[1] - _KEY_BITS, _FINEST) if magnitude else _FINEST


def _one_point(x: list[float], code: list[float]) -> Summary:
    """The commonest write, in plain floats: NumPy's calls would cost more than the arithmetic."""
    levels = [_level_for(abs(value)) for value in x]
    position = [math.ldexp(value, -level) for value, level in zip(x, levels, strict=True)]
    keys = [math.floor(value) for value in position]
    offsets = (value - key for value, key in zip(position, keys, strict=True))
    row, frame = [1, *offsets, *code[:2], 0, code[2]], {"levels": levels, "pooled": False}
    return Summary(np.array([keys], np.int64), np.array([row], np.float64), 1, frame)


def _coarsened(keys: Ints, sums: Floats, shifts: list[int]) -> tuple[Ints, Floats]:
    """The rows in cells 2**shift times as wide, with offsets as shares of the new width."""
    if not any(shifts):
        return keys, sums
    wider, sums = keys >> np.minimum(shifts, 63), sums.copy()
    shrink, offsets = np.ldexp(1.0, np.negative(shifts)), sums[:, 1 : 1 + len(shifts)]
    offsets[:] = offsets * shrink + sums[:, :1] * (keys * shrink - wider)
    return wider, sums


def _added(keys: Ints, sums: Floats) -> tuple[Ints, Floats]:
    """Sort rows, add those of one cell, and drop cells that hold nothing."""
    order, starts = sorted_runs(keys)
    firsts = order[starts]
    if len(starts) == len(keys):
        return keys.take(firsts, 0), sums.take(firsts, 0)
    lengths = np.diff(starts, append=len(keys))
    shared = lengths > 1
    rows, inner = sums.take(order[shared.repeat(lengths)], 0), lengths[shared]
    inner = inner.cumsum() - inner
    totals = np.add.reduceat(rows, inner)
    totals[:, _HIGH], totals[:, _LOW] = exact.sum_runs(rows[:, _HIGH], rows[:, _LOW], inner)
    keys, sums = keys.take(firsts, 0), sums.take(firsts, 0)
    sums[shared] = totals
    if totals[:, 0].all():
        return keys, sums
    return keys[sums[:, 0] != 0], sums[sums[:, 0] != 0]


def _shift_to_fit(keys: Ints, most: int) -> int:
    """The fewest bits to drop from keys [rows] to leave at most `most` distinct ones."""
    if len(keys) <= most:
        return 0
    ordered = np.sort(keys)
    differing = ordered[1:] ^ ordered[:-1]
    bits = np.where(differing < 0, 64, np.frexp(differing)[1])
    return int(np.partition(bits, -most)[-most])


class Grid:
    def __init__(self, cells: int, window: float | None) -> None:
        self.most, self.window = cells, window

    def summarise(self, points: Context, codes: Floats) -> Summary:
        x = points.x
        if len(x) == 1 and not self.window:
            return _one_point(x[0].tolist(), codes[0].tolist())
        levels = [_level_for(magnitude) for magnitude in np.abs(x).max(0).tolist()]
        position = x * [math.ldexp(1, -level) for level in levels]
        keys = np.floor(position)
        rows = np.zeros((len(x), x.shape[1] + 5))
        rows[:, 0], rows[:, OFFSETS] = 1, position - keys
        rows[:, _HIGH], rows[:, -1] = codes[:, :2], codes[:, 2]
        frame: dict[str, Any] = {"levels": levels, "pooled": False}
        if self.window:
            frame |= windows.frame_of(x[:, 0])
        return self._settled(keys.astype(np.int64), rows, len(x), frame)

    def merge(self, parts: list[Summary]) -> Summary:
        frames = [part.frame for part in parts]
        levels = [max(axis) for axis in zip(*(frame["levels"] for frame in frames), strict=True)]
        frame = {"levels": levels, "pooled": any(frame["pooled"] for frame in frames)}
        if self.window:
            frame |= windows.merged([self.with_newest(part) for part in parts], self.window)
        alike: dict[tuple[int, ...], list[Summary]] = {}
        for part in parts:
            alike.setdefault(tuple(part.frame["levels"]), []).append(part)
        keys, sums = zip(
            *(
                _coarsened(
                    np.concatenate([part.keys for part in group]),
                    np.concatenate([part.sums for part in group]),
                    [new - old for new, old in zip(levels, own, strict=True)],
                )
                for own, group in alike.items()
            ),
            strict=True,
        )
        count = sum(part.count for part in parts)
        return self._settled(np.concatenate(keys), np.concatenate(sums), count, frame)

    def _settled(self, keys: Ints, sums: Floats, count: int, frame: dict[str, Any]) -> Summary:
        """Apply the rules to rows in any order. `frame` is taken over and changed."""
        levels = frame["levels"]
        if self.window and frame["marks"][0] < (cutoff := windows.cutoff(frame, self.window)):
            shift = max(0, math.ceil(math.log2(self.window / (self.most - 2))) - levels[0])
            levels[0] += shift
            keys, sums = _coarsened(keys, sums, [shift])
            kept = keys[:, 0] >= math.floor(math.ldexp(cutoff, -levels[0]))
            keys, sums, frame["pooled"] = keys[kept], sums[kept], True
        if keys.shape[1] > 1 or len(keys) <= 2 * self.most:
            keys, sums = _added(keys, sums)
            if len(keys) <= self.most and (keys.shape[1] == 1 or not frame["pooled"]):
                return Summary(keys, sums, count, frame)
        along = int(self.most ** (1 / keys.shape[1]))
        shifts = [_shift_to_fit(axis, along) for axis in keys.T]
        frame["levels"] = [level + shift for level, shift in zip(levels, shifts, strict=True)]
        frame["pooled"] |= any(shifts)
        return Summary(*_added(*_coarsened(keys, sums, shifts)), count, frame)

    def with_newest(self, summary: Summary) -> Summary:
        """A windowed summary with its `newest` x, which release 0.1.0 did not store."""
        if "newest" in summary.frame:
            return summary
        copies = np.abs(summary.sums[:, 0]).clip(0, windows.STRAYS).astype(int)
        newest = centroids(summary)[:, 0].repeat(copies)[-windows.STRAYS :].tolist()
        if newest and summary.frame["marks"][1] - newest[-1] <= (self.window or 0):
            newest[-1] = summary.frame["marks"][1]
        return replace(summary, frame=summary.frame | {"newest": newest})

    def aligned(self, summary: Summary, part: Summary) -> tuple[Ints, Floats]:
        """The keys and sums of a part, in the cells of `summary`."""
        shifts = np.subtract(summary.frame["levels"], part.frame["levels"]).clip(0).tolist()
        return _added(*_coarsened(part.keys, part.sums, shifts))


def widths(summary: Summary) -> list[float]:
    return [math.ldexp(1, level) for level in summary.frame["levels"]]


def centroids(summary: Summary) -> Floats:
    """[cells, axes]"""
    offsets = summary.sums[:, OFFSETS] / summary.sums[:, :1]
    found: Floats = (summary.keys + offsets.clip(0, 1)) * widths(summary)
    return found


def scatter(sums: Floats) -> Floats:
    """[cells]: the sum of squared deviations of y. Only wrong retractions make it negative."""
    return exact.scatter(sums[:, 0], sums[:, _HIGH], sums[:, _LOW])


def cells_of(summary: Summary) -> Cells:
    sums, count = summary.sums, summary.sums[:, 0]
    within = np.zeros(len(count))
    if len(shared := (count > 1).nonzero()[0]):
        within[shared] = np.maximum(scatter(sums.take(shared, 0)), 0)
    return Cells(centroids(summary), count, sums[:, Y] / count, within)
