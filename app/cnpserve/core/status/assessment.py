"""The status of a stream at its last reading, and at any later moment."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from cnpserve.core.arrays import Floats
from cnpserve.core.status import pauses
from cnpserve.core.status.baseline import HISTORY, RECENT, Baseline, history_end
from cnpserve.core.status.cycles import Calendar
from cnpserve.core.status.departures import Judge
from cnpserve.core.status.measures import SPANS
from cnpserve.core.status.precedents import unexplained
from cnpserve.core.status.stream import Stream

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
    return assess_stream(Stream.of(x, y, calendar), earlier)


def assess_stream(stream: Stream, earlier: Baseline | None) -> Assessed:
    if not len(stream.x):
        return Assessed(Assessment(), None)
    if not (leap := pauses.last_leap(stream.x)):
        return _within_floats(stream, earlier)
    without, baseline = _within_floats(stream.take(slice(leap.first)), earlier)
    found = _within_floats(stream, baseline).assessment
    found = replace(found, plausible_from=leap.plausible_from, doubted=leap.doubted)
    return Assessed(replace(found, without_leap=without), baseline)


def _within_floats(stream: Stream, earlier: Baseline | None) -> Assessed:
    try:
        with np.errstate(over="raise", divide="raise", invalid="raise"):
            return _assessed(stream, earlier)
    except ArithmeticError:
        # Steps such as 1e-300 pass the range of floats. Such points must still be accepted.
        return Assessed(Assessment(since=float(stream.x[0]), last=stream.last), None)


def _assessed(stream: Stream, earlier: Baseline | None) -> Assessed:
    ordinary = stream.ordinary()
    run = pauses.last_run(ordinary.y, ordinary.whole)
    stuck = run.evidence > 1
    # What to expect of a stuck stream comes from the readings while it still moved.
    found, baseline = judged(ordinary.take(slice(run.start + 1)) if stuck else ordinary, earlier)
    state, score, since, expected = found.state, found.score, found.since, found.expected
    if baseline and expected and found.last and found.last[0] < stream.x[-1]:
        expected = _carried(expected, baseline, found.last[0], stream.x[-1])
        if state == "spike" and not stuck:
            state, score, since = "ok", 0.0, float(stream.x[stream.x > found.last[0]][0])
    if stuck:
        # The run's first reading was a good one, unless the stream jumped to it.
        since = float(ordinary.x[run.start if state in ALARMS else run.start + 1])
        length, state = len(ordinary.y) - run.start, "stuck"
        score = score_of(run.evidence, first=run.evidence * (length - 1) / length <= 1)
    elif state == "ok":
        score = max(score, run.evidence)
    elif state == "learning":
        since = float(stream.x[0])
    if expected and (effect := stream.last_effect()):
        expected = expected[0] + effect, expected[1] + effect, expected[2] + effect
    overdue, calendar = None, stream.calendar
    if patience := baseline.patience if baseline else pauses.patience(stream.x[-HISTORY:]):
        on_holiday = calendar.on_holiday if calendar.holidays else None
        overdue = pauses.overdue(stream.x, patience, on_holiday)
    return Assessed(Assessment(state, score, since, stream.last, expected, overdue), baseline)


def _carried(
    expected: tuple[float, float, float], baseline: Baseline, then: float, now: float
) -> tuple[float, float, float]:
    """What was expected at an earlier reading, moved along the course."""
    before, after = baseline.extended(np.array([then, now]))[0][-2:]
    mean, half = (
        expected[0] + after - before,
        math.hypot(expected[0] - expected[1], baseline.wander),
    )
    return float(mean), float(mean - half), float(mean + half)


def judged(stream: Stream, earlier: Baseline | None) -> Assessed:
    """Whether the last reading that can be judged is a spike or in a shift, less any effects."""
    stream, learning = stream.with_known_effects(), Assessed(Assessment(), None)
    x, y = stream.x[stream.whole :], stream.net[stream.whole :]
    if len(x) < FEWEST_READINGS:
        return learning
    end = history_end(x)
    first = max(end - HISTORY, 0)
    x, y, end, resumed = x[first:], y[first:], end - first, -math.inf
    if (stuck := pauses.stuck_earlier(stream.y[-len(x) :])) is not None:
        resumed = x[stuck.nonzero()[0][-1] + 1]
        x, y, end = x[~stuck], y[~stuck], end - int(stuck[:end].sum())
        if len(x) < FEWEST_READINGS or end < FEWEST_READINGS // 2:
            return learning
    baseline = Baseline.of(x[:end], y[:end], stream.calendar, earlier)
    course, by_phase = (each[-RECENT:] for each in baseline.extended(x[end:]))
    recent = x[-len(course) :]
    departures = Judge(baseline, recent, y[-len(course) :], course, by_phase).departures()

    state: Condition = "ok"
    evidence, start = float(max(departures.sudden[-1], departures.lasting[-1])), departures.start
    if evidence > 1:
        state, start = unexplained(stream, x, y, baseline, departures) or (state, start)
        if state != "shift":
            evidence = float(departures.sudden[-1]) if state == "spike" else EXPLAINED
    since = float(max(recent[start], resumed))
    mean, half = departures.expected, departures.half_interval
    # An alarm that has only flickered is no news. One that was explained does not count.
    before = departures.lasting[-SPANS[0].lag if start == departures.start else start + 1 : -1]
    news = state == "shift" and bool(before.max(initial=0) <= 1)
    score = score_of(evidence, departures.novelty, first=news)
    expected = mean, mean - half, mean + half
    return Assessed(Assessment(state, score, since, stream.last, expected), baseline)
