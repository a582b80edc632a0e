"""A curve's summary as it was at an earlier x, and which answers have seen their own readings.

Whole cells are cut exactly, and nothing else in a summary depends on their y. What cannot be had
back is the detail that has been merged since, and what a window has dropped.
"""

import math
from datetime import tzinfo

import numpy as np

from cnpserve.core.arrays import Floats
from cnpserve.core.context import Context
from cnpserve.core.families.series.layout import Layout, window_start
from cnpserve.core.families.series.table import drivers_of, extra_of, packed, places
from cnpserve.core.hindsight import SAME_READING, nearest_of, step_of
from cnpserve.core.replies import Notice, notice
from cnpserve.core.summary import Summary
from cnpserve.core.timeline import clock


def _first_whole(summary: Summary) -> int:
    return int(places(summary).searchsorted(Layout.of(summary.frame).whole_from))


def whole_readings(summary: Summary) -> Context:
    rows = slice(_first_whole(summary), None)
    counts, total = summary.sums[rows, :2].T
    drivers = drivers_of(summary)[rows]
    columns = {"drivers": drivers} if drivers.shape[1] else {}
    return Context(places(summary)[rows, None], (total / counts)[:, None], (), columns)


def _losses(before: Summary, layout: Layout, window: float | None) -> list[Notice]:
    """A warning, if the session had more to go on at that time than `before` holds."""
    x, lost = places(before), []
    if layout.level is not None and x[0] < layout.boundary:
        lost.append("older points have been merged")
    dropped = before.frame.get("earliest", math.inf) < layout.cutoff
    if window and dropped and window_start(float(x[-1]), window) < layout.cutoff:
        lost.append("the window has dropped older points")
    if not lost:
        return []
    message = (
        f"No later point was used, but since then {' and '.join(lost)}. The answer rests on "
        f"{len(x) - _first_whole(before):,} whole readings, and may differ from the one given then."
    )
    return [notice("history_reduced", message)]


def until(summary: Summary, moment: float, window: float | None) -> tuple[Summary, list[Notice]]:
    """Some whole cell must lie at or before the moment."""
    x, layout = places(summary), Layout.of(summary.frame)
    stop = int(x.searchsorted(moment, "right"))
    extra = extra_of(summary.sums, summary.extra, np.arange(len(x)) < stop)
    count, frame = summary.count - int(summary.sums[stop:, 0].sum()), dict(summary.frame)
    if layout.level is None:
        # Later points set the boundary, and it has merged nothing yet.
        frame.pop("layout", None)
        frame |= layout._replace(boundary=-math.inf).stored()
    before = packed(x[:stop], summary.sums[:stop], extra, count, frame)
    return before, _losses(before, layout, window)


def in_sample(summary: Summary, x: Floats, zone: tzinfo) -> list[Notice]:
    """Neither a gap nor a curve whose x is no time draws this warning."""
    cells = places(summary)
    if x.min() > cells[-1]:
        return []
    step = step_of(cells)
    if not clock.counts_seconds(float(cells[-1]), step, zone):
        return []
    read = np.abs(nearest_of(cells, x) - x) <= SAME_READING * step
    merged = (x >= cells[0]) & (x < Layout.of(summary.frame).whole_from)
    if not (seen := (read | merged) & (x <= cells[-1])).any():
        return []
    message = (
        f"{seen.sum():,} of {len(x):,} targets, the first at index {seen.argmax()}, lie at times "
        "that have been read. Their answers have seen those readings, so they do not show how "
        "good a forecast was. For that, give `as_of`, or ask for a backtest."
    )
    return [notice("in_sample", message)]
