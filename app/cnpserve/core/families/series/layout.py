"""Which points share a cell: none of the newest, and more of them the older they are.

Each rule is a function of the set of points that can only coarsen as the set grows, and a coarser
cell is a union of finer ones. So the cells do not depend on the order of arrival.

- From `boundary` on, each distinct x has a cell of its own.
- Before it, cells are a power of two wide, and aligned to their width. The width doubles with
  every PER_DOUBLING cells of age, DOUBLINGS times, up to 2**level.
- `level` is the least at which the points before the boundary fill at most OLD_CELLS such cells.
"""

import math
import struct
from bisect import bisect_left
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from cnpserve.core.arrays import Floats
from cnpserve.core.timeline.strays import STRAYS, without_strays

FEWEST_WHOLE, MOST_WHOLE = 3072, 3136
"""How many of the newest distinct x are kept apart. The slack lets most writes move nothing."""
OLD_CELLS = 512
PER_DOUBLING, DOUBLINGS = 40, 7
MOST_CELLS = MOST_WHOLE + OLD_CELLS + (PER_DOUBLING + 2) * (DOUBLINGS + 1)
LEVELS = range(-600, 340)
"""From cells that keep x / width finite up to one that is wider than any data."""
_SIGN = 1 << 63


def _ordinal(x: float) -> int:
    """Where x stands among all floats, as a number from 0 to 2**64."""
    (bits,) = struct.unpack("<Q", struct.pack("<d", abs(x)))
    return int(_SIGN - bits if x < 0 else _SIGN + bits)


def roundest(low: float, high: float) -> float:
    """The float from low to high whose ordinal ends in most zeros. It rises with either end."""
    if low >= high or low == -math.inf:
        return low
    first, last = _ordinal(low), _ordinal(high)
    free = ((first - 1) ^ last).bit_length() - 1
    found = (last >> free << free) - _SIGN
    return math.copysign(struct.unpack("<d", struct.pack("<Q", abs(found)))[0], found)


def _floored(x: Floats, width: Floats | float) -> Floats:
    """The start of each x's cell."""
    start = np.floor(x / width) * width
    # The quotient of a tiny negative x underflows to zero.
    found: Floats = np.where(start > x, start - width, start)
    return found


def window_level(window: float) -> int:
    """The least level at which OLD_CELLS cells cover a window wherever it lies."""
    return math.ceil(math.log2(window / (OLD_CELLS - 2)))


def window_end(newest: list[float], window: float) -> float:
    """The last of the STRAYS greatest x before a gap of over a window."""
    for low, high in pairwise(newest):
        if high - low > window:
            return low
    return newest[-1]


def window_start(end: float, window: float) -> float:
    """Rounded down to a cell's edge, so that a cell is kept or dropped as a whole."""
    width = math.ldexp(1, window_level(window))
    return (end - window) // width * width


def _within_window(x: Floats, window: float) -> tuple[int, int]:
    end = window_end(x[-STRAYS:].tolist(), window)
    stop = int(x.searchsorted(end, "right"))
    start = int(x.searchsorted(window_start(end, window)))
    # Where the earlier points are no more than the later ones, the later ones are believed.
    if stop - start <= len(x) - stop:
        return int(x.searchsorted(window_start(x[-1], window))), len(x)
    return start, stop


def usable(x: Floats, window: float | None, whole_from: float) -> tuple[slice, int]:
    """The cells at sorted x that answers rest on, and the first one inside any window."""
    first, stop = _within_window(x, window) if window else (0, len(x))
    kept = without_strays(x[first:stop], whole_from)
    return slice(first + kept.start, first + kept.stop), first


