"""The placement of `curve` and `field`: a grid in the user's own units, of which only the
occupied cells are kept.

An axis's cells are 2**level wide and aligned to multiples of that, so coarser cells nest finer
ones and coarsening loses nothing that a fresh start at that level would have had. Each rule below
can only raise a level as points are added. Together these make the state independent of the order
of arrival.

- Cells start as narrow as floats can tell apart, so a small data set is kept point by point.
- Once more than `cells` are occupied, the grid is *pooled* for good, and each axis takes the finest
  level at which it has at most `cells ** (1 / axes)` occupied positions.
- Once a window has had to drop anything, the level is the finest at which `cells` cover a window.

A row of sums: count, offset within the cell on each axis, y and y squared (high), the same (low).
"""

import math
from typing import Any

import numpy as np

from cnpserve.core import exact
from cnpserve.core.arrays import Floats, Ints
from cnpserve.core.context import Context
from cnpserve.core.families.kriging.features.base import Cells
from cnpserve.core.placement import Metadata, Placement, never_sent
from cnpserve.core.summary import Summary, sorted_runs
from cnpserve.errors import ConflictError

LEAP_POINTS = 100
LEAP_EXTENTS = 1000
LEAP_WINDOWS = 100
_KEY_BITS = 52
_FINEST = -400
_HIGH, _LOW = slice(-4, -2), slice(-2, None)


def _level_for(magnitude: float) -> int:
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


class Grid(Placement):
    def __init__(self, cells: int, window: float | None, lonlat: bool, guarded: bool) -> None:
        """`guarded` turns on the refusal of leaps."""
        self.most, self.window, self.lonlat, self.guarded = cells, window, lonlat, guarded

    def summarise(self, points: Context, codes: Floats) -> Summary:
        x = points.x
        if len(x) == 1 and not self.window:
            return _one_point(x[0].tolist(), codes[0].tolist())
        levels = [_level_for(magnitude) for magnitude in np.abs(x).max(0).tolist()]
        position = x * [math.ldexp(1, -level) for level in levels]
        keys = np.floor(position)
        rows = np.zeros((len(x), x.shape[1] + 5))
        rows[:, 0], rows[:, 1:-4] = 1, position - keys
        rows[:, _HIGH], rows[:, -1] = codes[:, :2], codes[:, 2]
        frame: dict[str, Any] = {"levels": levels, "pooled": False}
        if self.window:
            frame["marks"] = [float(x.min()), float(x.max())]
        return self._settled(keys.astype(np.int64), rows, len(x), frame)

    def _merge(self, parts: list[Summary]) -> Summary:
        frames = [part.frame for part in parts]
        levels = [max(axis) for axis in zip(*(frame["levels"] for frame in frames), strict=True)]
        frame = {"levels": levels, "pooled": any(frame["pooled"] for frame in frames)}
        if self.window:
            lows, highs = zip(*(frame["marks"] for frame in frames), strict=True)
            frame["marks"] = [min(lows), max(highs)]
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
        if self.window and frame["marks"][0] < (cutoff := frame["marks"][1] - self.window):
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

    def retracted(self, summary: Summary, retraction: Summary) -> Summary:
        """Also refuses to empty a cell with another y than it holds."""
        left = super().retracted(summary, retraction)
        shifts = np.subtract(summary.frame["levels"], retraction.frame["levels"]).clip(0).tolist()
        keys, taken = _added(*_coarsened(retraction.keys, retraction.sums, shifts))
        held = dict(zip(map(tuple, summary.keys.tolist()), summary.sums.tolist(), strict=True))
        for key, row in zip(keys.tolist(), taken.tolist(), strict=True):
            cell = held.get(tuple(key))
            if (
                cell
                and cell[0] == -row[0]
                and abs(cell[-4] + row[-4]) > 1e-6 * abs(cell[-3] * cell[0]) ** 0.5 + 1e-12
            ):
                raise never_sent()
        return left

    def cells(self, summary: Summary) -> Cells:
        sums, count = summary.sums, summary.sums[:, 0]
        widths = [math.ldexp(1, level) for level in summary.frame["levels"]]
        x = (summary.keys + (sums[:, 1:-4] / count[:, None]).clip(0, 1)) * widths
        scatter = np.zeros(len(count))
        if len(shared := (count > 1).nonzero()[0]):
            rows = sums.take(shared, 0)
            scatter[shared] = np.maximum(
                exact.scatter(rows[:, 0], rows[:, _HIGH], rows[:, _LOW]), 0
            )
        return Cells(x, count, sums[:, -4] / count, scatter)

    def metadata(self, summary: Summary) -> Metadata:
        if not summary.count or not self.guarded:
            return {}
        if self.window:
            return {"bounds": [summary.frame["marks"]]}
        x = self.cells(summary).x
        return {"bounds": np.stack([x.min(0), x.max(0)], 1).tolist()}

    def admits(self, metadata: Metadata, points: Context) -> bool:
        if not self.guarded:
            return True
        if not metadata:
            return False
        x = points.x
        ends = x if len(x) <= 2 else np.stack([x.min(0), x.max(0)])
        for axis, (low, high) in zip(ends.T.tolist(), metadata["bounds"], strict=True):
            reach = min(LEAP_EXTENTS * (high - low), LEAP_WINDOWS * (self.window or math.inf))
            if min(axis) < low - reach or max(axis) > high + reach:
                return False
        return True

    def check(self, summary: Summary, points: Context) -> None:
        if not self.guarded or summary.count < LEAP_POINTS:
            return
        for axis, (low, high) in enumerate(self.metadata(summary)["bounds"]):
            x = points.x[:, axis]
            if self.lonlat and axis == 0:
                x = (x - low + 180) % 360 - 180 + low
            order = np.argsort(np.concatenate([[low, high], x]), kind="stable")
            ordered = np.concatenate([[low, high], x])[order]
            gaps = np.where((ordered[:-1] < high) & (ordered[1:] > low), 0, np.diff(ordered))
            widest = int(gaps.argmax())
            if gaps[widest] > LEAP_EXTENTS * (high - low) > 0:
                limit = f"{LEAP_EXTENTS:,} times the session's extent"
            elif gaps[widest] > LEAP_WINDOWS * (self.window or math.inf):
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
