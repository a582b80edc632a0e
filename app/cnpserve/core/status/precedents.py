"""Second thoughts before an alarm: what a stream has done before, and gone on from, is no fault."""

import math
from typing import Literal

import numpy as np

from cnpserve.core.arrays import Floats, Ints
from cnpserve.core.status.baseline import Baseline
from cnpserve.core.status.departures import Departures, Stage
from cnpserve.core.status.filters import despiked
from cnpserve.core.status.measures import HOLD, SPANS
from cnpserve.core.status.stream import Stream

_ALIKE = 0.25
"""Two stretches are alike if they differ by at most this share of the departure in question."""
_FAITHFUL = 0.08
"""And by this share of how far they go: a wandering level is roughly like its past by chance."""
_QUIET = 2 / 3
"""A level that has moved by under this share of its departure mostly fell behind the trend."""
_GENTLEST, _STEEPEST = 0.5, 3.0
"""The factors by which an earlier path may be scaled."""
_FAR = 1e6
"""In departures. A value further out would drown the others in a running sum."""
_REPAIR = 0.6
"""A jump back by this share of the departure is what the repair of such a fault looks like."""
_JUMP = 4
"""A change is no jump unless it is this many times the mean one."""
_PUNCTUALITY = 600.0
"""Seconds by which a daily or weekly event may be early or late."""


def unexplained(
    stream: Stream, x: Floats, y: Floats, baseline: Baseline, departures: Departures
) -> tuple[Literal["spike", "shift"], int] | None:
    """What is left of the alarm in `departures`, if anything, and the index there of its start.

    x, y [n] are the whole readings of the stream, of which `departures` judged the last.
    """
    judged, miss = len(departures.sudden), y[-1] - departures.expected
    older = len(x) - judged
    moments = (x[-1], x[older + max(departures.start - SPANS[0].lag, 0)])
    if any(_on_schedule(stream, moments, period, abs(miss)) for period in baseline.unseen_periods):
        return None
    if departures.stages:
        levels = y - baseline.seasonal(x)
        if len(mended := older + departures.mended.nonzero()[0]):
            levels[mended] = np.interp(x[mended], np.delete(x, mended), np.delete(levels, mended))
        for stage in departures.stages:
            blamed = _blames_a_driver(stream, baseline, departures, stage)
            if not blamed and not _is_habit(levels, older + stage.stop, stage):
                return "shift", stage.start
    spike = Stage(judged - 1, judged, miss, SPANS[0])
    if departures.sudden[-1] <= 1 or _blames_a_driver(stream, baseline, departures, spike):
        return None
    return "spike", spike.start if departures.stages else departures.start


def _is_habit(levels: Floats, stop: int, stage: Stage) -> bool:
    """Whether the level has twice before taken the path with which `levels[:stop]` end.

    The path starts a span's lag before the stage. What a jump has undone may have been a fault,
    and is no precedent.
    """
    (width, lead), age = stage.span, min(stage.stop - stage.start, HOLD)
    least_jump = _JUMP * np.abs(np.diff(levels[:stop][-lead - age :])).mean()
    # Each reading becomes the median of itself and its neighbours, so no lone one counts.
    levels = despiked(levels)
    levels = np.append(levels[1:], levels[-1])[:stop]
    size, last = abs(stage.size), levels[-1]
    levels = (levels - last).clip(-_FAR * size, _FAR * size)
    backwards = -np.sign(stage.size) * np.diff(levels[:-age])
    if len(repairs := (backwards > max(_REPAIR * size, least_jump)).nonzero()[0]):
        levels = levels[repairs[-1] + 1 :]
    if (latest := len(levels) - lead - age) < lead + age:
        return False
    during = np.linspace(lead, lead + age, math.ceil(age / width) + 1).astype(int)
    edges = np.append(np.arange(0, lead - width + 1, width), during)
    widths: Floats = np.diff(edges).astype(float)
    sums, count = np.append(0, levels.cumsum()), latest + 1 - age

    def paths(starts: Ints) -> Floats:
        """[means, starts]: a path is the means between its edges."""
        totals: Floats = np.diff(sums[edges[:, None] + starts], axis=0)
        return totals / widths[:, None]

    def mean(index: np.intp | int) -> Floats:
        """[count]: one of those, for every earlier path."""
        low, high = edges[index : index + 2]
        totals: Floats = sums[high : high + count] - sums[low : low + count]
        return totals / int(high - low)

    path, within = paths(np.array([latest]))[:, 0], _ALIKE * size
    if (extent := float(np.ptp(path))) > _QUIET * size:
        within = min(within, _FAITHFUL * extent)
    # It may be gentler than an earlier one, or steeper in proportion to a higher level.
    steepest = np.ones(count)
    if (heights := last + mean(0)).min() > 0:
        steepest = ((last + path[0]) / heights).clip(1, _STEEPEST)
    # Most paths do not go far enough, which two of their means show.
    rises = mean(path.argmax()) - mean(path.argmin())
    starts = (np.maximum(steepest * rises, _GENTLEST * rises) > extent - 2 * within).nonzero()[0]
    alike = starts[_distances(path, paths(starts), steepest[starts]) < within]
    return bool(len(alike) and alike[-1] - alike[0] >= lead)


def _distances(path: Floats, earlier: Floats, steepest: Floats) -> Floats:
    """How far a path [means] strays from each earlier one [means, paths], moved and scaled."""
    path, earlier = path - path.mean(), earlier - earlier.mean(0)
    gains = path @ earlier / np.maximum((earlier**2).sum(0), 1e-200)
    found: Floats = np.ptp(path[:, None] - gains.clip(_GENTLEST, steepest) * earlier, axis=0) / 2
    return found


def _on_schedule(stream: Stream, moments: tuple[float, ...], period: float, miss: float) -> bool:
    """Whether the stream was at each of the moments much as in most of the last three cycles.

    This is for a period that is too long for a baseline's history, so merged cells serve too.
    """
    x, y = stream.x, stream.net

    def repeated(moment: float, lag: float) -> bool:
        value = y[min(int(x.searchsorted(moment)), len(x) - 1)]
        low, high = x.searchsorted([moment - lag - _PUNCTUALITY, moment - lag + _PUNCTUALITY])
        return bool(np.abs(y[max(low - 1, 0) : high + 1] - value).min() <= _ALIKE * miss)

    lags = [cycles * period for cycles in (1, 2, 3) if min(moments) - cycles * period >= x[0]]
    alike = sum(all(repeated(moment, lag) for moment in moments) for lag in lags)
    return 2 * alike >= max(len(lags), 1)


def _blames_a_driver(
    stream: Stream, baseline: Baseline, departures: Departures, stage: Stage
) -> bool:
    """Whether most of a stage's size goes if one driver is ignored, and others stand in for it."""
    if stream.effects is None:
        return False
    effects, width = stream.effects[-len(departures.sudden) :], SPANS[0].width
    disputed = effects[:, :1] - effects[:, 1:]
    if stage.gradual:
        # A move is only the latest part of a long drift, so each account's is measured alike.
        accounts = (departures.residuals + disputed.T)[:, : stage.stop]
        span = SPANS.index(stage.span)
        left = np.array([baseline.level.moves(each)[0][span, -1] for each in accounts])
    else:
        left = stage.size + disputed[stage.start : stage.stop][-width:].mean(0)
        if stage.start > departures.start:
            left -= disputed[departures.start : stage.start][-width:].mean(0)
    return bool((np.abs(left) < abs(stage.size) / 2).any())
