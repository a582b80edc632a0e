"""What a curve's readings say about targets at which they were taken.

Readings are a `Context` in order of x, which may repeat.
"""

from datetime import tzinfo

import numpy as np

from cnpserve.core.arrays import Floats, Ints, Mask
from cnpserve.core.context import Context
from cnpserve.core.families.series.screening import logger_codes
from cnpserve.core.timeline import clock
from cnpserve.core.timeline.spacing import Spacing
from cnpserve.errors import ConflictError

SAME_READING = 0.25
"""A target within this share of a step of a reading is taken to be at it."""


def rows_of(context: Context, rows: Ints | Mask) -> Context:
    columns = {name: column[rows] for name, column in context.columns.items()}
    return Context(context.x[rows], context.y[rows], (), columns)


def step_of(x: Floats) -> float:
    """Of rising x, or 0 if they are all the same."""
    distinct = x[np.append(True, x[1:] > x[:-1])]
    return Spacing.of(distinct).step if len(distinct) > 1 else 0


def nearest_of(places: Floats, x: Floats) -> Floats:
    """The one of rising places that is nearest to each x."""
    after = places.searchsorted(x)
    low, high = places.take(after - 1, mode="clip"), places.take(after, mode="clip")
    return np.where(x - low <= high - x, low, high)


def nothing_before(first: float | None, merged: bool, zone: tzinfo) -> ConflictError:
    """For a moment before the `first` reading. `merged` says that there are cells before that."""
    cure = "" if first is None else f" The earliest is {clock.written(first, first, zone)}."
    if merged:
        return ConflictError(
            "as_of lies among points that have been merged into cells, where later ones cannot be "
            f"told from earlier ones. Give a later as_of.{cure}",
            "points_merged",
        )
    return ConflictError(
        f"There are no points up to as_of. Give a later one.{cure}", "empty_session"
    )


def stored_drivers(readings: Context, x: Floats, moment: float) -> Floats:
    """[targets, drivers]: those of the readings at x [targets], with NaN where there are none."""
    places, drivers = readings.x[:, 0], readings.columns["drivers"]
    known = int(places.searchsorted(moment, "right"))
    nearest = nearest_of(places, x)
    starts, stops = places.searchsorted(nearest), places.searchsorted(nearest, "right")
    found = drivers[starts]
    for index in (stops - starts > 1).nonzero()[0]:
        repeats = drivers[starts[index] : stops[index]]
        with np.errstate(invalid="ignore"):
            found[index] = np.nansum(repeats, 0) / (~np.isnan(repeats)).sum(0)
    found[np.abs(nearest - x) > SAME_READING * step_of(places[:known])] = np.nan
    for earlier, column in zip(drivers[:known].T, found.T, strict=True):
        values = np.append(earlier, column)
        if (coded := logger_codes(values := values[~np.isnan(values)])) is not None:
            column[np.isin(column, values[coded])] = np.nan
    return found