class Layout(NamedTuple):
    boundary: float = -math.inf
    level: int | None = None
    """None while the points before the boundary are few enough to be kept apart too."""
    cutoff: float = -math.inf
    """A window has dropped whatever lay before this."""
    inherited_end: float = -math.inf
    inherited_width: float = 0.0
    """Before that end, points came already merged into cells of this width, as version 1's do."""

    @classmethod
    def of(cls, frame: dict[str, Any]) -> "Layout":
        return cls(**frame["layout"]) if "layout" in frame else _UNTOUCHED

    def stored(self) -> dict[str, Any]:
        """The entry of a summary's frame. JSON has no infinity, so defaults are left out."""
        changed = {
            name: value
            for name, value, default in zip(self._fields, self, _UNTOUCHED, strict=True)
            if value != default
        }
        return {"layout": changed} if changed else {}

    def coarsest(self, other: "Layout") -> "Layout":
        levels = [level for level in (self.level, other.level) if level is not None]
        return Layout(
            max(self.boundary, other.boundary),
            max(levels, default=None),
            max(self.cutoff, other.cutoff),
            max(self.inherited_end, other.inherited_end),
            max(self.inherited_width, other.inherited_width),
        )

    def ended(self, last: float) -> "Layout":
        """A fresh start after the cell at `last`, which inherits the cells up to there."""
        if self.level is None:
            return self._replace(boundary=-math.inf)
        width = max(math.ldexp(1, self.level), self.inherited_width)
        return Layout(-math.inf, None, self.cutoff, (math.floor(last / width) + 1) * width, width)

    @property
    def whole_from(self) -> float:
        """No cell from here on holds more than one x."""
        return max(self.inherited_end, -math.inf if self.level is None else self.boundary)

    def _anchors(self, x: Floats) -> Floats:
        """x, or the start of its inherited cell, whose points stay together."""
        if not self.inherited_width:
            return x
        return np.where(x < self.inherited_end, _floored(x, self.inherited_width), x)

    def bounds(self, x: Floats) -> tuple[Floats, Floats]:
        """The least and greatest x in the cell of each x, which is sorted."""
        low, high = self._anchors(x).copy(), x.copy()
        if inherited := int(x.searchsorted(self.inherited_end)):
            high[:inherited] = np.nextafter(low[:inherited] + self.inherited_width, -np.inf)
        if self.level is not None and (old := int(low.searchsorted(self.boundary))):
            widths = np.ldexp(1.0, self.level - np.arange(DOUBLINGS + 1))
            # A width is used up to its edge, which lies PER_DOUBLING such cells back.
            edges = _floored(self.boundary - PER_DOUBLING * widths[:-1], widths[:-1])
            width = widths[edges.searchsorted(low[:old], "right")]
            low[:old] = _floored(low[:old], width)
            end = np.nextafter(np.minimum(low[:old] + width, self.boundary), -np.inf)
            high[:old] = np.maximum(high[:old], end)
        return low, high

    def moved(self, x: Floats, window: float | None) -> "Layout":
        """With the cutoff and boundary of cells at x, which is sorted and distinct."""
        cutoff = self.cutoff
        if window and len(x) >= STRAYS:
            newest = x[-STRAYS:].tolist()
            end = min(window_end(newest, window), newest[0] + window)
            cutoff = max(cutoff, window_start(end, window))
        low = max(self.boundary, cutoff)
        if len(x) > MOST_WHOLE:
            low = max(low, math.nextafter(x[-MOST_WHOLE - 1], math.inf))
        high = float(x[-FEWEST_WHOLE]) if len(x) >= FEWEST_WHOLE else low
        return self._replace(boundary=roundest(low, high), cutoff=cutoff)

    def widened(self, x: Floats, dropping: float | None) -> "Layout":
        """With the level for cells at sorted x. `dropping` is the window, once it has dropped."""
        if dropping:
            return self._replace(level=max(window_level(dropping), self.level or LEVELS[0]))
        old = self._anchors(x)
        old = old[: old.searchsorted(self.boundary)]

        def fits(level: int) -> bool:
            cells = _floored(old, math.ldexp(1, level))
            return bool(np.count_nonzero(cells[1:] != cells[:-1]) < OLD_CELLS)

        if len(old) <= OLD_CELLS or (self.level is not None and fits(self.level)):
            return self
        least = 0 if self.level is None else self.level - LEVELS[0]
        return self._replace(level=LEVELS[bisect_left(LEVELS, True, least, key=fits)])


_UNTOUCHED = Layout()
