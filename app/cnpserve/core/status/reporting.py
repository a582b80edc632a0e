"""A status in a session's own terms: its cells and options in, its units and clock out."""

import time
from contextlib import suppress
from typing import Any, TypedDict

import numpy as np

from cnpserve.core.engine import Engine
from cnpserve.core.memo import Memo
from cnpserve.core.status.accepting import with_accepted
from cnpserve.core.status.assessment import FEWEST_READINGS, Assessed, Assessment, assess_stream
from cnpserve.core.status.baseline import Baseline
from cnpserve.core.status.cycles import Calendar
from cnpserve.core.status.drivers import with_drivers
from cnpserve.core.status.stream import Stream
from cnpserve.core.summary import Summary
from cnpserve.core.timeline.clock import WRITABLE
from cnpserve.core.values import is_time

_WINDOW_STEP = 1 / 16


class StatusReply(TypedDict):
    state: str
    score: float
    since: float | str | None
    last: dict[str, Any] | None
    expected: dict[str, float] | None


def calendar_of(engine: Engine) -> Calendar:
    periods, holidays = tuple(engine.options.periods or ()), engine.options.holidays
    return Calendar(
        engine.zone, periods, tuple(holidays) if isinstance(holidays, list) else holidays
    )


def _stream(engine: Engine, summary: Summary, memo: Memo, earlier: Baseline | None) -> Stream:
    # Strays too: only `now` can tell a wrong clock from the first reading after an outage.
    family, options = engine.family, engine.options
    (x, y, *_), first = family.curve_cells(summary), 0
    if (window := options.window) and x[-1] - x[0] > window * (1 - _WINDOW_STEP):
        # A history whose start moved with every reading would have to be learned again each time.
        first = int(x.searchsorted(x[0] + -x[0] % (window * _WINDOW_STEP)))
        first = first if len(x) - first >= 2 * FEWEST_READINGS else 0
    stream = Stream.of(x[first:], y[first:], calendar_of(engine), family.whole_from(summary))
    # Points that pass the range of floats must still be accepted.
    with suppress(ArithmeticError), np.errstate(over="raise", divide="raise", invalid="raise"):
        if options.drivers:
            stream = with_drivers(stream, family.cell_drivers(summary)[first:], memo)
        if (until := getattr(options, "accepted_until", None)) is not None:
            stream = with_accepted(stream, until, memo, earlier)
    return stream


def assess_summary(
    engine: Engine, summary: Summary, memo: Memo, earlier: Baseline | None
) -> Assessed:
    engine.require("status")
    if not len(summary.keys):
        return Assessed(Assessment(), None)
    found, baseline = assess_stream(_stream(engine, summary, memo, earlier), earlier)
    transforms = engine.transforms
    if transforms.log or transforms.limited:
        found = found.mapped(transforms.backward_values)
    return Assessed(found, baseline)


def moment(engine: Engine, now: Any) -> float | None:
    """`now` as it was sent, as an x. Left out, it is the clock's time for a watched session."""
    if now is not None:
        return engine.place(now, "now")
    return time.time() if getattr(engine.options, "watch", False) else None


def status_reply(engine: Engine, assessment: Assessment, now: Any) -> StatusReply:
    """Its x are times if `now` is one or, with no `now`, if the session has a timezone."""
    found = assessment.at(moment(engine, now))
    reply = StatusReply(state=found.state, score=found.score, since=None, last=None, expected=None)
    if found.last and found.since is not None:
        places: list[Any] = [found.since, found.last[0]]
        timed = engine.options.timezone is not None if now is None else is_time(now)
        if timed and WRITABLE[0] < min(places) and max(places) < WRITABLE[1]:
            places = list(engine.as_asked(np.array(places), timed))
        reply["since"], reply["last"] = places[0], {"x": places[1], "y": found.last[1]}
    if found.expected:
        mean, lower, upper = found.expected
        reply["expected"] = {"mean": mean, "lower": lower, "upper": upper}
    return reply
