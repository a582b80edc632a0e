"""Values that stand still, and readings that do not come."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cnpserve.core.arrays import Floats, Ints, Mask
from cnpserve.core.timeline.spacing import median_gap
from cnpserve.core.times import DAY, WEEK

_RUNS_WITHIN = 2800
"""A run of equal values is compared with those in this many readings before it."""
_FEWEST_BEFORE_RUN = 10
_RUN_MARGIN = 1.25
_RUN_SLACK = 4
"""A run is stuck once it is _RUN_MARGIN times the longest, and this many readings more."""
_MANY_RUNS = 50
_RESTING_SHARE = 0.1
_FEWEST_GAPS = 4
_MISSED_STEPS = 5
_RARE_GAPS = 2.5
"""A reading is overdue after _MISSED_STEPS usual gaps, or this many of the longest in a hundred."""
_MOST_HOLIDAYS = 14
"""In a row, that a silence is excused for."""
_MOST_EARLY = 16
_ABSURD_PATIENCES = 50
_RESUMED = 3
"""Fewer readings than this, after a gap that long, are likelier a wrong clock than an outage."""


def _runs(y: Floats) -> tuple[Ints, Ints]:
    """Where each run of equal values in y [n] starts, and how long it is."""
    edges = np.concatenate([[0], (y[1:] != y[:-1]).nonzero()[0] + 1, [len(y)]])
    return edges[:-1], edges[1:] - edges[:-1]


def _third_longest(lengths: Ints) -> int:
    """0 if there are under three. np.partition is slow on values that are nearly all the same."""
    at_least = np.bincount(lengths)[::-1].cumsum()
    return max(len(at_least) - 1 - int(at_least.searchsorted(3)), 0)


def _at_rest(values: Floats, lengths: Ints) -> Mask:
    """Which runs are at a floor or a ceiling where the stream spends much of its time."""
    found = np.zeros(len(values), bool)
    for end in (values.min(), values.max()):
        there = values == end
        if lengths.sum(where=there) > _RESTING_SHARE * lengths.sum():
            found |= there
    return found


def _evidence(y: Floats, start: int, length: int) -> float:
    """The length of a run in y [n], over the longest that would be no fault.

    Runs at rest, such as a closed valve's or a dry rain gauge's, are judged apart from the others.
    """
    if length <= _RUN_SLACK or start < _FEWEST_BEFORE_RUN:
        return 0.0
    before = y[max(start - _RUNS_WITHIN, 0) : start]
    starts, lengths = _runs(before)
    resting, same = _at_rest(before[starts], lengths), before[starts] == y[start]
    longest, margin = float(lengths.max()), _RUN_MARGIN
    if (resting & same).any():
        # Nights are all much alike, but the next dry spell may well be twice the longest.
        longest = float(lengths[same].max())
        margin += min(3 * (1 - _third_longest(lengths[same]) / longest), _RUN_MARGIN)
    elif len(others := lengths[~resting]) >= _MANY_RUNS:
        # Up to two runs that far outlast the rest were faults, unless they were of this value.
        longest = min(others.max(), 1.5 * _third_longest(others))
        longest = max(longest, lengths.max(where=same, initial=0))
    # Few runs say little about how long the next may be.
    return float(length / (margin * longest * (1 + 20 / len(lengths)) + _RUN_SLACK))


class Run(NamedTuple):
    start: int
    evidence: float


def last_run(y: Floats, whole: int) -> Run:
    """The run of equal values that y [n] ends with. Those before `whole` are means of several."""
    if len(y) < 2 or y[-1] != y[-2]:
        return Run(len(y) - 1, 0.0)
    # The mean of a merged cell of equal values may be off by a rounding.
    differs = np.abs(y - y[-1]) > 1e-15 * abs(y[-1])
    start = len(y) - int(differs[::-1].argmax()) if differs.any() else 0
    # Means have shorter runs than readings, and serve only once a run has left little else.
    first = whole if len(y) - start < _RUNS_WITHIN // 2 else 0
    return Run(start, _evidence(y[first:], start - first, len(y) - start))


def stuck_earlier(y: Floats) -> Mask | None:
    """Which of y [n] repeat a value in a stuck run that has ended, if any do."""
    # Most streams have no run that could be long enough.
    if not ((y[_RUN_SLACK:] == y[:-_RUN_SLACK]) & (y[_RUN_SLACK:] == y[1 : 1 - _RUN_SLACK])).any():
        return None
    starts, lengths = (each[:-1] for each in _runs(y))
    if not len(lengths):
        return None
    # Only the two longest of their kind can outlast the rest, and most often not even they do.
    resting = _at_rest(y[starts], lengths)
    rest = np.where(resting, _third_longest(lengths[resting]), _third_longest(lengths[~resting]))
    stuck = np.zeros(len(y), bool)
    for run in (lengths > _RUN_MARGIN * rest + _RUN_SLACK).nonzero()[0]:
        start, length = int(starts[run]), int(lengths[run])
        stuck[start + 1 : start + length] = _evidence(y, start, length) > 1
    return stuck if stuck.any() else None


def patience(x: Floats) -> float | None:
    """How long after a reading the next is long overdue, in a stream read at x [n].

    Pauses that start at the same time as the day before are left to `overdue`.
    """
    if len(gaps := np.diff(x)) < _FEWEST_GAPS:
        return None
    least = _MISSED_STEPS * median_gap(x)
    if len(pauses := (gaps > least).nonzero()[0]) and least < DAY / 2:
        starts = x[pauses]
        day_before = starts[starts.searchsorted(starts - DAY - least / 2)]
        gaps[pauses[day_before < starts - DAY + least / 2]] = 0
    # Rounding the rank down keeps a single outage out of it, however few the readings.
    rare = np.partition(gaps, rank := int(0.99 * (len(gaps) - 1)))[rank]
    return float(max(least, _RARE_GAPS * rare))


def overdue(x: Floats, wait: float, on_holiday: Callable[[Floats], Mask] | None = None) -> float:
    """The x after which a stream read at x [n] is silent.

    A stream that paused at this time on two of the last three days, or weeks, may pause for as long
    again: it may close at night or at weekends. Then it may also stay closed for holidays.
    """
    last = float(x[-1])
    due = max(last + wait, math.nextafter(last, math.inf))
    if not (pause := _usual_pause(x, due)):
        return due
    for _ in range(_MOST_HOLIDAYS):
        if not (on_holiday and on_holiday(np.array([due + pause]))[0]):
            break
        pause += DAY
        if further := _usual_pause(x, due + pause + wait):
            pause += wait + further
    return due + pause + wait


def _usual_pause(x: Floats, moment: float) -> float:
    """How long after this time of the day, or of the week, readings have mostly resumed."""
    return max(
        sorted(_rest_of_pause(x, moment - cycles * period) for cycles in (1, 2, 3))[1]
        for period in (DAY, WEEK)
    )


def _rest_of_pause(x: Floats, moment: float) -> float:
    """How long after `moment` readings resumed, if it fell in a pause, and otherwise 0.

    A pause is long beside the gap after it, as the space between old, merged cells is not.
    """
    following = int(x.searchsorted(moment))
    if not 0 < following < len(x) - 1:
        return 0.0
    before, resumed, after = x[following - 1 : following + 2].tolist()
    return float(resumed - moment) if resumed - before > _MISSED_STEPS * (after - resumed) else 0.0


class Leap(NamedTuple):
    """The last few readings came after a silence, or else their clock is ahead."""

    first: int
    """The index of the first of them."""
    plausible_from: float
    """At any earlier moment they lie in the future."""
    doubted: bool
    """Whether to leave them out when it is not known what time it is."""


def last_leap(x: Floats) -> Leap | None:
    """The earliest among the last few of x [n], if there is one."""
    latest = x[-3 * _MOST_EARLY :]
    if len(gaps := latest[1:] - latest[:-1]) <= _FEWEST_GAPS:
        return None
    least, gaps = _MISSED_STEPS * median_gap(latest), gaps[-_MOST_EARLY:]
    for first in ((gaps > least).nonzero()[0] + len(x) - len(gaps)).tolist():
        wait = patience(x[max(first - _RUNS_WITHIN, 0) : first])
        if wait and x[first] > overdue(x[:first], wait):
            absurd = x[first] - x[first - 1] > _ABSURD_PATIENCES * wait
            resumed = len(x) - first >= _RESUMED and np.diff(x[first:]).max() <= wait
            return Leap(first, float(x[first]) - wait, bool(absurd and not resumed))
    return None
