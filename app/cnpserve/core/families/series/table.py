"""The sums of a curve's cells, and how a summary stores them.

A summary's key is the bits of a cell's mean x, and its sums are the count and the total of y.
Only a cell of several points needs more, which goes in `extra`: the low part of that total, and
the high and low parts of the total of y squared (see `exact`).

Each driver adds one sum: the total of its known values, or NaN if there are none. A cell of several
points that knows any driver also has, in `extra`, the low parts of those totals and then how many
values are in each. Merged cells know no drivers, so they stay small.
"""

from typing import Any, NamedTuple

import numpy as np

from cnpserve.core import exact
from cnpserve.core.arrays import Floats, Ints, Mask
from cnpserve.core.families.cells import Cells
from cnpserve.core.families.series.layout import Layout
from cnpserve.core.model import Graph
from cnpserve.core.summary import Summary

FORMAT, FORMAT_WITH_DRIVERS = 2, 3
_DRIVERS = 2
"""The column at which the drivers start, in a summary's sums and in a table."""
_EXTRA = 3
"""Further sums of a cell of several points, before those of its drivers."""


def places(summary: Summary) -> Floats:
    """[cells]: the mean x of each cell, rising."""
    return summary.keys[:, 0].view(np.float64)


def packed(x: Floats, sums: Floats, extra: Floats, count: int, frame: dict[str, Any]) -> Summary:
    version = FORMAT_WITH_DRIVERS if sums.shape[1] > _DRIVERS else FORMAT
    return Summary(x.view(np.int64)[:, None], sums, count, frame, version, extra.ravel())


def _stored(sums: Floats) -> tuple[Ints, Mask]:
    """The cells of several points, and [those, further sums]: which sums `extra` has for each."""
    shared, drivers = (np.abs(sums[:, 0]) > 1).nonzero()[0], sums.shape[1] - _DRIVERS
    stored = np.ones((len(shared), _EXTRA + 2 * drivers), bool)
    if drivers:
        stored[:, _EXTRA:] = ~np.isnan(sums[shared, _DRIVERS:]).all(1, keepdims=True)
    return shared, stored


def extra_size(sums: Floats) -> int:
    return int(_stored(sums)[1].sum())


def _unpacked(sums: Floats, extra: Floats) -> tuple[Ints, Floats]:
    """The cells of several points, and [those, further sums], with zero for what is not stored."""
    shared, stored = _stored(sums)
    further = np.zeros(stored.shape)
    further[stored] = extra
    return shared, further


def extra_of(sums: Floats, extra: Floats, kept: Mask) -> Floats:
    """The part of `extra` that belongs to the cells that are kept."""
    if not len(extra):
        return extra
    shared, stored = _stored(sums)
    return extra[kept[shared].repeat(stored.sum(1))]


def drivers_of(summary: Summary) -> Floats:
    """[cells, drivers]: the mean of each cell's known values. NaN if it has none, or is merged."""
    means = summary.sums[:, _DRIVERS:].copy()
    if means.size and len(summary.extra):
        shared, further = _unpacked(summary.sums, summary.extra)
        means[shared] /= np.maximum(further[:, -means.shape[1] :], 1)
    return means


def cells_of(summary: Summary, with_scatter: bool = True) -> Cells:
    """The scatter takes most of the time, and is left at zero unless it is asked for."""
    count, total = summary.sums.T[:2]
    scatter = np.zeros(len(count))
    if with_scatter and len(summary.extra):
        shared, further = _unpacked(summary.sums, summary.extra)
        high = np.stack([total[shared], further[:, 1]], 1)
        scatter[shared] = np.maximum(exact.scatter(count[shared], high, further[:, :_EXTRA:2]), 0)
    return Cells(places(summary)[:, None], count, total / count, scatter)


