"""Take points out of a curve's cells, and refuse to where the cells cannot have held them."""

import math

import numpy as np

from cnpserve.core.arrays import Ints, Mask
from cnpserve.core.families.base import SAME_Y, never_sent
from cnpserve.core.families.series.layout import Layout
from cnpserve.core.families.series.table import Table, places
from cnpserve.core.model import Graph
from cnpserve.core.summary import Summary

REMEMBERED = 64
"""How many retractions of aged-out points are remembered, so that a repeat can be refused."""


def _rows(summary: Summary, retraction: Summary, encoder: Graph) -> Table:
    """The sorted rows of both, but for those that a window has dropped."""
    table = Table.of([summary, retraction], encoder).sorted()
    return table.take(table.x >= Layout.of(summary.frame).cutoff)


def subtracted(summary: Summary, retraction: Summary, encoder: Graph) -> Summary:
    """The layout stays as it is: cells that have merged cannot be parted."""
    layout, frame, x = Layout.of(summary.frame), summary.frame, places(retraction)
    if aged_out := x[x < layout.cutoff].tolist():
        frame = frame | {"aged_out": [*frame.get("aged_out", ()), *aged_out][-REMEMBERED:]}
    left = _rows(summary, retraction, encoder).in_cells(layout)
    if not len(left.x):
        # Nothing is left to hold the window where it was, so it can start again anywhere.
        frame = {name: value for name, value in frame.items() if name != "layout"}
    return left.summary(summary.count + retraction.count, frame)


def _could_have_aged_out(summary: Summary, retraction: Summary) -> bool:
    """Of points that a window has dropped, only the number and the earliest are known."""
    x = places(retraction)
    old = x < Layout.of(summary.frame).cutoff
    return not old.any() or bool(
        x[0] >= summary.frame.get("earliest", math.inf)
        and not np.isin(x[old], summary.frame.get("aged_out", ())).any()
        and -retraction.sums[old, 0].sum() <= summary.count - summary.sums[:, 0].sum()
    )


def _wrong_drivers(rows: Table, starts: Ints, left: Table) -> Mask:
    """[cells, drivers]: where more values are left than points, or a total with no values in it."""
    size = np.add.reduceat(np.abs(rows.totals) * (rows.counts < 0)[:, None], starts)
    remainder = (left.known == 0) & (np.abs(left.totals) > SAME_Y * size + 1e-300)
    found: Mask = (left.known < 0) | (left.known > left.counts[:, None]) | remainder
    return found


def require_possible(summary: Summary, retraction: Summary, encoder: Graph) -> None:
    """Refuse a retraction that leaves a cell with sums that no points could have."""
    if not summary.count or not _could_have_aged_out(summary, retraction):
        raise never_sent()
    rows = _rows(summary, retraction, encoder)
    if not len(rows.x):
        return
    starts, low, high = rows.runs(Layout.of(summary.frame))
    left = rows.added(starts, low)
    if (left.counts < 0).any():
        raise never_sent()
    taken = rows.counts < 0
    size = np.add.reduceat(np.abs(rows.high[:, 0]) * taken, starts)
    slack = SAME_Y * (high - low) * np.add.reduceat(np.abs(rows.counts), starts)
    slack += 1e-14 * np.abs(high) * np.add.reduceat(np.abs(rows.counts), starts)
    emptied = left.counts == 0
    # An emptied cell's x is its start, plus whatever is left of its points' offsets.
    misplaced = (left.x < low - slack) | (left.x > np.where(emptied, low, high) + slack)
    wrong_y = emptied & (np.abs(left.high[:, 0]) > SAME_Y * size + 1e-300)
    # What stays cannot have a negative scatter, nor any at all if it is a single point.
    stays = left.take(~emptied)
    scatter = np.where(stays.counts == 1, -np.abs(stays.scatter()), stays.scatter())
    mean = (left.high[:, 0] / np.maximum(left.counts, 1)).repeat(np.diff(starts, append=len(taken)))
    y = np.abs(rows.high[:, 0] / rows.counts)
    apart = np.abs(rows.high[:, 0] / rows.counts - mean) + SAME_Y * y
    allowed = np.add.reduceat(0.25 * SAME_Y * y * apart * -rows.counts * taken, starts)
    allowed += 1e-24 * np.add.reduceat(np.abs(rows.high[:, 1]), starts)
    touched = np.logical_or.reduceat(taken, starts)[~emptied]
    if misplaced.any() or wrong_y.any() or (touched & (scatter < -allowed[~emptied])).any():
        raise never_sent()
    if _wrong_drivers(rows, starts, left)[low >= Layout.of(summary.frame).whole_from].any():
        raise never_sent("x, y and drivers")
