"""The status of a stream at its last reading, and at any later moment."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from cnpserve.core.arrays import Floats
from cnpserve.core.status import pauses
from cnpserve.core.status.baseline import HISTORY, RECENT, Baseline, history_end
from cnpserve.core.status.cycles import Calendar, has_precedent
from cnpserve.core.status.departures import Departures, Judge
from cnpserve.core.status.measures import SPANS

Condition = Literal["learning", "ok", "spike", "shift", "stuck", "silent"]
ALARMS: tuple[Condition, ...] = ("spike", "shift", "stuck", "silent")
STATES: tuple[Condition, ...] = ("learning", "ok", *ALARMS)

FEWEST_READINGS = 50
"""A stream with fewer is `learning`."""
_RECORD_STEP = 1.25
"""An alarm's score gains 1 each time that its reading beats the stream's record by this factor."""
_UTC = Calendar()
EXPLAINED = 0.9
"""The evidence that is left of an alarm which has a precedent."""


def score_of(evidence: float, novelty: float = 0.0, first: bool = False) -> float:
    """Evidence itself up to 1. Past that it nears 2, and only news takes it further.

    News is a reading that beats the stream's record by the factor `novelty`, or the `first` of a
    lasting alarm. So a threshold of 2 drops the readings that go on showing a known fault.
    """
    if evidence <= 1:
        return evidence
    return 2 - 1 / evidence + math.log(max(novelty, 1), _RECORD_STEP) + first


@dataclass(frozen=True, slots=True)
class Assessment:
    state: Condition = "learning"
    score: float = 0.0
    since: float | None = None
    last: tuple[float, float] | None = None
    """x and y."""
    expected: tuple[float, float, float] | None = None
    """The last reading had all been well, and the ends of a 90% interval for it."""
    overdue: float | None = None
    """The x after which the stream is silent."""
    without_leap: "Assessment | None" = None
    """The status without the last few readings, if those came after a silence."""
    plausible_from: float = 0.0
    """At an earlier `now` those readings lie in the future, so their clock must be wrong."""
    doubted: bool = False
    """Whether they are so far ahead that they are left out even with no `now` to go by."""

    def at(self, now: float | None) -> "Assessment":
        """The status at `now`, if no reading has come by then. None is the last reading's x."""
        if self.without_leap and (self.doubted if now is None else now < self.plausible_from):
            return self.without_leap.at(now)
        if now is None or self.overdue is None or self.last is None or now <= self.overdue:
            return self
        lateness = (now - self.last[0]) / (self.overdue - self.last[0])
        return replace(self, state="silent", score=score_of(lateness), since=self.overdue)

    def mapped(self, back: Callable[[Floats], Floats]) -> "Assessment":
        """With every y put through a rising function, such as the inverse of a transform."""
        if self.last is None:
            return self
        y, *expected = back(np.array([self.last[1], *(self.expected or ())])).tolist()
        found = replace(self, last=(self.last[0], y), expected=tuple(expected) or None)
        return replace(found, without_leap=self.without_leap and self.without_leap.mapped(back))


class Assessed(NamedTuple):
    assessment: Assessment
    baseline: Baseline | None
    """Give this to the stream's next `assess`, which is ten times faster if it can use it."""


def assess(
    x: Floats, y: Floats, calendar: Calendar = _UTC, earlier: Baseline | None = None
) -> Assessed:
    """The status of the readings x, y [n], where x rises strictly. `earlier` never alters it."""
    if not len(x):
        return Assessed(Assessment(), None)
    x, y = np.ascontiguousarray(x, float), np.ascontiguousarray(y, float)
    if not (leap := pauses.last_leap(x)):
        return _within_floats(x, y, calendar, earlier)
    without, baseline = _within_floats(x[: leap.first], y[: leap.first], calendar, earlier)
    found = _within_floats(x, y, calendar, baseline).assessment
    found = replace(found, plausible_from=leap.plausible_from, doubted=leap.doubted)
    return Assessed(replace(found, without_leap=without), baseline)


def _within_floats(x: Floats, y: Floats, calendar: Calendar, earlier: Baseline | None) -> Assessed:
    try:
        with np.errstate(over="raise", divide="raise", invalid="raise"):
            return _assessed(x, y, calendar, earlier)
    except ArithmeticError:
        # Steps such as 1e-300 pass the range of floats. Such points must still be accepted.
        return Assessed(Assessment(since=float(x[0]), last=(float(x[-1]), float(y[-1]))), None)


