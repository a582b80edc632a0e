"""The alarms that a stream would have raised, had its readings come one by one."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from cnpserve.core.arrays import Floats
from cnpserve.core.status.assessment import (
    ALARMS,
    EXPLAINED,
    FEWEST_READINGS,
    Assessment,
    Condition,
    assess,
)
from cnpserve.core.status.baseline import Baseline, history_end
from cnpserve.core.status.cycles import Calendar
from cnpserve.core.status.pauses import last_leap

_SEVERITY = {state: rank for rank, state in enumerate(ALARMS)}


class Alarm(NamedTuple):
    start: float
    end: float
    """The last reading at which it stood or, for `silent`, the reading that ended it."""
    state: Condition
    score: float
    """The highest that it reached."""


def each_status(x: Floats, y: Floats, calendar: Calendar) -> Iterator[Assessment]:
    """The status after each of the readings x, y [n]."""
    baseline = None
    for count in range(1, len(x) + 1):
        found, baseline = assess(x[:count], y[:count], calendar, baseline)
        yield found


def _eventful(x: Floats, y: Floats, calendar: Calendar) -> Iterator[tuple[int, Assessment]]:
    """Index and status of the readings, less stretches in which nothing happens.

    One status looks back over all the readings that share its baseline. If it has been `ok` since
    before them and none came late, they need no status of their own.
    """
    ends = [history_end(x[:n]) if n >= FEWEST_READINGS else -n for n in range(1, len(x) + 1)]
    edges = [0, *(np.diff(ends).nonzero()[0] + 1).tolist(), len(x)]
    baseline: Baseline | None = None
    calm = False
    for first, stop in pairwise(edges):
        last, baseline = assess(x[:stop], y[:stop], calendar, baseline)
        was_calm, calm = calm, last.state == "ok" and last.score != EXPLAINED
        if baseline and was_calm and calm and last.since is not None and last.since < x[first]:
            late = np.diff(x[first:stop]) > (baseline.patience or np.inf)
            indices = (first + late.nonzero()[0]).tolist()
        else:
            indices = list(range(first, stop - 1))
        for index in indices:
            found, baseline = assess(x[: index + 1], y[: index + 1], calendar, baseline)
            yield index, found
        yield stop - 1, last


def believed_end(x: Floats) -> float:
    """The greatest of x [n], leaving out any that a wrong clock must have made."""
    leap = last_leap(x := np.unique(x))
    return float(x[leap.first - 1 if leap and leap.doubted else -1])


def alarms(x: Floats, y: Floats, calendar: Calendar, until: float) -> list[Alarm]:
    """Those of the readings x, y [n], where x rises strictly, in a record that ends at `until`."""
    found: list[Alarm] = []
    x, y = x[x <= until], y[x <= until]
    for index, status in _eventful(x, y, calendar):
        here = float(x[index])
        if status.state in ALARMS and status.since is not None:
            before = float(x[max(index - 1, 0)])
            _extend(found, Alarm(status.since, here, status.state, status.score), before)
        following = float(x[index + 1]) if index + 1 < len(x) else until
        if (later := status.at(following)).state == "silent" and later.since is not None:
            found.append(Alarm(later.since, following, "silent", later.score))
    return found


def _extend(found: list[Alarm], alarm: Alarm, before: float) -> None:
    """Add an alarm at one reading. `before` is the x of the reading before it."""
    if found and found[-1].state == alarm.state and found[-1].end >= min(before, alarm.start):
        earlier = found.pop()
        alarm = alarm._replace(start=earlier.start, score=max(earlier.score, alarm.score))
    # What began as a spike may turn out to be a shift, and either to be a stuck value.
    while found and _SEVERITY[found[-1].state] < _SEVERITY[alarm.state]:
        if found[-1].start < alarm.start:
            break
        alarm = alarm._replace(score=max(found.pop().score, alarm.score))
    if found and found[-1].end > alarm.start:
        alarm = alarm._replace(start=found[-1].end)
    found.append(alarm)