class Table(NamedTuple):
    """Rows of points or cells, in any order. A retraction's counts and sums are negative."""

    x: Floats
    counts: Floats
    high: Floats
    low: Floats
    """[rows, totals], as high and low parts: of y, of y squared, of each driver's known values,
    and then how many of those there are."""

    @classmethod
    def of(cls, parts: list[Summary], encoder: Graph) -> "Table":
        sums = np.concatenate([part.sums for part in parts])
        (counts, total), totals = sums.T[:2], sums[:, _DRIVERS:]
        sign, known = np.sign(counts)[:, None], ~np.isnan(totals)
        _, square, square_low = (encoder(total[:, None])[0] * sign).T
        high = np.column_stack([total, square, np.where(known, totals, 0), known * sign])
        low = np.zeros(high.shape)
        low[:, 0], low[:, 1] = 0 * total, square_low
        table = cls(np.concatenate([places(part) for part in parts]), counts, high, low)
        shared, further = _unpacked(sums, np.concatenate([part.extra for part in parts]))
        high[shared, 1], low[shared, :2] = further[:, 1], further[:, :_EXTRA:2]
        lows, table.known[shared] = np.hsplit(further[:, _EXTRA:], 2)
        low[shared, table._drivers] = lows
        return table

    @property
    def _drivers(self) -> slice:
        return slice(_DRIVERS, (_DRIVERS + self.high.shape[1]) // 2)

    @property
    def totals(self) -> Floats:
        """[rows, drivers]: of the known values."""
        return self.high[:, self._drivers]

    @property
    def known(self) -> Floats:
        """[rows, drivers]: how many values are in each total."""
        return self.high[:, self._drivers.stop :]

    def summary(self, count: int, frame: dict[str, Any]) -> Summary:
        totals = np.where(self.known == 0, np.nan, self.totals)
        sums = np.column_stack([self.counts, self.high[:, 0], totals])
        shared, stored = _stored(sums)
        cells = self.take(shared)
        of_y = cells.low[:, 0], cells.high[:, 1], cells.low[:, 1]
        lows = np.where(cells.known == 0, 0, cells.low[:, self._drivers])
        further = np.column_stack([*of_y, lows, cells.known])
        return packed(self.x, sums, further[stored], count, frame)

    def take(self, rows: Ints | Mask) -> "Table":
        index = rows.nonzero()[0] if rows.dtype == bool else rows
        return Table(*(column.take(index, 0) for column in self))

    def sorted(self) -> "Table":
        if (self.x[1:] >= self.x[:-1]).all():
            return self
        return self.take(self.x.argsort(kind="stable"))

    def scatter(self) -> Floats:
        """Sums of squared deviations from each row's mean. No count may be zero."""
        return exact.scatter(self.counts, self.high, self.low)

    def runs(self, layout: Layout) -> tuple[Ints, Floats, Floats]:
        """For sorted rows: the first row of each cell, and that cell's least and greatest x."""
        low, high = layout.bounds(self.x)
        starts = np.append(0, (low[1:] != low[:-1]).nonzero()[0] + 1)
        return starts, low[starts], np.maximum.reduceat(high, starts)

    def added(self, starts: Ints, low: Floats) -> "Table":
        """One row for each run of rows. x is measured from `low`, which keeps its precision."""
        if len(starts) == len(self.x):
            return self
        lengths = np.diff(starts, append=len(self.x))
        several = (lengths > 1).nonzero()[0]
        rows, sizes = self.take((lengths > 1).repeat(lengths)), lengths[several]
        firsts, low = sizes.cumsum() - sizes, low[several]
        counts = np.add.reduceat(rows.counts, firsts)
        offsets = np.add.reduceat(rows.counts * (rows.x - low.repeat(sizes)), firsts)
        found = self.take(starts)
        found.x[several] = low + offsets / np.where(counts == 0, 1, counts)
        found.counts[several] = counts
        found.high[several], found.low[several] = exact.sum_runs(rows.high, rows.low, firsts)
        return found

    def in_cells(self, layout: Layout) -> "Table":
        """Sorted rows, added up by cell, without empty cells or the drivers of merged ones."""
        if not len(self.x):
            return self
        starts, low, high = self.runs(layout)
        cells = self.added(starts, low)
        cells = cells._replace(x=cells.x.clip(low, high))
        if cells.known.size:
            cells = cells._replace(high=cells.high.copy())
            cells.known[: cells.x.searchsorted(layout.whole_from)] = 0
        return cells if cells.counts.all() else cells.take(cells.counts != 0)