def _assessed(x: Floats, y: Floats, calendar: Calendar, earlier: Baseline | None) -> Assessed:
    run = pauses.last_run(y)
    if run.evidence > 1:
        found, baseline = _stuck(x, y, run, calendar, earlier)
    else:
        found, baseline = _judged(x, y, calendar, earlier)
        if found.state == "ok" and run.evidence > found.score:
            found = replace(found, score=run.evidence)
    patience = baseline.patience if baseline else pauses.patience(x[-HISTORY:])
    if patience:
        found = replace(found, overdue=pauses.overdue(x, patience))
    return Assessed(found, baseline)


def _stuck(
    x: Floats, y: Floats, run: pauses.Run, calendar: Calendar, earlier: Baseline | None
) -> Assessed:
    """What to expect of a stuck stream comes from the readings while it still moved."""
    found, baseline = _judged(x[: run.start + 1], y[: run.start + 1], calendar, earlier)
    # The run's first reading was a good one, unless the stream jumped to it.
    since = float(x[run.start if found.state in ALARMS else run.start + 1])
    expected = None
    if baseline and found.expected:
        then, now = baseline.extended(x[[run.start, -1]])[0][-2:]
        mean, lower, _ = found.expected
        half = math.hypot(mean - lower, baseline.wander)
        mean += float(now - then)
        expected = mean, mean - half, mean + half
    length = len(y) - run.start
    score = score_of(run.evidence, first=run.evidence * (length - 1) / length <= 1)
    last = float(x[-1]), float(y[-1])
    return Assessed(Assessment("stuck", score, since, last, expected), baseline)


def _judged(x: Floats, y: Floats, calendar: Calendar, earlier: Baseline | None) -> Assessed:
    """The status, leaving aside whether the stream is stuck or silent now."""
    last = float(x[-1]), float(y[-1])
    learning = Assessed(Assessment(since=float(x[0]), last=last), None)
    if len(x) < FEWEST_READINGS:
        return learning
    end = history_end(x)
    first = max(end - HISTORY, 0)
    kept_x, kept_y, end, resumed = x[first:], y[first:], end - first, -math.inf
    if (stuck := pauses.stuck_earlier(kept_y)) is not None:
        resumed = kept_x[stuck.nonzero()[0][-1] + 1]
        kept_x, kept_y, end = kept_x[~stuck], kept_y[~stuck], end - int(stuck[:end].sum())
        if len(kept_x) < FEWEST_READINGS or end < FEWEST_READINGS // 2:
            return learning
    baseline = Baseline.of(kept_x[:end], kept_y[:end], calendar, earlier)
    course, by_phase = (each[-RECENT:] for each in baseline.extended(kept_x[end:]))
    recent = kept_x[-len(course) :]
    departures = Judge(baseline, recent, kept_y[-len(course) :], course, by_phase).departures()

    state, evidence, start = _state(departures)
    if state != "ok" and baseline.unseen_periods:
        moments = (last[0], float(recent[max(start - SPANS[0].lag, 0)]))
        miss = abs(last[1] - departures.expected)
        if any(has_precedent(x, y, moments, period, miss) for period in baseline.unseen_periods):
            state, evidence = "ok", EXPLAINED
    since = float(max(recent[start], resumed))
    mean, half = departures.expected, departures.half_interval
    # An alarm that has only flickered is no news.
    news = state == "shift" and bool(departures.lasting[-SPANS[0].lag : -1].max() <= 1)
    score = score_of(evidence, departures.novelty, first=news)
    expected = mean, mean - half, mean + half
    return Assessed(Assessment(state, score, since, last, expected), baseline)


def _state(departures: Departures) -> tuple[Condition, float, int]:
    """The state at the last reading, the evidence for an alarm, and the index where it began."""
    evidence = np.maximum(departures.sudden, departures.lasting)
    alarm = evidence > 1
    changes = (alarm != alarm[-1]).nonzero()[0]
    start = int(changes[-1]) + 1 if len(changes) else 0
    if departures.lasting[-1] > 1:
        return "shift", float(evidence[-1]), start
    return "spike" if alarm[-1] else "ok", float(evidence[-1]), start
