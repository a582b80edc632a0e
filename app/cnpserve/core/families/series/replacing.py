"""Points that come again at an x that a curve holds: as corrections, or as mistakes."""

from dataclasses import replace

import numpy as np

from cnpserve.core.arrays import Floats, Ints, Mask
from cnpserve.core.context import Context
from cnpserve.core.families.base import SAME_Y
from cnpserve.core.families.series.layout import Layout
from cnpserve.core.families.series.table import drivers_of, extra_of, packed, places
from cnpserve.core.summary import Summary
from cnpserve.core.timeline.spacing import Spacing
from cnpserve.core.timeline.strays import FEWEST_OTHERS

_RECENT = 256


def all_later(summary: Summary, x: Floats) -> bool:
    """Whether x [points] lie after every cell, as nearly all writes to a stream do."""
    if not len(summary.keys):
        return True
    first = x[0] if len(x) == 1 else x.min()
    return bool(first > places(summary)[-1] >= Layout.of(summary.frame).whole_from)


def cells_at(summary: Summary, x: Floats) -> tuple[Ints, Mask, Mask]:
    """For each x [points]: a cell; whether that is of this x alone; and whether x lies in a cell
    of several points that can no longer be told apart."""
    held, layout = places(summary), Layout.of(summary.frame)
    cell = held.searchsorted(x).clip(max=len(held) - 1)
    merged = np.zeros(len(x), bool)
    shared = held[(held < layout.whole_from) & (summary.sums[:, 0] > 1)]
    if len(shared):
        low, high = layout.bounds(shared)
        before = low.searchsorted(x, "right") - 1
        merged = (before >= 0) & (x <= high[before])
    return cell, (held[cell] == x) & ~merged, merged


def without(summary: Summary, cells: Ints) -> Summary:
    """The layout stays as it is, which is right once points at the same x have been added."""
    kept = np.ones(len(summary.keys), bool)
    kept[cells] = False
    count = summary.count - int(summary.sums[~kept, 0].sum())
    extra = extra_of(summary.sums, summary.extra, kept)
    return packed(places(summary)[kept], summary.sums[kept], extra, count, summary.frame)


def completed(summary: Summary, context: Context) -> Context:
    """With each driver that it does not name as it is held at the same x."""
    cell, alone, _ = cells_at(summary, context.x[:, 0])
    held = np.where(alone[:, None], drivers_of(summary)[cell], np.nan)
    unnamed = np.isin(np.arange(held.shape[1]), context.unnamed_drivers)
    drivers = np.where(unnamed, held, context.columns.get("drivers", np.nan))
    return replace(context, columns={**context.columns, "drivers": drivers}, unnamed_drivers=())


def contradicted(summary: Summary, context: Context) -> Mask:
    """[points]: those at an x that is held with another y."""
    cell, alone, _ = cells_at(summary, context.x[:, 0])
    count, total = summary.sums[cell, :2].T
    found: Mask = alone & ~np.isclose(context.y[:, 0], total / count, SAME_Y, 0)
    return found


def holds(summary: Summary, context: Context) -> bool:
    """Points that have been merged, or dropped by a window, get the benefit of the doubt."""
    if not len(summary.keys):
        return False
    cell, alone, merged = cells_at(summary, x := context.x[:, 0])
    count, total = summary.sums[cell, :2].T
    same = alone & (count == 1) & (total == context.y[:, 0])
    return bool((same | merged | (x < Layout.of(summary.frame).cutoff)).all())


def is_regular(summary: Summary) -> bool:
    """Whether the latest x are a usual step apart, and most have one point each.

    Other curves are taken for measurements, where repeats at one x are made on purpose.
    """
    if len(summary.keys) < FEWEST_OTHERS:
        return False
    single = summary.sums[-_RECENT:, 0] == 1
    return bool(2 * np.count_nonzero(single) >= len(single)) and Spacing.of(places(summary)).even
