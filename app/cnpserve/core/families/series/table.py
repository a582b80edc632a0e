"""The sums of a curve's cells, and how a summary stores them.

A summary's key is the bits of a cell's mean x, and its sums are the count and the total of y.
Only a cell of several points needs more, which goes in `extra`: the low part of that total, and
the high and low parts of the total of y squared (see `exact`).
"""

from typing import Any, NamedTuple

import numpy as np

from cnpserve.core import exact
from cnpserve.core.arrays import Floats, Ints, Mask
from cnpserve.core.families.cells import Cells
from cnpserve.core.families.series.layout import Layout
from cnpserve.core.model import Graph
from cnpserve.core.summary import Summary

FORMAT = 2
EXTRA = 3
"""Further sums of a cell of several points."""


def places(summary: Summary) -> Floats:
    """[cells]: the mean x of each cell, rising."""
    return summary.keys[:, 0].view(np.float64)


def packed(x: Floats, sums: Floats, extra: Floats, count: int, frame: dict[str, Any]) -> Summary:
    return Summary(x.view(np.int64)[:, None], sums, count, frame, FORMAT, extra.ravel())


def cells_of(summary: Summary, with_scatter: bool = True) -> Cells:
    """The scatter takes most of the time, and is left at zero unless it is asked for."""
    count, total = summary.sums.T
    scatter = np.zeros(len(count))
    if with_scatter and len(summary.extra):
        shared, extra = (count > 1).nonzero()[0], summary.extra.reshape(-1, EXTRA)
        high = np.stack([total[shared], extra[:, 1]], 1)
        scatter[shared] = np.maximum(exact.scatter(count[shared], high, extra[:, ::2]), 0)
    return Cells(places(summary)[:, None], count, total / count, scatter)


class Table(NamedTuple):
    """Rows of points or cells, in any order. A retraction's counts and sums are negative."""

    x: Floats
    counts: Floats
    high: Floats
    low: Floats
    """[rows, (total of y, total of y squared)], as high and low parts."""

    @classmethod
    def of(cls, parts: list[Summary], encoder: Graph) -> "Table":
        counts, total = np.concatenate([part.sums for part in parts]).T
        _, square, square_low = (encoder(total[:, None])[0] * np.sign(counts)[:, None]).T
        high, low = np.stack([total, square], 1), np.stack([0 * total, square_low], 1)
        extra = np.concatenate([part.extra for part in parts]).reshape(-1, EXTRA)
        shared = (np.abs(counts) > 1).nonzero()[0]
        high[shared, 1], low[shared] = extra[:, 1], extra[:, ::2]
        return cls(np.concatenate([places(part) for part in parts]), counts, high, low)

    def summary(self, count: int, frame: dict[str, Any]) -> Summary:
        shared = (np.abs(self.counts) > 1).nonzero()[0]
        extra = np.stack([self.low[shared, 0], self.high[shared, 1], self.low[shared, 1]], 1)
        return packed(self.x, np.stack([self.counts, self.high[:, 0]], 1), extra, count, frame)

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
        """Sorted rows, added up by cell, without the cells that hold nothing."""
        if not len(self.x):
            return self
        starts, low, high = self.runs(layout)
        cells = self.added(starts, low)
        cells = cells._replace(x=cells.x.clip(low, high))
        return cells if cells.counts.all() else cells.take(cells.counts != 0)
