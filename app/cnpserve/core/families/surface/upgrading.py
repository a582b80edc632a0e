"""Sessions that version 1 of `field` made.

Its cells become rows at their centroids. Where it had merged places, the rows have no sample, and
the frame keeps the old cell widths so that a retraction can still find its point.
"""

from dataclasses import replace

import numpy as np

from cnpserve.core.arrays import Floats
from cnpserve.core.families.frozen.kriging import grid
from cnpserve.core.families.surface import cells
from cnpserve.core.families.surface.partition import Partition, cell_of, keys_of, places_of
from cnpserve.core.summary import Summary

_OLD_WIDTHS = "upgraded_widths"


def upgraded(old: Summary, most: int) -> Summary:
    x, count = grid.centroids(old), old.sums[:, 0]
    pooled = bool(old.frame["pooled"])
    sums = np.zeros((len(x), cells.OFFSETS.start + x.shape[1]))
    sums[:, cells.COUNT] = count
    whole = (count == 1) | (not pooled)
    sums[:, cells.SAMPLE_COUNT] = count * whole
    for new, (y, square) in ((cells.HIGH, old.sums[:, -4:-2].T), (cells.LOW, old.sums[:, -2:].T)):
        sums[:, new] = np.stack([y, square, y * whole], 1)
    frame = {}
    if pooled:
        ends = np.stack([x.min(0), x.max(0)], 1)
        frame = {_OLD_WIDTHS: np.asarray(grid.widths(old)).tolist(), "extent": ends.tolist()}
    return cells.settled(keys_of(x, None), sums, most, Partition(), frame)


def redirected(held: Summary, retraction: Summary) -> Summary:
    """The retraction, with each point that `held` has no cell for moved to its old cell's row."""
    if _OLD_WIDTHS not in held.frame:
        return retraction

    def old_cells(x: Floats) -> list[tuple[float, ...]]:
        return list(map(tuple, np.floor(x / held.frame[_OLD_WIDTHS]).tolist()))

    partition = cells.partition_of(held)
    lost = np.flatnonzero(
        ~np.isin(cell_of(retraction.keys, partition), cell_of(held.keys, partition))
    )
    # Rows without a sample come last, so that they win where new points share an old cell.
    rows = held.keys[np.argsort(-held.sums[:, cells.SAMPLE_COUNT], kind="stable")]
    homes = dict(zip(old_cells(places_of(rows)), rows, strict=True))
    keys, sums = retraction.keys.copy(), retraction.sums.copy()
    for row, old_cell in zip(lost, old_cells(places_of(keys[lost])), strict=True):
        keys[row] = homes.get(old_cell, keys[row])
    moved = places_of(retraction.keys) - places_of(keys)
    sums[:, cells.OFFSETS] += sums[:, :1] * moved
    sums[lost[:, None], cells.SAMPLE_COLUMNS] = 0
    return replace(retraction, keys=keys, sums=sums)
